import asyncio
import threading

import pydantic
import pytest
import reactivex as rx
from hypothesis import given
from hypothesis import strategies as st
from reactivex import operators as ops
from reactivex.subject import Subject

import golato_rx as gx
from golato_rx.testing import scripted
from tests.conversation.models import Gate, of_type, parrot, results, texts
from tests.grammar import assert_run, assert_sendable
from tests.marbles import Timeline


def typed(*inputs):
    """Each input at its second."""
    return rx.merge(*[rx.timer(float(second)).pipe(ops.map(lambda _, text=text: text)) for second, text in inputs])


def play(time, model, *inputs, **params):
    items = [item for _, item in time.run(typed(*inputs).pipe(gx.converse(model, **params)))]
    run = []
    for item in items:
        if isinstance(item, gx.Ok | gx.Err):
            assert_run(run)
            assert_sendable(item.history)
            assert gx.RunState(run).result().history == item.history
            run = []
        else:
            run.append(item)
    assert run == []
    assert time.open == 0
    return items


async def collect(inputs, model=parrot, **params):
    return await inputs.pipe(gx.converse(model, **params), ops.to_list())


def test_queued_messages_start_runs_in_order(time):
    items = play(time, time.marble("m", "Sab|"), (0, "1"), (1, "2"), (2, "3"), messages=[gx.user("0")])
    assert [second for second, _ in time.started] == [0, 3, 6]
    assert texts(results(items)[-1].history) == ["0", "1", "ab", "2", "ab", "3", "ab"]
    assert [texts(each.messages) for each in results(items)] == [["1", "ab"], ["2", "ab"], ["3", "ab"]]


def test_steering_gives_a_run_that_would_have_ended_another_step(time):
    items = play(time, time.marble("m", "Sab|", "Sc|"), (0, "1"), (1, "2"), (2, "3"), on_busy="steer")
    (result,) = results(items)
    assert texts(result.history) == ["1", "ab", "2", "3", "c"]
    assert texts(each.message for each in of_type(gx.Feedback, items)) == ["2", "3"]


@pytest.mark.parametrize(
    "limit",
    [
        {"max_steps": 1},
        {"max_context_tokens": 1},
        {"stages": [gx.prepare(lambda step: gx.Stopped("mine") if step.number > 1 else None)]},
    ],
)
def test_steering_that_a_limit_forbids_starts_the_next_run(time, limit):
    items = play(time, time.marble("m", "Sab|"), (0, "1"), (1, "2"), on_busy="steer", **limit)
    assert [(texts(each.messages), each.stopped) for each in results(items)] == [
        (["1", "ab"], None),
        (["2", "ab"], None),
    ]
    assert of_type(gx.Feedback | gx.Stopped, items) == []


def test_an_interruption_keeps_the_prompt_and_the_text_shown(time):
    items = play(time, time.marble("m", "Sabcd|", "Sx|"), (0, "1"), (2.5, "2"), on_busy="interrupt")
    first, second = results(items)
    assert isinstance(first.error, gx.Aborted)
    assert texts(second.history) == ["1", "ab", "2", "x"]


def test_a_burst_of_interruptions_loses_no_prompt(time):
    items = play(time, time.marble("m", "-Sa|"), (0, "1"), (0, "2"), (0, "3"), on_busy="interrupt")
    assert [each.ok for each in results(items)] == [False, False, True]
    assert texts(results(items)[-1].history) == ["1", "2", "3", "a"]


def test_a_failure_or_a_deadline_ends_only_its_own_run(time):
    model = time.marble("m", "Sa#", "Sb---------|", "Sc|", error=gx.BadRequest("no"))
    first, second, third = results(play(time, model, (0, "1"), (1, "2"), (1.5, "3"), deadline=4))
    assert (type(first.error), type(second.error), third.ok) == (gx.BadRequest, gx.TimedOut, True)
    assert texts(third.history) == ["1", "a", "2", "b", "3", "c"]


@given(
    st.lists(st.integers(0, 24), max_size=8),
    st.sampled_from(["queue", "steer", "interrupt"]),
    st.lists(st.sampled_from(["Sab|", "|", "S-#", "#", "--Sa|"]), min_size=1, max_size=5),
    st.sampled_from([1, 2, 50]),
)
def test_no_input_is_lost_or_taken_twice(half_seconds, on_busy, diagrams, max_steps):
    time = Timeline()
    inputs = [(at / 2 + number / 1000, str(number)) for number, at in enumerate(sorted(half_seconds))]
    model = time.marble("m", *diagrams, error=gx.BadRequest("no"))
    outcomes = results(play(time, model, *inputs, on_busy=on_busy, max_steps=max_steps))
    said = [each.text for result in outcomes for each in result.messages if isinstance(each, gx.UserMessage)]
    assert said == [text for _, text in inputs]


async def test_steering_joins_after_the_results_of_the_running_batch():
    inputs, slow = Subject(), Gate("slow")
    done = asyncio.ensure_future(collect(inputs.pipe(ops.start_with("call slow")), on_busy="steer", tools=[slow.tool]))
    await slow.begun.wait()
    inputs.on_next("also")
    inputs.on_completed()
    slow.open.set()
    (result,) = results(await done)
    assert texts(result.history) == ["call slow", "slow()", "slow done", "also", "re: also"]


