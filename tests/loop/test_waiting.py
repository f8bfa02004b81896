"""Calls that wait for an answer, and runs that wait inside `as_tool`."""

import asyncio
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import reactivex as rx
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import call, hang, scripted
from tests.grammar import assert_run, assert_sendable
from tests.seams import SEAMS, through_json

USED = gx.Usage(10, 1)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def ask(question: str, context: gx.ToolContext) -> str:
        ran.append("ask")
        raise gx.Pending({"ticket": context.call_id, "key": "PRIVATE"})

    async def look() -> str:
        await asyncio.sleep(0.001)
        ran.append("look")
        return "seen"

    @gx.tool(approval=True)
    async def pay(amount: int) -> str:
        ran.append(f"pay {amount}")
        return "paid"

    return [ask, look, pay]


def stored(history):
    return gx.load_messages(gx.dump_messages(history))


def told(history):
    return [result.text for each in history if isinstance(each, gx.ToolMessage) for result in each.results]


async def played(model, prompt=None, **params):
    *events, result = await gx.observe(model, prompt, **params).pipe(gx.with_result(), ops.to_list())
    assert_run(events)
    assert await rx.from_iterable(events).pipe(through_json, gx.accumulate()) == result
    return events, result


@pytest.fixture
async def paused(tools):
    model = scripted([call("ask", question="Who?"), call("look"), call("ask", question="When?")])
    return (await played(model, "Go", tools=tools))[1]


async def test_the_other_calls_finish_and_the_run_pauses(paused, ran):
    first, _, last = paused.final.tool_calls
    assert (paused.ok, paused.stopped, sorted(ran)) == (True, "pending", ["ask", "ask", "look"])
    assert paused.pending == tuple(gx.Waiting(c, "answer", {"ticket": c.id, "key": "PRIVATE"}) for c in (first, last))
    assert gx.waiting_in(stored(paused.history)) == paused.pending
    assert_sendable(paused.history)


@pytest.mark.parametrize("stages", [[], *[[seam] for seam in SEAMS]])
async def test_answers_add_up_and_no_tool_runs_again(paused, tools, ran, stages):
    first, last = [each.call.id for each in paused.pending]
    model, params = scripted("Done"), {"tools": tools, "stages": stages}
    _, half = await played(model, messages=stored(paused.history), approvals={last: gx.Answer({"day": 1})}, **params)
    assert (half.stopped, half.pending, half.final, model.requests) == ("pending", paused.pending[:1], paused.final, [])

    _, done = await played(model, messages=stored(half.history), approvals={first: gx.Answer("Ann")}, **params)
    assert (done.response.text, done.pending, len(ran)) == ("Done", (), 3)
    assert told(done.history) == told(model.requests[0].messages) == ["Ann", "seen", '{"day":1}']
    assert_sendable(done.history)


async def test_a_history_that_is_kept_by_appending_messages_can_be_resumed(paused, tools):
    history, model = list(paused.history), scripted("Done")
    for each in paused.pending:
        history += (
            await gx.generate(model, messages=history, tools=tools, approvals={each.call.id: gx.Answer(1)})
        ).messages
    assert told(model.requests[0].messages) == ["1", "seen", "1"]


@pytest.mark.parametrize(
    ("decision", "text", "denied"),
    [
        (False, "This call was not approved.", True),
        (gx.Deny("Too late."), "This call was not approved. Too late.", True),
        (gx.Answer(gx.ToolError("Nobody knew.")), "Nobody knew.", False),
    ],
)
async def test_a_call_that_waits_can_be_refused(paused, tools, decision, text, denied):
    approvals = {each.call.id: decision for each in paused.pending}
    result = await gx.generate(scripted("Done"), messages=paused.history, tools=tools, approvals=approvals)
    first = result.history[2].results[0]
    assert (first.text, first.denied, first.is_error, first.name) == (text, denied, True, "ask")


async def test_a_decision_of_the_wrong_kind_or_for_a_finished_call_is_refused(paused, tools):
    asked, looked, _ = paused.final.tool_calls
    unapproved = await gx.generate(scripted(call("pay", amount=1)), "Go", tools=tools)
    assert unapproved.pending == (gx.Waiting(unapproved.final.tool_calls[0], "approval"),)
    for result, approvals in [
        (paused, {asked.id: True}),
        (paused, {asked.id: gx.Edit({})}),
        (paused, {looked.id: gx.Answer("again")}),
        (unapproved, {unapproved.pending[0].call.id: gx.Answer("paid")}),
    ]:
        with pytest.raises(gx.OptionsError, match="wait"):
            gx.observe(scripted(), messages=result.history, tools=tools, approvals=approvals)


