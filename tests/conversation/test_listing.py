"""Listing a store's conversations, their meta, the migration that added both, and what a deletion leaves."""

import asyncio
import random
import time
from decimal import Decimal
from pathlib import Path

import pytest

import golato_rx as gx
from golato_rx.conversation.store import opened
from golato_rx.conversation.stores import listing
from golato_rx.conversation.stores.database import Read
from golato_rx.conversation.stores.listing import key_of
from tests.conversation.models import Gate, parrot, texts, until
from tests.conversation.test_databases import page
from tests.conversation.test_store import execute

SAMPLES = Path(__file__).parents[1] / "samples"


async def say(store, id, text="hi"):
    chat = gx.Conversation(parrot, id, store=store)
    await chat.result(of=await chat.send(text))
    return chat


def set_meta(store, id, /, **values):
    return gx.Conversation(parrot, id, store=store).set_meta(**values)


async def ids_of(store, *arguments, **keywords):
    return [each.id for each in await store.list(*arguments, **keywords)]


async def test_the_last_updated_comes_first_and_reading_is_no_update(store):
    assert await store.list() == []
    a, b, _ = [await say(store, id) for id in "abc"]
    before = (await store.list())[-1]
    await a.history(), await a.status(), await a.resume(), await a.stop()
    assert await ids_of(store) == ["c", "b", "a"]
    await say(store, "a")
    await b.delete()
    assert await ids_of(store) == ["a", "c"]
    [after] = await store.list(limit=1)
    assert time.time() - 600 < after.created == before.created <= before.updated < after.updated <= time.time()


@pytest.mark.parametrize("few", [0, 1000])
async def test_a_prefix_is_plain_text_and_pages_leave_nothing_out(store, monkeypatch, few):
    monkeypatch.setattr(listing, "_FEW", few)  # Each way of finding a prefix must give the same.
    long = "x" * 499 + random.Random(0).randbytes(5000).hex()
    ids = [
        "a%",
        "a_",
        "ab",
        "A",
        'a"',
        "a\\",
        "a\0b",
        "a~",
        "a\x7f",
        "é",
        "東京/1",
        "東京/2",
        "😀",
        long,
        long + "y",
        "b",
    ]
    await asyncio.gather(*[say(store, id) for id in ids])
    everything = await ids_of(store)
    assert sorted(everything) == sorted(ids)
    for prefix in ["", "a", *ids, "東京/", "x" * 499, long[:-1], long[:-1] + "z", "%", "c"]:
        found, last = [], None
        while items := await store.list(prefix, limit=3, after=last):
            found, last = found + [each.id for each in items], items[-1]
        assert found == [id for id in everything if id.startswith(prefix)]


async def test_a_page_may_follow_an_item_that_has_since_been_deleted(store):
    chats = [await say(store, id) for id in "abc"]
    last = (await store.list(limit=2))[-1]
    await chats[1].delete()
    assert await ids_of(store, after=last) == ["a"]


@pytest.mark.parametrize("keywords", [{"prefix": None}, {"limit": 0}, {"limit": True}, {"after": "a"}])
async def test_bad_parameters_of_list_are_refused(tmp_path, keywords):
    with pytest.raises(gx.OptionsError, match=next(iter(keywords))):
        await gx.Store(tmp_path / "chats.db").list(**keywords)


async def test_meta_merges_at_the_top_level_and_comes_back_exactly(stores):
    store, odd = stores(), {"none": None, "big": 1e300, "whole": 2**70, "one": 1.0, "a\0'\"é": ["\0\ud83d😀"]}
    await set_meta(store, "chat", tags={"a": 1}, title="Old", **odd)
    await set_meta(store, "chat", tags={"b": None}, title="New")
    await asyncio.gather(*[set_meta(stores(), "chat", **{f"key {n}": n}) for n in range(4)])
    [item] = await store.list()
    assert item.meta == odd | {"tags": {"b": None}, "title": "New"} | {f"key {n}": n for n in range(4)}
    assert [type(item.meta[name]) for name in ("big", "one")] == [float, float]
    for bad in (float("nan"), b"bytes", {1, 2}):
        with pytest.raises(gx.OptionsError, match="title must be JSON data"):
            await set_meta(store, "chat", title=bad)


async def test_meta_may_come_before_the_first_message_and_goes_with_the_conversation(store):
    await set_meta(store, "chat", owner="ada")
    chat = gx.Conversation(parrot, "chat", store=store, messages=[gx.user("seed")])
    await chat.result(of=await chat.send("hi"))
    assert texts(await chat.history()) == ["seed", "hi", "re: hi"]
    assert [each.meta for each in await store.list()] == [{"owner": "ada"}]
    await chat.delete()
    await say(store, "chat")
    assert [each.meta for each in await store.list()] == [{}]


async def test_the_store_reads_and_deletes_a_conversation_and_starts_no_run(stores):
    first, store = stores(), stores()
    chat = await say(first, "chat")
    await chat.send("hang")
    await until(chat, gx.TextDelta, after=(await chat.status()).run_after)
    await first.aclose(0)  # The run is now there for anyone to take over.
    before = await opened(store).client.read(Read(key_of("chat"), 0, 0))
    assert texts(await store.history("chat"))[:3] == ["hi", "re: hi", "hang"]
    assert (await opened(store).client.read(Read(key_of("chat"), 0, 0)))[0].stamp == before[0].stamp
    for _ in range(2):
        await store.delete("chat")
    assert (await store.history("chat"), await store.list()) == ([], [])
    for call in (store.history, store.delete):
        with pytest.raises(gx.OptionsError, match="id"):
            await call(7)