async def test_a_limit_that_stops_a_tool_loop_is_still_reported_when_steering_waits():
    chat = collect(rx.of("call look", "also"), on_busy="steer", tools=[Gate("look", True).tool], max_steps=1)
    first, second = results(await chat)
    assert (first.stopped, texts(first.messages)[-1]) == ("max-steps", "look done")
    assert texts(second.messages) == ["also", "re: also"]


async def test_an_interruption_keeps_finished_results():
    inputs, quick, slow = Subject(), Gate("quick", True), Gate("slow")
    prompts = inputs.pipe(ops.start_with("call quick slow"))
    done = asyncio.ensure_future(collect(prompts, on_busy="interrupt", tools=[quick.tool, slow.tool]))
    await slow.begun.wait()
    await asyncio.sleep(0.01)
    inputs.on_next("no")
    inputs.on_completed()
    history = results(await done)[-1].history
    assert [each.is_error for each in history[2].results] == [False, True]
    assert texts(history[3:]) == ["no", "re: no"]


async def approval_story(*reactions, first=("call pay",), **params):
    """After each result, the next of `reactions` gets the id of the call and gives an input."""
    inputs, pay, items, reactions = Subject(), Gate("pay", True, approval=True), [], list(reactions)

    def react(item):
        items.append(item)
        if isinstance(item, gx.Ok | gx.Err):
            if reactions:
                inputs.on_next(reactions.pop(0)(of_type(gx.Stopped, items)[0].pending[0].id))
            else:
                inputs.on_completed()

    await inputs.pipe(ops.start_with(*first), gx.converse(parrot, tools=[pay.tool], **params), ops.do_action(react))
    return results(items), pay.calls


async def test_a_bad_decision_is_an_err_and_the_approval_still_waits():
    outcomes, calls = await approval_story(lambda _: {"other": True}, lambda id: {id: True}, lambda id: {id: True})
    assert [type(getattr(each, "error", None)) for each in outcomes] == [type(None), gx.OptionsError] * 2
    assert outcomes[1].history == outcomes[0].history
    assert calls == 1


async def test_a_message_queued_before_an_approval_waits_for_the_decision():
    outcomes, _ = await approval_story(lambda id: {id: True}, first=("call pay", "next"))
    assert texts(outcomes[-1].history)[2:] == ["pay done", "got pay done", "next", "re: next"]


async def test_a_message_during_an_approval_answers_its_calls_not_run():
    outcomes, calls = await approval_story(lambda _: "never mind", first=("call pay", "next"))
    assert texts(outcomes[-1].history)[2:] == [
        "This call was not run.",
        "next",
        "re: next",
        "never mind",
        "re: never mind",
    ]
    assert calls == 0


async def test_a_queued_message_is_not_lost_when_no_decision_can_come():
    outcomes, calls = await approval_story(first=("call pay", "next"))
    assert (outcomes[-1].response.text, calls) == ("re: next", 0)


@pytest.mark.parametrize("bad", [42, None, {}, b"text"])
async def test_a_bad_input_is_an_err_in_its_turn(bad):
    _, refused, last = results(await collect(rx.of("a", bad, "b"), on_busy="queue"))
    assert "an input must be" in str(refused.error)
    assert texts(last.history) == ["a", "re: a", "b", "re: b"]


@pytest.mark.parametrize("params", [{"on_busy": "drop"}, {"max_steps": 0}, {"tool": []}, {"approvals": {"a": True}}])
def test_a_wrong_parameter_is_refused_at_the_call(params):
    with pytest.raises(gx.OptionsError):
        gx.converse(parrot, **params)


async def test_output_parses_each_result():
    class Count(pydantic.BaseModel):
        n: int

    good, bad = results(await collect(rx.of("a", "b"), scripted('{"n": 1}', "none"), output=Count))
    assert (good.response, type(bad.error)) == (Count(n=1), gx.ParseError)


async def test_each_subscription_is_a_conversation_of_its_own():
    chat = rx.of("a").pipe(gx.converse(parrot))
    assert [len((await chat).history) for _ in range(2)] == [2, 2]


async def test_thousands_of_queued_inputs_keep_the_stack_flat():
    assert len(results(await collect(rx.from_iterable([42] * 3000)))) == 3000


async def test_inputs_from_another_thread_run_on_the_subscribers_loop():
    threads, inputs = set(), Subject()

    def model(request):
        threads.add(threading.get_ident())
        return parrot(request)

    done = asyncio.ensure_future(collect(inputs, model))
    await asyncio.sleep(0.01)
    await asyncio.to_thread(lambda: [*map(inputs.on_next, "abc"), inputs.on_completed()])
    assert (len(results(await done)), threads) == (3, {threading.get_ident()})


def test_disposing_cancels_the_run_and_starts_no_other(time):
    chat = typed((0, "1"), (1, "2")).pipe(gx.converse(time.marble("m", "Sabc|")), ops.take_until(rx.timer(2.5)))
    time.run(chat)
    assert (len(time.started), time.open) == (1, 0)


async def test_a_bug_ends_the_stream():
    with pytest.raises(ZeroDivisionError):
        await collect(rx.of("a", "b"), stages=[gx.prepare(lambda _: 1 / 0)])
