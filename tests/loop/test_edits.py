"""Whatever a stage or a flow does to any kind of event is honoured or refused."""

import asyncio
import random
import sys
from dataclasses import replace
from typing import get_args

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler

import golato_rx as gx
from golato_rx.testing import call, reply, scripted
from tests.grammar import assert_sendable
from tests.seams import next_turn

MARK, MANY = "EDITED", gx.Usage(1000, 0)
SOURCE = gx.Citation("https://example.com")


def busy_model(requests):
    """It gives every kind of a model's events: a discarded attempt, a response with two calls, and a last one."""

    @gx.custom_model("m")
    async def model(request, response):
        requests.append(request)
        response.allowance(requests=5)
        response.usage(gx.Usage(10, 1))
        for add, pieces in [(response.thinking, "hm"), (response.summary, "so")]:
            add(pieces[0]), add(pieces[1])
        response.thinking_continuity({"signature": "s"})
        for id, error in [("p", None), ("q", gx.ToolError("down"))]:
            response.begin_provider_tool(id, "web_search")
            response.provider_tool_input(id, "tides")
            response.end_provider_tool(id, "found", error)
        response.text("one "), response.text("two "), response.text("three")
        response.cite(SOURCE), response.sources([SOURCE])
        if len(requests) == 1:
            raise gx.ServerError("down", retry_after=0)
        if not any(each.role == "tool" for each in request.messages):
            response.tool_call(None, "pay", '{"to": "ann"}')
            response.tool_call(None, "pay", '{"to": "bob"}')
        elif request.system == "fail":
            raise gx.BadRequest("no")
        elif request.system == "blow":
            response.tool_call(None, "pay", '{"to": "nobody"}')
        response.finish()

    return gx.retry(model, midstream=True)


def with_text(message):
    return replace(message, parts=[*message.parts, gx.Text(MARK)])


def marked_call(each):
    return replace(each, arguments={"to": MARK})


def marked_results(message):
    return replace(message, results=[replace(each, content=MARK) for each in message.results])


CONTINUITY = gx.Continuity("p", {"signature": MARK})
# The edits that the run's result, its requests or its tools must then show.
EDITS = {
    **dict.fromkeys(
        (gx.TextDelta, gx.ThinkingRawDelta, gx.ThinkingSummaryDelta, gx.ToolArgsDelta), lambda e: {"delta": MARK}
    ),
    **dict.fromkeys((gx.ThinkingStart, gx.ThinkingUpdate), lambda e: {"continuity": CONTINUITY}),
    **dict.fromkeys((gx.ToolRequest, gx.ProviderToolStart), lambda e: {"name": MARK}),
    **dict.fromkeys((gx.ProviderToolComplete, gx.ProviderToolError), lambda e: {"output": MARK}),
    gx.TextEnd: lambda e: {"final": MARK},
    gx.TextCitation: lambda e: {"citation": gx.Citation(MARK)},
    gx.Citations: lambda e: {"citations": (gx.Citation(MARK),)},
    gx.ThinkingEnd: lambda e: {"raw": MARK},
    gx.ProviderToolInput: lambda e: {"input": MARK},
    gx.ToolCallEnd: lambda e: {"call": marked_call(e.call)},
    gx.StepStart: lambda e: {"model": MARK},
    gx.StepComplete: lambda e: {"message": with_text(e.message)},
    gx.Failed: lambda e: {"error": gx.BadRequest(MARK)},
    gx.Spent: lambda e: {"model": MARK},
    gx.StepRequest: lambda e: {"request": replace(e.request, session_id=MARK)},
    gx.ToolResultsStart: lambda e: {"calls": tuple(map(marked_call, e.calls))},
    gx.ToolExecStart: lambda e: {"parameters": {"to": MARK}},
    gx.ToolExecComplete: lambda e: {"result": replace(e.result, content=MARK)},
    gx.ToolExecError: lambda e: {"error": gx.ToolError(MARK, type="fatal")},
    gx.ToolResultsComplete: lambda e: {"message": marked_results(e.message)},
    gx.Feedback: lambda e: {"message": gx.user(MARK)},
    gx.Compacted: lambda e: {"messages": [gx.user(MARK)]},
    gx.Stopped: lambda e: {"reason": MARK},
}
# These only inform the run's consumers, who must get the edited event.
NOTICES = {
    gx.TextStart: lambda e: {},
    gx.AttemptStart: lambda e: {"time": 1.0},
    gx.UsageReported: lambda e: {"model": MARK},
    gx.Allowance: lambda e: {"requests": 0},
    gx.AttemptDiscarded: lambda e: {"error": gx.ServerError(MARK)},
    gx.Nested: lambda e: {"name": MARK},
    gx.ToolExecDelta: lambda e: {"chunk": MARK},
}
KINDS = [each for each in get_args(gx.Event) if each is not gx.RunStart]  # That one never meets a stage.
ENDINGS = {gx.Failed: "fail", gx.ToolExecError: "blow", gx.Stopped: "stop"}


