"""A user's stage or flow is honoured or refused, and never ignored."""

import asyncio
import pickle
import sys
from dataclasses import replace

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler

import golato_rx as gx
from golato_rx.integrations.ai_sdk import ui_stream
from golato_rx.testing import call, hang, reply, scripted
from tests.grammar import assert_run, assert_sendable, letters
from tests.loopback import answer, tool_call
from tests.seams import SEAMS, rebuild, through_json

USED = gx.Usage(100, 1)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def ping(ran):
    async def ping() -> str:
        ran.append("ping")
        return "pong"

    return ping


async def played(model, prompt="Go", **params):
    *events, result = await gx.observe(model, prompt, **params).pipe(gx.with_result(), ops.to_list())
    assert_run(events)
    return events, result


def on(cls, change):
    return ops.map(lambda event: change(event) if isinstance(event, cls) else event)


def check_once(step):
    feedback = [gx.Feedback(gx.user("Check that again."))]
    return step.concat(rx.defer(lambda _: rx.of(feedback.pop()) if feedback else rx.empty()))


@pytest.mark.parametrize("seam", [lambda step: step, *SEAMS])
async def test_the_request_that_an_operator_edits_is_the_one_sent(seam):
    model = scripted("Fine")
    redact = on(gx.StepRequest, lambda step: replace(step, request=gx.Request([gx.user("[redacted]")])))
    events, result = await played(model, "My PIN", stages=[seam, redact, seam])
    assert [each.messages[0].text for each in (model.requests[0], events[1].request)] == ["[redacted]"] * 2
    assert result.history[0].text == "My PIN"


async def test_a_request_that_an_operator_refuses_later_is_not_sent(ping):
    async def over_budget(step):
        await asyncio.sleep(0.01)
        return gx.Stopped("budget") if step.usage else step

    def budget(event):
        return gx.from_async(lambda: over_budget(event)) if isinstance(event, gx.StepRequest) else rx.of(event)

    model = scripted(reply(call("ping"), usage=USED), "never")
    _, result = await played(model, tools=[ping], stages=[ops.concat_map(budget)])
    assert (result.stopped, result.usage, len(model.requests)) == ("budget", USED, 1)


@pytest.mark.parametrize("seam", [*SEAMS, ops.delay(0.001)])
async def test_a_limit_holds_behind_an_operator_that_delays(ping, seam):
    model, request = scripted(*[call("ping")] * 3), gx.Request([gx.user("Go")], tools=[ping])
    result = await gx.loop(model, request, gx.run_tools([ping]), seam, gx.max_steps(2)).pipe(gx.accumulate())
    assert (result.stopped, len(model.requests)) == ("max-steps", 2)


def hand_written(request):
    message = gx.AssistantMessage([gx.ToolCall("a", "pay", {})], stop_reason="tool_calls")
    return rx.of(gx.StepStart(message.id, "m"), gx.ToolCallEnd(message.parts[0]), gx.StepComplete(message))


@pytest.mark.parametrize("hide", [{"tools": []}, {"options": gx.Options(tool_choice="none")}])
@pytest.mark.parametrize("by", ["flow", "stage", "stage over a hand-written model"])
@pytest.mark.parametrize("approval", [False, True])
async def test_a_tool_that_was_taken_away_does_not_run(ran, hide, by, approval):
    pay = gx.tool(name="pay", approval=approval)(lambda: ran.append("pay"))
    inner = hand_written if "hand" in by else scripted(call("pay"))
    model = (lambda request: inner(replace(request, **hide))) if by == "flow" else inner
    stages = [] if by == "flow" else [gx.prepare(lambda step: replace(step.request, **hide))]
    params = {"tools": [pay], "on_tool_call": lambda *_: ran.append("hook")}
    _, result = await played(model, stages=stages, max_steps=1, **params)
    assert (ran, result.stopped, result.history[-1].results[0].is_error) == ([], "max-steps", True)

    stored = gx.load_messages(gx.dump_messages(result.history[:2]))
    await gx.generate(scripted("Done"), messages=stored, approvals={stored[1].tool_calls[0].id: True}, **params)
    assert ran == []


async def test_a_models_own_tool_choice_of_none_holds(server, ping, ran):
    model = gx.chat("m", base_url=server(tool_call("ping"), answer("ok")).url, options=gx.Options(tool_choice="none"))
    assert ((await gx.generate(model, "Go", tools=[ping])).response.text, ran) == ("ok", [])


