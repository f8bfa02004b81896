"""What both databases promise to the code above them, under load and under unusual settings."""

import asyncio
import json
import threading
import time

import pytest

import golato_rx as gx
from golato_rx.conversation.store import opened
from golato_rx.conversation.stores.database import Append, Read, Renew
from golato_rx.conversation.stores.listing import key_of
from tests.conversation.models import parrot, texts


def page(id, number, data="[]", owner=None, lease=None, mark=""):
    previous = f"{id}{mark}{number - 1}" if number > 1 else ""
    stamp = f"{id}{mark}{number}"
    return Append(key_of(id), json.dumps(id), previous, number, stamp, number, number, None, owner, lease, data, True)


async def lease_left(client, id):
    return (await client.read(Read(key_of(id), 0, 0)))[0].lease_left


async def test_a_lease_is_renewed_while_its_loop_is_blocked_but_only_for_its_owner(store):
    client = opened(store).client
    for id in ("ours", "theirs"):
        await client.append(page(id, 1, owner=id, lease=0))
    ours, theirs = [Renew(key_of(id), "ours", 600) for id in ("ours", "theirs")]
    with client.renewing(theirs), client.renewing(ours, first_in=0.01):
        queries, give_up = [Read(ours.key, 0, 0)], time.monotonic() + 20
        while client.run_blocking(lambda database: database.read(queries))[0][0].lease_left < 1:
            assert time.monotonic() < give_up
    assert await lease_left(client, "theirs") <= 0


async def test_the_lease_of_a_stopped_loop_runs_out(store):
    client, other = opened(store).client, asyncio.new_event_loop()
    for id in ("stopped", "running"):
        await client.append(page(id, 1, owner="us", lease=0))
    held = client.renewing(Renew(key_of("stopped"), "us", 600))

    async def hold():
        held.__enter__()

    (thread := threading.Thread(target=other.run_until_complete, args=(hold(),))).start()
    thread.join()
    with client.renewing(Renew(key_of("running"), "us", 600), first_in=0):
        while await lease_left(client, "running") < 1:
            await asyncio.sleep(0.01)
    assert await lease_left(client, "stopped") <= 0
    other.close()


async def test_many_reads_of_large_pages_share_their_text_and_come_whole(store):
    client, sizes = opened(store).client, [10, 5_000_000, 16_384, 16_385, 10]
    pages = [page("large", number, "é" * size) for number, size in enumerate(sizes, 1)]
    assert [await client.append(each) for each in pages] == [True] * 5
    reads = await asyncio.gather(*[client.read(Read(key_of("large"), 0, 200)) for _ in range(300)])
    assert {tuple([len(each.data) for each in read]) for _, read in reads} == {tuple(sizes)}
    assert len({id(read[1].data) for _, read in reads}) < 30


async def test_of_many_pages_for_one_place_exactly_one_is_stored(store):
    client = opened(store).client
    stored = await asyncio.gather(*[client.append(page(str(n % 600), 1, mark=f"-{n}-")) for n in range(1200)])
    assert [stored[n] + stored[n + 600] for n in range(600)] == [1] * 600


async def test_a_whole_log_is_made_once_with_the_meta_of_its_source(stores):
    clients = [opened(stores()).client for _ in range(3)]
    await clients[0].merge_meta(key_of("source"), "source", {"title": "Tea"})
    logs = [[page("fork", number, f"[{n}]", mark=f"-{n}-") for number in range(1, 1101)] for n in range(3)]
    made = await asyncio.gather(*[each.create(log, key_of("source")) for each, log in zip(clients, logs, strict=True)])
    head, pages = await clients[0].read(Read(key_of("fork"), 0, 2000))
    assert (sorted(made), head.number) == ([False, False, True], 1100)
    assert [each.data for each in pages] == [f"[{made.index(True)}]"] * 1100
    assert await clients[0].read_meta(key_of("fork")) == {"title": "Tea"}
    assert not await clients[0].create([page("source", 1)], key_of("fork"))


@pytest.mark.parametrize("level", ["repeatable\\ read", "serializable"])
async def test_racing_senders_are_all_taken_whatever_the_servers_isolation(postgres, level):
    setting = f" -cdefault_transaction_isolation={level}".replace("\\", "%5C").replace(" ", "%20").replace("=", "%3D")
    address = postgres.new_address() + setting
    stores = [gx.Store(address) for _ in range(4)]

    async def send_some(store):
        return [await gx.Conversation(parrot, "chat", store=store).send("hi") for _ in range(8)]

    assert len({position for each in await asyncio.gather(*map(send_some, stores)) for position in each}) == 32
    await gx.Conversation(parrot, "chat", store=stores[0]).result()
    assert texts(await gx.Conversation(parrot, "chat", store=stores[0]).history()) == ["hi", "re: hi"] * 32
    await asyncio.gather(*[store.aclose(0) for store in stores])


async def test_newer_tables_are_refused(postgres):
    store = gx.Store(address := postgres.new_address())
    await store.ids()
    await store.aclose()
    postgres.execute("UPDATE golato_format SET version = 3", address)
    with pytest.raises(gx.StoreError, match=r"version 3.*upgrade"):
        await store.ids()
    await store.aclose()
