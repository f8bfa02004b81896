"""Calls that wait, in `converse` and on both kinds of store."""

import asyncio
import contextlib
import sqlite3
import threading
from pathlib import Path

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.subject import Subject

import golato_rx as gx
from tests.conversation.models import Gate, of_type, parrot, results, texts, turns, until, whole_log
from tests.grammar import assert_run, assert_sendable

SAMPLES = Path(__file__).parents[1] / "samples"
PICTURE = gx.File.from_bytes(b"\x89PNG", "image/png")


def ask() -> str:
    """Asks a person."""
    raise gx.Pending({"to": "Ada"})


async def pending_ids(chat):
    await chat.result()
    return [each.call.id for each in (await chat.status()).pending]


def agent(name, *tools, says=None, asked=None):
    """An `as_tool` whose model calls each of `tools`, and then repeats their results."""

    def model(request):
        if asked is not None:
            asked.append(name)
        is_new = isinstance(request.messages[-1], gx.UserMessage)
        return gx.testing.scripted(says)(request) if is_new else parrot(request)

    return gx.as_tool(model, name=name, description=name, tools=list(tools))


def two_deep(*tools, asked):
    """The model and tools of a chat that calls `tools` from two `as_tool`s down."""
    inner = agent("inner", *tools, says=[gx.testing.call(gx.tool_info(each).name) for each in tools], asked=asked)
    middle = agent("middle", inner, says=gx.testing.call("inner", prompt="go"), asked=asked)

    def model(request):
        asked.append("outer")
        is_first = len(request.messages) == 1
        return gx.testing.scripted(gx.testing.call("middle", prompt="go"))(request) if is_first else parrot(request)

    return {"model": model, "tools": [middle]}


async def test_decisions_add_up_across_processes_and_each_is_stored(chats):
    pay = Gate("pay", True, approval=True)
    await chats(tools=[pay.tool]).send("call pay pay")
    first, second = await pending_ids(chats(tools=[pay.tool]))
    await chats(tools=[pay.tool]).decide({first: gx.Deny("no")})
    chat = chats(tools=[pay.tool])
    assert ((await chat.status()).is_busy, await pending_ids(chat)) == (False, [second])
    for bad in ({first: True}, {second: gx.Answer(1)}, {second: True, "other": True}):
        with pytest.raises(gx.OptionsError):
            await chat.decide(bad)
    await chat.decide({second: True})
    assert (await chat.result()).response.text == "got This call was not approved. no pay done"
    decided = of_type(gx.Decided, await whole_log(chat))
    assert (decided, pay.calls) == ([gx.Decided({first: gx.Deny("no")}), gx.Decided({second: True})], 1)


async def test_answers_of_any_kind_are_stored_and_replace_the_placeholders(chats):
    look = Gate("look", True)
    await chats(tools=[ask, look.tool]).send("call ask look ask")
    chat = chats(tools=[ask, look.tool])
    first, second = await pending_ids(chat)
    assert {(each.kind, each.data["to"]) for each in (await chat.status()).pending} == {("answer", "Ada")}
    await chats(tools=[ask]).decide({first: gx.Answer({"n": 1})})
    await chat.decide({second: gx.Answer(PICTURE)})
    history = (await chat.result()).history
    assert [each.parts for each in history[2].results] == [('{"n":1}',), ("look done",), (PICTURE,)]
    assert (await chats().history(), look.calls) == (list(history), 1)


async def test_an_answer_may_come_before_the_pause(chats):
    async def hook(context: gx.ToolContext[None]) -> str:
        """Is answered before it has said that it waits."""
        await chats().decide({context.call_id: gx.Answer("early")})
        with pytest.raises(gx.OptionsError):
            await chats().decide({context.call_id: gx.Answer("again")})
        raise gx.Pending

    chat = chats(tools=[hook])
    await chat.send("call hook")
    assert (await chat.result()).response.text == "got early"