def test_data_must_be_json_and_an_answer_a_result():
    for make in [
        lambda: gx.Pending(object()),
        lambda: gx.Answer(gx.Pending()),
        lambda: gx.Answer(gx.ToolError(fatal=True)),
    ]:
        with pytest.raises(gx.OptionsError):
            make()


@pytest.mark.parametrize("later", [[], [gx.user("Hm")], [gx.user("Hm"), gx.AssistantMessage([gx.Text("Yes?")])]])
async def test_a_new_prompt_gives_the_calls_up_and_no_model_gets_their_data(paused, tools, later):
    model = scripted("Fine")
    _, result = await played(model, "Never mind", messages=[*paused.history, *later], tools=tools)
    sent = model.requests[0].messages
    assert ["may have taken effect" in each for each in told(sent)] == [True, False, True]
    assert ("PRIVATE" in gx.dump_messages(sent), result.pending) == (False, ())
    assert_sendable(sent)


async def test_giving_up_keeps_the_answers(paused):
    history = gx.give_up_waiting(paused.history, {paused.pending[0].call.id: gx.Answer("Ann")})
    assert told(history) == ["Ann", "seen", "This call was interrupted and may have taken effect."]
    assert (gx.waiting_in(history), gx.give_up_waiting(history)) == ((), history)


async def test_a_cancel_gives_up_a_call_that_already_waits(tools):
    async def slow() -> str:
        await asyncio.Event().wait()

    run = gx.stream(scripted([call("ask", question="?"), call("slow")]), "Go", tools=[*tools, slow])
    run.on(lambda event: isinstance(event, gx.ToolExecComplete) and run.cancel())
    result = await run.result()
    assert (result.pending, gx.waiting_in(result.history), result.ok) == ((), (), False)
    assert all("may have taken effect" in each for each in told(result.history))


async def test_an_approved_call_may_then_wait_for_its_answer(ran):
    @gx.tool(approval=True)
    def wire() -> str:
        ran.append("wire")
        return gx.Pending()

    model, params = scripted(call("wire"), "Done"), {"tools": [wire], "on_tool_batch_complete": ran.append}
    result = await gx.generate(model, "Go", **params)
    for kind, decision in [("approval", True), ("answer", gx.Answer("sent"))]:
        [waiting] = result.pending
        assert waiting.kind == kind
        result = await gx.generate(model, messages=result.history, approvals={waiting.call.id: decision}, **params)
    assert (ran, result.response.text) == (["wire", result.history[2]], "Done")


@pytest.mark.parametrize("piece", [call("pay", amount=1), call("ask", question="?")])
async def test_a_typed_run_that_pauses_says_so(tools, piece):
    result = await gx.generate(scripted(["7", piece]), gx.Instruct("How many?", int), tools=tools, reasks=1)
    assert (type(result.error), len(result.pending), "waits" in str(result.error)) == (gx.Paused, 1, True)
    with pytest.raises(gx.Paused):
        await gx.observe(scripted(piece), "Go", tools=tools).pipe(gx.records(int), ops.to_list())


async def test_an_approved_call_whose_tool_is_missing_is_no_success(tools):
    paused = await gx.generate(scripted(call("pay", amount=1)), "Go", tools=tools)
    params = {"messages": paused.history, "approvals": {paused.pending[0].call.id: True}}
    with pytest.raises(gx.OptionsError, match="no such tool"):
        gx.observe(scripted(), **params)
    result = await gx.generate(scripted(), on_tool_call=lambda *_: None, **params)
    assert "no such tool" in str(result.error)


def agent(name, *calls, asked):
    """A model that makes these calls, under ids that every such model repeats, and then says what they gave."""

    @gx.custom_model(name, price=gx.Price(1_000_000, 0))
    async def model(request, reply):
        asked.append(name)
        if isinstance(last := request.messages[-1], gx.ToolMessage):
            reply.text(f"{name}({', '.join(told([last]))})")
        else:
            for number, (tool, arguments) in enumerate(calls):
                reply.tool_call(f"call_{number}", tool, arguments)
        reply.finish(usage=USED)

    return model


def team(tools, asked, *leaf_calls):
    """A boss that asks a manager, who asks two clerks. Each level also has a call that just finishes."""
    look, go = ("look", "{}"), '{"prompt": "Go on"}'
    clerk = gx.as_tool(agent("clerk", look, *leaf_calls, asked=asked), name="clerk", description="", tools=tools)
    inner = agent("manager", ("clerk", go), ("clerk", go), look, asked=asked)
    manager = gx.as_tool(inner, name="manager", description="", tools=[clerk, *tools])
    return {"model": agent("boss", look, ("manager", go), asked=asked), "tools": [manager, *tools]}


PAY, ASK = ("pay", '{"amount": 5}'), ("ask", '{"question": "?"}')


