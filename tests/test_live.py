"""Against the real model in GOLATO_MODEL. Run with `-s` to see what it said."""

import os

import pytest
from pydantic import BaseModel

import golato_rx as gx
from tests.grammar import assert_run, assert_sendable

pytestmark = pytest.mark.skipif(not os.environ.get("GOLATO_MODEL"), reason="set GOLATO_MODEL to use a real model")


class Person(BaseModel):
    name: str
    age: int


@pytest.fixture
def model():
    return gx.model(options=gx.Options(max_output_tokens=1_000))


async def test_streaming(model):
    run = gx.stream(model, "What is the capital of France? Answer in one sentence.")
    events = [event async for event in run]
    final = (await run.result()).unwrap()
    deltas = [event.delta for event in events if isinstance(event, gx.TextDelta)]
    print(f"{len(deltas)} deltas: {final.text!r}, {final.usage}")
    assert_run(events)
    assert "".join(deltas) == final.text != ""
    assert final.usage.output_tokens > 0


async def test_an_instruct(model):
    result = await gx.generate(model, gx.Instruct("Extract the person: Wren is 34 years old.", Person), reasks=2)
    print(result)
    assert isinstance(result.unwrap(), Person)


async def test_cancelling_mid_stream_keeps_a_history_that_can_be_sent_again(model):
    run = gx.stream(model, "Write a long story about a lighthouse keeper.")
    run.on(lambda event: isinstance(event, gx.TextDelta) and run.cancel("enough"))
    result = await run.result()
    print(result, result.final)
    assert (type(result.error), result.final.stop_reason, bool(result.final.text)) == (gx.Aborted, "aborted", True)
    assert_sendable(result.history)
    assert (await gx.generate(model, "Stop there and say goodbye.", messages=result.history)).ok


async def test_thirty_requests_back_to_back_need_no_retry(model):
    options = gx.Options(max_output_tokens=16)
    results = [await gx.generate(model, "Say hi.", max_retries=0, options=options) for _ in range(30)]
    print(f"{sum(result.ok for result in results)} of 30 succeeded")
    assert [result.error for result in results if not result.ok] == []
