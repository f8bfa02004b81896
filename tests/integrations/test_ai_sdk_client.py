"""The npm package `ai` itself reads our stream, and posts its messages back."""

import asyncio
import json
from dataclasses import replace

import pytest
import reactivex
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.integrations.ai_sdk import HEADERS, from_ui, to_ui, ui_stream
from golato_rx.testing import call, reply, scripted
from tests.grammar import assert_sendable
from tests.integrations.node import node
from tests.loopback import Response, sse


class Chat:
    """`useChat`, with `gx.observe(model, **params)` as its server."""

    def __init__(self, peer):
        self._peer = peer
        self.ran = []

    def serve(self, model, **params):
        async def weather(city: str, context: gx.ToolContext[None]) -> str:
            self.ran.append(city)
            context.emit({"looking": city})
            await asyncio.sleep(0)
            return f"sunny in {city}"

        @gx.tool(approval=True)
        def pay(amount: int | float) -> str:
            self.ran.append(amount)
            return "paid"

        self._model, self._params = model, {"tools": [weather, pay], "max_retries": 0} | params
        return model

    def act(self, **action):
        state = self._peer.exchange(action)
        while "request" in state:
            run = gx.observe(self._model, **self._params, **from_ui(state["request"]["messages"]))
            state = self._peer.exchange("".join(gx.iterate(run.pipe(ui_stream(nested={"worker"})))))
        self.state, self.messages = state, state["messages"]
        self.parts = self.messages[-1]["parts"] if self.messages else []
        return state

    def say(self, text="Hi"):
        return self.act(send={"text": text})

    def decide(self, *decisions):
        asked = [part["approval"]["id"] for part in self.parts if part.get("state") == "approval-requested"]
        answers = [
            {"approved": each} if isinstance(each, bool) else {"approved": False, "reason": each} for each in decisions
        ]
        return self.act(decide=[{"id": id} | each for id, each in zip(asked, answers, strict=True)])

    @property
    def outline(self):
        return [(part["type"], part.get("text", part.get("state"))) for part in self.parts]


STEP = ("step-start", None)


@pytest.fixture
def chat():
    with node("chat.mjs", needs="ai") as peer:
        yield Chat(peer)


def test_headers_are_the_sdks_own(chat):
    assert chat.act()["headers"] == HEADERS


def test_text_over_two_turns(chat):
    odd = ['<b>"é"</b>\n\ndata: [DONE]\n\n', "\u2028😀\\"]
    model = chat.serve(scripted(odd, "Again"))
    state = chat.say()
    assert (state["status"], state["finishReason"]) == ("ready", "stop")
    assert chat.parts == [{"type": "step-start"}, {"type": "text", "text": "".join(odd), "state": "done"}]
    chat.say("More")
    assert [message["role"] for message in chat.messages] == ["user", "assistant"] * 2
    assert [message.text for message in model.requests[1].messages] == ["Hi", "".join(odd), "More"]


def test_parallel_tools(chat):
    calls = [call("weather", city="Oslo"), call("weather", city="Rome"), call("nothing")]
    model = chat.serve(scripted(["Looking.", *calls], "Fine.", "Bye."))
    state = chat.say()
    done, failed = ("tool-weather", "output-available"), ("tool-nothing", "output-error")
    assert chat.outline == [STEP, ("text", "Looking."), done, done, failed, STEP, ("text", "Fine.")]
    assert [(part["input"], part["output"]) for part in chat.parts[2:4]] == [
        ({"city": "Oslo"}, "sunny in Oslo"),
        ({"city": "Rome"}, "sunny in Rome"),
    ]
    assert state["data"][0]["data"] == {"toolCallId": chat.parts[2]["toolCallId"], "chunk": {"looking": "Oslo"}}

    chat.say()
    direct, through_ui = model.requests[1].messages, model.requests[2].messages
    assert (through_ui[1].parts, through_ui[2].results) == (direct[1].parts, direct[2].results)
    assert chat.ran == ["Oslo", "Rome"]
    assert_sendable(through_ui)


def test_a_mixed_batch_resumes_by_itself_into_the_same_message(chat):
    model = chat.serve(scripted([call("pay", amount=1), call("weather", city="Oslo"), call("pay", amount=2)], "Done."))
    assert chat.say()["finishReason"] == "tool-calls"
    assert [state for _, state in chat.outline[1:]] == [
        "approval-requested",
        "approval-responded",
        "approval-requested",
    ]
    assert chat.ran == []
    id = chat.messages[-1]["id"]

    chat.decide(True, False)
    assert [message["id"] for message in chat.messages[1:]] == [id]
    states = ["output-available", "output-available", "output-denied"]
    assert [state for _, state in chat.outline] == [None, *states, None, "Done."]
    assert sorted(chat.ran, key=str) == [1, "Oslo"]
    assert from_ui(chat.messages)["messages"][2].results == model.requests[1].messages[2].results