async def test_a_deleted_chats_text_is_gone_while_its_fork_is_whole(store, address, request):
    def stored():
        if "://" not in address:
            return b"".join(file.read_bytes() for file in Path(address).parent.iterdir())
        tables = ["golato_heads", "golato_pages"]
        return repr([request.getfixturevalue("postgres").execute(f"TABLE {each}", address) for each in tables]).encode()

    chat = await say(store, "chat", "shared words")
    await chat.result(of=(position := await chat.send("private words " * 500)))
    fork = await chat.fork("fork", before=position)
    await chat.set_meta(title="private title")
    assert b"private words" in stored() and b"private title" in stored()
    await store.delete("chat")
    assert b"private " not in stored()
    await fork.result(of=await fork.send("more"))
    assert texts(await store.history("fork")) == ["shared words", "re: shared words", "more", "re: more"]
    await fork.delete()
    assert b"shared words" not in stored()


async def test_tables_of_the_first_format_are_migrated_once_and_go_on(postgres):
    address = postgres.new_address()
    postgres.execute((SAMPLES / "conversations-1-postgres.sql").read_text(encoding="utf-8"), address)
    stores, pay = [gx.Store(address) for _ in range(4)], Gate("pay", True, approval=True)
    for listed in await asyncio.gather(*[store.list() for store in stores]):
        assert sorted([(each.id, each.meta) for each in listed]) == [("older", {}), ("sample", {})]
    chat = gx.Conversation(parrot, "sample", store=stores[0], tools=[pay.tool])
    await chat.decide({(await chat.history())[-1].tool_calls[0].id: True})
    await chat.result()
    said = ["seed", "turn 0", "re: turn 0", "call pay", "pay()", "pay done", "got pay done"]
    assert (texts(await chat.history()), await chat.send("again", id="0")) == (said, 1)
    await say(stores[1], "older")
    assert await ids_of(stores[2]) == ["older", "sample"]
    await asyncio.gather(*[store.aclose() for store in stores])


async def test_a_file_of_the_first_format_is_migrated_once_and_listed(tmp_path):
    execute(tmp_path / "chats.db", (SAMPLES / "conversations-1.sql").read_text(encoding="utf-8"))
    stores = [gx.Store(tmp_path / "chats.db") for _ in range(4)]
    for [item] in await asyncio.gather(*[store.list() for store in stores]):
        assert (item.id, item.meta) == ("sample", {})
        assert 1e9 < item.created == item.updated <= time.time()
    await say(stores[0], "new")
    assert await ids_of(stores[1]) == ["new", "sample"]
    await asyncio.gather(*[store.aclose() for store in stores])


async def test_the_second_format_opens_with_its_meta_rewind_fork_and_budget(store, address, request):
    if "://" in address:
        sample = (SAMPLES / "conversations-2-postgres.sql").read_text(encoding="utf-8")
        request.getfixturevalue("postgres").execute(sample, address)
    else:
        execute(address, (SAMPLES / "conversations-2.sql").read_text(encoding="utf-8"))
    meta = {"title": "Thé", "tags": [1, None]}
    assert [(each.id, each.meta) for each in await store.list()] == [("sample", meta), ("fork", meta)]
    assert texts(await store.history("fork")) == ["seed", "turn 0", "re: turn 0"]
    chat = gx.Conversation(parrot, "sample", store=store, tools=[Gate("pay", True, approval=True).tool])
    await chat.decide({(await chat.history())[-1].tool_calls[0].id: True})
    assert texts((await chat.result()).history)[2:] == ["re: turn 0", "call pay", "pay()", "pay done", "got pay done"]
    spent = await store.budget("ada").spent()
    assert (spent.cost, spent.usage) == (Decimal("0.0006"), gx.Usage(100, 20))


async def test_no_scrap_of_a_deleted_chat_stays_in_a_busy_file_and_the_others_are_whole(tmp_path):
    """Interleaved pages of many sizes make SQLite move rows about, which can leave copies of them."""
    store, chance, written = gx.Store(tmp_path / "chats.db"), random.Random(1), dict[str, list[str]]()
    client, deleted = opened(store).client, set[str]()
    for turn in range(160):
        ids = list(dict.fromkeys([str(chance.randrange(turn, turn + 40)) for _ in range(60)]))
        ids = [id for id in ids if id not in deleted]
        for id in ids:
            written.setdefault(id, []).append(f"<{id}>" * chance.choice([5, 20, 60, 200, 1200]))
        await asyncio.gather(*[client.append(page(id, len(written[id]), written[id][-1])) for id in ids])
        await set_meta(store, ids[0], title=f"<{ids[0]}>" * 3)
        if turn % 4:
            deleted.add(gone := chance.choice(list(written)))
            del written[gone]
            await client.delete(key_of(gone))
            assert not any(f"<{gone}><{gone}>".encode() in file.read_bytes() for file in tmp_path.iterdir())
    for id, data in written.items():
        assert [each.data for each in (await client.read(Read(key_of(id), 0, 200)))[1]] == data
    await store.aclose()


async def test_the_space_of_deleted_chats_is_used_again(tmp_path):
    store, sizes = gx.Store(tmp_path / "chats.db"), []
    client = opened(store).client
    await client.create([page("kept", number, "k" * 500) for number in range(1, 101)], "")
    for _ in range(40):
        await client.create([page("brief", number, "b" * 500) for number in range(1, 301)], "")
        await client.delete(key_of("brief"))
        sizes.append((tmp_path / "chats.db").stat().st_size)
    assert sizes[-1] < 1.3 * sizes[10]
    await store.aclose()
