"""A real llama.cpp server, which speaks three of the wires. Set `GOLATO_MODEL=llamacpp:NAME` to run this."""

import os

import pytest

import golato_rx as gx

PRESET, _, NAME = os.environ.get("GOLATO_MODEL", "").partition(":")
URL = os.environ.get("LLAMACPP_BASE_URL", "http://localhost:8080/v1").rstrip("/")

pytestmark = pytest.mark.skipif(PRESET != "llamacpp", reason="GOLATO_MODEL names no llamacpp model")


async def test_one_conversation_across_three_wires():
    turns = [
        ("chat", gx.model(), "My name is Ada. Say hello to me."),
        ("responses", gx.responses(NAME, base_url=URL), "What is the capital of France?"),
        ("anthropic", gx.anthropic(NAME, base_url=URL.removesuffix("/v1")), "Name a fruit."),
        ("chat", gx.model(), "What is my name?"),
    ]
    call = gx.AssistantMessage((gx.ToolCall("call_1", "clock", {}),), stop_reason="tool_calls")
    history, tokens = (
        [gx.user("What time is it?"), call, gx.ToolMessage((gx.ToolResult("call_1", "clock", "Noon"),))],
        0,
    )
    for wire, model, prompt in turns:
        options, events = gx.Options(temperature=0, max_output_tokens=24), []
        run = gx.stream(model, prompt, messages=history, system="Answer briefly.", options=options)
        run.on(events.append)
        result = await run.result()
        message = result.unwrap()
        print(f"{wire}: {message.text!r} ({message.stop_reason}, {message.usage})")

        assert message.text.strip() and message.stop_reason in ("stop", "length")
        assert message.text == "".join(event.delta for event in events if isinstance(event, gx.TextDelta))
        assert message.usage.input_tokens > tokens, "each server must have read the whole conversation"
        history, tokens = gx.load_messages(gx.dump_messages(result.history)), message.usage.input_tokens


def on(wire):
    return getattr(gx, wire)(NAME, base_url=URL.removesuffix("/v1") if wire == "anthropic" else URL)


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
async def test_an_unstreamed_answer_is_the_streamed_one(wire):
    options = [gx.Options(temperature=0, max_output_tokens=60, stream=stream) for stream in (True, False)]
    prompt = "What is the capital of France?"
    streamed, whole = [(await gx.generate(on(wire), prompt, options=each)).unwrap() for each in options]
    assert (whole.text, whole.stop_reason) == (streamed.text, streamed.stop_reason)
    assert whole.usage.output_tokens == streamed.usage.output_tokens > 0


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
async def test_a_prompt_that_overflows(wire):
    """The server's context must be under 40,000 tokens."""
    assert type((await gx.generate(on(wire), "word " * 40_000)).error) is gx.ContextOverflow


@pytest.mark.parametrize("stream", [True, False])
async def test_token_probabilities_spell_a_typed_answer(stream):
    schema = {"type": "object", "properties": {"mood": {"enum": ["glad", "sad"]}}, "required": ["mood"]}
    options = gx.Options(logprobs=True, temperature=0, max_output_tokens=40, stream=stream)
    result = await gx.generate(gx.model(), gx.Instruct("What is the mood of: I love it!", schema), options=options)
    found = gx.confidence(result)
    assert 0 < found.overall == found.fields["mood"] <= 1