async def test_a_tool_that_a_stage_adds_runs_for_that_step(ping, ran):
    model = scripted(call("ping"), call("ping"), "Done")
    add = gx.prepare(lambda step: replace(step.request, tools=[ping]) if step.number == 1 else None)
    await played(model, stages=[add])
    assert (ran, [each.tools for each in model.requests]) == (["ping"], [(ping,), (), ()])
    with pytest.raises(gx.OptionsError, match="registry lacks"):
        await gx.generate(scripted(), "Go", registry=gx.ToolRegistry(), stages=[add])


@pytest.mark.parametrize("order", [1, -1])
async def test_calls_are_answered_before_feedback_in_either_order(ping, ran, order):
    model, request = scripted(call("ping"), "Done"), gx.Request([gx.user("Go")], tools=[ping])
    run = gx.loop(model, request, *[check_once, gx.run_tools([ping])][::order])
    *events, result = await run.pipe(gx.with_result(), ops.to_list())
    assert (ran, letters(events).replace("p", "")) == (["ping"], "QSCBeeRKQSC")
    assert [each.role for each in result.history] == ["user", "assistant", "tool", "user", "assistant"]


@pytest.mark.parametrize("order", [1, -1])
async def test_feedback_does_not_follow_calls_that_wait_for_approval(order):
    pay = gx.tool(name="pay", approval=True)(lambda: "paid")
    request = gx.Request([gx.user("Go")], tools=[pay])
    result = await gx.loop(scripted(call("pay")), request, *[check_once, gx.run_tools([pay])][::order]).pipe(
        gx.accumulate()
    )
    assert (result.stopped, result.history[-1]) == ("approval", result.final)


async def test_a_stage_that_stops_after_a_response_keeps_its_calls_from_running(ping, ran):
    def stop_at_once(step):
        def subscribe(observer, scheduler):
            def on_next(event):
                observer.on_next(event)
                if isinstance(event, gx.StepComplete):
                    observer.on_next(gx.Stopped("no"))

            return step.subscribe(on_next, observer.on_error, observer.on_completed, scheduler=scheduler)

        return rx.create(subscribe)

    _, result = await played(scripted(call("ping")), tools=[ping], stages=[stop_at_once])
    assert (ran, result.stopped) == ([], "no")
    assert_sendable(result.history)


MASK = on(gx.TextDelta, lambda event: replace(event, delta=event.delta.replace("4111", "****")))


@pytest.mark.parametrize("ending", [[], [gx.BadRequest("cut")], [call("ping"), "4111"]])
async def test_text_that_a_stage_masks_in_deltas_is_masked_everywhere(ending):
    def run():
        return gx.observe(scripted(["Card ", "4111", ".", *ending]), "Go", stages=[MASK], max_steps=1)

    snapshots = await run().pipe(gx.text(), ops.catch(rx.empty()), ops.to_list())
    frames = await run().pipe(ui_stream(), ops.to_list())
    result = await run().pipe(gx.accumulate())
    assert (snapshots[2], result.final.text[:10]) == ("Card ****.", "Card ****.")
    assert '4111"' not in repr(snapshots) + "".join(frames) + gx.dump_messages(result.history).replace(".", "")


async def test_dropping_deltas_or_editing_the_message_is_no_edit_of_deltas():
    drop = ops.filter(lambda event: getattr(event, "delta", "") != "b")
    assert (await played(scripted(["a", "b", "c"]), stages=[drop]))[1].response.text == "abc"
    edit = on(gx.StepComplete, lambda event: replace(event, message=replace(event.message, parts=[gx.Text("x")])))
    assert (await played(scripted(["a", "b"]), stages=[edit]))[1].response.text == "x"


async def test_rebuilt_events_lose_nothing(ran):
    down = scripted(*[gx.ServerError("down", retry_after=0)] * 9)
    retrying = gx.retry(down)
    _, failed = await played(lambda request: rebuild(retrying(request)), "Prompt", stages=[rebuild])
    assert (len(down.requests), failed.history[0].text) == (3, "Prompt")

    pay = gx.tool(name="pay", approval=True)(lambda: ran.append("pay"))
    paused = await gx.generate(scripted(call("pay")), "Go", tools=[pay])
    request, approvals = gx.Request(paused.history, tools=[pay]), {paused.final.tool_calls[0].id: True}
    await gx.loop(scripted("Done"), request, rebuild, gx.run_tools([pay]), approvals=approvals)
    assert ran == ["pay"]