async def test_an_early_answer_to_a_call_that_never_waits_is_rejected_in_the_log(chats):
    slow = Gate("slow")
    chat = chats(tools=[slow.tool])
    await chat.send("call slow")
    id = (await until(chat, gx.ToolExecStart))[-1].event.id
    with pytest.raises(gx.OptionsError):
        await chat.decide({id: True})
    await chat.decide({id: gx.Answer("early")})
    slow.open.set()
    assert (await chat.result()).response.text == "got slow done"
    assert isinstance(results(await whole_log(chat))[-1].error, gx.OptionsError)


@pytest.mark.parametrize("by", ["stop", "message"])
async def test_giving_up_keeps_the_answers_that_were_given(chats, by):
    chat = chats(tools=[ask])
    await chat.send("call ask ask")
    first, second = await pending_ids(chat)
    await chat.decide({first: gx.Answer("yes")})
    if by == "stop":
        await chats().stop()
        assert isinstance((await chat.result()).error, gx.Aborted)
        assert await pending_ids(chat) == []
    await turns(chat, "next")
    with pytest.raises(gx.OptionsError):
        await chat.decide({second: gx.Answer("late")})
    history = await chat.history()
    assert texts(history)[2:] == ["yes This call was interrupted and may have taken effect.", "next", "re: next"]
    assert history == list((await chat.result()).history)
    assert_sendable(history)


async def test_a_stop_gives_up_an_approval_and_lets_the_queue_go_on(chats):
    pay = Gate("pay", approval=True)
    chat = chats(tools=[pay.tool])
    await chat.send("call pay")
    await chat.send("next")
    await chat.result()
    await chat.stop()
    assert texts((await chat.result()).history)[2:] == ["This call was not run.", "next", "re: next"]


async def test_a_stop_during_the_batch_keeps_an_early_answer(chats):
    slow = Gate("slow")
    chat = chats(tools=[ask, slow.tool])
    await chat.send("call ask slow")
    await chat.decide({(await until(chat, gx.ToolExecComplete))[-1].event.id: gx.Answer("yes")})
    await chat.stop()
    assert texts((await chat.result()).history)[2].startswith("yes This call was interrupted")
    assert len(results(await whole_log(chat))) == 1


async def test_a_rewind_of_the_message_that_gave_calls_up_leaves_none_waiting(chats):
    chat = chats(tools=[ask])
    await turns(chat, "call ask")
    before = await chat.history()
    await chat.rewind((await turns(chat, "never mind"))[0])
    assert (await chat.history(), await pending_ids(chat)) == (list(gx.give_up_waiting(before)), [])
    await turns(chat, "next")
    assert await chat.history() == list((await chat.result()).history)


async def test_a_run_that_waits_two_tools_deep_runs_and_pays_for_nothing_twice(chats):
    pay, asked = Gate("pay", True, approval=True), []
    params = two_deep(pay.tool, ask, asked=asked)
    await chats(**params).send("go")
    for decision in (True, gx.Answer("fine")):
        (id,) = await pending_ids(chats(**params))
        await chats(**params).decide({id: decision})
    assert (await chats(**params).result()).response.text == "got got got pay done fine"
    assert (pay.calls, asked) == (1, ["outer", "middle", "inner", "inner", "middle", "outer"])
    assert {each.name for each in of_type(gx.Nested, await whole_log(chats()))} == {"middle"}


async def test_a_takeover_two_tools_deep_repeats_nothing(stores, chats):
    first, second, asked, old = Gate("first"), Gate("second", True), [], stores()
    params = two_deep(first.tool, second.tool, asked=asked)
    await gx.Conversation(id="chat", store=old, **params).send("go")
    await first.begun.wait()
    closing = asyncio.ensure_future(old.aclose(grace=60))
    await asyncio.sleep(0.05)
    first.open.set()
    await closing
    chat = chats(**params)
    assert (await chat.result()).response.text == "got got got first done second done"
    assert (first.calls, second.calls, asked.count("middle"), asked.count("outer")) == (1, 1, 2, 2)
    assert_run(of_type(gx.Event, await whole_log(chat)))


async def test_an_inner_call_runs_only_once_its_start_is_stored(chats):
    seen = []

    async def look() -> str:
        """Looks."""
        seen.append(type((await whole_log(chats()))[-1].event.event.event))
        return "seen"

    await turns(chats(**two_deep(look, asked=[])), "go")
    assert seen == [gx.ToolExecStart]


