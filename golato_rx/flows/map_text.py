"""A model whose text passes through an operator."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from io import StringIO
from typing import Any

from reactivex import Observable, Subject
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable, SingleAssignmentDisposable

from golato_rx.flows.flow import Flow, flow
from golato_rx.models.model import Model
from golato_rx.reactive.loops import scheduler_for
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.checks import check_callable, check_model, require
from golato_rx.values.errors import GolatoError, OptionsError
from golato_rx.values.messages import Citation, Part, Text
from golato_rx.values.request import Request

TextOperator = Callable[[Observable[str]], Observable[str]]


def map_text(model: Model, operator: TextOperator, *, version: str | None = None) -> Flow:
    """Make a model whose text passes through `operator`. Events and the history have only the operator's output.

    The operator gets the deltas of each text part. It may hold text back or take its time, and later parts wait for it.
    If the response is cut, the text that it holds is discarded. Thinking and tool arguments are not changed. `version`
    names the operator for checkpoints and caches.
    """
    check_model(model)
    check_callable("operator", operator)

    def respond(request: Request) -> Observable[ev.StepEvent]:
        return Observable(lambda observer, scheduler: _MappedReply(operator, observer, scheduler).read(model(request)))

    return flow(respond, model, version=version)


class _Part:
    """One text on its way through the operator."""

    def __init__(self, shows_deltas: bool, shows_end: bool) -> None:
        self.shows_deltas, self.shows_end = shows_deltas, shows_end
        self.pieces: list[str] = []
        self.deltas = Subject[str]()
        self.citations: list[Citation] = []
        self.end: ev.TextEnd | None = None
        self.output = StringIO()
        self.is_mapped = False
        self.subscription = SingleAssignmentDisposable()

    def give(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            self.deltas.on_next(text)

    def finish(self, end: ev.TextEnd) -> None:
        self.end = end
        self.deltas.on_completed()


class _MappedReply:
    """One response. Its events wait in a queue while the operator, on any thread, finishes the part before them."""

    def __init__(self, operator: TextOperator, observer: ObserverBase[Any], scheduler: SchedulerBase | None) -> None:
        self._operator, self._observer, self._scheduler = operator, observer, scheduler
        self._lock = threading.RLock()
        self._queue: deque[ev.StepEvent | None] = deque()  # `None` is the source's completion.
        self._is_advancing = False
        self._part: _Part | None = None
        self._mapped: dict[str, deque[str]] = {}  # What each text of this attempt became.
        self._shown = RunState()

    def read(self, events: Observable[ev.StepEvent]) -> DisposableBase:
        source = events.subscribe(self._hear, self._fail, lambda: self._hear(None), scheduler=self._scheduler)
        return CompositeDisposable(source, Disposable(self._cut))

    def _hear(self, event: ev.StepEvent | None) -> None:
        with self._lock:
            if isinstance(event, ev.ReportEvent):
                self._emit(event)
            elif isinstance(event, (ev.AttemptDiscarded, ev.Failed)):
                self._cut()
                self._emit(self._as_shown(event) if isinstance(event, ev.Failed) else event)
            else:
                self._queue.append(event)
                self._advance()

    def _advance(self) -> None:
        if self._is_advancing:
            return
        self._is_advancing = True
        try:
            while True:
                if (part := self._part) and part.end:
                    if not part.is_mapped:
                        break
                    self._close(part, part.end)
                elif self._queue:
                    self._take(self._queue.popleft())
                else:
                    break
        finally:
            self._is_advancing = False

    def _take(self, event: ev.StepEvent | None) -> None:
        part = self._part
        match event:
            case ev.TextDelta():
                (part or self._open()).give(event.delta)
            case ev.TextStart() | ev.StepComplete() | None if part:  # A hand-written model may leave out `TextEnd`.
                self._queue.appendleft(event)
                part.finish(ev.TextEnd("".join(part.pieces)))
            case ev.TextStart():
                self._open()
            case ev.TextCitation():
                (part or self._open()).citations.append(event.citation)
            case ev.TextEnd():
                self._finish(part or self._open(), event)
            case ev.StepComplete():
                self._complete(event)
            case None:
                self._observer.on_completed()
            case _:
                self._emit(event)

    def _open(self, shows_deltas: bool = True, shows_end: bool = True) -> _Part:
        part = self._part = _Part(shows_deltas, shows_end)
        if shows_deltas:
            self._emit(ev.TextStart())

        def subscribe(observer: ObserverBase[str], _: object) -> DisposableBase:
            with self._lock:  # An operator such as `start_with` subscribes late.
                for piece in part.pieces:
                    observer.on_next(piece)
                return part.deltas.subscribe(observer)

        def on_next(text: str) -> None:
            with self._lock:
                if not isinstance(text, str):
                    self._abort(OptionsError(f"map_text's operator must emit text, not a {type(text).__name__}"))
                elif part is self._part and part.output.write(text) and part.shows_deltas:
                    so_far: Any = part.output, part.output.tell()  # The event copies it only when it is read.
                    self._emit(ev.TextDelta(text, so_far))

        def on_completed() -> None:
            with self._lock:
                part.is_mapped = True
                self._advance()

        try:
            output = self._operator(Observable(subscribe))
            require(isinstance(output, Observable), "what map_text's operator gives", "an observable", output)
        except Exception as error:
            self._abort(error)
        else:
            scheduler = scheduler_for(self._scheduler)
            part.subscription.disposable = output.subscribe(on_next, self._abort, on_completed, scheduler=scheduler)
        return part

    def _finish(self, part: _Part, end: ev.TextEnd) -> None:
        given = "".join(part.pieces)
        if not end.final.startswith(given):  # The provider has corrected its deltas.
            citations, given = part.citations, ""
            part.subscription.dispose()
            part = self._open(shows_deltas=False)
            part.citations = citations
        part.give(end.final[len(given) :])
        part.finish(end)

    def _close(self, part: _Part, end: ev.TextEnd) -> None:
        self._part, text = None, part.output.getvalue()
        self._mapped.setdefault(end.final, deque()).append(text)
        if part.shows_end:
            citations = list(_placed(part.citations, text == end.final))
            for count, citation in enumerate(citations, 1):
                so_far: Any = citations, count
                self._emit(ev.TextCitation(citation, so_far))
            self._emit(replace(end, final=text))

    def _complete(self, event: ev.StepComplete) -> None:
        texts = (each.text for each in event.message.parts if isinstance(each, Text))
        if (unseen := next((text for text in texts if text not in self._mapped), None)) is not None:
            self._queue.appendleft(event)  # No event has told of this text.
            return self._finish(self._open(shows_deltas=False, shows_end=False), ev.TextEnd(unseen))
        parts: list[Part] = []
        for part in event.message.parts:
            if isinstance(part, Text):
                outputs = self._mapped[part.text]
                text = outputs.popleft() if len(outputs) > 1 else outputs[0]
                part = replace(part, text=text, citations=_placed(part.citations, text == part.text))
            if part != Text(""):
                parts.append(part)
        return self._emit(replace(event, message=replace(event.message, parts=tuple(parts))))

    def _as_shown(self, failed: ev.Failed) -> ev.Failed:
        if failed.message is None:
            return failed
        shown = self._shown.failure(failed.error).message
        return replace(failed, message=replace(failed.message, parts=shown.parts if shown else ()))

    def _emit(self, event: ev.StepEvent) -> None:
        self._shown.add(event)
        self._observer.on_next(event)

    def _abort(self, error: Exception) -> None:
        """End the response with the operator's error."""
        with self._lock:
            self._cut()
            if isinstance(error, GolatoError):
                self._emit(self._shown.failure(error))
            self._observer.on_error(error)

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._cut()
            self._observer.on_error(error)

    def _cut(self) -> None:
        with self._lock:
            part, self._part = self._part, None
            self._queue.clear()
            self._mapped.clear()
        if part is not None:
            part.subscription.dispose()


def _placed(citations: Iterable[Citation], is_same_text: bool) -> tuple[Citation, ...]:
    """Drop the citations' offsets if the text has changed, since they hold only for the provider's own."""
    return tuple([each if is_same_text else replace(each, start=None, end=None) for each in citations])
