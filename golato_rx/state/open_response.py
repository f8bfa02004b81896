"""The events of a response that has begun and not ended."""

from typing import Any

from golato_rx.state.draft import Draft
from golato_rx.values import events as ev


class OpenResponse:
    """Keeps a response's events. They are folded only if it is cut, since `StepComplete` brings its own message."""

    __slots__ = ("_events", "_start")

    def __init__(self, start: ev.StepStart) -> None:
        self._start = start
        self._events: list[Any] = []  # After a delta comes the list of the texts of the deltas that continue it.

    def add(self, event: Any) -> list[str] | None:
        """Take a part event. For a delta of text or thinking, give the list to which the caller may add the next."""
        events, kind = self._events, type(event)
        if kind not in ev.DELTA_EVENTS:
            events.append(event)
            return None
        if kind is ev.ToolArgsDelta and len(events) > 1 and type(events[-2]) is kind and events[-2].id == event.id:
            events[-1].append(event.delta)
            return None
        more: list[str] = []
        events += event, more
        return None if kind is ev.ToolArgsDelta else more

    def draft(self) -> Draft:
        """Fold the events so far."""
        draft, pieces = Draft(self._start), None
        for each in self._events:
            if type(each) is not list:
                pieces = draft.add(each)
            elif pieces is not None:
                pieces += each
        return draft