@pytest.mark.parametrize(
    ("leaf", "reason", "decisions", "effects", "said"),
    [
        (PAY, "approval", [True, gx.Edit({"amount": 1})], ["pay 1", "pay 5"], ["paid", "paid"]),
        (ASK, "pending", [gx.Answer("a"), gx.Answer("b")], ["ask", "ask"], ["a", "b"]),
    ],
)
async def test_calls_two_agents_deep_are_decided_one_by_one(tools, ran, leaf, reason, decisions, effects, said):
    asked, hooked = [], []
    setup = team(tools, asked, leaf) | {"on_tool_call": lambda name, *_: hooked.append(name)}
    _, result = await played(prompt="Go", **setup)
    ids, cost = [each.call.id for each in result.pending], result.cost
    assert (result.stopped, len({*ids, "call_0", "call_1"})) == (reason, 4)
    for at, decision in enumerate(decisions):
        assert [each.call.id for each in result.pending] == ids[at:]
        _, result = await played(messages=stored(result.history), approvals={ids[at]: decision}, **setup)
        cost += result.cost
    assert result.response.text == f"boss(seen, manager(clerk(seen, {said[0]}), clerk(seen, {said[1]}), seen))"
    assert (sorted(ran), sorted(hooked)) == (sorted(["look"] * 4 + effects), ["look", "manager"])
    assert (len(asked), cost) == (8, 80)
    assert_sendable(result.history)


async def test_an_inner_call_has_its_id_in_its_context_and_meets_before_tool_call(tools):
    begun = []

    async def before(call_id):
        begun.append(call_id)

    result = await gx.generate(prompt="Go", before_tool_call=before, **team(tools, [], ASK))
    assert [each.data["ticket"] for each in result.pending] == [each.call.id for each in result.pending]
    assert len(set(begun)) == 9 and {each.call.id for each in result.pending} <= set(begun)


async def test_an_agent_is_nested_under_its_name_and_streams_its_text():
    helper = gx.as_tool(scripted(["a", "b"]), name="helper", description="")
    events, _ = await played(scripted(call("helper", prompt="Hi"), "Done"), "Go", tools=[helper])
    inner = [each for each in events if isinstance(each, gx.Nested)]
    assert ({each.name for each in inner}, inner[-1].event.response.text) == ({"helper"}, "ab")
    assert [each.chunk for each in events if isinstance(each, gx.ToolExecDelta)] == ["a", "b"]


async def test_giving_up_an_agent_keeps_the_answers_given_inside_it(tools):
    paused = await gx.generate(prompt="Go", **team(tools, [], ASK))
    [_, text] = told(gx.give_up_waiting(paused.history, {paused.pending[0].call.id: gx.Answer("Ann")}))
    assert "may have taken effect" in text and "Ann" in text


async def test_an_agent_cannot_wait_inside_another_function(tools):
    clerk = gx.as_tool(scripted(call("pay", amount=1)), name="clerk", description="", tools=tools)

    async def around(context: gx.ToolContext) -> str:
        return await clerk("Pay", context)

    result = await gx.generate(scripted(call("around"), "Done"), "Go", tools=[around])
    assert (result.stopped, result.history[2].results[0].is_error) == (None, True)


async def test_a_log_of_a_waiting_agent_has_no_inner_prompt(tools):
    clerk = gx.as_tool(
        scripted(call("pay", amount=1)), name="clerk", description="", tools=tools, messages=[gx.user("HIDDEN")]
    )
    events, _ = await played(scripted(call("clerk", prompt="Pay")), "Go", tools=[clerk])
    assert "HIDDEN" not in repr([gx.dump_event(each) for each in events])


def innermost(events):
    for event in events:
        while isinstance(event, gx.Nested):
            event = event.event
        yield event


def count(events, kind, name=None):
    return sum(isinstance(each, kind) and name in (None, getattr(each, "name", None)) for each in innermost(events))


@pytest.mark.parametrize("is_resumed", [False, True])
async def test_a_team_that_is_cut_after_any_event_repeats_no_call_and_no_response(tools, ran, is_resumed):
    asked, params = [], {"prompt": "Go"}
    setup = team(tools, asked, PAY)
    if is_resumed:
        paused = await gx.generate(**setup, **params)
        params = {"messages": paused.history, "approvals": {each.call.id: True for each in paused.pending}}
    whole, expected = await played(**setup, **params)
    whole = await rx.from_iterable(whole).pipe(through_json, ops.to_list())
    for cut in range(2, len(whole) + 1):
        past = whole[:cut]
        del ran[:], asked[:]
        *events, result = await gx.observe(**setup, resume=past).pipe(gx.with_result(), ops.to_list())
        assert events[:cut] == past
        for tool in ("look", "pay"):
            again = sum(each.startswith(tool) for each in ran)
            assert again + count(past, gx.ToolExecStart, tool) <= count(whole, gx.ToolExecStart, tool), cut
        if is_resumed:  # No decision is lost.
            assert ran.count("pay 5") + count(past, gx.ToolExecStart, "pay") == 2, cut
            assert (result.stopped, len(asked) + count(past, gx.StepComplete)) == (None, 4), cut
        assert len(asked) + count(past, gx.StepComplete) <= count(whole, gx.StepComplete), cut
        assert result.usage.input_tokens >= 10 * count(events, gx.StepComplete), cut
        assert count(events, gx.RunStart) <= count(whole, gx.RunStart), cut
        last = {each.id: each.event for each in events if isinstance(each, gx.Nested)}
        assert all(isinstance(each, gx.Ok | gx.Err) for each in last.values()), cut
    assert result == expected