@pytest.mark.parametrize("amount", [1.0, 2**53 + 1, 2**60, -0.0, 1.2345678901234567e20, 1e-7, 10**400], ids=range(7))
def test_an_approved_call_runs_with_numbers_that_javascript_changes(chat, amount):
    chat.serve(scripted(call("pay", amount=amount), "Done."))
    chat.say()
    chat.decide(True)
    assert list(map(repr, chat.ran)) == [repr(amount)]


def test_a_new_message_in_place_of_a_decision_runs_nothing(chat):
    model = chat.serve(scripted([call("pay", amount=1), call("weather", city="Oslo")], "As you wish."))
    chat.say()
    chat.say("Never mind")
    assert chat.ran == []
    assert [result.text for result in model.requests[1].messages[2].results] == ["This call was not run."] * 2


def test_a_failure_keeps_what_was_shown_and_the_chat_goes_on(chat):
    model = chat.serve(scripted(["Half", call("weather", city="Oslo"), gx.ServerError("account 4711")], "Whole"))
    state = chat.say()
    assert (state["status"], state["error"]) == ("error", "The response failed (ServerError).")
    assert chat.outline == [STEP, ("text", "Half"), ("tool-weather", "output-error")]
    assert chat.say()["status"] == "ready"
    assert chat.ran == []
    assert_sendable(model.requests[1].messages)


def test_a_failure_in_the_middle_of_a_call(chat):
    @gx.custom_model("cut")
    async def cut(request, reply):
        reply.begin_provider_tool("s", "web_search")
        reply.call_arguments(reply.begin_call("a", "weather"), '{"city": "Os')
        raise gx.ServerError("down")

    chat.serve(cut)
    chat.say()
    assert chat.outline == [STEP, ("tool-web_search", "output-error"), ("tool-weather", "output-error")]
    assert_sendable(from_ui(chat.messages)["messages"])


def test_an_abort_is_no_error(chat):
    chat.serve(scripted(["Half", gx.Aborted("private reason")]))
    assert chat.say()["status"] == "ready"
    assert chat.outline == [STEP, ("text", "Half")]


@pytest.mark.parametrize("shown", [[], ["Wrong", call("weather", city="Rome")]], ids=["unseen", "shown"])
def test_a_discarded_attempt_takes_only_its_own_parts(chat, shown):
    flaky = scripted(call("weather", city="Oslo"), [*shown, gx.ServerError("down")])
    chat.serve(gx.fallback(flaky, scripted("Right"), midstream=True))
    assert chat.say()["status"] == "ready"
    assert chat.outline == [STEP, ("tool-weather", "output-available"), STEP, ("text", "Right")]


def test_the_calls_of_a_cut_response_are_closed(chat):
    chat.serve(scripted(reply(call("weather", city="Oslo"), stop_reason="length")))
    assert chat.say()["finishReason"] == "length"
    assert chat.parts[1]["errorText"] == "This call was not run."


def test_files_both_ways(chat):
    picture = gx.File.from_bytes(b"\x89PNG", "image/png", "a.png")

    def draw() -> list[str | gx.File]:
        return ["Here", picture]

    model = chat.serve(scripted(call("draw"), "Drawn.", "Bye."), tools=[draw])
    file = {"type": "file", "mediaType": "image/png", "filename": "a.png", "url": "data:image/png;base64,iVBORw=="}
    chat.act(send={"text": "Copy this", "files": [file]})
    assert chat.parts[1]["output"] == [{"type": "text", "text": "Here"}, file]
    chat.say()
    assert model.requests[2].messages[0] == gx.user(picture, "Copy this")
    assert model.requests[2].messages[2].results[0].content == ("Here", picture)


