"""How a row comes by its result: from the checkpoint, from a row with an equal request, or from a run of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from golato_rx.extraction.archive import Archive, RowRequest, StoredResult
from golato_rx.extraction.checkpoint import SeenKeys
from golato_rx.extraction.defaults import needs_sample_numbers
from golato_rx.extraction.packing.packer import Packer
from golato_rx.extraction.plan import Plan
from golato_rx.extraction.replay import is_finished
from golato_rx.extraction.row import Row, RowResponse
from golato_rx.extraction.runner import JobRunner
from golato_rx.extraction.samples import SampleCounter, with_sample
from golato_rx.extraction.shared_start import SharedStart
from golato_rx.reactive.bridge import from_async
from golato_rx.reactive.link import link_to
from golato_rx.readers.parse import parser
from golato_rx.runs.observe import pipeline
from golato_rx.structured.instruct import Instruct
from golato_rx.values.results import Err, Ok, Result

_REMEMBERED_FAILURES = 64


class Answering:
    """Gives each row its result, through `on_result`. `answer` and `close` may be called on any thread."""

    def __init__(self, plan: Plan, runner: JobRunner, on_result: Callable[[Row, Result[Any]], None]) -> None:
        self.sharing = 0  # How many rows wait for another's response.
        self._plan, self._runner, self._on_result = plan, runner, on_result
        self._archive = plan.open_archive() if plan.open_archive else None
        self._shared_start = SharedStart(plan)
        self.packer = Packer(plan, plan.pack, runner, self._shared_start, self._settle) if plan.pack else None
        needs_keys = self._archive is not None and not plan.share and plan.key is None
        self._seen_requests = SeenKeys() if needs_keys else None
        needs_samples = not plan.share and needs_sample_numbers(plan.patience.model, plan.params.get("options"))
        self._samples = SampleCounter() if needs_samples else None
        self._lock = threading.Lock()
        self._equals: dict[str, list[Row]] = {}  # By the digest of a request that is under way.
        self._failures: dict[str, RowResponse] = {}  # The checkpoint has only successes.

    def answer(self, row: Row, key_text: str, instruct: Instruct[Any]) -> None:
        row.instruct = instruct
        if self._samples is not None:  # Rows that will be replayed count too, so a rerun gives the same numbers.
            counted = self._plan.counted_samples
            row.sample = counted.numbers[row.position] if counted else self._samples.number_for(instruct)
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

    def _look_up(self, row: Row, archive: Archive, question: RowRequest, may_pack: bool = True) -> None:
        """Replay the first stored answer that this row accepts, or else send the row."""
        parse, rule = parser(row.instruct), archive.rule
        usable = (
            (found, result)
            for found in archive.find(question, of_any_key=self._plan.share)
            if isinstance(result := parse(found.result), Ok)
        )

        def go_on(chosen: tuple[StoredResult, Ok[Any]] | None, may_pack: bool = False) -> None:
            if chosen is None:
                return self._send(row, may_pack)
            archive.claim(question, chosen[0])
            row.is_replayed = True
            return self._finish(row, chosen[1], RowResponse(chosen[0].result, {}))

        if not (rule and rule.has_checks and (candidates := list(usable))):
            return go_on(next(usable, None), may_pack)

        async def first_accepted() -> tuple[StoredResult, Ok[Any]] | None:
            for found, result in candidates:
                if row.instruct and await rule.accepts(found.result, found.made_with, row.instruct):
                    return found, result
            return None

        # A row that the checks refuse goes alone, since by then the job's last pack may have gone.
        return self._runner.run(link_to(from_async(first_accepted)), go_on)

    def _send(self, row: Row, may_pack: bool = True) -> None:
        if self.packer is None:
            model = with_sample(self._shared_start.model_for(row.instruct), row.sample)
            events = pipeline(model, row.instruct, self._plan.params)
            self._runner.send(events, lambda response: self._settle(row, response))
        elif may_pack:
            self.packer.add(row)
        else:
            self.packer.send_alone(row)

    def _settle(self, row: Row, response: RowResponse, parsed: Result[Any] | None = None) -> None:
        """Parse a response for a row, unless it is `parsed` already, and keep the outcome for later rows and runs."""
        result = parsed or parser(row.instruct)(response.result)
        row.has_sent = response.has_sent and not row.is_replayed
        if self._archive and row.question:
            if isinstance(result, Ok) and is_finished(result):
                self._archive.keep(row.question, result, response.attempts, response.pack)
            elif row.is_first_of_equals and not (isinstance(result, Err) and getattr(result.error, "retryable", False)):
                with self._lock:
                    self._failures[row.question.digest] = response
                    if len(self._failures) > _REMEMBERED_FAILURES:
                        del self._failures[next(iter(self._failures))]
        self._finish(row, result, response)

    def _finish(self, row: Row, result: Result[Any], response: RowResponse) -> None:
        """Give a row its result, and then the rows that waited for its response theirs."""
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
                self._look_up(equal, self._archive, equal.question, may_pack=False)

    def close(self) -> None:
        """Cancel the runs in flight and let go of the checkpoint."""
        self._runner.close()
        for resource in (self._archive, self._seen_requests, self._samples):
            if resource is not None:
                resource.close()
