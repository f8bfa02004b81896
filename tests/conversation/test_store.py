"""Stores that are wrong, broken or old."""

import asyncio
import contextlib
import os
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import golato_rx as gx
from tests.conversation.models import Gate, after, parrot, texts, until

ROOT = Path(__file__).parents[2]


def run_script(source, *arguments):
    imports = "import asyncio, os, sys; import golato_rx as gx; from tests.conversation.models import *\n"
    command = [sys.executable, "-c", imports + textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("address", ["", ":memory:", "mysql://host/db", "sqlite:///chats.db", None])
def test_an_address_of_no_store_is_refused(address):
    with pytest.raises(gx.OptionsError):
        gx.Store(address)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path: path.write_text("Dear diary, " * 50), "not a database"),
        (lambda path: path.write_text("7"), "not a database"),
        (lambda path: execute(path, "CREATE TABLE mine (a)"), "some other database"),
        (lambda path: execute(path, "PRAGMA user_version = 1"), "some other database"),
    ],
)
async def test_a_file_that_is_no_store_is_left_as_it_is(tmp_path, make, why):
    make(path := tmp_path / "other")
    before, chat = path.read_bytes(), gx.Conversation(parrot, "chat", store=gx.Store(path))
    for use in (lambda: chat.send("one"), chat.result, chat.history, chat.events, chat.delete):
        with pytest.raises(gx.StoreError, match=f"other as a conversation store: .*{why}"):
            await use()
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["other"])


@pytest.mark.parametrize(
    ("damage", "why"),
    [("PRAGMA user_version = 3", "version 3.*upgrade"), ("UPDATE pages SET data = '[{}]'", "page 1 .* cannot be read")],
)
async def test_a_newer_or_damaged_store_says_so(tmp_path, damage, why):
    store = gx.Store(tmp_path / "chats.db")
    chat = gx.Conversation(parrot, "chat", store=store)
    await chat.send("hang")
    await store.aclose()
    execute(tmp_path / "chats.db", damage)
    with pytest.raises(gx.StoreError, match=why):
        await chat.result()
    await store.aclose()


async def test_the_first_format_opens_and_its_run_goes_on(tmp_path):
    execute(tmp_path / "chats.db", (ROOT / "tests/samples/conversations-1.sql").read_text(encoding="utf-8"))
    store, pay = gx.Store(tmp_path / "chats.db"), Gate("pay", True, approval=True)
    chat = gx.Conversation(parrot, "sample", store=store, tools=[pay.tool])
    assert (await chat.result()).response.text == "re: queued"
    said = texts(await chat.history())
    assert said[:3] == ["seed", "turn 0", "re: turn 0"]
    assert said[-8:-5] == ["hang", "so far", "call pay"]
    assert (pay.calls, await chat.send("again", id="0")) == (0, 1)
    await store.aclose()


async def test_deleted_text_is_gone_from_the_disk(tmp_path):
    store = gx.Store(tmp_path / "chats.db")
    chat = gx.Conversation(parrot, "chat", store=store)
    await chat.result(of=await chat.send("a secret " * 2000))
    await chat.delete()
    assert not any(b"a secret" in file.read_bytes() for file in tmp_path.iterdir())
    await store.aclose()


async def test_the_log_grows_in_line_with_what_was_said(tmp_path):
    store, sizes = gx.Store(tmp_path / "chats.db"), []
    chat = gx.Conversation(parrot, "chat", store=store, system="Be brief. " * 2000)
    for _ in range(2):
        for _ in range(100):
            await chat.result(of=await chat.send("x" * 200))
        await store.aclose()
        sizes.append((tmp_path / "chats.db").stat().st_size)
    assert sizes[1] < min(2.4 * sizes[0], 200 * 8000)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_on_a_full_disk_no_tool_runs_and_nothing_accepted_is_lost(tmp_path):
    run_script(
        """
        import pytest, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

        async def main():
            released, pay = asyncio.Event(), Gate("pay", True)
            chat = gx.Conversation(after(released), "chat", store=gx.Store(sys.argv[1]), tools=[pay.tool])
            await chat.send("call pay")
            await until(chat, gx.StepRequest)
            room = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
            released.set()
            for use in (lambda: chat.send("refused"), chat.result):
                with pytest.raises(gx.StoreError, match="disk"):
                    await use()
            assert pay.calls == 0
            resource.setrlimit(resource.RLIMIT_FSIZE, room)
            assert texts((await chat.result()).history) == ["call pay", "pay()", "pay done", "got pay done"]

        asyncio.run(main())
        """,
        tmp_path / "chats.db",
    )


