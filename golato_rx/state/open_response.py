"""The events of a response that has begun and not ended."""

from typing import Any

from golato_rx.state.draft import Draft
from golato_rx.values import events as ev


class OpenResponse:
    """Keeps a response's events. They are folded only if it is cut, since `StepComplete` brings its own message."""

    __slots__ = ("_events", "_start")

    def __init__(self, start: ev.StepStart) -> None:
        self._start = start
        # A series of deltas to one part is kept as two entries: its first event, and a list of the others' texts.
        self._events: list[Any] = []

    def add(self, event: Any) -> list[str] | None:
        """Take a part event. For a delta of text or thinking, give the list for the texts of those that continue it.

        The caller cannot be left to add a call's arguments, since the next delta may be for another call.
        """
        events, kind = self._events, type(event)
        if kind not in ev.DELTA_EVENTS:
            events.append(event)
            return None
        if kind is ev.ToolArgsDelta and len(events) > 1 and type(events[-2]) is kind and events[-2].id == event.id:
            events[-1].append(event.delta)  # It continues the last series.
            return None
        later_texts: list[str] = []
        events += event, later_texts
        return None if kind is ev.ToolArgsDelta else later_texts

    def draft(self) -> Draft:
        """Fold the events so far."""
        draft, pieces = Draft(self._start), None
        for each in self._events:
            if type(each) is not list:
                pieces = draft.add(each)
            elif pieces is not None:
                pieces += each  # This is the draft's own list, for the part of the delta just before.
        return draft
