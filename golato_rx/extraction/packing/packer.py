"""Gathering a job's rows into packs, and asking again, alone, for each row that its pack did not answer."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reactivex import Observable

from golato_rx.extraction.packing.answers import RowAnswer, answers_in, row_message
from golato_rx.extraction.packing.prompt import PackPrompt
from golato_rx.extraction.packing.shares import shares_of, usage_shares
from golato_rx.extraction.plan import Plan
from golato_rx.extraction.row import Row, RowResponse
from golato_rx.extraction.runner import JobRunner
from golato_rx.extraction.samples import sample_of_pack, with_sample
from golato_rx.extraction.shared_start import SharedStart
from golato_rx.reactive.listeners import log
from golato_rx.reactive.loops import call_soon
from golato_rx.runs.observe import pipeline
from golato_rx.structured.answer import read_answer
from golato_rx.structured.checker import Checker
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.output import output_for
from golato_rx.values.errors import ParseError
from golato_rx.values.events import Event, Spent
from golato_rx.values.files import File
from golato_rx.values.messages import AssistantMessage, UserMessage, as_messages
from golato_rx.values.results import Err, Ok, Result
from golato_rx.values.tally import spending_of
from golato_rx.values.usage import Usage

_SECONDS_FOR_MORE_ROWS = 0.1
_FAILED_PACKS_TO_WARN = 3

Settle = Callable[[Row, RowResponse, Result[Any] | None], None]  # The last is the parsed result, if there is one yet.
_Request = tuple[Observable[Event], Callable[[RowResponse], None]]


class Packer:
    """Sends the rows that a job with `pack` has to pay for, with at most `concurrency` requests in flight.

    The open pack goes when it is full, or at `flush`. `settle` gets each row's own response.
    """

    def __init__(self, plan: Plan, prompt: PackPrompt, runner: JobRunner, models: SharedStart, settle: Settle) -> None:
        assert isinstance(plan.instruct, Instruct)
        self._plan, self._prompt, self._runner, self._models, self._settle = plan, prompt, runner, models, settle
        self._output = output_for(plan.instruct.output)
        self._earlier = plan.instruct.after_examples(as_messages(plan.params.get("messages") or ()))
        self._own_files = _count_files(prompt.task)
        self._open: list[tuple[Row, UserMessage]] = []  # Each row with the prompt that it would have alone.
        self._timer: asyncio.TimerHandle | None = None
        self._queued: deque[_Request] = deque()
        self._in_flight = 0
        self._packs = self._failed_packs = 0
        self._has_warned = False

    @property
    def needs_rows(self) -> bool:
        """Whether a pack is open and no request is under way, so that only more rows can move the job on."""
        return bool(self._open) and not (self._in_flight or self._queued)

    def add(self, row: Row) -> None:
        """Put a row in the open pack. One with a file in a slot goes alone, since a line cannot hold that."""
        assert row.instruct is not None
        alone = row.question.prompt if row.question else row.instruct.render()
        if len(alone.parts) > 1 and _count_files(alone) > self._own_files:
            return self.send_alone(row)
        self._open.append((row, alone))
        return self.flush() if len(self._open) == self._prompt.size else None

    def flush_soon(self) -> None:
        """Send the open pack after a moment, unless it fills first. An async source calls this before it waits."""
        if self._open and self._timer is None:
            self._timer = self._runner.loop.call_later(_SECONDS_FOR_MORE_ROWS, self.flush)

    def keep_open(self) -> None:
        """Take back `flush_soon`, since it is no longer the source that keeps the pack waiting."""
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()

    def flush(self) -> None:
        """Send the open pack, however few its rows are."""
        self.keep_open()
        rows, self._open = self._open, []
        if len(rows) == 1:
            self.send_alone(rows[0][0])
        elif rows:
            prompt, count = self._prompt, len(rows)
            lines = [prompt.line_for(row.instruct.variables) for row, _ in rows if row.instruct]
            sample = sample_of_pack([row.sample for row, _ in rows])
            model = with_sample(self._models.model_starting_with(prompt.start), sample)
            events = pipeline(
                model, prompt.message(lines), prompt.params(count, self._plan.params), prompt.output(count)
            )
            self._queue(events, functools.partial(self._divide, rows, lines))

    def send_alone(self, row: Row, spent: tuple[Spent, ...] = ()) -> None:
        """Send a row as a job with no `pack` would. `spent` is its share of a pack that did not answer it."""

        def on_response(response: RowResponse) -> None:
            if spent:
                response = replace(
                    response, result=replace(response.result, **spending_of(spent + response.result.spent))
                )
            self._settle(row, response, None)

        model = with_sample(self._models.model_for(row.instruct), row.sample)
        self._queue(pipeline(model, row.instruct, self._plan.params), on_response)

    def _divide(self, rows: list[tuple[Row, UserMessage]], lines: list[str], pack: RowResponse) -> None:
        answers = answers_in(pack.result, len(rows))
        self._count_pack(pack.result, is_answered=answers is not None)
        common = self._prompt.common_length // len(rows)
        outputs = [len(each.text) for each in answers] if answers else [1] * len(rows)
        inputs, final = [common + len(each) for each in lines], pack.result.final
        shares = shares_of(pack.result.spent, inputs, outputs)
        first = usage_shares(final.first_usage, inputs, outputs) if final and final.first_usage else [None] * len(rows)
        for at, (row, alone) in enumerate(rows):
            result = self._result(row, alone, final, answers[at], shares[at], first[at]) if answers and final else None
            if not (result and final):
                self.send_alone(row, shares[at])
                continue
            attempts = {result.final.id: pack.attempts[final.id]} if final.id in pack.attempts else {}
            self._settle(row, RowResponse(result, attempts, pack=self._prompt.size), result)

    def _count_pack(self, result: Result[Any], is_answered: bool) -> None:
        """Warn once if most packs fail. Their rows are still answered, alone, so nothing else would show it."""
        self._packs += 1
        self._failed_packs += not is_answered
        if self._has_warned or self._failed_packs < _FAILED_PACKS_TO_WARN or 2 * self._failed_packs <= self._packs:
            return
        self._has_warned = True
        log.warning(
            "%d of the first %d packs failed, and their rows are asked for again alone, so packing saves little or "
            "nothing. Try a smaller pack, or none. The last cause: %.300s",
            self._failed_packs,
            self._packs,
            result.error if isinstance(result, Err) else "the answer was cut short, or did not have each row's id once",
        )

    def _result(
        self,
        row: Row,
        alone: UserMessage,
        pack: AssistantMessage,
        answer: RowAnswer,
        spent: tuple[Spent, ...],
        first_usage: Usage | None,
    ) -> Ok[Any] | None:
        """Give a row the result that it would have had alone, or `None` if its answer is invalid."""
        spending = spending_of(spent)
        try:
            usage = spending["usage_by_model"].get(pack.model)
            final = row_message(pack, answer, self._output.type is str, usage, first_usage)
            value = read_answer(final, Checker(self._output, row.instruct))
        except ParseError:
            return None
        return Ok(value, final=final, messages=(alone, final), history=(*self._earlier, alone, final), **spending)

    def _queue(self, events: Observable[Event], on_response: Callable[[RowResponse], None]) -> None:
        self._queued.append((events, on_response))
        call_soon(self._runner.loop, self._send_queued)

    def _send_queued(self) -> None:
        while self._queued and self._in_flight < self._plan.concurrency:
            self._in_flight += 1
            events, on_response = self._queued.popleft()
            self._runner.send(events, functools.partial(self._ended, on_response))

    def _ended(self, on_response: Callable[[RowResponse], None], response: RowResponse) -> None:
        self._in_flight -= 1
        call_soon(self._runner.loop, self._send_queued)
        on_response(response)


def _count_files(message: UserMessage) -> int:
    return sum(isinstance(part, File) for part in message.parts)
