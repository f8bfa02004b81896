"""A job's work in flight on its event loop: started, counted and cancelled."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from reactivex import Observable

from golato_rx.extraction.row import RowResponse
from golato_rx.extraction.tally import JobTally
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.reactive.cleanup import dispose_and_collect
from golato_rx.reactive.link import Link, ignore
from golato_rx.reactive.loops import call_on, scheduler_for
from golato_rx.readers.accumulate import Accumulation
from golato_rx.values.events import AttemptStart, Event
from golato_rx.values.give_up import GiveUpRule
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.results import Err, Result


class JobRunner:
    """Runs a job's work on `loop`, whichever thread asks. `on_error` hears of whatever ends the job."""

    def __init__(self, loop: asyncio.AbstractEventLoop, tally: JobTally, on_error: Callable[[Exception], None]) -> None:
        self.loop, self._tally, self._on_error = loop, tally, on_error
        self.cleaning_up: list[object] = []  # The tasks that `close` has cancelled.
        self._scheduler = scheduler_for(loop)
        self._running: dict[Link[Any, Any], None] = {}
        self._is_closed = False

    def send(self, events: Observable[Event], on_response: Callable[[RowResponse], None]) -> None:
        """Follow one run to its end, and count what it spent."""
        run = _RowRun(events)
        self.run(run, functools.partial(self._take_result, run, on_response))

    def run(self, link: Link[Any, Any], on_next: Callable[[Any], None]) -> None:
        """Attach `link` on the loop, until it ends or the job does."""

        def attach() -> None:
            if not self._is_closed:
                self._running[link] = None
                link.attach(on_next, functools.partial(self._ended, link), self._scheduler)

        call_on(self.loop, attach)

    def _take_result(
        self, run: "_RowRun", on_response: Callable[[RowResponse], None], result: Result[AssistantMessage]
    ) -> None:
        self._running.pop(run, None)
        self._tally.add_all(result.spent)
        if isinstance(result, Err) and GiveUpRule.ends_at_once(result.error):
            return self._on_error(result.error)
        return on_response(RowResponse(result, run.attempts, has_sent=run.state.step > 0))

    def _ended(self, link: Link[Any, Any], error: Exception | None) -> None:
        if error is None:
            self._running.pop(link, None)
        else:
            self._on_error(error)

    def close(self) -> None:
        """Cancel all that is in flight."""
        self._is_closed = True
        call_on(self.loop, self._cancel_all)

    def _cancel_all(self) -> None:
        while self._running:
            link = self._running.popitem()[0]
            self.cleaning_up += dispose_and_collect(link)
            if isinstance(link, Accumulation):
                self._tally.add_all(link.state.spent)


class _RowRun(Accumulation):
    """The fold of one run, which also notes the model of each attempt, by its id."""

    def __init__(self, events: Observable[Event]) -> None:
        super().__init__(events, None, ignore)
        self.attempts: dict[str, ModelInfo] = {}

    def accept(self, event: Event) -> None:
        self.state.add(event)
        if type(event) is AttemptStart and event.info.service != REPLAYED:  # A cache knows only the name.
            self.attempts[event.id] = event.info
