"""The operator that sends a run as one UI message."""

import logging
from collections.abc import Callable
from typing import Any

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.signing import Signer
from golato_rx.readers.accumulate import with_result
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, GolatoError, StreamClosedBeforeTerminal
from golato_rx.values.messages import UserMessage, new_id

_OPENINGS = (ev.RunStart, ev.StepRequest, ev.AttemptStart, ev.StepStart)


class JoinedTooLate(GolatoError):
    """The events began after the run's last response."""


def ui_stream(secret: str | bytes | None = None) -> Callable[[Observable[ev.Event]], Observable[str]]:
    """An operator from a run's events to the SSE frames that `useChat` reads. Send them with `HEADERS`.

    It always completes. A failure is logged, and the client gets one `error` chunk with only the error's class.
    `secret` signs approvals and continuity for `from_ui`; by default it is random, and lasts as long as the process.
    """
    signer = Signer(secret)

    def operator(run: Observable[ev.Event]) -> Observable[str]:
        def subscribe(observer: ObserverBase[str], scheduler: SchedulerBase | None) -> DisposableBase:
            stream = _Stream(observer, signer)
            # `with_result` mends the grammar: a source that just stops gets the `Failed` that it left out.
            return with_result()(run).subscribe(stream.add, stream.end, stream.end, scheduler=scheduler)

        return rx.create(subscribe)

    return operator


class _Stream:
    """The state of one subscription to `ui_stream`."""

    def __init__(self, observer: ObserverBase[str], signer: Signer) -> None:
        self._observer = observer
        self._frames: list[str] = []
        self._writer = MessageWriter(self._frames.append, signer)
        self._has_started = self._has_joined_late = False

    def add(self, event: Any) -> None:
        try:
            if not self._has_started:
                self._start(event)
            self._writer.add(event)
        except Exception as error:
            return self.end(error)
        return self._flush()

    def end(self, error: Exception | None = None) -> None:
        if not self._has_started:
            self._writer.start(new_id("msg"))
        error = error or self._writer.failure
        if self._has_joined_late and self._writer.is_blank and isinstance(error, StreamClosedBeforeTerminal | None):
            error = JoinedTooLate("the run's last response had ended: subscribe earlier, or use a gx.Conversation")
        log_failure(error)
        self._writer.end(error)
        self._flush()
        self._observer.on_completed()

    def _start(self, first: ev.Event) -> None:
        # The client adds to its last message unless that is the user's. With a new id it would show it twice.
        sent = (*first.history, *first.messages) if isinstance(first, ev.RunStart) else ()
        goes_on = bool(sent) and not isinstance(sent[-1], UserMessage)
        self._has_started, self._has_joined_late = True, not isinstance(first, _OPENINGS)
        self._writer.start(None if goes_on or isinstance(first, ev.Failed) else new_id("msg"))
        if goes_on and isinstance(first, ev.RunStart) and first.history:
            self._writer.go_on_from(first.history)

    def _flush(self) -> None:
        frames = self._frames
        while frames:
            self._observer.on_next(frames.pop(0))


def log_failure(error: Exception | None) -> None:
    """Log an error. Its text can quote the provider's body or a secret, so the client never gets it."""
    if error is not None and not isinstance(error, Aborted):
        trace = None if isinstance(error, GolatoError) else error
        logger = logging.getLogger("golato_rx")
        logger.error("A run behind ui_stream failed: %s: %s", type(error).__name__, error, exc_info=trace)
