"""The requests that wait on one event loop: gathered into batches, and handed their outcomes."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from reactivex.abc import DisposableBase
from reactivex.disposable import CompositeDisposable

from golato_rx.flows.batches.submission import MOST_FAILURES, Submissions
from golato_rx.reactive.bridge import from_async
from golato_rx.transport.request import HttpRequest
from golato_rx.values.errors import ModelError, UnsupportedRequest

_ENVELOPE_BYTES = 512  # More than any API puts around one request, or around them all.


@dataclass(slots=True, eq=False)
class _Waiting:
    """A request that has no outcome yet, with a future for each caller who asked it."""

    key: str
    request: HttpRequest
    futures: list["asyncio.Future[bytes]"] = field(default_factory=list)
    failed_submissions: list[ModelError] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(map(len, self.request.content)) + _ENVELOPE_BYTES

    @property
    def is_wanted(self) -> bool:
        return not all(future.done() for future in self.futures)

    def settle(self, outcome: bytes | BaseException) -> None:
        for future in self.futures:
            if future.done():
                continue
            if isinstance(outcome, bytes):
                future.set_result(outcome)
            else:  # A copy, since one error raised for 10,000 requests would gather all their tracebacks.
                future.set_exception(copy.copy(outcome) if isinstance(outcome, ModelError) else outcome)


class Gatherer:
    """Collects one event loop's requests into batches, and gives each its outcome. Equal requests share one."""

    def __init__(self, submissions: Submissions, size: int, wait: float) -> None:
        self._submissions, self._file = submissions, submissions.file
        self._most_requests = size
        self._most_bytes = submissions.api.most_bytes - _ENVELOPE_BYTES
        self._wait = wait
        self._waiting: dict[str, _Waiting] = {}
        self._gathered: list[_Waiting] = []
        self._gathered_bytes = 0
        self._due = 0.0
        self._followed: dict[str, list[_Waiting]] = {}
        self._watches = CompositeDisposable()

    async def answer(self, key: str, request: HttpRequest) -> bytes:
        if is_new := not (key in self._waiting and self._waiting[key].is_wanted):
            self._waiting[key] = _Waiting(key, request)
        waiting = self._waiting[key]
        future: asyncio.Future[bytes] = asyncio.Future()
        waiting.futures.append(future)
        try:
            if is_new:
                self._place(waiting)
            return await future
        finally:
            waiting.futures.remove(future)
            if not waiting.futures and self._waiting.get(key) is waiting:
                del self._waiting[key]
            if not self._waiting:  # The batches go on at the provider, but nobody here needs to watch them.
                self._gathered, self._gathered_bytes, self._followed = [], 0, {}
                self._watches.clear()

    def _place(self, waiting: _Waiting) -> None:
        """Follow, answer, fail or gather a request, according to what the file says of it."""
        failures = waiting.failed_submissions
        if tag := self._file.tag_of(waiting.key):
            if tag not in self._followed:
                followers = self._followed[tag] = []
                self._watches.add(_start(lambda: self._follow(tag, followers), followers))
            self._followed[tag].append(waiting)
        elif body := self._file.answer(waiting.key):
            waiting.settle(body)
        elif failures and (not failures[-1].retryable or len(failures) == MOST_FAILURES):
            waiting.settle(failures[-1])
        elif waiting.size > self._most_bytes:
            limit = self._submissions.api.most_bytes
            waiting.settle(UnsupportedRequest(f"this request is too large for a batch, which holds {limit:,} bytes"))
        else:
            self._gather(waiting)

    def _gather(self, waiting: _Waiting) -> None:
        if self._gathered_bytes + waiting.size > self._most_bytes:
            self._flush()
        gathered = self._gathered
        gathered.append(waiting)
        self._gathered_bytes += waiting.size
        self._due = time.monotonic() + self._wait
        if len(gathered) == self._most_requests:
            self._flush()
        elif len(gathered) == 1:
            self._watches.add(_start(lambda: self._flush_when_quiet(gathered), gathered))

    async def _flush_when_quiet(self, gathered: list[_Waiting]) -> None:
        while gathered is self._gathered and (seconds := self._due - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
        if gathered is self._gathered:
            self._flush()

    def _flush(self) -> None:
        gathered, self._gathered, self._gathered_bytes = self._gathered, [], 0
        _start(lambda: self._submit(gathered), gathered)  # Never cancelled here: that would leave it unconfirmed.

    async def _submit(self, gathered: list[_Waiting]) -> None:
        pause = 0.0
        try:
            await self._submissions.submit(lambda: {each.key: each.request for each in _wanted(gathered)})
        except ModelError as error:
            for each in gathered:
                each.failed_submissions.append(error)
            if error.retryable:
                pause = getattr(error, "retry_after", None) or self._submissions.poll
        if _wanted(gathered):
            self._watches.add(_start(lambda: self._place_after(pause, gathered), gathered))

    async def _place_after(self, pause: float, gathered: list[_Waiting]) -> None:
        await asyncio.sleep(pause)
        for each in _wanted(gathered):
            self._place(each)

    async def _follow(self, tag: str, followers: list[_Waiting]) -> None:
        try:
            ended = await self._submissions.follow(tag)
        finally:
            if self._followed.get(tag) is followers:
                del self._followed[tag]
        for each in _wanted(followers):  # In their own order, so that a job sees no run of failures that was not one.
            if ended:
                each.settle(ended.outcomes.get(each.key, ended.rest))
            else:
                self._place(each)


def _wanted(waiting: Iterable[_Waiting]) -> list[_Waiting]:
    return [each for each in waiting if each.is_wanted]


def _start(work: Callable[[], Awaitable[None]], waiting: list[_Waiting]) -> DisposableBase:
    """Run `work` in the background. An error is the outcome of the requests that the work was for."""

    def fail(error: Exception) -> None:
        for each in waiting:
            each.settle(error)

    return from_async(work).subscribe(on_error=fail)