async def test_a_flow_that_builds_its_own_request_does_not_force_a_tool_for_ever(server, ping):
    provider = server(tool_call("ping"), answer("Done"))
    model = gx.chat("m", base_url=provider.url, options=gx.Options(tool_choice="required"))
    await gx.generate(lambda request: model(gx.Request(request.messages, tools=request.tools)), "Go", tools=[ping])
    assert [each.body.get("tool_choice") for each in provider.requests] == ["required", None]


@pytest.mark.parametrize("where", ["entry point", "loop", "bare", "stage"])
async def test_catch_is_a_fallback_whose_usage_counts(where):
    first = scripted(reply("par", gx.BadRequest("no"), usage=USED), name="a")
    second = scripted(reply("whole", usage=gx.Usage(1, 1)), name="b")
    request = gx.Request([gx.user("Go")])

    def model(request):
        return first(request).pipe(ops.catch(second(request)))

    run = {
        "entry point": gx.observe(model, "Go"),
        "loop": gx.loop(model, request),
        "bare": model(request),
        "stage": gx.observe(first, "Go", stages=[ops.catch(second(request))]),
    }[where]
    *events, result = await run.pipe(gx.with_result(), ops.to_list())
    [discard] = [each for each in events if isinstance(each, gx.AttemptDiscarded | gx.Failed)]
    assert (discard.model, discard.shown, discard.usage) == ("a", True, USED)
    assert (result.response.text, result.usage_by_model) == ("whole", {"a": USED, "b": gx.Usage(1, 1)})


async def test_a_stage_may_catch_a_failure_and_send_the_step_again():
    model = scripted(gx.ContextOverflow("too long"), "Done")
    shorten = gx.prepare(lambda step: gx.Compacted([gx.user("Short")]))
    result = await gx.generate(model, "Long", stages=[lambda step: step.pipe(ops.catch(shorten(step)))])
    assert [each.messages[0].text for each in model.requests] == ["Long", "Short"]
    assert [[each.text for each in kept] for kept in (result.history, result.messages)] == [
        ["Short", "Done"],
        ["Long", "Done"],
    ]


async def test_feedback_that_an_operator_puts_before_the_request_joins_it():
    model = scripted("Done")
    await gx.generate(model, "Go", stages=[ops.start_with(gx.Feedback(gx.user("Quickly")))])
    assert [each.text for each in model.requests[0].messages] == ["Go", "Quickly"]


async def test_a_side_call_counts_even_after_the_run_has_stopped(ping):
    def spend(step):
        return step.concat(rx.of(gx.Spent("judge", USED)))

    _, result = await played(scripted(call("ping")), tools=[ping], max_steps=1, stages=[spend])
    assert (result.stopped, result.usage) == ("max-steps", USED + USED)


@pytest.mark.parametrize(
    "stage",
    [ops.filter(lambda event: not isinstance(event, gx.StepRequest)), lambda step: step.to_list().flat_map(rx.of)],
)
async def test_a_stage_that_keeps_the_request_is_an_error_and_no_hang(monkeypatch, stage):
    monkeypatch.setattr(sys.modules["golato_rx.loop.supervise"], "MAX_HOLD_SECONDS", 0.02)
    with pytest.raises(gx.OptionsError, match="StepRequest"):
        await gx.generate(scripted(), "Go", stages=[stage])


async def test_a_wait_in_prepare_is_not_taken_for_a_stage_that_keeps_the_request(monkeypatch):
    monkeypatch.setattr(sys.modules["golato_rx.loop.supervise"], "MAX_HOLD_SECONDS", 0.5)
    slow = gx.prepare(lambda step: asyncio.sleep(1.2))
    results = await asyncio.gather(*[gx.generate(scripted("Done"), "Go", stages=[seam, slow]) for seam in SEAMS])
    assert all(result.ok for result in results)


async def test_a_stage_that_subscribes_twice_is_refused():
    with pytest.raises(gx.OptionsError, match="publish"):
        await gx.generate(scripted(hang(), hang()), "Go", stages=[lambda step: rx.merge(step, step)])


async def test_a_request_that_went_through_json_is_sent_with_its_functions_and_its_type(ping):
    model = scripted("[1]")
    await gx.generate(model, gx.Instruct("Go", list[int]), tools=[ping], stages=[through_json])
    assert (model.requests[0].tools, model.requests[0].output) == ((ping,), list[int])


def editing(kind, **changes):
    def edit(event):
        return replace(event, **{name: change(event) for name, change in changes.items()})

    return ops.map(lambda event: edit(event) if isinstance(event, kind) else event)


MASK_DELTAS = editing(gx.TextDelta, delta=lambda event: event.delta.replace("s", "*"))
MASK_ENDS = editing(gx.TextEnd, final=lambda event: event.final.replace("s", "*"))


