"""How a row comes by its result: from the checkpoint, from a row with an equal request, or from a run of its own."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from golato_rx.extraction.archive import Archive, Found, Question
from golato_rx.extraction.checkpoint import SeenKeys
from golato_rx.extraction.plan import Plan
from golato_rx.extraction.replay import is_finished
from golato_rx.extraction.shared_start import SharedStart
from golato_rx.extraction.tally import JobTally
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.reactive.bridge import from_async
from golato_rx.reactive.cleanup import dispose_and_collect
from golato_rx.reactive.link import Link, either, ignore, link_to
from golato_rx.reactive.loops import call_on, scheduler_for
from golato_rx.readers.accumulate import Accumulation
from golato_rx.readers.parse import parser
from golato_rx.runs.observe import pipeline
from golato_rx.structured.instruct import Instruct
from golato_rx.values.events import AttemptStart, Event
from golato_rx.values.give_up import GiveUpRule
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.results import Err, Ok, Result

_REMEMBERED_FAILURES = 64


@dataclass(slots=True, eq=False)
class Row:
    position: int
    key: object
    data: Any
    instruct: Instruct[Any] | None = None
    question: Question | None = None
    is_first_of_equals: bool = False
    is_replayed: bool = False
    has_sent: bool = False


@dataclass(frozen=True, slots=True)
class _Response:
    """A run's result before parsing, which each row does with its own context."""

    result: Result[AssistantMessage]
    attempts: dict[str, ModelInfo]


class Answering:
    """`answer` and `close` may be called on any thread. Runs go on `loop`."""

    def __init__(
        self,
        plan: Plan,
        loop: asyncio.AbstractEventLoop,
        tally: JobTally,
        on_result: Callable[[Row, Result[Any]], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.cleaning_up: list[object] = []
        self.sharing = 0  # How many rows wait for another's response.
        self._plan, self._loop, self._tally = plan, loop, tally
        self._on_result, self._on_error = on_result, on_error
        self._scheduler = scheduler_for(loop)
        self._archive = plan.open_archive() if plan.open_archive else None
        self._shared_start = SharedStart(plan)
        needs_keys = self._archive is not None and not plan.share and plan.key is None
        self._seen_requests = SeenKeys() if needs_keys else None
        self._running: dict[Link[Any, Any], None] = {}
        self._lock = threading.Lock()
        self._equals: dict[str, list[Row]] = {}
        self._failures: dict[str, _Response] = {}  # The checkpoint has only successes.
        self._is_closed = False

    def answer(self, row: Row, key_text: str, instruct: Instruct[Any]) -> None:
        row.instruct = instruct
        if self._archive is None:
            return self._send(row)
        question = row.question = self._archive.question(key_text, instruct)
        if self._seen_requests is not None:  # The second of equal rows replays the second answer, and so on.
            earlier = self._seen_requests.count(question.digest)
            question = row.question = question._replace(key=f"#{earlier}" if earlier else "")
        if self._plan.share:
            with self._lock:
                if question.digest in self._equals:
                    self.sharing += 1
                    return self._equals[question.digest].append(row)
                if (failure := self._failures.get(question.digest)) is None:
                    self._equals[question.digest], row.is_first_of_equals = [], True
            if failure is not None:
                row.is_replayed = True
                return self._settle(row, failure)
        return self._look_up(row, self._archive, question)

    def _look_up(self, row: Row, archive: Archive, question: Question) -> None:
        parse, rule = parser(row.instruct), archive.rule
        usable = (
            (found, result)
            for found in archive.find(question, of_any_key=self._plan.share)
            if isinstance(result := parse(found.result), Ok)
        )

        def go_on(chosen: tuple[Found, Ok[Any]] | None) -> None:
            if chosen is None:
                return self._send(row)
            archive.claim(question, chosen[0])
            row.is_replayed = True
            return self._finish(row, chosen[1], _Response(chosen[0].result, {}))

        if not (rule and rule.has_checks and (candidates := list(usable))):
            return go_on(next(usable, None))

        async def first_accepted() -> tuple[Found, Ok[Any]] | None:
            for found, result in candidates:
                if await rule.accepts(found.result, found.made_with):
                    return found, result
            return None

        return self.run(link_to(from_async(first_accepted)), go_on)

    def _send(self, row: Row) -> None:
        attempts: dict[str, ModelInfo] = {}

        def note_attempt(event: Event) -> None:
            if type(event) is AttemptStart and event.info.service != REPLAYED:  # A cache knows only the name.
                attempts[event.id] = event.info

        def on_result(result: Result[AssistantMessage]) -> None:
            self._running.pop(run, None)
            self._tally.add_all(result.spent)
            if isinstance(result, Err) and GiveUpRule.ends_at_once(result.error):
                return self._on_error(result.error)
            row.has_sent = run.state.step > 0
            return self._settle(row, _Response(result, attempts))

        events = pipeline(self._shared_start.model_for(row.instruct), row.instruct, self._plan.params)
        run = Accumulation(events, None, note_attempt if self._plan.open_archive else ignore)
        self.run(run, on_result)

    def _settle(self, row: Row, response: _Response) -> None:
        result = parser(row.instruct)(response.result)
        if self._archive and row.question:
            if isinstance(result, Ok) and is_finished(result):
                self._archive.keep(row.question, result, response.attempts)
            elif row.is_first_of_equals and not (isinstance(result, Err) and getattr(result.error, "retryable", False)):
                with self._lock:
                    self._failures[row.question.digest] = response
                    if len(self._failures) > _REMEMBERED_FAILURES:
                        del self._failures[next(iter(self._failures))]
        self._finish(row, result, response)

    def _finish(self, row: Row, result: Result[Any], response: _Response) -> None:
        equals: list[Row] = []
        if row.is_first_of_equals and row.question:
            with self._lock:
                equals = self._equals.pop(row.question.digest)
                self.sharing -= len(equals)
        self._on_result(row, result)
        for equal in equals:
            if not result.ok:
                equal.is_replayed = True
                self._settle(equal, response)
            elif (own := parser(equal.instruct)(response.result)).ok:
                equal.is_replayed = True
                self._on_result(equal, own)
            elif self._archive and equal.question:  # Its own context refuses that answer.
                self._look_up(equal, self._archive, equal.question)

    def run(self, link: Link[Any, Any], on_next: Callable[[Any], None]) -> None:
        """Attach `link` on the loop, until it ends or the job does."""

        def forget() -> None:
            self._running.pop(link, None)

        def attach() -> None:
            if not self._is_closed:
                self._running[link] = None
                link.attach(on_next, either(self._on_error, forget), self._scheduler)

        call_on(self._loop, attach)

    def close(self) -> None:
        """Cancel the runs in flight and let go of the checkpoint."""
        self._is_closed = True
        call_on(self._loop, self._cancel_all)
        for resource in (self._archive, self._seen_requests):
            if resource is not None:
                resource.close()

    def _cancel_all(self) -> None:
        while self._running:
            link = self._running.popitem()[0]
            self.cleaning_up += dispose_and_collect(link)
            if isinstance(link, Accumulation):
                self._tally.add_all(link.state.spent)