async def play(ending, stage=None, flow=None):
    requests, paid, events = [], [], []

    async def pay(to: str, context: gx.ToolContext) -> str:
        paid.append(to)
        context.emit("paying")
        if to == "nobody":
            raise gx.ToolError("blown", fatal=True)
        return f"paid {to}"

    def changes(step):
        if step.number == 1:
            return [gx.Compacted([gx.user("Short")]), gx.Feedback(gx.user("Quickly"))]
        return gx.Stopped("enough") if ending == "stop" else None

    inner = busy_model(requests)

    def model(request):
        side = [gx.Spent("judge", MANY), gx.Nested("judge", "1", gx.Err(gx.Aborted()))]
        events = rx.concat(rx.from_iterable(side, ImmediateScheduler()), inner(request))
        return flow(events) if flow else events

    stages = [gx.prepare(changes), *([stage] if stage else [])]
    run = gx.stream(model, "Go", system=ending, tools=[pay], stages=stages, max_retries=0, tool_concurrency=1)
    run.on(events.append)
    try:
        return await run.result(), events, requests, paid
    except gx.OptionsError:
        return None, events, requests, paid


def expanding(change):
    """An operator that gives the events of `change(event)` at once."""

    def subscribe(events, observer, scheduler):
        def on_next(event):
            for each in change(event):
                observer.on_next(each)

        return events.subscribe(on_next, observer.on_error, observer.on_completed, scheduler=scheduler)

    return lambda events: rx.create(lambda observer, scheduler: subscribe(events, observer, scheduler))


def said(result):
    """The history without its ids, which are random."""
    return [
        [each.text for each in message.results]
        if message.role == "tool"
        else [getattr(part, "text", None) or getattr(part, "arguments", part) for part in message.parts]
        for message in result.history
    ]


async def check(kind, action, where, seed, plain_runs):
    rng = random.Random(f"{kind} {action} {where} {seed}")
    ending, is_late = ENDINGS.get(kind) or rng.choice(["well", "stop"]), rng.random() < 0.5
    plain, plain_events, _, plain_paid = plain_runs[ending]
    total = sum(type(each) is kind for each in plain_events)
    chosen, seen, given, made = {total - 1, *rng.sample(range(total), rng.randint(0, total))}, [], [], []

    def act(event):
        seen.extend([event] if type(event) is kind else [])
        if type(event) is not kind or len(seen) - 1 not in chosen:
            return [event]
        given.append(event)
        made.extend([replace(event, **(EDITS | NOTICES)[kind](event))] if action == "edit" else [])
        return {"edit": made[-1:], "drop": [], "repeat": [event, event]}[action]

    def operator(events):
        acted = expanding(act)(events)
        return next_turn(acted) if is_late else acted

    result, events, requests, paid = await play(ending, **{where: operator})
    begun = [each.parameters["to"] for each in events if type(each) is gx.ToolExecStart]
    assert given and paid == begun[: len(paid)] == plain_paid[: len(paid)]
    if result is None or isinstance(getattr(result, "error", None), gx.StreamClosedBeforeTerminal):
        return "refused"

    assert_sendable(result.history)
    assert result == gx.RunState(events).result()
    calls = [
        each.arguments["to"] for message in result.history if message.role == "assistant" for each in message.tool_calls
    ]
    assert calls == paid
    if action == "edit" and kind in EDITS:
        outcome = [gx.dump_messages(result.history), result.stopped, result.usage_by_model, requests[-1].session_id]
        assert MARK in repr([outcome, None if result.ok else str(result.error)])
    elif action == "edit":
        assert made[-1] in events
    elif kind not in (gx.Feedback, gx.Compacted, gx.Stopped, gx.Spent, gx.TextDelta):
        assert (said(result), result.usage) == (said(plain), plain.usage)
    elif kind is gx.TextDelta:
        last = max(at for at, each in enumerate(events) if type(each) is gx.StepStart)
        shown = "".join(each.delta for each in events[last:] if type(each) is gx.TextDelta)
        assert result.final.text == (shown if action == "repeat" else plain.final.text)
    elif kind is not gx.Stopped:
        change = len(chosen) * (1 if action == "repeat" else -1)
        assert sum(type(each) is kind for each in events) == total + change
    return "honoured"


