"""The two limits on a takeover: when a living owner loses its lease, and when a run is given up."""

import time

from golato_rx.conversation.chat_state import Takeover
from golato_rx.conversation.inputs import Stop
from golato_rx.conversation.log import Log
from golato_rx.conversation.pages import PageReader
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.database import Head
from golato_rx.conversation.waiting_calls import call_of
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import Nested, StepComplete, ToolExecComplete, ToolExecStart

_MOST_TAKEOVERS = 3
CHECKS_PER_LEASE = 4


class StallCheck:
    """Tells a supervisor that stands by whether the owner has left a stop or the deadline unanswered for one lease.

    A thread renews an owner's lease, so one whose event loop is blocked would otherwise keep it for ever.
    """

    def __init__(self, log: Log, owner: str | None) -> None:
        self.owner = owner
        self._log = log
        self._reader: PageReader | None = None
        self._last_check = time.monotonic()
        self._stop: Stop | None = None
        self._stop_seen = 0.0
        self._between_runs: tuple[object, float] | None = None  # The last result, and when no run had yet followed it.

    async def has_stalled(self, head: Head, setup: RunSetup) -> bool:
        lease = self._log.lease
        if time.monotonic() < self._last_check + lease / CHECKS_PER_LEASE:
            return False
        _, self._reader = await self._log.latest(head, self._reader)
        state, now = self._reader.state, time.monotonic()
        self._last_check = now
        stop = next((each for each in state.arrivals if isinstance(each, Stop)), None)
        if stop is not self._stop:
            self._stop, self._stop_seen = stop, now
        if self._between_runs is None or self._between_runs[0] is not state.result:
            self._between_runs = state.result, time.time()
        # An owner can block before it has stored the start of its run.
        left = setup.seconds_left(state.run.began if state.run else self._between_runs[1])
        return (stop is not None and now - self._stop_seen >= lease) or (left is not None and left <= -lease)


def next_takeover(reader: PageReader) -> Takeover:
    """Give the control that a new owner stores before it goes on from the end of the log."""
    state, progress = reader.state, _progress(reader)
    count = state.takeover.count if state.takeover.progress == progress else 0
    return Takeover(count + (not state.was_handed_back), progress)


def reason_to_give_up(reader: PageReader, setup: RunSetup) -> GolatoError | None:
    """Give the error with which a new owner ends the run, in place of going on with it."""
    state = reader.state
    if state.takeover.count > _MOST_TAKEOVERS:
        return GolatoError(f"the run was taken over {_MOST_TAKEOVERS} times with no progress: it may kill its process")
    left = setup.seconds_left(state.run.began if state.run else None)
    return setup.timed_out() if left is not None and left <= 0 else None


def _progress(reader: PageReader) -> int:
    """Count the finished responses and calls that a takeover does not repeat: the run's own, and its `as_tool`s'."""
    calls, count = set[str](), 0
    for event in reader.run.events:
        inner: object = event
        while type(inner) is Nested and call_of(inner) in calls:
            inner = inner.event
        if type(inner) is ToolExecStart:
            calls.add(inner.id)
        count += type(inner) in (StepComplete, ToolExecComplete)
    return count
