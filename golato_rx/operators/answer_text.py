"""What `records` and `partials` share: following the text of whichever response is the answer."""

from typing import Any

from golato_rx.reactive.link import Link
from golato_rx.values import events as ev
from golato_rx.values.messages import AssistantMessage


class AnswerText(Link[ev.Event, Any]):
    """Calls `restart` before each response's text, `feed` with its deltas, and `finish` once the run has ended well."""

    def begin(self) -> None:
        self._fed: list[str] = []
        self._final: AssistantMessage | None = None
        self.restart()
        super().begin()

    def restart(self) -> None:
        raise NotImplementedError

    def feed(self, delta: str) -> None:
        raise NotImplementedError

    def finish(self, final: AssistantMessage | None) -> None:
        raise NotImplementedError

    def on_next(self, event: ev.Event, /) -> None:
        if type(event) is ev.TextDelta:
            self._fed.append(event.delta)
            self.guard(self.feed, event.delta)
        elif isinstance(event, ev.StepStart | ev.Feedback) or (isinstance(event, ev.AttemptDiscarded) and event.shown):
            self._forget()
        elif isinstance(event, ev.StepComplete):
            self._final, text, fed = event.message, event.message.text, "".join(self._fed)
            if not text.startswith(fed):  # Deltas are for display; the message is the truth.
                self._forget()
                self._final, fed = event.message, ""
            self._fed = [text]
            self.guard(self.feed, text[len(fed) :])

    def _forget(self) -> None:
        self._fed, self._final = [], None
        self.guard(self.restart)

    def on_completed(self) -> None:
        self.finish(self._final)
        self.complete()