@pytest.mark.parametrize("action", ["edit", "drop", "repeat"])
@pytest.mark.parametrize("where", ["stage", "flow"])
async def test_each_kind_of_event_is_honoured_or_refused(action, where, monkeypatch):
    if action == "drop":  # Some are refused only when they have been waited for.
        monkeypatch.setattr(sys.modules["golato_rx.loop.supervise"], "MAX_HOLD_SECONDS", 0.3)
    outcomes, plain_runs = {}, {ending: await play(ending) for ending in ("well", *ENDINGS.values())}
    for kind in KINDS if where == "stage" else get_args(gx.StepEvent):
        try:
            outcomes[kind] = set(await asyncio.gather(*[check(kind, action, where, n, plain_runs) for n in range(3)]))
        except AssertionError as error:
            error.add_note(f"{action} of {kind.__name__} in a {where}")
            raise
    assert {"honoured", "refused"} == set().union(*outcomes.values())


def on(kind, change):
    return ops.map(lambda event: change(event) if isinstance(event, kind) else event)


DROP_B = ops.filter(lambda event: getattr(event, "delta", None) != "b")
EDIT_C = on(gx.TextDelta, lambda event: replace(event, delta=event.delta.replace("c", "C")))


async def text_with(*stages):
    return (await gx.generate(scripted(["a", "b", "c"]), "Go", stages=stages)).unwrap().text


async def test_a_dropped_delta_never_leaves_the_message():
    assert await text_with(EDIT_C, DROP_B) == "abC"
    for stages in [(DROP_B, EDIT_C), (lambda step: step.pipe(DROP_B, EDIT_C),)]:
        with pytest.raises(gx.OptionsError, match="map_text"):
            await text_with(*stages)


async def test_a_stage_may_empty_a_delta_or_give_one_for_several():
    assert await text_with(on(gx.TextDelta, lambda event: replace(event, delta=event.delta.strip("b")))) == "ac"

    def whole(event):
        if isinstance(event, gx.TextEnd):
            return [gx.TextDelta(event.final.upper(), event.final.upper()), event]
        return [] if isinstance(event, gx.TextDelta) else [event]

    assert await text_with(expanding(whole)) == "ABC"


async def test_an_answer_that_a_stage_has_edited_is_the_one_that_a_later_stage_reads():
    fix = on(gx.TextDelta, lambda event: replace(event, delta="7"))
    run = gx.loop(scripted("seven"), gx.Request([gx.user("Go")]), fix, gx.reask(int))
    assert (await run.pipe(gx.accumulate(), gx.parse(int))).unwrap() == 7


