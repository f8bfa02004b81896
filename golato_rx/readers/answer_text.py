"""The base of `records` and `partials`, which follows the text of whichever response is the answer."""

from collections.abc import Sequence
from typing import Any

from reactivex import Observable

from golato_rx.reactive.link import Link
from golato_rx.state.one_run import one_run
from golato_rx.values import events as ev
from golato_rx.values.messages import Message, ToolCall


class AnswerText(Link[ev.Event, Any]):
    """An operator that reads the answer's text as it streams.

    It calls `restart` before each response's text, `feed` with its deltas, and `finish` once the run has ended well.
    """

    def __init__(self, run: Observable[ev.Event]) -> None:
        super().__init__(one_run(run))

    def begin(self) -> None:
        self._fed: list[str] = []
        self.messages: Sequence[Message] = ()  # The last request's messages, which the answer may quote.
        self.pending: Sequence[ToolCall] = ()  # The calls for which the run has paused.
        self.restart()
        super().begin()

    def restart(self) -> None:
        raise NotImplementedError

    def feed(self, delta: str) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError

    def on_next(self, event: ev.Event, /) -> None:
        if type(event) is ev.TextDelta:
            self._fed.append(event.delta)
            self.run_safely(self.feed, event.delta)
        elif isinstance(event, ev.StepStart | ev.Feedback) or (isinstance(event, ev.AttemptDiscarded) and event.shown):
            self._forget()
        elif isinstance(event, ev.StepRequest):
            self.messages = event.request.messages
        elif isinstance(event, ev.Stopped):
            self.pending = event.pending
        elif isinstance(event, ev.StepComplete):
            text, fed = event.message.text, "".join(self._fed)
            if not text.startswith(fed):  # Deltas are for display; the message is the truth.
                self._forget()
                fed = ""
            self._fed = [text]
            self.run_safely(self.feed, text[len(fed) :])

    def _forget(self) -> None:
        self._fed = []
        self.run_safely(self.restart)

    def on_completed(self) -> None:
        self.finish()
        self.complete()
