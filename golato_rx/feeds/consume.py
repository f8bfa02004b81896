"""Bounded work for each item of a source that can wait, such as a queue or a broker."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from reactivex import Observable

from golato_rx.feeds.backlog import Backlog
from golato_rx.feeds.consumer import Consumer
from golato_rx.reactive.iterate import Iteration
from golato_rx.values.checks import check_callable, check_count, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.give_up import DEFAULT_GIVE_UP_AFTER, GiveUpRule

A = TypeVar("A")
B = TypeVar("B")


def consume(
    source: AsyncIterable[A] | Collection[A],
    f: Callable[[A], Awaitable[B]],
    *,
    concurrency: int = 16,
    key: Callable[[A], Hashable] | None = None,
    ordered: bool = False,
    give_up_after: int | None = DEFAULT_GIVE_UP_AFTER,
) -> "Feed[A, B]":
    """Run `f` on the items of a source that can wait, such as a queue, and yield each `(item, await f(item))`.

    At most `concurrency` items are taken from `source` and not yet dealt with. An item is dealt with when your loop
    asks for the next one. Items with the same `key` run one after another, each once the last has been dealt with. With
    `ordered`, results come in the source's order.

    If `f` or the source raises, the feed takes no more items, yields those under way, and then raises that error. It
    does the same after `give_up_after` `Err`s in a row, and for an `Err` that every item would get: a bad API key, a
    spent quota or budget, a store that is down, or an outage that `patient` has stopped waiting for.
    """
    check_callable("f", f)
    check_count("concurrency", concurrency)
    if key is not None:
        check_callable("key", key)
    return Feed(Consumer(_as_async(source), f, key, concurrency, Backlog(ordered), GiveUpRule(give_up_after)))


class Feed(Iteration[tuple[A, B]], Generic[A, B]):
    """The `(item, result)` pairs that `consume` gives, to read with `async for` or `for`.

    Its work is cancelled when you leave the `with` block around the loop or, if there is none, the loop itself.
    """

    def __init__(self, consumer: Consumer) -> None:
        super().__init__(consumer.start)
        self._consumer = consumer

    def drain(self) -> None:
        """Take no more items, so the loop ends after those under way. Any thread or signal handler may call this."""
        self._consumer.drain()


def _as_async(source: AsyncIterable[A] | Collection[A]) -> AsyncIterable[A]:
    if isinstance(source, AsyncIterable):
        return source
    if isinstance(source, Observable):
        raise OptionsError("an observable cannot be made to wait, so consume cannot read it: pipe it through gx.each")
    if isinstance(source, asyncio.Queue):
        raise OptionsError("a queue is not iterable: give consume an async generator that yields await queue.get()")
    if isinstance(source, Iterator):
        raise OptionsError("a sync iterator could block the event loop: give consume an async iterable or a list")
    # Text, one message and a DataFrame are all collections, but not of the items that are meant.
    holds_items = not isinstance(source, str | bytes | Mapping) and not hasattr(source, "columns")
    require(holds_items and isinstance(source, Collection), "source", "an async iterable or a list of items", source)
    return _items_of(source)


async def _items_of(collection: Collection[A]) -> AsyncIterator[A]:
    for item in collection:
        yield item
