"""The soak's long uses of one feature each. Each is an endless async generator that yields after every turn."""

import asyncio
import contextlib
import dataclasses
import gc
import itertools
import tempfile
import tracemalloc
from collections.abc import AsyncGenerator, Callable
from unittest import mock

import reactivex as rx
from pydantic_core import from_json, to_json

import golato_rx as gx

Turns = AsyncGenerator[None, None]
PADDING = " and so on" * 100  # One prompt kept for each turn would add megabytes.


async def work() -> str:
    return "done"


def prompt(turn: int) -> str:
    return f"{turn}{PADDING}"


async def trimmed_chat(model: gx.Model) -> Turns:
    history: tuple[gx.Message, ...] = ()
    for turn in itertools.count():
        result = await gx.generate(model, prompt(turn), messages=history[-40:], tools=[work])
        assert result.ok, result
        history = result.history
        yield


async def endless_feed(model: gx.Model) -> Turns:
    """Ten items arrive for each that is answered."""
    feed = rx.Subject[str]()
    answer = gx.each(
        lambda line: gx.generate(model, line, tools=[work]), concurrency=2, buffer=5, overflow="drop-oldest"
    )
    async with gx.iterate(feed.pipe(answer)) as results:
        for turn in itertools.count():
            for line in range(10):
                feed.on_next(prompt(10 * turn + line))
            assert (await anext(results)).ok
            yield


async def compacted_conversation(model: gx.Model) -> Turns:
    @gx.custom_model("summariser")
    async def summariser(request: gx.Request, reply: gx.Reply) -> None:
        reply.text("They talked.")
        reply.finish()

    inputs = rx.Subject[str]()
    chat = gx.converse(model, tools=[work], stages=[gx.compact(summariser, at=4_000)])
    async with gx.iterate(inputs.pipe(chat)) as events:
        for turn in itertools.count():
            inputs.on_next(prompt(turn))
            while not isinstance(result := await anext(events), gx.Ok | gx.Err):
                pass
            assert result.ok, result
            yield


async def stored_conversations(model: gx.Model) -> Turns:
    """A new handle for each message, and each conversation is deleted after three. A store remembers recent ones."""
    with tempfile.TemporaryDirectory() as folder:
        store = gx.Store(f"{folder}/chats.db")
        try:
            for turn in itertools.count():
                chat = gx.Conversation(model, str(turn // 3), store=store, tools=[work])
                result = await chat.result(await chat.send(prompt(turn)))
                assert result and result.ok, result
                if turn % 3 == 2:
                    await chat.delete()
                yield
        finally:
            await store.aclose()


async def three_at_once(model: gx.Model, turn: int) -> None:
    """With one prompt. The first is cancelled at some event, and the others must succeed."""
    left, *kept = (gx.stream(model, prompt(turn), tools=[work]) for _ in range(3))
    count = itertools.count()
    left.on(lambda _: next(count) == turn % 16 and left.cancel())
    await left.result()
    for run in kept:
        assert (result := await run.result()).ok, result


async def pool_with_a_member_down(model: gx.Model) -> Turns:
    @gx.custom_model("down")
    async def down(request: gx.Request, reply: gx.Reply) -> None:
        raise gx.ServerError("down")

    def silent_in_sessions(member: gx.Model) -> gx.Model:
        return lambda request: rx.never() if request.session_id else member(request)

    # Its table of sessions and answers is made small: filling the real one while tracing takes over 20 s of CPU.
    with mock.patch("golato_rx.flows.pool._REMEMBERED", 100):
        pool = gx.pool(*map(silent_in_sessions, [model, down, model]), cooldown=0.02)
    for session in range(125):
        pool(gx.Request([gx.user("Hi")], session_id=f"{session:028}")).subscribe().dispose()
    for turn in itertools.count():
        await three_at_once(pool, turn)
        yield


async def budget_with_waiters(model: gx.Model) -> Turns:
    """Only two requests' reservations fit at once, so one that was never given back would stop the rest."""
    metered = gx.metered(model, gx.Budget(tokens=1_000_000_000))
    large = gx.Options(max_output_tokens=400_000_000)
    for turn in itertools.count():
        await three_at_once(lambda request: metered(dataclasses.replace(request, options=large)), turn)
        yield


async def cache_in_a_file(model: gx.Model) -> Turns:
    """Each prompt is first shared in flight, and then a hit."""
    with tempfile.TemporaryDirectory() as folder:
        cached = gx.cache(model, f"{folder}/cache.db")
        for turn in itertools.count():
            await three_at_once(cached, turn // 2)
            yield


LONG_USES = [
    trimmed_chat,
    endless_feed,
    compacted_conversation,
    stored_conversations,
    pool_with_a_member_down,
    budget_with_waiters,
    cache_in_a_file,
]


async def warm_up(use: Callable[[gx.Model], Turns], model: gx.Model) -> None:
    """Run a few turns, which import and start whatever the use needs."""
    async with contextlib.aclosing(use(model)) as going_on:
        for _ in range(5):
            await anext(going_on)


async def growth(use: Callable[[gx.Model], Turns], model: gx.Model, turns: int) -> int:
    """The bytes that `turns` turns add, after half as many have filled whatever is bounded."""
    sizes = []
    tracemalloc.start()
    from_json(to_json([f"{number:028}" for number in range(100_000)]))  # Fills pydantic's bounded cache of strings.
    async with contextlib.aclosing(use(model)) as going_on:
        for count in turns // 2, turns:
            for _ in range(count):
                await anext(going_on)
            await asyncio.sleep(0.05)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return sizes[1] - sizes[0]
