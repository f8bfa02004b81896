"""A `Database` for async callers."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import json
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from golato_rx.conversation.stores.database import Append, Browse, Database, Find, Head, Page, Read, Renew
from golato_rx.conversation.stores.listing import Listed, dump_meta, list_page, load_meta
from golato_rx.conversation.stores.watches import DELETED, Watches
from golato_rx.conversation.stores.worker import DatabaseJob, Worker

In = TypeVar("In")
Out = TypeVar("Out")

# These keep a batch far below the databases' limits on one value, which are 256 MB and more.
_CHARACTERS_PER_WRITE = 4_000_000
_PAGES_PER_READ = 20_000


class Client:
    """One process's way to a database. Its methods queue their work at once, and give an awaitable for the answer."""

    def __init__(self, database: Database) -> None:
        self.watches = Watches(database)
        self.stamps = map(f"{secrets.token_hex(8)}{{:x}}".format, itertools.count())
        self._database = database
        self._worker = Worker(database)

    def append(self, page: Append) -> Awaitable[bool]:
        """Store a page, or give false if the log has moved on. A repeat gives true if either try stored the page."""
        return self._ask(self._append, page, share=len(page.data) / _CHARACTERS_PER_WRITE)

    def create(self, pages: Sequence[Append], meta_of: str) -> Awaitable[bool]:
        """Store a whole new log in one step, with the meta of the key `meta_of`. Give false if its own key is taken."""
        return self._call(lambda: self._create(pages, meta_of))

    def read(self, query: Read) -> Awaitable[tuple[Head, list[Page]]]:
        """Give the head and the pages. If the log is deleted meanwhile, pages may be missing from the end."""
        return self._ask(self._read, query, share=query.limit / _PAGES_PER_READ)

    def find(self, query: Find) -> Awaitable[tuple[int, int] | None]:
        return self._ask(self._database.find, query)

    @contextlib.contextmanager
    def renewing(self, lease: Renew, first_in: float | None = None) -> Iterator[None]:
        """Keep a lease alive from a thread, as long as this event loop is running, even while it is blocked.

        The first renewal comes within `first_in` seconds, by default a third of the lease.
        """
        if self._worker.leases.add(token := object(), lease, lease.lease / 3 if first_in is None else first_in):
            self._worker.submit(None)
        try:
            yield
        finally:
            self._worker.leases.remove(token)

    def delete(self, key: str) -> Awaitable[None]:
        return self._call(lambda: self._delete(key))

    def merge_meta(self, key: str, id: str, values: Mapping[str, object]) -> Awaitable[None]:
        """Merge JSON data into a conversation's meta. It need have no page yet, and gains none."""
        meta = dump_meta(values)
        return self._call(lambda: self._database.merge_meta(key, json.dumps(id), meta))

    def read_meta(self, key: str) -> Awaitable[dict[str, Any]]:
        return self._ask(self._read_meta, key)

    def ids(self) -> Awaitable[list[str]]:
        return self._call(lambda: sorted(map(json.loads, self._database.names())))

    def browse(self, query: Browse) -> Awaitable[list[Listed]]:
        return self._call(lambda: list_page(self._database, query))

    def run_blocking(self, work: Callable[[Database], Out]) -> Out:
        """Do work with the database, and block until it is done. This is for a thread that has no event loop."""
        future = concurrent.futures.Future[Out]()
        self._worker.submit(DatabaseJob(_call_each, lambda: work(self._database), future, share=1))
        return future.result()

    def close(self) -> Awaitable[None]:
        return self._call(self._close)

    def _ask(
        self, operation: Callable[[Sequence[In]], Sequence[Out]], item: In, share: float = 0
    ) -> asyncio.Future[Out]:
        future: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._worker.submit(DatabaseJob(operation, item, future, share))
        return future

    def _call(self, work: Callable[[], Out]) -> asyncio.Future[Out]:
        """Queue work that is never batched with other work."""
        return self._ask(_call_each, work, share=1)

    # The rest run on the worker's thread.

    def _append(self, pages: Sequence[Append]) -> list[bool]:
        stored = [True] * len(pages)
        if not self._database.append(list({page.stamp: page for page in pages}.values())):
            found = self._database.read([Read(page.key, page.number - 1, 1) for page in pages])
            stored = [bool(at) and at[0].stamp == page.stamp for page, (_, at) in zip(pages, found, strict=True)]
        for page in itertools.compress(pages, stored):
            self._worker.news += self.watches.calls_for(page.key, page.stamp, page)
        return stored

    def _create(self, pages: Sequence[Append], meta_of: str) -> bool:
        key = pages[0].key
        self._database.create(pages, meta_of)
        [(head, _)] = self._database.read([Read(key, 0, 0)])
        self._worker.news += self.watches.calls_for(key, head.stamp)
        return head.birth == pages[0].stamp

    def _read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]:
        """Equal queries, as from the watchers of one conversation, are read once and share their text."""
        distinct, answers = list(dict.fromkeys(queries)), {}
        for query, (head, pages) in zip(distinct, self._database.read(distinct), strict=True):
            answers[query] = head, list(self._with_data(query.key, pages))
        return [answers[query] for query in queries]

    def _with_data(self, key: str, pages: list[Page]) -> Iterator[Page]:
        for page in pages:
            if page.data:
                yield page
            elif data := self._database.read_data(key, page):
                yield page._replace(data=data)
            else:
                return

    def _read_meta(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        return list(map(load_meta, self._database.read_meta(keys)))

    def _delete(self, key: str) -> None:
        self._database.delete(key)
        self._worker.news += self.watches.calls_for(key, DELETED)

    def _close(self) -> None:
        self._worker.is_closed = True
        self.watches.close()
        self._database.close()


def _call_each(batch: Sequence[Callable[[], Out]]) -> list[Out]:
    return [work() for work in batch]