@gx.custom_model("rich")
async def rich(request, reply):
    reply.summary("Hmm")
    reply.thinking_continuity({"signature": "s", "n": 2**60 + 1})
    reply.begin_provider_tool("search", "web_search")
    reply.provider_tool_input("search", {"query": "Oslo"})
    reply.end_provider_tool("search", continuity={"result": [1.0]})
    reply.text("Cold")
    reply.cite(gx.Citation("https://example.com/a", "A"))
    reply.text_continuity({"phase": "final"})
    reply.begin_provider_tool("code", "code_execution")
    reply.end_provider_tool("code", error=gx.ToolError("no sandbox"), continuity={"result": "failed"})
    reply.end_call(reply.begin_call("good", "weather"), '{"city": "Oslo"}', {"thought": "t"})
    reply.tool_call("broken", "weather", '{"city": ')
    reply.sources([gx.Citation(title="Notes")])
    reply.message_continuity({"container": "c"})
    reply.finish()


def without_citations(message):
    return [replace(part, citations=()) if isinstance(part, gx.Text) else part for part in message.parts]


@pytest.mark.parametrize("streams", [True, False])
def test_every_kind_of_part_comes_back_with_its_continuity(chat, streams):
    def only_the_message(request):
        return rich(request).pipe(ops.filter(lambda event: isinstance(event, gx.StepStart | gx.StepComplete)))

    original = gx.generate_sync(rich, "Hi", tools=[gx.ToolDefinition("weather")], max_steps=1).final
    chat.serve(rich if streams else only_the_message, max_steps=1)
    chat.say()
    assert [each for each in chat.outline if each[1]] == [
        ("reasoning", "Hmm"),
        ("tool-web_search", "output-available"),
        ("text", "Cold"),
        ("tool-code_execution", "output-error"),
        ("tool-weather", "output-available"),
        ("tool-weather", "output-error"),
    ]
    back = from_ui(chat.messages)["messages"][1]
    assert list(back.parts) == without_citations(original)
    assert (back.continuity, back.citations) == (original.continuity, original.citations)

    stranger = from_ui(chat.messages, secret="another")["messages"][1]
    assert [each.continuity for each in (stranger, *stranger.parts)] == [None] * 7
    assert (stranger.text, stranger.thinking) == ("Cold", "Hmm")


def test_continuity_comes_back_with_the_model_that_made_it(chat):
    @gx.custom_model("thinker")
    async def thinker(request, reply):
        reply.thinking("Hmm", {"signature": "s"})
        reply.finish()

    chat.serve(thinker)
    chat.say()
    assert from_ui(chat.messages)["messages"][1].model == "thinker"


def test_the_model_reads_the_reason_for_a_denial_then_and_later(chat):
    model = chat.serve(scripted(call("pay", amount=1), "Sorry.", "Bye."))
    chat.say()
    chat.decide("Too dear")
    chat.say()
    told = [request.messages[2].results[0].text for request in model.requests[1:]]
    assert told == ["This call was not approved. Too dear"] * 2


def test_a_call_that_was_not_offered_waits_for_no_decision(chat):
    model = chat.serve(scripted([call("nothing"), call("pay", amount=1)], "Done."))
    chat.say()
    assert chat.outline == [STEP, ("tool-nothing", "output-error"), ("tool-pay", "approval-requested")]
    chat.decide(True)
    assert chat.ran == [1]
    assert [each.offered for each in model.requests[1].messages[1].tool_calls] == [False, True]


def test_steering_is_a_steering_message_and_comes_back_in_its_place(chat):
    hint = gx.prepare(lambda step: gx.Feedback(gx.user("In Celsius"), True) if step.number == 2 else None)
    model = chat.serve(scripted(call("weather", city="Oslo"), "Fine.", "Bye."), stages=[hint])
    chat.say()
    assert [kind for kind, _ in chat.outline] == [
        "step-start",
        "tool-weather",
        "steering-message",
        "step-start",
        "text",
    ]
    chat.say()
    assert [each.role for each in model.requests[2].messages[:5]] == ["user", "assistant", "tool", "user", "assistant"]
    assert model.requests[2].messages[3] == gx.user("In Celsius")