async def test_while_the_server_is_down_no_tool_runs_and_then_the_run_goes_on(postgres):
    released, pay, store = asyncio.Event(), Gate("pay", True), gx.Store(postgres.new_address())
    chat = gx.Conversation(after(released), "chat", store=store, tools=[pay.tool])
    await chat.send("call pay")
    await until(chat, gx.StepRequest)
    await asyncio.to_thread(postgres.stop)
    try:
        released.set()
        for use in (lambda: chat.send("refused"), chat.result, chat.events):
            with pytest.raises(gx.StoreError, match="cannot use PostgreSQL"):
                await use()
        await asyncio.sleep(0.1)
        assert pay.calls == 0
    finally:
        await asyncio.to_thread(postgres.start)
    assert texts((await chat.result()).history) == ["call pay", "pay()", "pay done", "got pay done"]
    await store.aclose()


async def test_watchers_do_not_poll_postgres_and_outlast_a_lost_connection(postgres):
    address, others = (
        postgres.new_address(),
        "FROM pg_stat_activity WHERE usename = 'golato' AND pid <> pg_backend_pid()",
    )
    reader, writer = gx.Store(address), gx.Store(address)
    watcher = asyncio.ensure_future(until(gx.Conversation(parrot, "chat", store=reader), gx.Ok))
    await asyncio.sleep(0.6)
    last_query = postgres.execute(f"SELECT max(query_start) {others} AND backend_type = 'client backend'")
    await asyncio.sleep(0.4)
    assert postgres.execute(f"SELECT max(query_start) {others} AND backend_type = 'client backend'") == last_query
    postgres.execute(f"SELECT pg_terminate_backend(pid) {others} AND backend_type = 'client backend'")
    await gx.Conversation(parrot, "chat", store=writer).send("one")
    assert (await watcher)[-1].event.response.text == "re: one"
    await asyncio.gather(reader.aclose(), writer.aclose())


async def test_no_error_shows_the_password(postgres):
    for url in (f"golato:hunter2@127.0.0.1:{postgres.port}/missing", "golato:hunter2%zz@127.0.0.1/db"):
        with pytest.raises((gx.StoreError, gx.OptionsError)) as caught:
            await gx.Store(f"postgresql://{url}").ids()
        assert "hunter2" not in str(caught.value)


async def test_closing_fails_those_who_wait_and_the_store_can_be_used_again(store):
    chat = gx.Conversation(parrot, "chat", store=store)
    await chat.send("hang")
    waiters = asyncio.gather(chat.result(), chat.events(), return_exceptions=True)
    await until(chat, gx.TextDelta)
    await store.aclose()
    assert [str(each) for each in await waiters] == ["the store was closed"] * 2
    assert await store.ids() == ["chat"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_store_that_is_in_use_survives_a_fork(address):
    printed = run_script(
        """
        store = gx.Store(sys.argv[1])

        async def say(text):
            chat = gx.Conversation(parrot, "chat", store=store)
            await chat.result(of=await chat.send(text))
            return len(await chat.history())

        asyncio.run(say("before"))
        if (child := os.fork()) == 0:
            for turn in range(10):
                asyncio.run(say("child"))
            os._exit(0)
        asyncio.run(say("parent"))
        asyncio.run(store.aclose())
        os.waitpid(child, 0)
        print(asyncio.run(say("after")))
        """,
        address,
    )
    assert printed == "26\n"


async def test_two_processes_that_race_to_approve_run_the_call_once_and_see_the_same(address, store):
    script = """
        async def main():
            pay = Gate("pay", True, approval=True)
            chat = gx.Conversation(parrot, "chat", store=gx.Store(sys.argv[1]), tools=[pay.tool])
            await gx.Conversation(parrot, f"ready {os.getpid()}", store=gx.Store(sys.argv[1])).send("")
            log = await until(chat, gx.Stopped)
            await asyncio.gather(chat.decide({log[-1].event.pending[0].id: True}), return_exceptions=True)
            await chat.result()
            print(pay.calls, log + await whole_log(chat, len(log)))

        asyncio.run(main())
    """
    racers = asyncio.gather(*[asyncio.to_thread(run_script, script, address) for _ in range(2)])
    while len(await store.ids()) < 2 and not racers.done():
        await asyncio.sleep(0.02)
    await gx.Conversation(parrot, "chat", store=store, tools=[Gate("pay", approval=True).tool]).send("call pay")
    (calls, log), (other_calls, other_log) = [printed.split(" ", 1) for printed in await racers]
    assert (int(calls) + int(other_calls), log) == (1, other_log)