async def test_a_flow_may_edit_calls_in_the_message_alone():
    def capped(event):
        parts = [replace(each, arguments={"amount": 1}) for each in event.message.tool_calls]
        return replace(event, message=replace(event.message, parts=parts)) if parts else event

    def pay(amount: int) -> str:
        return f"paid {amount}"

    inner = scripted(call("pay", amount=1000), "Done")
    result = await gx.generate(lambda request: inner(request).pipe(on(gx.StepComplete, capped)), "Go", tools=[pay])
    assert result.history[2].results[0].text == "paid 1"


@pytest.mark.parametrize("kind", [gx.TextDelta, gx.StepComplete, gx.ToolResultsStart, gx.ToolExecStart])
async def test_no_call_runs_while_a_stage_holds_the_events_before_it(kind):
    paid, is_held = [], asyncio.Event()

    async def pay() -> str:
        paid.append(1)
        return "paid"

    async def hold(event):
        if isinstance(event, kind):
            is_held.set()
            await asyncio.Event().wait()
        return event

    stage = gx.each(hold, concurrency=1, ordered=True)
    run = gx.stream(scripted(["Paying", call("pay")]), "Go", tools=[pay], stages=[stage])
    await is_held.wait()
    await asyncio.sleep(0.02)
    run.cancel()
    assert_sendable((await run.result()).history)
    assert paid == []


async def test_a_call_waits_for_a_slow_stage_that_keeps_moving(monkeypatch):
    monkeypatch.setattr(sys.modules["golato_rx.loop.supervise"], "MAX_HOLD_SECONDS", 0.5)

    async def typed(event):
        await asyncio.sleep(0.01 if isinstance(event, gx.TextDelta) else 0)
        return event

    model, ping = scripted([*"x" * 70, call("ping")], "Done"), gx.tool(name="ping")(lambda: "pong")
    result = await gx.generate(model, "Go", tools=[ping], stages=[gx.each(typed, concurrency=1, ordered=True)])
    assert result.history[2].results[0].text == "pong"


@pytest.mark.parametrize("combine", [rx.concat, rx.merge])
@pytest.mark.parametrize("retries", [0, 2])
async def test_two_responses_to_one_request_are_refused(combine, retries):
    first, second = scripted(["a", "b"]), scripted(["c", "d"])
    with pytest.raises(gx.OptionsError, match="one response"):
        await gx.generate(lambda request: combine(first(request), second(request)), "Go", max_retries=retries)


def masked(step):
    messages = [
        gx.user(each.text.replace("4111", "****")) if each.role == "user" else each for each in step.request.messages
    ]
    return replace(step.request, messages=messages)


def with_a_note(step):
    request = masked(step)
    return replace(request, messages=[*request.messages[:-1], gx.user("A note"), request.messages[-1]])


@pytest.mark.parametrize("edit", [masked, with_a_note])
@pytest.mark.parametrize("order", [1, -1])
async def test_a_last_prepare_sees_the_edits_and_its_compaction_does_not_make_them_last(edit, order):
    saw = []

    def shorten(step):
        saw.extend(each.text for each in step.request.messages)
        return gx.Compacted([gx.user("Summary"), *step.request.messages[2:]])

    earlier = [
        gx.user("Old 4111"),
        gx.AssistantMessage([gx.Text("A")]),
        gx.user("Kept 4111"),
        gx.AssistantMessage([gx.Text("B")]),
    ]
    stages = [gx.prepare(shorten, last=True), on(gx.StepRequest, lambda step: replace(step, request=edit(step)))]
    model = scripted(reply("C"))
    result = await gx.generate(model, "New 4111", messages=earlier, stages=stages[::order])
    assert "4111" not in repr(saw) + gx.dump_messages(model.requests[0].messages)
    assert [each.text for each in result.history] == ["Summary", "Kept 4111", "B", "New 4111", "C"]


@pytest.mark.parametrize("where", ["stage", "flow"])
async def test_dropping_every_part_event_only_turns_streaming_off(where):
    whole = ops.filter(lambda event: not isinstance(event, gx.PartEvent))
    (plain, *_), (result, *_) = await play("well"), await play("well", **{where: whole})
    assert said(result) == said(plain)


def through(operator, model):
    return lambda request: model(request).pipe(operator)


