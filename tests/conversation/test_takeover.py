"""A run that moves to another owner."""

import asyncio
import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from reactivex import operators as ops

import golato_rx as gx
from tests.conversation.models import USAGE, Gate, after, of_type, parrot, results, texts, until, whole_log
from tests.grammar import assert_run, assert_sendable


async def test_closing_lets_a_running_tool_finish_and_leaves_the_next_to_another(stores):
    first, second = Gate("first"), Gate("second", True)
    old, params = stores(lease=60), {"tools": [first.tool, second.tool], "tool_concurrency": 1}
    await gx.Conversation(parrot, "chat", store=old, **params).send("call first second")
    await first.begun.wait()
    closing = asyncio.ensure_future(old.aclose())
    await asyncio.sleep(0.05)
    first.open.set()
    await closing
    assert second.calls == 0
    chat = gx.Conversation(parrot, "chat", store=stores(), **params)
    result = await chat.result()
    assert (result.response.text, result.usage) == ("got first done second done", USAGE + USAGE)
    assert (first.calls, second.calls) == (1, 1)
    log = await whole_log(chat)
    assert_run(of_type(gx.Event, log))
    assert [each.number for each in of_type(gx.StepRequest, log)] == [1, 2]
    assert results(log) == [result]


@pytest.mark.parametrize(("idempotent", "calls", "told"), [(False, 1, "may have taken effect"), (True, 2, "slow done")])
async def test_a_call_that_had_begun_runs_again_only_if_it_is_idempotent(stores, idempotent, calls, told):
    quick, slow, old = Gate("quick", True), Gate("slow", idempotent=idempotent), stores(lease=60)
    await gx.Conversation(parrot, "chat", store=old, tools=[quick.tool, slow.tool]).send("call quick slow")
    chat = gx.Conversation(parrot, "chat", store=stores(), tools=[quick.tool, slow.tool])
    await until(chat, gx.ToolExecComplete)
    await old.aclose(grace=0.01)
    slow.open.set()
    assert told in (await chat.result()).response.text
    assert (quick.calls, slow.calls) == (1, calls)


async def test_a_cut_response_is_discarded_and_asked_for_again_by_one_who_stood_by(stores):
    old = stores(lease=60)
    await gx.Conversation(parrot, "chat", store=old).send("hang")
    chat = gx.Conversation(gx.testing.scripted("whole", "second"), "chat", store=stores())
    await until(chat, gx.TextDelta)
    await chat.send("next")
    await old.aclose()
    log = await until(chat, gx.Ok)
    assert [each.shown for each in of_type(gx.AttemptDiscarded, log)] == [True]
    assert (texts(log[-1].event.messages), log[-1].event.usage) == (["hang", "whole"], USAGE)
    assert (await chat.result()).response.text == "second"


async def test_stopping_an_orphan_runs_nothing_more(stores):
    slow, old = Gate("slow", idempotent=True), stores(lease=60)
    await gx.Conversation(parrot, "chat", store=old, tools=[slow.tool]).send("call slow")
    await slow.begun.wait()
    await old.aclose(grace=0)
    chat = gx.Conversation(parrot, "chat", store=stores(), tools=[slow.tool])
    await chat.stop()
    assert isinstance((await chat.result()).error, gx.Aborted)
    assert slow.calls == 1


async def test_a_live_owner_keeps_its_lease_through_a_long_call(stores):
    slow = Gate("slow")
    await gx.Conversation(parrot, "chat", store=stores(lease=0.6), tools=[slow.tool]).send("call slow")
    waiter = asyncio.ensure_future(gx.Conversation(parrot, "chat", store=stores()).result())
    await asyncio.sleep(1)
    slow.open.set()
    assert (await waiter).response.text == "got slow done"


@pytest.mark.parametrize("waits_for", [gx.Received, gx.TextDelta])
def test_a_run_is_handed_back_when_its_event_loop_ends(address, waits_for):
    store = gx.Store(address, lease=600)

    async def begin():
        chat = gx.Conversation(parrot, "chat", store=store)
        await chat.send("hang")
        await chat.send("next")
        await until(chat, waits_for)

    asyncio.run(begin())
    result = asyncio.run(gx.Conversation(gx.testing.scripted("a", "b"), "chat", store=store).result())
    assert texts(result.history) == ["hang", "a", "next", "b"]
    asyncio.run(store.aclose())


