"""Rows with equal requests, and `share`."""

import itertools
import json
import re

import pytest
from pydantic import BaseModel, model_validator

import golato_rx as gx
from golato_rx.testing import scripted
from tests.extraction.test_extract import DOUBLE, Doubler


@pytest.mark.parametrize("numbers", [[n % 5 for n in range(500)], [n // 100 for n in range(500)]])
@pytest.mark.parametrize("concurrency", [1, 16])
def test_equal_rows_share_one_response_or_failure(numbers, concurrency):
    doubler = Doubler()
    doubler.special = {0: 0.01, 3: gx.BadRequest("no")}
    job = gx.extract(
        doubler.model, DOUBLE, [{"n": n} for n in numbers], share=True, concurrency=concurrency, ordered=True
    )
    items = list(job)
    assert [item.result.ok and item.result.response for item in items] == [n != 3 and 2 * n for n in numbers]
    assert (sorted(doubler.asked), job.usage) == ([0, 1, 2, 3, 4], gx.Usage(12, 4))
    assert sum(not item.replayed for item in items) == 5


def test_by_default_each_row_is_its_own_sample():
    assert {item.result.response for item in gx.extract(scripted("1", "2"), DOUBLE, [{"n": 0}] * 2)} == {1, 2}


def test_a_shared_checkpoint_needs_no_key_and_survives_a_new_order(tmp_path):
    doubler = Doubler()
    for numbers in ([1, 2, 1], [3, 2, 2, 1]):
        rows = [{"n": n} for n in numbers]
        items = gx.extract(doubler.model, DOUBLE, rows, share=True, checkpoint=tmp_path / "db", ordered=True)
        assert [item.result.response for item in items] == [2 * n for n in numbers]
    assert doubler.asked == [1, 2, 3]


def test_rows_that_wait_for_another_leave_the_window_to_the_rest():
    doubler = Doubler()
    doubler.special = dict.fromkeys(range(8), 0.2)
    list(gx.extract(doubler.model, DOUBLE, [{"n": n // 20} for n in range(160)], share=True, concurrency=4))
    assert doubler.peak == 4


class Small(BaseModel):
    value: int

    @model_validator(mode="after")
    def fits(self, info):
        if self.value > info.context["most"]:
            raise ValueError("too large")
        return self


@pytest.mark.parametrize("concurrency", [1, 16])
@pytest.mark.parametrize(("limits", "values"), [([9, 9, 1], [5, 5, 1]), ([1, 9, 1], [False, 5, False])])
def test_each_row_is_its_own_context_for_a_shared_response(concurrency, limits, values):
    model, rows = scripted('{"value": 5}', '{"value": 1}'), [{"q": "same", "most": each} for each in limits]
    items = gx.extract(model, gx.Instruct("{{q}}", Small), rows, share=True, ordered=True, concurrency=concurrency)
    assert [item.result.ok and item.result.response.value for item in items] == values


def test_an_instructs_own_context_stands():
    ask = gx.Instruct("{{most}}", Small).with_context({"most": 9})
    assert [item.result.ok for item in gx.extract(scripted('{"value": 5}'), ask, [{"most": 1}])] == [True]


def counting(asked):
    """A model that gives each row a number of its own. Row `odd` gets no valid answer in a pack."""
    numbers = itertools.count()

    @gx.custom_model("counting")
    async def model(request, reply):
        asked.append(request)
        rows = re.findall(r'^(r\d+): "(\w+)"', request.messages[-1].text, re.MULTILINE)
        reply.text(json.dumps({id: "?" if n == "odd" else next(numbers) for id, n in rows} or next(numbers)))
        reply.finish()

    return model


@pytest.mark.parametrize("values", [["a"] * 7, ["a", "b"] * 3 + ["a"], ["odd"] * 4, ["a", "odd"] * 3])
def test_with_a_temperature_a_cache_keeps_equal_packs_and_their_lone_rows_apart(values):
    asked = []
    model, rows = gx.cache(counting(asked)), [{"n": n} for n in values]

    def answers():
        job = gx.extract(model, DOUBLE, rows, pack=2, ordered=True, options=gx.Options(temperature=1))
        return [item.result.unwrap() for item in job]

    first, paid = answers(), len(asked)
    assert len(set(first)) == len(rows)
    assert (answers(), len(asked)) == (first, paid)