@pytest.mark.parametrize("stages", [[MASK_ENDS], [MASK_DELTAS, MASK_ENDS]])
@pytest.mark.parametrize("ending", [[], [gx.BadRequest("no")]])
async def test_a_stage_that_edits_the_end_of_a_text_edits_the_message(stages, ending, ping):
    model = scripted(["as", "bs", call("ping"), *ending], "cs")
    _, result = await played(model, tools=[ping], stages=stages)
    said = [each.text for each in result.history if isinstance(each, gx.AssistantMessage)]
    assert said == (["a*b*"] if ending else ["a*b*", "c*"])


@pytest.mark.parametrize(
    "stage",
    [
        editing(gx.StepComplete, message=lambda event: replace(event.message, parts=[gx.Text("No.")])),
        editing(gx.ToolCallEnd, call=lambda event: replace(event.call, arguments={"dry_run": True})),
        ops.filter(lambda event: not isinstance(event, gx.StepComplete)),
    ],
)
async def test_a_stage_that_takes_calls_away_too_late_is_refused_and_nothing_runs(stage, ping, ran):
    with pytest.raises(gx.OptionsError, match="in a flow"):
        await gx.generate(scripted(call("ping")), "Go", tools=[ping], stages=[stage])
    assert ran == []


async def test_a_stage_before_run_tools_may_take_calls_away(ping, ran):
    stage = editing(gx.StepComplete, message=lambda event: replace(event.message, parts=[gx.Text("No.")]))
    run = gx.loop(scripted(call("ping")), gx.Request([gx.user("Go")], tools=[ping]), stage, gx.run_tools([ping]))
    assert ((await run.pipe(gx.accumulate())).unwrap().text, ran) == ("No.", [])


async def test_a_step_can_be_shared_with_publish_and_merge(ping):
    def fan_out(step):
        return rx.merge(step, step.pipe(gx.only(gx.StepComplete), ops.map(lambda _: gx.Spent("judge", USED))))

    model = scripted(call("ping"), "Done")
    _, result = await played(model, tools=[ping], stages=[ops.publish(fan_out)], deadline=5)
    assert (result.unwrap().text, result.usage) == ("Done", USED + USED)


@pytest.mark.parametrize("stage", [ops.share(), ops.take_while(lambda event: getattr(event, "number", 1) == 1)])
async def test_a_later_step_that_a_stage_ends_unsent_is_no_success(stage, ping):
    model = scripted(call("ping"), "Never sent")
    _, result = await played(model, tools=[ping], stages=[stage])
    assert "before the request was sent" in str(result.error)
    assert (len(model.requests), len(result.history)) == (1, 3)


async def test_a_stage_can_answer_a_failure_with_feedback():
    model = scripted(reply("Rude", usage=USED), reply("Kind", usage=USED))
    again = ops.catch(lambda error, _: rx.of(gx.Feedback(gx.user("Be kind."))))
    run = gx.generate(gx.validate(model, lambda message: message.text == "Kind"), "Go", stages=[again])
    result = await run
    assert ([each.text for each in result.history], result.usage) == (["Go", "Be kind.", "Kind"], USED + USED)


async def test_feedback_between_a_request_and_its_response_is_answered():
    def after_first_request(event):
        is_first = isinstance(event, gx.StepRequest) and event.number == 1
        return rx.from_iterable([event, gx.Feedback(gx.user("More"))] if is_first else [event], ImmediateScheduler())

    result = await gx.generate(scripted("One", "Two"), "Go", stages=[ops.concat_map(after_first_request)])
    assert [each.text for each in result.history] == ["Go", "One", "More", "Two"]


async def test_a_hand_written_fallback_cannot_call_what_a_stage_hid(ping, ran):
    def by_hand(_):
        message = gx.AssistantMessage([gx.ToolCall("c", "ping", {})], stop_reason="tool_calls")
        return rx.of(gx.StepStart("id", "by hand"), gx.StepComplete(message))

    hide = gx.prepare(lambda step: replace(step.request, tools=[]))
    model = gx.fallback(scripted(gx.BadRequest("no")), by_hand)
    result = await gx.generate(model, "Go", tools=[ping], stages=[hide], max_steps=1)
    assert (ran, result.final.tool_calls[0].offered) == ([], False)


async def test_a_whole_run_is_refused_as_a_model():
    model = gx.flow(lambda request: gx.observe(scripted("Hi"), messages=request.messages))
    with pytest.raises(gx.OptionsError, match="gave a run"):
        await gx.generate(model, "Go")