async def test_cancelling_a_resumed_agent_says_that_it_may_have_taken_effect(tools):
    clerk = gx.as_tool(scripted(call("pay", amount=1), hang()), name="clerk", description="", tools=tools)
    paused = await gx.generate(scripted(call("clerk", prompt="Pay")), "Go", tools=[clerk])
    run = gx.stream(scripted(), messages=paused.history, tools=[clerk], approvals={paused.pending[0].call.id: True})
    run.on(lambda event: isinstance(event, gx.ToolResultsStart) and run.cancel())
    assert told((await run.result()).history) == ["This call was interrupted and may have taken effect."]


RESUME = """
import sys, golato_rx as gx
from golato_rx.testing import scripted

clerk = gx.as_tool(model := scripted("Ann it is"), name="clerk", description="")
history = gx.load_messages(sys.stdin.read())
approvals = {each.call.id: gx.Answer("Ann") for each in gx.waiting_in(history)}
result = gx.generate_sync(scripted("Done"), messages=history, tools=[clerk], approvals=approvals)
print(model.requests[0].messages[-1].results[0].text, "/", result.messages[0].results[0].text)
"""


async def test_another_process_resumes_the_inner_run(tools):
    clerk = gx.as_tool(scripted(call("ask", question="Who?")), name="clerk", description="", tools=tools)
    paused = await gx.generate(scripted(call("clerk", prompt="Find out")), "Go", tools=[clerk])
    text, root = gx.dump_messages(paused.history), Path(gx.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", RESUME], input=text, capture_output=True, text=True, cwd=root)
    assert (done.stdout, done.stderr) == ("Ann / Ann it is\n", "")


async def test_a_dump_has_the_messages_of_a_waiting_agent_once(tools):
    clerk = gx.as_tool(
        scripted(*[call("ask", question="?")] * 2),
        name="clerk",
        description="",
        tools=tools,
        messages=[gx.user("RULES")],
    )
    manager = gx.as_tool(scripted(call("clerk", prompt="Ask")), name="manager", description="", tools=[clerk])
    events, paused = await played(scripted(call("manager", prompt="Ask")), "Go", tools=[manager])
    approvals = {paused.pending[0].call.id: gx.Answer("Ann")}
    more, _ = await played(scripted(), messages=paused.history, tools=[manager], approvals=approvals)
    for each, history, times in [(events, (), 1), (more, paused.history, 0)]:
        dump = await rx.from_iterable(each).pipe(gx.dump_events(history=history), ops.to_list())
        assert repr(dump).count("RULES") == times
        assert (
            await rx.from_iterable(dump).pipe(
                gx.load_events(history=history), ops.to_list(), ops.map(lambda loaded: loaded[-2:])
            )
            == each[-2:]
        )


async def test_an_agent_whose_events_were_not_stored_does_not_start_over(tools, ran):
    setup = team(tools, [], ("look", "{}"))
    events, _ = await played(prompt="Go", **setup)
    cut = max(at for at, each in enumerate(events) if isinstance(each, gx.Spent))
    del ran[:]
    result = await gx.generate(**setup, resume=[each for each in events[:cut] if not isinstance(each, gx.Nested)])
    assert (ran, "may have taken effect" in result.response.text) == ([], True)


@pytest.mark.parametrize(
    "name", ["anthropic:claude-haiku-4-5", "openai:gpt-5-mini", "google:gemini-2.5-flash", "groq:m"]
)
async def test_a_bare_model_can_be_sent_a_history_that_waits(tools, name):
    bodies = []

    def provider(request):
        bodies.append(request.content.decode())
        return httpx.Response(400, json={})

    paused = await gx.generate(prompt="Go", **team(tools, [], ASK))
    model = gx.model(name, api_key="made-up", client=httpx.AsyncClient(transport=httpx.MockTransport(provider)))
    await model(gx.Request(paused.history, tools=tools)).pipe(gx.accumulate())
    assert ("may have taken effect" in bodies[0], "PRIVATE" in bodies[0], "clerk" in bodies[0]) == (True, False, False)
