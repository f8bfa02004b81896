"""The operator that sends a run as one UI message."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.conversation.refusals import refused_prompts
from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.settings import WriterSettings, as_names
from golato_rx.integrations.ai_sdk.signing import StepSigner
from golato_rx.readers.accumulate import with_result
from golato_rx.readers.parse_answer import parse_answer
from golato_rx.state.one_run import is_overlap
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, GolatoError, StreamClosedBeforeTerminal
from golato_rx.values.messages import Message, UserMessage, new_id
from golato_rx.values.request import Request
from golato_rx.values.results import Err, Ok, Result

_OPENINGS = (ev.RunStart, ev.StepRequest, ev.AttemptStart, ev.StepStart)
# A stream of inner runs alone has no response, so `with_result` adds a `Failed` and an `Err` to it.
_OF_INNER_RUNS = {ev.Nested, ev.Spent, ev.Failed, Err}


class JoinedTooLate(GolatoError):
    """The events began after the run's last response."""


def ui_stream(
    secret: str | bytes | None = None, *, nested: Collection[str] = ()
) -> Callable[[Observable[ev.Event]], Observable[str]]:
    """Turn a run's events into the server-sent events, or frames, that `useChat` reads. Send them with `HEADERS`.

    A failure is logged, the client gets one `error` chunk with only the error's class, and the stream completes.
    Inner runs are sent only if their name is in `nested`. The raw events of overlapping runs are an `OptionsError`.
    `secret` signs approvals and continuity for `from_ui`; by default it is random, and lasts as long as the process.
    """
    settings = WriterSettings(StepSigner(secret), as_names("nested", nested))

    def operator(run: Observable[ev.Event]) -> Observable[str]:
        def subscribe(observer: ObserverBase[str], scheduler: SchedulerBase | None) -> DisposableBase:
            stream = _Stream(observer, settings)
            # `with_result` mends the grammar: a source that just stops gets the `Failed` that it left out.
            return with_result()(run).subscribe(stream.add, stream.end, stream.end, scheduler=scheduler)

        return rx.create(subscribe)

    return operator


class _Stream:
    """The state of one subscription to `ui_stream`."""

    def __init__(self, observer: ObserverBase[str], settings: WriterSettings) -> None:
        self._observer = observer
        self._frames: list[str] = []
        self._writer = MessageWriter(self._frames.append, settings)
        self._has_started = self._has_joined_late = False
        self._prompt: Message | None = None
        self._request: Request | None = None  # It is the last one that was sent.
        self._kinds: set[type] = set()  # It has the class of each event so far.

    def add(self, event: Any) -> None:
        try:
            if not self._has_started:
                self._start(event)
            self._kinds.add(type(event))
            self._writer.add(event)
            if type(event) is ev.StepRequest:
                self._request = event.request
            elif type(event) is Ok or type(event) is Err:
                self._take_result(event)
        except Exception as error:
            return self.end(error)
        return self._flush()

    def end(self, error: Exception | None = None) -> None:
        if not self._has_started:
            self._writer.start(new_id("msg"))
        error = error or self._writer.failure
        lacks_response = self._writer.is_blank and isinstance(error, StreamClosedBeforeTerminal | None)
        if lacks_response and ev.Nested in self._kinds and self._kinds <= _OF_INNER_RUNS:
            error, self._writer.finish_reason = None, "stop"
        elif lacks_response and self._has_joined_late:
            error = JoinedTooLate("the run's last response had ended: subscribe earlier, or use a gx.Conversation")
        log_failure(error)
        self._writer.end(error)
        self._flush()
        if error is not None and is_overlap(error):
            self._observer.on_error(error)
        else:
            self._observer.on_completed()

    def _start(self, first: ev.Event) -> None:
        # The client adds to its last message unless that is the user's. With a new id it would show it twice.
        sent = (*first.history, *first.messages) if isinstance(first, ev.RunStart) else ()
        goes_on = bool(sent) and not isinstance(sent[-1], UserMessage)
        self._prompt = sent[-1] if sent and not goes_on else None
        self._has_started, self._has_joined_late = True, not isinstance(first, _OPENINGS)
        self._writer.start(None if goes_on or isinstance(first, ev.Failed) else new_id("msg"))
        if goes_on and isinstance(first, ev.RunStart) and first.history:
            self._writer.go_on_from(first.history)

    def _take_result(self, result: Result[Any]) -> None:
        if self._refuses_prompt(result):
            self._writer.mark(refused=True)
        elif isinstance(result, Ok) and not result.pending and self._request is not None:
            self._writer.take_result(parse_answer(result.final, self._request))

    def _refuses_prompt(self, result: Result[Any]) -> bool:
        """Whether the run refused the prompt that it began on, which `from_ui` must then leave out."""
        if self._prompt is None:
            return False
        whole = replace(result, messages=(self._prompt, *result.messages))
        return 0 in refused_prompts(whole, [self._prompt], has_sent=self._request is not None)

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
