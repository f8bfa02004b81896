"""Reading and appending the pages of one conversation."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import TypeVar

from golato_rx.conversation.chat_state import ChatState, Control, Reset
from golato_rx.conversation.cursor import CachedCursors, LogCursor
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.outcomes import Ended
from golato_rx.conversation.pages import PageReader, Written, has_position
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.database import Append, Find, Head, Page, Read
from golato_rx.conversation.stores.listing import key_of
from golato_rx.conversation.stores.watches import Watch
from golato_rx.conversation.waiting_calls import innermost
from golato_rx.values.errors import StoreError
from golato_rx.values.events import ToolExecStart
from golato_rx.values.jsontext import dumps
from golato_rx.values.lru import LruCache

Query = TypeVar("Query")
Found = TypeVar("Found")
HeadAndPages = tuple[Head, list[Page]]

END = 2**62  # A position after every other.
CACHED_BYTES = 256_000_000  # How much of recent logs a process remembers, so that a turn need not read them again.
_SNAPSHOT = "snapshot"
_ACTED_ON = frozenset({Input, Stop, ToolExecStart, Ended, Reset})  # Once stored, these must outlast a power cut.
_PAGES_AT_ONCE = 200


class Deleted(Exception):
    """The conversation that was being read is gone."""


class Log:
    """One conversation's pages in a store.

    If `on_fault` is set, a `StoreError` is handed to it, and the request is made again when it returns.
    """

    def __init__(
        self, client: Client, cursors: LruCache[str, CachedCursors], id: str, lease: float, lock: asyncio.Lock
    ) -> None:
        self.id, self.key, self.lease = id, key_of(id), lease
        self.client = client
        self.lock = lock  # It keeps one event loop's inputs in the order of their calls.
        self.on_fault: Callable[[StoreError], Awaitable[None]] | None = None
        self._cursors = cursors

    def watch(self) -> contextlib.AbstractContextManager[Watch]:
        return self.client.watches.watch(self.key)

    @property
    def cached(self) -> LogCursor:
        """The last cursor between two runs that this process has had. Its log may have been deleted since."""
        return self._all_cached.latest

    @property
    def _all_cached(self) -> CachedCursors:
        return self._cursors.get(self.key) or CachedCursors()

    def cache(self, cursor: LogCursor) -> None:
        if cursor.state.run is None:
            # A conversation of any size is kept, since reading it again costs the more, the larger it is.
            self._cursors.put(self.key, self._all_cached.moved_to(cursor), min(1000 + cursor.size, CACHED_BYTES // 4))

    def cache_after(self, head: Head, page: Append, controls: Sequence[Control]) -> None:
        """Move the cached cursor past a `page` that this process has stored after `head`."""
        cached = self.cached if head.number else LogCursor()
        if (cached.birth, cached.number) == (head.birth, head.number):
            self.cache(cached.after_storing(page, controls))

    def forget(self) -> None:
        self._cursors.remove(self.key)

    def cached_idle_head(self) -> Head | None:
        """Give the head as last seen, if nothing was left to run. If it is out of date, an append after it fails."""
        cached = self.cached
        is_idle = cached.number and not (cached.state.queue or cached.state.arrivals)
        return Head(cached.birth, cached.stamp, cached.number, cached.position) if is_idle else None

    async def head(self) -> Head:
        return (await self._ask(Client.read, Read(self.key, 0, 0)))[0]

    async def page_of(self, message_id: str) -> Page | None:
        """Give the page of the last message that was sent with that id."""
        found = await self._ask(Client.find, Find(self.key, key_of(message_id), END))
        pages = found and (await self._ask(Client.read, Read(self.key, found[0] - 1, 1)))[1]
        return pages[0] if pages else None

    async def reader(self, head: Head, until: int = END) -> PageReader:
        """Give a reader at a cached cursor or at a snapshot, as late as it can be and not after position `until`."""
        cursor = self._all_cached.last_until(head.birth, until)
        if head.number - cursor.number > _PAGES_AT_ONCE or (head.number > 1 and not cursor.number):
            found = await self._ask(Client.find, Find(self.key, _SNAPSHOT, until))
            number, position = found or (0, 0)
            if cursor.number < number <= head.number:  # A later snapshot was stored after the head was read.
                cursor = LogCursor(head.birth, number - 1, position)
        return PageReader(cursor)

    async def open(self, position: int) -> tuple[PageReader, HeadAndPages]:
        """Give a reader for what follows `position`, and its first pages. Just after a `send`, this is one request."""
        if (cached := self.cached).position == position and cached.number:
            with contextlib.suppress(Deleted):
                return PageReader(cached), await self.read(cached)
        reader = await self.reader(await self.head(), position)
        return reader, await self.read(reader.cursor)

    async def read(self, after: LogCursor) -> HeadAndPages:
        """Give the head, and the next few pages after the cursor."""
        head, pages = await self._ask(Client.read, Read(self.key, after.number, _PAGES_AT_ONCE))
        if after.birth not in ("", head.birth):
            raise Deleted
        return head, pages

    async def pages(
        self, reader: PageReader, first: HeadAndPages | None = None, watch: Watch | None = None
    ) -> AsyncGenerator[tuple[Head, Page], None]:
        """Give each page to the end of the log, and with a `watch` the later ones too. `reader` must read each."""
        head, pages = first or await self.read(reader.cursor)
        while True:
            for page in pages:
                yield head, page
            if reader.cursor.number < head.number:
                head, pages = await self.read(reader.cursor)
            elif watch is None:
                return
            else:
                head, pages = await self._wait_for_pages(head, reader.cursor, watch)

    async def latest(self, head: Head | None = None, reader: PageReader | None = None) -> tuple[Head, PageReader]:
        """Give the head, and a reader that has read up to it. A `reader` that is given goes on from where it is."""
        while True:
            head = head or await self.head()
            if reader is None or reader.cursor.birth != head.birth:
                reader = await self.reader(head)
            try:
                if reader.cursor.number != head.number:
                    first = head, _ = await self.read(reader.cursor)
                    async for newer, page in self.pages(reader, first):
                        head = newer
                        reader.read(page)
                    self.cache(reader.cursor)
                return head, reader
            except Deleted:
                head = reader = None

    def page(self, head: Head, written: Sequence[Written], owner: str | None, lease: float | None = None) -> Append:
        """Make the page that would follow `head`, and leave the conversation to `owner`."""
        items = [each.item for each in written]
        return Append(
            key=self.key,
            name="" if head.number else json.dumps(self.id),
            previous=head.stamp,
            number=head.number + 1,
            stamp=next(self.client.stamps),
            position=head.position,
            last_position=head.position + sum(map(has_position, items)),
            label=_label(head, items),
            owner=owner,
            lease=lease,
            data=dumps([each.data for each in written]).decode(),
            must_outlast_power=any(type(innermost(each)) in _ACTED_ON for each in items),
        )

    def append(self, page: Append) -> Awaitable[bool]:
        """Store the page, and give false if the log has moved on since the head that it follows."""
        return self._ask(Client.append, page)

    async def _wait_for_pages(self, head: Head, cursor: LogCursor, watch: Watch) -> HeadAndPages:
        watch.stamp = head.stamp
        await watch.wait()
        if watch.is_deleted and not head.birth:
            raise Deleted
        new, watch.page, watch.is_stale = watch.page, None, False
        if new is not None and new.stamp == head.stamp:
            return head, []
        if new is not None and new.previous == head.stamp:
            return new.head_after(head), [Page(new.number, new.stamp, new.position, new.data)]
        return await self.read(cursor)

    async def _ask(self, method: Callable[[Client, Query], Awaitable[Found]], query: Query) -> Found:
        while True:
            try:
                return await method(self.client, query)
            except StoreError as error:
                if self.on_fault is None:
                    raise
                await self.on_fault(error)


def _label(head: Head, items: Sequence[object]) -> str | None:
    """Give the label by which the store can find a page: that of a snapshot, or of the message that ends it."""
    if head.number and items and isinstance(items[0], ChatState):
        return _SNAPSHOT
    return key_of(last.id) if items and isinstance(last := items[-1], Input) and last.id is not None else None
