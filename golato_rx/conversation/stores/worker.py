"""The one thread that uses a database's connection, and sends whatever requests have gathered as batches."""

import asyncio
import concurrent.futures
import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from golato_rx.conversation.stores.database import Database
from golato_rx.conversation.stores.leases import Leases
from golato_rx.conversation.stores.watches import Call, call_on_loops
from golato_rx.values.errors import StoreError

_IDLE_SECONDS = 10.0  # Then the thread and the connection end, so a store that nobody closes leaves nothing behind.


class DatabaseJob(NamedTuple):
    """One caller's request. `operation` takes a batch of items, and gives an answer for each."""

    operation: Callable[[Any], Sequence[Any]]
    item: object
    future: asyncio.Future[Any] | concurrent.futures.Future[Any]
    share: float = 0  # The part of one batch that the item fills. A batch is never more than full, unless it has one.


class Worker:
    """Does jobs and renews `leases`, on a thread that runs only while there is something to do."""

    def __init__(self, database: Database) -> None:
        self.leases = Leases()
        self.is_closed = False  # Then the thread ends as soon as it is idle.
        self.news: list[Call] = []  # An operation's calls for watches. They go with its answers, to wake a loop once.
        self._database = database
        self._jobs: queue.SimpleQueue[DatabaseJob | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_running = False

    def submit(self, job: DatabaseJob | None) -> None:
        """Queue a job. `None` only wakes the thread, to see when the leases are due."""
        with self._lock:
            self._jobs.put(job)
            if not self._is_running:
                threading.Thread(target=self._run, name="golato_rx store", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        while (jobs := self._next_jobs()) is not None:
            self._renew_if_due()
            for batch in _batches(jobs):
                self._answer(batch)
                self._renew_if_due()

    def _next_jobs(self) -> list[DatabaseJob] | None:
        """Wait for jobs or for the leases, and give all the jobs that have gathered. `None` ends the thread."""
        has_leases = self.leases.due < math.inf and not self.is_closed
        seconds = self.leases.due - time.monotonic() if has_leases else 0 if self.is_closed else _IDLE_SECONDS
        try:
            first = self._jobs.get(timeout=min(max(seconds, 0), _IDLE_SECONDS))
        except queue.Empty:
            if has_leases:
                return []
            self._database.close()
            with self._lock:
                self._is_running = not self._jobs.empty()
                return [] if self._is_running else None
        return [job for job in (first, *[self._jobs.get() for _ in range(self._jobs.qsize())]) if job is not None]

    def _renew_if_due(self) -> None:
        if (leases := self.leases.take_due()) and not self.is_closed:
            with contextlib.suppress(StoreError):  # The owner's next write reports it, and the next renewal may work.
                self._database.renew(leases)

    def _answer(self, batch: list[DatabaseJob]) -> None:
        try:
            answers = batch[0].operation([job.item for job in batch])
        except StoreError as error:
            answers = [StoreError(str(error)) for _ in batch]  # Each caller gets a traceback of its own.
        except Exception as error:
            answers = [error] * len(batch)
        calls, self.news = self.news, []
        for job, answer in zip(batch, answers, strict=True):
            if isinstance(job.future, asyncio.Future):
                calls.append((job.future.get_loop(), _settle, job.future, answer))
            else:
                _settle(job.future, answer)
        call_on_loops(calls)


def _batches(jobs: list[DatabaseJob]) -> Iterator[list[DatabaseJob]]:
    """Group the jobs by operation, keeping their order within each, and split a group that would be too large."""
    groups: dict[object, list[DatabaseJob]] = {}
    for job in jobs:
        groups.setdefault(job.operation, []).append(job)
    for group in groups.values():
        batch, filled = list[DatabaseJob](), 0.0
        for job in group:
            if batch and filled + job.share > 1:
                yield batch
                batch, filled = [], 0.0
            batch.append(job)
            filled += job.share
        yield batch


def _settle(future: asyncio.Future[Any] | concurrent.futures.Future[Any], answer: object) -> None:
    if not future.done():
        future.set_exception(answer) if isinstance(answer, Exception) else future.set_result(answer)
