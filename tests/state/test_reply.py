import pytest

import golato_rx as gx
from tests.grammar import assert_response
from tests.marbles import REQUEST


async def played(script):
    @gx.custom_model("mine")
    async def model(request, reply):
        script(reply)

    *events, result = await model(REQUEST).pipe(gx.with_result()).to_list()
    assert_response(events)
    return events, result


async def test_parts_stream_one_after_another():
    def script(reply):
        reply.thinking("Hm")
        reply.end_part()
        reply.summary("Short")
        reply.text("A")
        reply.tool_call("1", "f", '{"n": 1}')
        reply.text("B")
        reply.finish("stop", usage=gx.Usage(1, 2))

    events, result = await played(script)
    assert [event for event in events if isinstance(event, gx.ThinkingEnd | gx.TextEnd)] == [
        gx.ThinkingEnd(raw="Hm"),
        gx.ThinkingEnd(summary="Short"),
        gx.TextEnd("A"),
        gx.TextEnd("B"),
    ]
    final = result.final
    assert (final.text, final.thinking, final.stop_reason, final.model, final.usage) == (
        "AB",
        "HmShort",
        "tool_calls",
        "mine",
        gx.Usage(1, 2),
    )


async def test_the_end_event_and_the_message_are_the_truth_whatever_the_deltas_were():
    events, result = await played(lambda reply: (reply.text("Got"), reply.end_part("Got it all"), reply.finish()))
    assert (events[-2], result.final.text) == (gx.TextEnd("Got it all"), "Got it all")


async def test_half_a_surrogate_pair_is_joined_or_replaced():
    events, result = await played(
        lambda reply: ([*map(reply.text, ["a\ud83c", "\udf0a\udf0a", "\ud83c"])], reply.finish())
    )
    assert [event.delta for event in events if isinstance(event, gx.TextDelta)] == ["a", "🌊\ufffd"]
    assert result.final.text == "a🌊\ufffd\ufffd"


@pytest.mark.parametrize(
    ("script", "error"),
    [
        (lambda reply: reply.text("a"), gx.StreamClosedBeforeTerminal),
        (lambda reply: (reply.text("a"), reply.finish(), reply.text("b")), gx.InvalidStreamEvent),
        (lambda reply: (reply.text("a"), reply.finish(), reply.finish()), gx.InvalidStreamEvent),
        (lambda reply: (reply.text("a"), reply.finish("done")), gx.InvalidStreamEvent),
        (lambda reply: (reply.text("a"), reply.call_arguments("absent", "{")), gx.InvalidStreamEvent),
    ],
)
async def test_a_producer_that_breaks_the_protocol_fails_with_what_it_had_said(script, error):
    _, result = await played(script)
    assert (type(result.error), result.final.text, result.final.error) == (error, "a", str(result.error))


@pytest.mark.parametrize(
    "write",
    [
        lambda reply: reply.tool_call(None, "f", {"a": 1}),
        lambda reply: reply.tool_call(None, "f", {}),
        lambda reply: reply.call_arguments(reply.begin_call(None, "f"), b"{}"),
        lambda reply: reply.end_call(reply.begin_call(None, "f"), {"a": 1}),
    ],
)
def test_arguments_that_are_no_text_are_refused_by_name(write):
    with pytest.raises(gx.OptionsError, match="JSON text"):
        write(gx.Reply(gx.Request([gx.user("Go")]), "m", lambda event: None))
