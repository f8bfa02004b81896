"""Taking messages back, and forks. Each test runs on both kinds of store."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import golato_rx as gx
from golato_rx.conversation.store import opened
from golato_rx.conversation.stores.client import Client
from golato_rx.testing import scripted
from tests.conversation.models import Gate, after, of_type, parrot, results, texts, turns, until, whole_log
from tests.grammar import assert_run


async def test_a_rewind_restores_the_history_and_the_log_keeps_everything(chats):
    chat = chats()
    _, second, _ = await turns(chat, "one", "two", "three")
    before = await whole_log(chat)
    await chats().rewind(second)
    assert await whole_log(chat) == [*before, gx.Logged(len(before) + 1, gx.Rewound(second))]
    assert texts(await chat.history()) == ["one", "re: one"]
    assert len(await chat.history(until=len(before))) == 6
    await turns(chat, "four")
    assert (
        texts((await chats().result()).history) == texts(await chat.history()) == ["one", "re: one", "four", "re: four"]
    )


async def test_a_position_that_is_unknown_or_rewound_is_refused(chats):
    chat = chats()
    first, second, third = await turns(chat, "one", "two", "three")
    await chat.rewind(second)
    (fourth,) = await turns(chat, "four")
    for position in (0, first + 1, second, third, 10_000, "1"):
        with pytest.raises(gx.OptionsError):
            await chats().rewind(position)
    await chat.rewind(first)
    for refused in (chat.rewind(fourth), chat.fork("copy", before=third), chat.regenerate(), chats(id="new").rewind(1)):
        with pytest.raises(gx.OptionsError):
            await refused
    assert await chat.history() == []


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_a_rewind_ends_the_run_and_drops_what_was_queued_behind(chats, from_elsewhere):
    slow = Gate("slow")
    chat = chats(tools=[slow.tool])
    await turns(chat, "one")
    running, queued = await chat.send("call slow"), await chat.send("queued")
    waiter = asyncio.ensure_future(chats().result(of=queued))
    await slow.begun.wait()
    await (chats() if from_elsewhere else chat).rewind(running)
    slow.open.set()
    assert isinstance((await waiter).error, gx.Aborted)
    assert "may have taken effect" in texts((await chat.result(of=running)).messages)[-1]
    status = await chat.status()
    assert (status.is_busy, status.queued) == (False, ())
    assert_run(of_type(gx.Event, await whole_log(chat, running)))
    await turns(chat, "next")
    assert texts((await chat.result()).history) == ["one", "re: one", "next", "re: next"]


async def test_taking_back_a_queued_message_keeps_those_before_it(chats):
    chat = chats()
    await until(chat, gx.TextDelta, await chat.send("hang"))
    await chat.send("kept")
    await chat.rewind(await chat.send("dropped"))
    assert texts((await chat.result()).history) == texts(await chat.history()) == ["hang", "so far", "kept", "re: kept"]


async def test_taking_back_a_steering_message_keeps_its_run_up_to_there(chats):
    released = asyncio.Event()
    chat = chats(after(released))
    await chat.send("one")
    _, third = await chat.send("two", on_busy="steer"), await chat.send("three", on_busy="steer")
    released.set()
    await chat.result()
    await chat.rewind(third)
    history = await chat.history()
    assert (texts(history), history.steering) == (["one", "re: one", "two"], {2})
    await turns(chat, "four")
    assert texts((await chat.result()).history) == ["one", "re: one", "two", "four", "re: four"]


async def test_no_call_waits_after_a_rewind_or_in_a_fork(chats):
    pay = Gate("pay", True, approval=True)
    chat = chats(tools=[pay.tool])
    await chat.send("call pay")
    id = (await chat.result()).final.tool_calls[0].id
    copy = await chat.fork("copy")
    await chat.rewind((await turns(chat, "never mind"))[0])
    for each in (chat, copy):
        with pytest.raises(gx.OptionsError):
            await each.decide({id: True})
        await turns(each, "next")
        assert texts(await each.history())[2:] == ["This call was not run.", "next", "re: next"]
    assert pay.calls == 0


async def test_a_rewind_past_a_compaction_brings_the_messages_back(chats):
    stages = [gx.compact(lambda request: scripted("gist")(request), at=400)]
    chat = chats(stages=stages)
    positions = await turns(chat, *[f"{turn:200}" for turn in range(14)])
    for turn in (9, 2):
        expected = (await chat.result(of=positions[turn - 1])).history
        await chats().rewind(positions[turn])
        position = await chats().regenerate()
        assert (await chats().result(of=position)).history[:-1] == expected[:-1]
    assert texts(expected)[::2] == [f"{turn:200}" for turn in range(2)]


async def test_regenerate_answers_the_last_prompt_anew_even_after_a_failure(chats):
    chat = chats(scripted("first", gx.BadRequest("no"), "second", "third"))
    await chat.result(await chat.send("one"))
    await chat.result(await chat.send("two", id="2"))
    for answer in ("second", "third"):
        position = await chat.regenerate()
        assert texts((await chat.result(of=position)).history) == ["one", "first", "two", answer]
    assert await chat.send("two", id="2") == position
    assert texts(await chat.history()) == ["one", "first", "two", "third"]


async def test_regenerate_straight_after_send_leaves_one_answer(chats):
    chat = chats()
    await turns(chat, "one")
    await chat.send("two")
    await chat.result(await chat.regenerate())
    assert texts(await chat.history()) == ["one", "re: one", "two", "re: two"]


async def test_an_edit_is_one_step_and_the_id_of_a_rewound_message_is_free(chats):
    chat = chats()
    first = await chat.send("one", id="a")
    await chat.result(await chat.send("two", id="b"))
    edited = await chat.send("uno", id="a", replaces=first)
    assert await chat.send("uno", id="a") == edited
    await chat.result(await chat.send("dos", id="b"))
    assert texts(await chats().history()) == ["uno", "re: uno", "dos", "re: dos"]


async def test_a_run_that_never_pauses_can_be_rewound(chats):
    chat = chats(
        lambda request: scripted(gx.testing.call("look"))(request), tools=[Gate("look", True).tool], max_steps=None
    )
    position = await chat.send("go")
    await until(chat, gx.ToolResultsComplete)
    await chats().rewind(position)
    await chat.result()
    assert await chat.history() == []


async def test_a_fork_keeps_positions_meta_and_notes_and_outlives_its_source(chats, store):
    note = gx.prepare(lambda step: gx.Feedback(gx.user("note")) if len(step.request.messages) == 2 else None)
    chat = chats(stages=[note], messages=[gx.user("seed")])
    first, second, _ = await turns(chat, "one", "two", "three")
    await chat.set_meta(title="Counting")
    whole, part = await chat.fork("whole"), await chat.fork("part", before=second)
    log, history = await whole_log(chat), await chat.history()
    assert (await whole_log(whole), await whole_log(part)) == (log, log[: second - 1])
    await chat.delete()
    assert (await whole.history(), await part.history()) == (history, history[:4])
    assert ((await part.history()).notes, (await part.status()).meta) == ({2}, {"title": "Counting"})
    await whole.rewind(first)
    await whole.delete()
    await part.result(await part.regenerate())
    assert texts(await part.history()) == texts(history[:4])
    assert await store.ids() == ["part"]


async def test_a_fork_has_nothing_of_the_run_or_the_queue_that_it_leaves_behind(chats):
    chat = chats()
    await until(chat, gx.TextDelta, await chat.send("hang"))
    secret = await chat.send("secret", id="s")
    during = await chat.fork("during")
    await chat.stop()
    await chat.result()
    for copy in (during, await chat.fork("before", before=secret)):
        status, log = await copy.status(), await whole_log(copy)
        assert (status.is_busy, status.queued, [each.ok for each in results(log)]) == (False, (), [False])
        assert "secret" not in repr(log)
        await copy.result(await copy.send("other", id="s"))
        assert texts(await copy.history()) == ["hang", "so far", "other", "re: other"]


async def test_a_fork_of_nothing_is_empty_and_an_id_that_exists_is_refused(chats):
    chat = chats(messages=[gx.user("seed")])
    empty = await chat.fork("empty")
    (first,) = await turns(chat, "one")
    for copy in (empty, await chat.fork("start", before=first)):
        assert await turns(copy, "two") == [1]
        assert texts(await copy.history()) == ["seed", "two", "re: two"]
    for id in ("empty", "chat"):
        with pytest.raises(gx.OptionsError, match="exists"):
            await chat.fork(id)


async def test_each_entry_that_takes_a_message_names_it(chats):
    released = asyncio.Event()
    chat = chats(after(released, parrot))
    positions = [await chat.send("yes"), await chat.send("yes"), await chat.send("yes", on_busy="steer")]
    released.set()
    await chat.result()
    taken = [(type(each.event), each.takes.position) for each in await whole_log(chats()) if each.takes]
    assert taken == [(gx.RunStart, positions[0]), (gx.Feedback, positions[2]), (gx.RunStart, positions[1])]


def test_processes_that_race_leave_a_log_that_all_read_alike(address):
    command = [sys.executable, "-m", "benchmarks.races", address, "--actions", "20"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("needs_approval", [True, False])
async def test_the_history_of_a_fork_or_after_a_rewind_has_no_call_that_waits(chats, needs_approval):
    @gx.tool(approval=needs_approval)
    def ask() -> str:
        raise gx.Pending

    chat = chats(tools=[ask])
    await turns(chat, "call ask")
    paused, paused_at = await chat.history(), (await chat.status()).position
    copy = await chat.fork("copy")
    await chat.rewind((await turns(chat, "never mind"))[0])
    assert gx.waiting_in(await chat.history(until=paused_at)) == gx.waiting_in(paused) != ()
    for each in (chat, copy):
        history = await each.history()
        assert (gx.waiting_in(history), tuple(history)) == ((), gx.give_up_waiting(paused))
        await turns(each, "next")
        assert (await each.history())[:-2] == history
        await turns(each, "call ask")
        assert len(gx.waiting_in(await each.history())) == 1


async def test_no_call_of_a_seed_waits_in_a_fork(chats):
    def ask() -> str:
        raise gx.Pending

    paused = await gx.generate(parrot, "call ask", tools=[ask])
    copy = await chats(messages=paused.history, tools=[ask]).fork("copy")
    assert (await copy.status()).pending == gx.waiting_in(await copy.history()) == ()


async def test_the_last_turn_is_rewound_without_reading_the_earlier_ones(chats, monkeypatch):
    chat = chats()
    *_, last = await turns(chat, *"abcde")
    read, read_pages = [], Client.read

    async def noting(client, query):
        head, pages = await read_pages(client, query)
        read.extend(page.position for page in pages)
        return head, pages

    monkeypatch.setattr(Client, "read", noting)
    for _ in range(3):
        await chat.result(position := await chat.regenerate())
    await chat.rewind(position)
    assert min(read) == last - 1


async def test_answering_one_prompt_again_and_again_adds_nothing_to_what_is_remembered(store):
    chat = gx.Conversation(parrot, "chat", store=store)
    first, second = await turns(chat, "one", "two")
    again = []
    for _ in range(4):
        again.append(await chat.regenerate())
        await chat.result()
    assert len(opened(store).log(chat.id).cached.state.undone) == 1
    for position in (second, *again[:-1]):
        with pytest.raises(gx.OptionsError):
            await chat.rewind(position)
    await chat.rewind(again[-1])
    assert texts(await chat.history()) == ["one", "re: one"]
    await chat.rewind(first)
    assert await chat.history() == []


async def test_the_history_gives_the_position_of_each_message_that_was_sent(chats):
    chat = chats()
    first, second, _ = await turns(chat, "one", "two", "three")
    await chat.result(edited := await chat.send("2", replaces=second))
    assert (await chat.history()).positions == {0: first, 2: edited}
    assert (await (await chat.fork("copy", before=edited)).history()).positions == {0: first}
    await chat.rewind((await chat.history()).positions[0])
    assert (await chat.history()).positions == {}