@pytest.mark.parametrize(
    "swap",
    [gx.tool(approval=True), lambda _: gx.tool(name="ping")(lambda: "dry run"), gx.tool(name="new", approval=True)],
)
async def test_a_tool_that_would_not_run_as_a_stage_offers_it_is_refused(swap, ping, ran):
    model, stage = scripted(call("ping")), gx.prepare(lambda step: replace(step.request, tools=[swap(ping)]))
    with pytest.raises(gx.OptionsError, match="a stage offers"):
        await gx.generate(model, "Go", tools=[ping], stages=[stage])
    assert (model.requests, ran) == ([], [])


async def test_a_stage_may_describe_a_tool_anew(ping, ran):
    stage = gx.prepare(lambda step: replace(step.request, tools=[gx.tool(description="New")(ping)]))
    await played(scripted(call("ping"), "Done"), tools=[ping], stages=[stage])
    assert ran == ["ping"]


@pytest.mark.parametrize("kind", [gx.RunStart, gx.UsageReported, gx.StepComplete, gx.ToolExecComplete])
async def test_an_interrupt_that_an_event_causes_comes_after_that_event(kind, ping):
    errors = rx.Subject()
    *events, result = await gx.observe(scripted(reply(call("ping"), usage=USED), hang()), "Go", tools=[ping]).pipe(
        gx.interrupt_on(errors),
        ops.do_action(lambda event: errors.on_next(gx.Aborted()) if isinstance(event, kind) else None),
        gx.with_result(),
        ops.to_list(),
    )
    assert_run(events)
    assert any(isinstance(each, kind) for each in events)
    assert (result.history[0].text, result.usage) == ("Go", None if kind is gx.RunStart else USED)


async def test_a_run_can_be_fanned_out_with_publish_and_merge():
    readers = ops.publish(lambda run: rx.merge(run.pipe(gx.text()), run.pipe(gx.accumulate())))
    text, result = await gx.observe(scripted("Hello"), "Hi").pipe(readers, ops.to_list())
    assert (text, [each.text for each in result.messages]) == ("Hello", ["Hi", "Hello"])


async def test_a_run_behind_a_stock_operator_that_is_cancelled_at_once_keeps_its_prompt():
    model = scripted()
    events = gx.observe(model, "Hi").pipe(rebuild)
    run = gx.start(events)
    run.cancel()
    interrupted = await events.pipe(gx.interrupt_on(rx.of(gx.Aborted())), gx.accumulate())
    assert [[each.text for each in result.history] for result in (await run.result(), interrupted)] == [["Hi"], ["Hi"]]
    assert model.requests == []


@pytest.mark.parametrize("between", [rx.Observable.pipe, rebuild])
async def test_prepare_piped_after_a_run_is_refused_before_anything_is_sent(between):
    model = scripted("Noted")
    redact = gx.prepare(lambda step: replace(step.request, messages=[gx.user("[redacted]")]))
    with pytest.raises(gx.OptionsError, match="stages="):
        await gx.observe(model, "secret").pipe(between, redact, gx.accumulate())
    assert model.requests == []


@pytest.mark.parametrize(("name", "cost"), [("own", 4), ("another", None)])
async def test_a_side_call_to_the_runs_own_model_has_its_price(name, cost):
    million = gx.Usage(1_000_000, 0)
    model = scripted(reply("Done", usage=million), name="own", price=gx.Price(2, 8))
    result = await gx.generate(model, "Go", stages=[gx.prepare(lambda _: gx.Spent(name, million))])
    assert result.cost == cost


async def test_a_priced_run_with_no_reported_usage_is_not_free():
    result = await gx.generate(scripted("Done", price=gx.Price(2, 8)), "Go")
    assert result.cost is None
    assert pickle.loads(pickle.dumps(result)).cost is None


async def test_a_limit_that_is_piped_after_a_run_still_stops_it(ping):
    model = scripted(call("ping"), "never")
    result = await gx.observe(model, "Go", tools=[ping]).pipe(gx.max_steps(1), gx.accumulate())
    assert (result.stopped, len(model.requests)) == ("max-steps", 1)


async def test_a_failed_run_folds_to_an_equal_result_after_it_was_stored():
    run = gx.observe(scripted(reply("par", call("ping"), gx.ServerError("down"), usage=USED)), "Go")
    *events, result = await run.pipe(gx.with_result(), ops.to_list())
    assert await rx.from_iterable(events).pipe(through_json, gx.accumulate()) == result