async def test_decisions_add_up_in_converse_too():
    inputs, items = Subject(), []

    def react(item):
        items.append(item)
        if isinstance(item, gx.Ok) and item.pending:
            for number, each in enumerate(item.pending):
                inputs.on_next({each.call.id: gx.Answer(str(number))})
            inputs.on_completed()

    await inputs.pipe(ops.start_with("call ask ask"), gx.converse(parrot, tools=[ask]), ops.do_action(react))
    assert [each.final.text for each in results(items)] == ["", "got 0 1"]


async def test_a_history_that_waits_can_seed_a_conversation(chats):
    paused = await gx.generate(parrot, "call ask ask", tools=[ask])
    decisions = [{each.call.id: gx.Answer("ok")} for each in paused.pending]
    operator = gx.converse(parrot, tools=[ask], messages=paused.history)
    assert (await rx.from_iterable(decisions).pipe(operator)).response.text == "got ok ok"
    chat = chats(tools=[ask], messages=paused.history)
    for each in decisions:
        await chat.decide(each)
    assert (await chat.result()).response.text == "got ok ok"


async def test_a_prompt_that_a_guardrail_refused_is_not_sent_again(chats):
    chat = chats(gx.guardrail(parrot, lambda request: request.messages[-1].text != "bad"))
    await turns(chat, "bad", "good")
    assert (texts((await chat.result()).history), (await chat.history()).refused) == (["good", "re: good"], {0})


async def test_the_agent_in_charge_outlasts_compaction_and_a_rewind_restores_the_earlier_one(chats):
    team = gx.handoffs("triage", triage=gx.Agent(parrot), billing=gx.Agent(parrot))
    stages = [gx.compact(lambda request: gx.testing.scripted("gist")(request), at=500)]
    chat = chats(team, tools=team.tools, stages=stages)
    _, transfer, *_ = await turns(chat, "hi", "call transfer_to_billing", *[f"{turn:300}" for turn in range(8)])
    history = (await chat.result()).history
    assert ("gist" in history[0].text, team.agent_of(history)) == (True, "billing")
    assert_sendable(history)
    await chat.rewind(transfer)
    assert team.agent_of(await chat.history()) == "triage"


async def test_an_as_tool_that_was_cut_before_it_reported_anything_starts_over():
    look = Gate("look", True)
    params = two_deep(look.tool, asked=[])
    events = await gx.observe(prompt="go", **params).pipe(
        ops.take_while(lambda each: not isinstance(each, gx.ToolExecStart), inclusive=True), ops.to_list()
    )
    assert (await gx.generate(resume=events, **params)).response.text == "got got got look done"


async def test_a_stored_log_with_a_refusal_a_takeover_and_half_its_answers_opens(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "chats.db")) as database:
        database.executescript((SAMPLES / "conversations-2-waiting.sql").read_text(encoding="utf-8"))
    store = gx.Store(tmp_path / "chats.db")
    chat = gx.Conversation(parrot, "sample", store=store, tools=[ask])
    (id,) = await pending_ids(chat)
    await chat.decide({id: gx.Answer("two")})
    result, history = await chat.result(), await chat.history()
    assert (result.response.text, history.refused, list(result.history)) == ('got {"n":1} two', {0}, history[1:])
    await store.aclose()


async def test_a_request_at_any_depth_is_sent_only_once_what_came_before_it_is_stored(chats):
    stored = []

    class Asked(list):
        def append(self, name):
            def count():
                events = [each.event for each in asyncio.run(whole_log(reader))]
                for _ in range(2):
                    events = [each.event if isinstance(each, gx.Nested) else each for each in events]
                stored.append(len(of_type(gx.StepComplete | gx.ToolExecComplete, events)))

            thread = threading.Thread(target=count)  # This blocks the owner's loop, so it can store nothing more.
            thread.start()
            thread.join()

    reader = chats()
    await turns(chats(**two_deep(Gate("look", True).tool, asked=Asked())), "go")
    assert stored == [0, 1, 2, 4, 6, 8]
