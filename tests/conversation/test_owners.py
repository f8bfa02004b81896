"""When an owner keeps its lease, loses it or passes it on, and when a run is given up."""

import asyncio
import contextvars
import subprocess
import sys
import threading
import tracemalloc

import pytest

import golato_rx as gx
from tests.conversation.models import Gate, after, parrot, texts, turns, until

DIES = """
import asyncio, os, sys
import golato_rx as gx

async def main():
    chat = gx.Conversation(lambda request: os._exit(3), "chat", store=gx.Store(sys.argv[1], lease=0.2))
    print((await chat.result(await chat.send("hello", id="only"))).error)

asyncio.run(main())
"""


def blocked_owner(store, **params):
    """Starts a run on another event loop, whose tool blocks that loop until the last event is set."""
    blocked, thawed = threading.Event(), threading.Event()

    async def block() -> str:
        """Blocks."""
        blocked.set()
        thawed.wait()
        return "thawed"

    async def own():
        chat = gx.Conversation(parrot, "chat", store=store, tools=[block], **params)
        return await chat.result(await chat.send("call block"))

    return asyncio.ensure_future(asyncio.to_thread(asyncio.run, own())), blocked, thawed


async def test_an_owner_whose_loop_is_blocked_keeps_its_lease(stores, chats):
    owner, blocked, thawed = blocked_owner(stores(lease=1))
    await asyncio.to_thread(blocked.wait)
    waiter = asyncio.ensure_future(chats().result())
    await asyncio.sleep(1.5)
    thawed.set()
    assert (await waiter).response.text == (await owner).response.text == "got thawed"


async def test_a_blocked_owner_loses_its_lease_after_the_deadline(stores):
    owner, blocked, thawed = blocked_owner(stores(lease=0.3), deadline=1)
    await asyncio.to_thread(blocked.wait)
    result = await gx.Conversation(parrot, "chat", store=stores(lease=0.3), deadline=1).result()
    thawed.set()
    assert isinstance(result.error, gx.TimedOut)
    assert await owner == result


@pytest.mark.parametrize("pause", [0, 1])
async def test_a_deadline_counts_from_the_start_of_the_run(stores, chats, pause):
    old = stores()
    chat = gx.Conversation(parrot, "chat", store=old)
    await until(chat, gx.TextDelta, await chat.send("hang"))
    await old.aclose()
    await asyncio.sleep(pause)
    model = gx.testing.scripted("at once") if pause else parrot
    assert "deadline of 0.9 s" in str((await chats(model, deadline=0.9).result()).error)


def test_a_run_that_kills_each_owner_is_given_up(tmp_path):
    command = [sys.executable, "-c", DIES, tmp_path / "chats.db"]
    endings = [subprocess.run(command, capture_output=True, text=True) for _ in range(5)]
    assert [each.returncode for each in endings] == [3, 3, 3, 3, 0]
    assert "taken over 3 times" in endings[-1].stdout


async def test_owners_that_leave_in_good_order_are_not_counted(stores, chats):
    for _ in range(6):
        store, asked = stores(), asyncio.Event()
        chat = gx.Conversation(lambda request, asked=asked: asked.set() or parrot(request), "chat", store=store)
        await chat.send("hang", id="only")
        await asked.wait()
        await store.aclose()
    assert (await chats(gx.testing.scripted("whole")).result()).response.text == "whole"


async def test_a_queued_message_runs_on_the_event_loop_that_sent_it(stores):
    released, sent, threads = asyncio.Event(), threading.Event(), []

    def model(request):
        threads.append(threading.get_ident())
        return parrot(request)

    async def second_request(store):
        chat = gx.Conversation(model, "chat", store=store)
        position = await chat.send("two")
        sent.set()
        await chat.result(position)
        return threading.get_ident()

    await gx.Conversation(after(released, model), "chat", store=stores()).send("one")
    other = asyncio.ensure_future(asyncio.to_thread(asyncio.run, second_request(stores())))
    await asyncio.to_thread(sent.wait)
    released.set()
    assert [threading.get_ident(), await other] == threads


async def test_a_message_whose_sender_has_gone_runs_all_the_same(stores):
    released = asyncio.Event()
    chat = gx.Conversation(after(released), "chat", store=stores())
    await chat.send("one")
    await asyncio.to_thread(asyncio.run, gx.Conversation(parrot, "chat", store=stores()).send("two"))
    released.set()
    assert texts((await chat.result(await chat.send("three"))).history)[::2] == ["one", "two", "three"]


async def test_a_queued_run_has_the_context_of_its_own_sender(store):
    tenant, seen, slow = contextvars.ContextVar("tenant"), [], Gate("slow")

    async def who() -> str:
        """Notes the tenant."""
        seen.append(tenant.get())
        return "noted"

    chat = gx.Conversation(parrot, "chat", store=store, tools=[slow.tool, who])
    for name, prompt in (("first", "call slow who"), ("second", "call who")):
        tenant.set(name)
        await chat.send(prompt)
    slow.open.set()
    await chat.result()
    assert seen == ["first", "second"]


async def test_photos_are_stored_once_and_a_text_turn_does_not_touch_them(tmp_path):
    store = gx.Store(tmp_path / "chats.db")
    chat = gx.Conversation(lambda request: gx.testing.scripted("ok")(request), "chat", store=store)
    await turns(chat, *[gx.user("see", gx.File.from_bytes(bytes([n]) * 500_000, "image/png")) for n in range(8)])
    tracemalloc.start()
    try:
        await turns(chat, *["thanks"] * 8)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        await store.aclose()
    assert peak < 500_000
    assert (tmp_path / "chats.db").stat().st_size < 1.5 * 8 * 500_000