def test_an_event_loop_that_ends_during_a_call_does_not_abort_the_run(address):
    store = gx.Store(address, lease=600)

    async def begin():
        slow = Gate("slow")
        await gx.Conversation(parrot, "chat", store=store, tools=[slow.tool]).send("call slow")
        await slow.begun.wait()

    asyncio.run(begin())
    assert "may have taken effect" in asyncio.run(gx.Conversation(parrot, "chat", store=store).result()).response.text
    asyncio.run(store.aclose())


async def test_an_owner_that_stalled_starts_no_call(stores):
    stalled, thawed, calls, old = threading.Event(), threading.Event(), [], stores(lease=0.2)

    def pay() -> str:
        """Pays."""
        calls.append("paid")
        return "paid"

    def stalling(request):
        stalled.set()
        thawed.wait()
        return parrot(request)

    async def own():
        chat = gx.Conversation(stalling, "chat", store=old, tools=[pay])
        await chat.send("call pay")
        return await chat.result()

    owner = asyncio.ensure_future(asyncio.to_thread(asyncio.run, own()))
    await asyncio.to_thread(stalled.wait)
    chat = gx.Conversation(parrot, "chat", store=stores(), tools=[pay])
    await chat.stop()  # A living owner loses its lease only once it has left this unanswered.
    log = await until(chat, gx.Err)
    thawed.set()
    assert await owner == log[-1].event
    assert (calls, repr(await whole_log(chat))) == ([], repr(log))


async def test_a_stalled_owner_that_takes_the_lease_again_does_not_go_on_with_its_old_run(stores):
    stalled, thawed, pay, old = threading.Event(), threading.Event(), Gate("pay", True), stores(lease=0.2)

    async def own():
        released = asyncio.Event()
        chat = gx.Conversation(after(released), "chat", store=old, tools=[pay.tool])
        await chat.send("call pay")
        await until(chat, gx.StepRequest)
        sending = asyncio.ensure_future(chat.send("next"))
        stalled.set()
        thawed.wait()
        await sending
        released.set()
        return await chat.result()

    owner = asyncio.ensure_future(asyncio.to_thread(asyncio.run, own()))
    await asyncio.to_thread(stalled.wait)
    other = gx.Conversation(parrot, "chat", store=stores(), tools=[pay.tool])
    await other.stop()
    await other.result()
    thawed.set()
    assert texts((await owner).history) == ["call pay", "next", "re: next"]
    assert pay.calls == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGSTOP")
