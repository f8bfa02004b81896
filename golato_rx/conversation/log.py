"""One conversation's pages in a store."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import TypeVar

from golato_rx.conversation.controls import ChatState, Control
from golato_rx.conversation.cursors import Cursors
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.pages import Item, LogCursor, PageReader, has_position
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.database import Append, Find, Head, Page, Read, Renew, StoreError
from golato_rx.conversation.stores.watches import Watch
from golato_rx.values.events import ToolExecStart
from golato_rx.values.jsontext import dumps
from golato_rx.values.results import Err, Ok

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Stretch = tuple[Head, list[Page]]

END = 2**62
_SNAPSHOT = "snapshot"
_BINDING = frozenset({Input, Stop, ToolExecStart, Ok, Err})  # Someone acts on these once they are stored.
_PAGES_AT_ONCE = 200


class Deleted(Exception):
    """The conversation that was being read is gone."""


def key_of(id: str) -> str:
    """Short and plain, whatever the id holds."""
    return hashlib.blake2b(id.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Log:
    """With `on_fault`, a `StoreError` is handed to it, and the request is made again when it returns."""

    def __init__(self, client: Client, cursors: Cursors, id: str, lease: float, lock: asyncio.Lock) -> None:
        self.id, self.key, self.lease = id, key_of(id), lease
        self.client = client
        self.lock = lock  # Keeps one event loop's inputs in the order of their calls.
        self.on_fault: Callable[[StoreError], Awaitable[None]] | None = None
        self._cursors = cursors

    def watch(self) -> contextlib.AbstractContextManager[Watch]:
        return self.client.watches.watch(self.key)

    @property
    def known(self) -> LogCursor:
        """The last cursor between runs that this process has seen. It may be of a log that has since been deleted."""
        return self._cursors.get(self.key) or LogCursor()

    def idle_head(self) -> Head | None:
        """The head as last seen, if nothing was left to run. A page that follows it is stored only if it is right."""
        known = self.known
        is_idle = known.number and not known.state.inputs
        return Head(known.birth, known.stamp, known.number, known.position) if is_idle else None

    async def head(self) -> Head:
        return (await self._ask(Client.read, Read(self.key, 0, 0)))[0]

    async def position_of(self, message_id: str) -> int | None:
        found = await self._ask(Client.find, Find(self.key, key_of(message_id), END))
        return found and found[1] + 1

    async def reader(self, head: Head, until: int = END) -> PageReader:
        """One that has yet to read what follows position `until`."""
        known = self.known
        if known.birth != head.birth or known.position > until:
            known = LogCursor(head.birth)
        if head.number - known.number > _PAGES_AT_ONCE or (head.number > 1 and not known.number):
            found = await self._ask(Client.find, Find(self.key, _SNAPSHOT, until))
            number, position = found or (0, 0)
            if number > known.number:
                known = LogCursor(head.birth, number - 1, position)
        return PageReader(known)

    async def read(self, after: LogCursor) -> Stretch:
        head, pages = await self._ask(Client.read, Read(self.key, after.number, _PAGES_AT_ONCE))
        if after.birth not in ("", head.birth):
            raise Deleted
        return head, pages

    async def open(self, position: int) -> tuple[PageReader, Stretch]:
        """A reader for what follows `position`, and its first pages. Just after a `send`, that takes one request."""
        if (known := self.known).position == position and known.number:
            with contextlib.suppress(Deleted):
                return PageReader(known), await self.read(known)
        reader = await self.reader(await self.head(), position)
        return reader, await self.read(reader.cursor)

    async def follow(
        self, reader: PageReader, first: Stretch | None = None, watch: Watch | None = None
    ) -> AsyncGenerator[tuple[Head, Page, list[Item]], None]:
        """Each page to the end of the log, and with a `watch` those that come later too."""
        head, pages = first or await self.read(reader.cursor)
        while True:
            for page in pages:
                yield head, page, reader.read(page)
            if reader.cursor.number < head.number:
                head, pages = await self.read(reader.cursor)
            elif watch is None:
                return
            else:
                head, pages = await self._next(head, reader.cursor, watch)

    async def _next(self, head: Head, cursor: LogCursor, watch: Watch) -> Stretch:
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

    async def latest(self, head: Head | None = None) -> tuple[Head, PageReader]:
        """A reader that has read everything up to the head."""
        while True:
            head = head or await self.head()
            reader = await self.reader(head)
            reader.events = []
            try:
                if reader.cursor.number != head.number:
                    async for newer, _, _ in self.follow(reader):
                        head = newer
                    self.remember(reader.cursor)
                return head, reader
            except Deleted:
                head = None

    def note(self, head: Head, page: Append, entries: Sequence[Control]) -> None:
        """This process has stored `page` after `head`."""
        known = self.known if head.number else LogCursor()
        if (known.birth, known.number) == (head.birth, head.number):
            self.remember(known.with_own(page, entries))

    def remember(self, cursor: LogCursor | None) -> None:
        if cursor is None or not cursor.state.is_running:
            self._cursors.set(self.key, cursor)

    def page(
        self,
        head: Head,
        written: Sequence[tuple[Item, object]],
        owner: str | None,
        lease: float | None = None,
        message_id: str | None = None,
    ) -> Append:
        """The page that would follow `head`. `written` has each item with its stored form."""
        label = None if message_id is None else key_of(message_id)
        if head.number and written and isinstance(written[0][0], ChatState):
            label = _SNAPSHOT
        return Append(
            key=self.key,
            name="" if head.number else json.dumps(self.id),
            previous=head.stamp,
            number=head.number + 1,
            stamp=next(self.client.stamps),
            position=head.position,
            last_position=head.position + sum([has_position(item) for item, _ in written]),
            label=label,
            owner=owner,
            lease=lease,
            data=dumps([data for _, data in written]).decode(),
            must_outlast_power=not _BINDING.isdisjoint([type(item) for item, _ in written]),
        )

    def append(self, page: Append) -> Awaitable[bool]:
        return self._ask(Client.append, page)

    def renew(self, owner: str) -> Awaitable[None]:
        return self._ask(Client.renew, Renew(self.key, owner, self.lease))

    async def _ask(self, method: Callable[[Client, Question], Awaitable[Answer]], question: Question) -> Answer:
        while True:
            try:
                return await method(self.client, question)
            except StoreError as error:
                if self.on_fault is None:
                    raise
                await self.on_fault(error)