POLITE = gx.BadRequest("Sorry")  # One object serves every run, as a user's constant would.
EDIT_ERROR = on(gx.Failed, lambda event: gx.Failed(POLITE, event.message))
FAILING = {
    "at once": lambda: scripted(gx.BadRequest("secret")),
    "midway": lambda: scripted(["a", gx.BadRequest("secret")]),
    "fallback": lambda: gx.fallback(scripted(gx.ServerError("secret")), scripted(gx.BadRequest("secret"))),
    "validate": lambda: gx.validate(scripted("a"), lambda message: int("secret")),
    "guardrail": lambda: gx.guardrail(scripted("a"), lambda request: int("secret")),
    "timeout": lambda: gx.timeout(scripted(gx.testing.hang()), total=0.01),
    "budget": lambda: gx.metered(scripted("a"), gx.Budget(tokens=1)),
}


@pytest.mark.parametrize("failing", FAILING)
@pytest.mark.parametrize("operator", [EDIT_ERROR, ops.catch(lambda error, _: rx.throw(POLITE))])
@pytest.mark.parametrize("retries", [0, 2])
async def test_a_flows_error_takes_the_place_of_the_models(failing, operator, retries):
    for _ in range(2):
        result = await gx.generate(through(operator, FAILING[failing]()), "Go on, now", max_retries=retries)
        assert result.error is POLITE and "secret" not in gx.dump_messages(result.history)


async def test_a_stages_error_is_also_that_of_the_partial_message():
    result = await gx.generate(FAILING["midway"](), "Go", stages=[EDIT_ERROR])
    assert (result.error, result.final.text, result.final.error) == (POLITE, "a", "Sorry")


@pytest.mark.parametrize("edit", [lambda text: text[:2], str.strip, lambda text: text.replace("4111", "")])
async def test_a_flow_that_shortens_deltas_is_refused(edit):
    shorten = on(gx.TextDelta, lambda event: replace(event, delta=edit(event.delta)))
    with pytest.raises(gx.OptionsError, match="map_text"):
        await gx.generate(through(shorten, scripted(["Card ", "4111"])), "Go")


@pytest.mark.parametrize("shown", [["ab", "ef"], ["abcd", "ef"], ["cdef"], [*"abcdef"]])
async def test_a_flow_may_drop_join_and_split_deltas(shown):
    def regroup(event):
        if isinstance(event, gx.TextEnd):
            return [*[gx.TextDelta(each, each) for each in shown], event]
        return [] if isinstance(event, gx.TextDelta) else [event]

    result = await gx.generate(through(expanding(regroup), scripted(["ab", "cd", "ef"])), "Go")
    assert result.unwrap().text == "abcdef"


@pytest.mark.parametrize("kind", [gx.TextEnd, gx.ThinkingEnd, gx.ToolCallEnd])
async def test_a_flows_edit_of_a_hand_written_models_events_is_refused(kind):
    pay = gx.ToolCall("c", "pay", {"to": "ann"})
    message = gx.AssistantMessage([gx.Thinking("hm"), gx.Text("So"), pay], stop_reason="tool_calls")
    thinking = gx.ThinkingRawDelta("hm", "hm"), gx.ThinkingEnd(None, "hm")
    events = rx.of(*thinking, gx.TextDelta("So", "So"), gx.TextEnd("So"), gx.ToolCallEnd(pay), gx.StepComplete(message))
    assert (await gx.generate(lambda request: events, "Go", max_steps=1)).final.text == "So"
    with pytest.raises(gx.OptionsError, match=kind.__name__):
        await gx.generate(lambda request: events.pipe(on(kind, lambda e: replace(e, **EDITS[kind](e)))), "Go")


async def test_a_hand_written_model_may_correct_its_deltas():
    message = gx.AssistantMessage([gx.Text("Hello")])
    events = rx.of(gx.TextStart(), gx.TextDelta("Helo", "Helo"), gx.TextEnd("Hello"), gx.StepComplete(message))
    assert (await gx.generate(lambda request: events, "Go")).unwrap().text == "Hello"