def test_a_stored_history_loads_and_reads_back(chat):
    picture = gx.File.from_bytes(b"\x89PNG", "image/png", "a.png")
    response = gx.generate_sync(rich, "Hi", tools=[gx.ToolDefinition("weather")], max_steps=1).final
    calls = gx.AssistantMessage([gx.ToolCall(id, "pay", {"amount": 2**60}) for id in "ab"], stop_reason="tool_calls")
    denied = gx.ToolResult("a", "pay", "This call was not approved. Too dear", is_error=True, denied=True)
    history = [
        gx.user("Hi", picture),
        response,
        gx.ToolMessage(
            [gx.ToolResult("good", "weather", ("Cold", picture)), gx.ToolResult("broken", "weather", "No", True)]
        ),
        calls,
        gx.ToolMessage([denied, gx.ToolResult("b", "pay", "paid")]),
        gx.user("One"),
        gx.user("Two"),
    ]
    shown = to_ui(history)
    assert [each["role"] for each in shown] == ["user", "assistant", "user", "user"]
    assert len({each["id"] for each in shown}) == 4
    assert [each["id"] for each in to_ui(history[:4])] == [each["id"] for each in shown[:2]]

    def content(message):
        return message.results if message.role == "tool" else without_citations(message)

    back = from_ui(chat.act(load=shown)["messages"])["messages"]
    assert list(map(content, back)) == list(map(content, history))
    assert (back[1].model, back[1].continuity, back[1].citations) == ("rich", response.continuity, response.citations)


def test_a_stored_history_that_waits_for_approval_can_be_approved(chat):
    model = chat.serve(scripted(call("pay", amount=1), "Done."))
    chat.act(load=to_ui(gx.generate_sync(model, "Hi", **chat._params).history))
    chat.decide(True)
    assert (chat.ran, chat.outline) == ([1], [STEP, ("tool-pay", "output-available"), STEP, ("text", "Done.")])


def test_a_pause_is_remembered(chat):
    chat.serve(scripted(reply("Searching. ", stop_reason="pause"), "Found."))
    chat.say()
    assert [message.stop_reason for message in from_ui(chat.messages)["messages"][1:]] == ["pause", "stop"]


@pytest.mark.parametrize("final", ["Helo, world", "Hello"])
def test_the_final_text_wins_over_the_deltas(chat, final):
    @gx.custom_model("corrects")
    async def corrects(request, reply):
        reply.thinking("Hmm")
        reply.text("Helo")
        reply.end_part(final)
        reply.finish()

    chat.serve(corrects)
    chat.say()
    assert chat.outline == [STEP, ("reasoning", "Hmm"), ("text", final)]


def test_a_source_that_just_stops_is_a_failure(chat):
    chat.serve(lambda _: reactivex.of(gx.StepStart("m", "plain"), gx.TextStart(), gx.TextDelta("Ha", "Ha")))
    assert "StreamClosedBeforeTerminal" in chat.say()["error"]
    assert chat.outline == [STEP, ("text", "Ha")]


def test_anthropic_gets_its_signed_thinking_back_after_an_approval(chat, server):
    def response(stop_reason, *blocks):
        events = [{"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": 1}}}]
        for index, (start, *deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
            events.append({"type": "content_block_stop", "index": index})
        return Response(
            sse(*events, {"type": "message_delta", "delta": {"stop_reason": stop_reason}}, {"type": "message_stop"})
        )

    thinking = [
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": "Pay."},
        {"type": "signature_delta", "signature": "sig"},
    ]
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "pay"}
    arguments = {"type": "input_json_delta", "partial_json": json.dumps({"amount": 5})}
    provider = server(response("tool_use", thinking, [redacted], [use, arguments]), response("end_turn"))
    chat.serve(gx.anthropic("claude-sonnet-5-6", base_url=provider.url, api_key="key"))
    chat.say()
    chat.decide(True)
    assert provider.requests[1].body["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Pay.", "signature": "sig"},
        redacted,
        use | {"input": {"amount": 5}},
    ]


def test_a_part_of_an_inner_run_outlasts_a_reset_of_its_step(chat):
    inner = list(gx.iterate(gx.observe(scripted("Noted"), "x").pipe(gx.nested("worker"))))
    beside = ops.concat_map(lambda event: reactivex.of(event, *(inner if isinstance(event, gx.TextStart) else ())))
    flaky = scripted(["Wrong", gx.testing.pause(0.05), gx.ServerError("down")])
    chat.serve(gx.fallback(lambda request: flaky(request).pipe(beside), scripted("Right"), midstream=True))
    chat.say()
    assert chat.outline == [STEP, ("data-nested", None), ("text", "Right")]
    assert (chat.parts[1]["data"]["text"], chat.parts[1]["data"]["state"]) == ("Noted", "done")


@pytest.mark.parametrize(
    ("error", "sent"), [(gx.BadRequest("no"), ["Again"]), (gx.ServerError("down"), ["Hi", "Again"])]
)
def test_a_refused_prompt_is_not_sent_again(chat, error, sent):
    model = chat.serve(scripted(error, "Fine."))
    assert chat.say()["status"] == "error"
    chat.say("Again")
    assert [each.text for each in model.requests[1].messages] == sent
