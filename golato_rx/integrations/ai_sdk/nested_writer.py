"""Writes the inner runs that the application has named as `data-nested` parts."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from golato_rx.integrations.ai_sdk.frames import delta_frames, frame
from golato_rx.integrations.ai_sdk.response_writer import Send
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.results import Err, Ok


@dataclass(slots=True)
class _InnerRun:
    """What the client holds of one inner run. Its text is that of all its responses, with a blank line between."""

    name: str
    id: str
    delta_frame: Callable[[str], str]
    state: str = "new"
    responses: list[str] = field(default_factory=list)
    deltas: list[str] = field(default_factory=list)  # These are of the response under way.

    def end_response(self, text: str) -> None:
        self.responses += [text] if text else []
        self.deltas = []

    @property
    def frame(self) -> str:
        text = "\n\n".join([*self.responses, *(["".join(self.deltas)] if self.deltas else [])])
        return frame(
            "data-nested", id=self.id, data={"name": self.name, "id": self.id, "text": text, "state": self.state}
        )


class NestedWriter:
    """Sends a named run's part at its start and its end, at any depth, and its text as transient deltas between."""

    def __init__(self, send: Send, names: Collection[str]) -> None:
        self._send, self._names = send, names
        self._runs: dict[str, _InnerRun] = {}
        self._paused: dict[str | None, _InnerRun] = {}  # The key is the id of the message that a history ends on.
        self._in_last_step: list[_InnerRun] = []

    def add(self, nested: ev.Nested) -> None:
        """Take an event in its innermost `Nested`."""
        if nested.name not in self._names:
            return
        if (run := self._runs.get(nested.id)) is None:
            run = self._runs[nested.id] = self._resumed(nested.event) or self._new_run(nested)
        if run.state != "running":
            self._show(run, "running")
        match event := nested.event:
            case ev.TextDelta():
                gap = "\n\n" if run.responses and not run.deltas else ""
                run.deltas.append(event.delta)
                self._send(run.delta_frame(gap + event.delta))
            case ev.StepStart() | ev.AttemptDiscarded(shown=True) if run.deltas:
                run.end_response("")
                self._show(run, "running")
            case ev.StepComplete():
                run.end_response(event.message.text)
            case ev.Failed():
                run.end_response(event.message.text if event.message else "")
            case Ok() | Err() if event.pending:
                self._paused[_last_id(event.history)] = run
                self._show(run, "waiting")
            case Ok():
                self._show(run, "done")
            case Err():
                self._show(run, "aborted" if isinstance(event.error, Aborted) else "failed")

    def begin_step(self) -> None:
        self._in_last_step = []

    def restore(self) -> None:
        """Send the parts again that a `reset-step` has taken from the client."""
        for run in self._in_last_step:
            self._send(run.frame)

    def abandon(self) -> None:
        """End the parts that are open, or the client would show them as under way for ever."""
        for run in self._runs.values():
            if run.state in ("running", "waiting"):
                self._show(run, "aborted")

    def _new_run(self, nested: ev.Nested) -> _InnerRun:
        data = {"name": nested.name, "id": nested.id, "delta": ""}
        run = _InnerRun(nested.name, nested.id, delta_frames("data-nested-delta", transient=True, data=data))
        self._in_last_step.append(run)
        return run

    def _resumed(self, first: object) -> _InnerRun | None:
        """Find the paused run that this one goes on from. It has a new id, but belongs in the same part."""
        return self._paused.pop(_last_id(first.history), None) if isinstance(first, ev.RunStart) else None

    def _show(self, run: _InnerRun, state: str) -> None:
        run.state = state
        self._send(run.frame)


def _last_id(history: Sequence[Message]) -> str | None:
    return next((each.id for each in reversed(history) if not isinstance(each, UserMessage)), None)
