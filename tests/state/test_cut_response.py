"""A response that is cut has the parts and the usage that its events showed."""

import random

import pytest
import reactivex as rx

import golato_rx as gx


def cut_after(*events):
    response = rx.concat(rx.of(gx.StepStart("r", "m"), *events), rx.throw(gx.ServerError("cut")))
    return gx.generate_sync(lambda request: response, "Go.", max_retries=0)


@pytest.mark.parametrize("seed", range(20))
def test_the_deltas_of_calls_and_text_may_come_in_any_order(seed):
    choices = random.Random(seed).choices(["a", "b", "text"], k=30)
    events, written = [gx.ToolRequest("a", "f"), gx.ToolRequest("b", "f"), gx.TextStart()], dict.fromkeys(choices, "")
    for number, part in enumerate(choices):
        written[part] += (delta := f"{number} ")
        so_far = written[part]
        events.append(gx.TextDelta(delta, so_far) if part == "text" else gx.ToolArgsDelta(part, "f", delta, so_far))
    partial = cut_after(*events).final
    assert {"text": partial.text} | {call.id: call.raw_arguments for call in partial.tool_calls} == written


@pytest.mark.parametrize("reports", [1, 63, 64, 65, 200])
def test_the_last_of_any_number_of_reports_counts(reports):
    result = cut_after(*[gx.UsageReported("r", "m", gx.Usage(9, tokens + 1)) for tokens in range(reports)])
    assert result.usage == result.final.usage == gx.Usage(9, reports)