def test_owners_that_are_killed_or_frozen_lose_and_repeat_nothing(address):
    command = [sys.executable, "-m", "benchmarks.takeovers", address, "--points", "12"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("seed", range(int(os.environ.get("GOLATO_SEEDS", 3))))
async def test_any_mix_of_calls_and_handovers_takes_each_message_once(stores, seed):
    chance, ran, sent = random.Random(seed), [], []

    async def work(context: gx.ToolContext[None]) -> str:
        """Takes a moment."""
        ran.append(context.call_id)
        await asyncio.sleep(chance.random() / 100)
        return "done"

    stages = [gx.compact(lambda request: gx.testing.scripted("gist")(request), at=300)]
    stages += [ops.observe_on(gx.scheduler_for())] * (seed % 2)
    tools = [work, gx.tool(name="ask", approval=True)(work)]
    opened = [stores(lease=60) for _ in range(3)]
    for number in range(60):
        store, action = chance.choice(opened), chance.random()
        chat = gx.Conversation(parrot, "chat", store=store, tools=tools, stages=stages)
        if action < 0.6:
            prompt = gx.user(chance.choice(["hi", "call work work", "call work ask"]))
            await chat.send(prompt, on_busy=chance.choice(["queue", "steer", "interrupt"]), id=str(number))
            sent.append(prompt.text)
        elif action < 0.7:
            await chat.stop()
        elif action < 0.8:
            await store.aclose(grace=chance.choice([0, 1]))
        elif (result := await chat.result()) and result.stopped == "approval":
            await chat.decide({call.id: True for call in result.final.tool_calls})
        await asyncio.sleep(chance.random() / 200)
    while (await chat.status()).queued or (await chat.status()).is_busy:
        if (result := await chat.result()).stopped == "approval":
            await chat.decide({call.id: False for call in result.final.tool_calls})

    log, history = await whole_log(chat), await chat.history()
    assert sorted(each.text for each in history if isinstance(each, gx.UserMessage)) == sorted(sent)
    assert len(ran) == len(set(ran))
    carried = [tuple(each.history) for each in results(log)[:-1]]
    assert [tuple(each.history) for each in of_type(gx.RunStart, log)[1:]] == carried
    assert all(each.ok or isinstance(each.error, gx.Aborted) for each in results(log))
    assert_sendable(history[:-1] if results(log)[-1].stopped == "approval" else history)


async def test_a_stage_that_drops_the_start_of_a_call_fails_the_run(stores):
    gate, stage = Gate("work", is_open=True), ops.filter(lambda event: not isinstance(event, gx.ToolExecStart))
    chat = gx.Conversation(parrot, "chat", store=stores(lease=0.3), tools=[gate.tool], stages=[stage])
    result = await chat.result(await chat.send("call work"))
    assert "ToolExecStart" in str(result.error)
    assert gate.calls == 0
    assert (await chat.result(await chat.send("next"))).unwrap().text == "re: next"


async def test_what_a_process_remembers_of_a_deleted_conversation_is_not_used(stores):
    here, there = [gx.Conversation(parrot, "chat", store=stores()) for _ in range(2)]
    await here.send("hang")
    await there.delete()
    position = await there.send("new")
    assert texts((await here.result(position)).history) == ["new", "re: new"]
    assert texts((await here.result(await here.send("more"))).history) == ["new", "re: new", "more", "re: more"]


async def test_a_message_from_elsewhere_steers_a_run_that_ends_the_moment_after(stores):
    here, there = stores(), stores()
    for id in map(str, range(5)):
        released = asyncio.Event()
        chat, other = [gx.Conversation(after(released), id, store=store) for store in (here, there)]
        position = await chat.send("one")
        await until(other, gx.StepRequest)
        await other.send("two", on_busy="steer")
        released.set()
        assert texts((await chat.result(position)).messages) == ["one", "re: one", "two", "re: two"]


def unstorable_if_bad(request):
    is_bad = request.messages[-1].text == "bad"
    odd = gx.Continuity("somebody", {"handle": object()})
    return parrot(request).pipe(
        ops.map(lambda each: gx.TextEnd(each.final, odd) if is_bad and type(each) is gx.TextEnd else each)
    )


async def test_result_says_why_a_run_cannot_be_stored_even_if_the_store_is_slow_to_read(tmp_path):
    store, released = gx.Store(tmp_path / "chats.db"), asyncio.Event()
    chat = gx.Conversation(after(released, unstorable_if_bad), "chat", store=store)
    position = await chat.send("bad")
    await until(chat, gx.StepRequest)
    with contextlib.closing(sqlite3.connect(tmp_path / "chats.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        blocked = asyncio.create_task(chat.set_meta(title="Reads queue behind this write"))
        await asyncio.sleep(0)
        asyncio.get_running_loop().call_later(0.3, other.rollback)
        released.set()
        with pytest.raises(gx.OptionsError, match="cannot be stored"):
            await chat.result(position)
        await blocked
    await store.aclose()


async def test_an_event_that_cannot_be_stored_stops_its_run_and_not_the_conversation(store):
    chat = gx.Conversation(unstorable_if_bad, "chat", store=store)
    with pytest.raises(gx.OptionsError, match="cannot be stored"):
        await chat.result(await chat.send("bad"))
    assert texts((await chat.result(await chat.send("good"))).history) == ["bad", "good", "re: good"]


async def test_the_result_of_a_run_that_could_not_be_stored_says_so_ever_after(store):
    chat = gx.Conversation(unstorable_if_bad, "chat", store=store)
    position = await chat.send("bad")
    with pytest.raises(gx.OptionsError, match="cannot be stored") as raised:
        await chat.result(position)
    for result in (await chat.result(), await chat.result(position)):
        assert (type(result.error), str(result.error)) == (gx.Aborted, f"stopped, since {raised.value}")


@pytest.mark.parametrize("id", [None, "second"])
async def test_a_message_sent_straight_after_another_is_queued_however_quick_the_model(store, id):
    gate = Gate("pay", is_open=True, approval=True)
    chat = gx.Conversation(parrot, "chat", store=store, tools=[gate.tool])
    await chat.send("call pay")
    await chat.send("later", id=id)
    await chat.decide({(await chat.result()).final.tool_calls[0].id: True})
    assert (await chat.result()).unwrap().text == "re: later"
    assert gate.calls == 1
