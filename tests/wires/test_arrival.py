"""A response reads the same however its bytes arrive, and whatever follows a run of plain text."""

import json
import re

import httpx
import pytest

import golato_rx as gx
from tests.loopback import delta, sse
from tests.wires.test_unstreamed import BODIES
from tests.wires.wires import WIRES, Provider, says, weather

NAMED = {"id": "chatcmpl-1", "model": "served"}
TEXT = [NAMED | delta(text) for text in ("a", "b", "c")]
ARRIVALS = {
    "whole": lambda body: [body],
    "by event": lambda body: re.split(rb"(?<=\n\n)", body),
    "by line": lambda body: body.splitlines(keepends=True),
    "by byte": lambda body: [bytes([each]) for each in body],
}


@pytest.fixture(params=ARRIVALS)
def read(request):
    async def read(wire, body):
        async def pieces():
            for piece in ARRIVALS[request.param](body):
                yield piece

        return await Provider(wire, httpx.Response(200, content=pieces())).ask(tools=[weather])

    return read


@pytest.mark.parametrize("wire", BODIES)
@pytest.mark.parametrize("indent", [None, 2])
async def test_an_unstreamed_body(read, wire, indent):
    message = (await read(wire, json.dumps(BODIES[wire], indent=indent).encode() + b"\n")).unwrap()
    assert (message.text, message.thinking, message.usage.input_tokens) == ("Wait", "Hm", 5)
    assert [call.arguments for call in message.tool_calls] == [{"city": "Oslo"}]


@pytest.mark.parametrize("wire", WIRES)
async def test_a_stream(read, wire):
    assert (await read(wire, says(wire, "data: hello"))).unwrap().text == "data: hello"


async def test_an_event_that_only_its_name_shows_to_be_an_error(read):
    result = await read("chat", sse(*TEXT) + b'event: error\ndata: {"message": "melted"}\n\n')
    assert "melted" in str(result.error)
    assert result.final.text == "abc"


async def test_json_that_is_no_answer(read):
    result = await read("chat", b'{"status": "ok"}')
    assert isinstance(result.error, gx.InvalidStreamEvent)
    assert "is base_url right" in str(result.error)


async def test_a_null_that_ends_the_body_counts_as_never_sent(read):
    assert (await read("chat", sse(*TEXT, delta(finish="stop")) + b"data: null")).unwrap().text == "abc"


@pytest.mark.parametrize("body", [sse(*TEXT * 2), json.dumps(BODIES["chat"], indent=2).encode()])
async def test_the_limit_on_lines_holds(read, body, monkeypatch):
    monkeypatch.setattr("golato_rx.transport.sse.MAX_LINES", 10)
    assert "limit of 10 lines" in str((await read("chat", body)).error)


CALL = {"index": 0, "id": "c", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
NOTE = {"type": "url_citation", "url_citation": {"url": "https://example.com/"}}


@pytest.mark.parametrize(
    ("chunk", "fact", "expected"),
    [
        (delta("d", reasoning_content="Hm"), lambda message: message.thinking, "Hm"),
        (delta("d", tool_calls=[CALL]), lambda message: message.tool_calls[0].name, "weather"),
        (delta("d", annotations=[NOTE]), lambda message: message.citations[0].url, "https://example.com/"),
        (delta("d") | {"citations": ["https://example.com/"]}, lambda message: len(message.sources), 1),
        (delta("d") | {"usage": {"prompt_tokens": 7}}, lambda message: message.usage.input_tokens, 7),
        (delta("d", finish="length"), lambda message: message.stop_reason, "length"),
        (delta("d") | {"error": {"message": "melted"}}, lambda message: "melted" in message.error, True),
        (delta("d", finish="", tool_calls=[], reasoning=""), lambda message: message.stop_reason, "stop"),
    ],
)
async def test_what_comes_beside_later_text_is_read(read, chunk, fact, expected):
    message = (await read("chat", sse(*TEXT, NAMED | chunk, delta(finish="stop"), "[DONE]"))).final
    assert (message.text, message.response_id, message.response_model) == ("abcd", "chatcmpl-1", "served")
    assert fact(message) == expected


async def test_a_surrogate_pair_that_is_split_within_plain_text(read):
    body = sse(*TEXT, NAMED | delta("\ud83c"), NAMED | delta("\udf0a"), delta(finish="stop"), "[DONE]")
    assert (await read("chat", body)).unwrap().text == "abc🌊"
