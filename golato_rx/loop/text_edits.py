"""Carrying a stage's edits of a response's text over to the end events and the message."""

from dataclasses import dataclass, field, replace
from io import StringIO
from typing import Any

from golato_rx.values import events as ev
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import AssistantMessage, Part, Text

TEXT_EVENTS = frozenset({ev.TextStart, ev.TextDelta, ev.TextEnd})

_UNCLEAR = (
    "a stage edited some deltas of a text while others were dropped, so it is unclear what the message should say. "
    'Pass each delta on, with delta="" to remove its text, or use gx.map_text'
)
_ADDED = "a stage added or repeated a text part that the response's message lacks: use gx.map_text, or edit the message"


@dataclass(slots=True)
class _GivenText:
    """A text part as it went into the stage. `start` is the position of its first delta among the response's."""

    start: int
    count: int = 0
    final: str | None = None


@dataclass(slots=True)
class _ShownText:
    """A text part as it is coming out of the stage."""

    text: StringIO = field(default_factory=StringIO)
    count: int = 0
    first_edit: ev.TextDelta | None = None


class TextEdits:
    """Compares the text of one response before and after one stage.

    Dropping a delta is no edit, since deltas are for display. Any delta that did not go in is one, and the part's text
    is then what has come out. An edited `TextEnd` overrules the deltas.
    """

    def __init__(self) -> None:
        self._deltas: list[str] = []  # All that went in.
        self._matched = 0  # How many of those have come out or been dropped.
        self._given: list[_GivenText] = []
        self._paired = 0  # How many of those have ended on the way out.
        self._shown = _ShownText()
        self._texts: list[tuple[str, str]] = []  # Each part that has ended: its text before and after.
        self._has_added = False

    @property
    def has_edits(self) -> bool:
        return self._shown.first_edit is not None or any(before != after for before, after in self._texts)

    def before(self, event: ev.Event) -> None:
        """Note one of `TEXT_EVENTS` on its way in."""
        if type(event) is ev.TextStart or not self._given or self._given[-1].final is not None:
            self._given.append(_GivenText(len(self._deltas)))
        if type(event) is ev.TextDelta:
            self._deltas.append(event.delta)
            self._given[-1].count += 1
        elif type(event) is ev.TextEnd:
            self._given[-1].final = event.final

    def after(self, event: ev.Event) -> ev.Event:
        """Give one of `TEXT_EVENTS` that has come out, made to agree with the edits before it."""
        if type(event) is ev.TextDelta:
            return self._delta(event)
        if type(event) is ev.TextEnd:
            final = self._end_part(event.final)
            return event if final == event.final else replace(event, final=final)
        self._end_open_part()
        return event

    def message(self, given: AssistantMessage, shown: AssistantMessage) -> AssistantMessage:
        """Give the message that has come out, with the edited text."""
        self._end_open_part()
        if self._has_added and shown.text == given.text:
            raise OptionsError(_ADDED)
        return replace(shown, parts=tuple(map(self._edited, shown.parts))) if self.has_edits else shown

    def _delta(self, event: ev.TextDelta) -> ev.TextDelta:
        shown = self._shown
        shown.text.write(event.delta)
        shown.count += 1
        if shown.first_edit is None:
            try:
                self._matched = self._deltas.index(event.delta, self._matched) + 1
                return event
            except ValueError:
                shown.first_edit = event
        so_far: Any = shown.text, shown.text.tell()  # The event copies it only when it is read.
        return ev.TextDelta(event.delta, so_far)

    def _end_open_part(self) -> None:
        """End a part whose `TextEnd` the model left out or the stage dropped."""
        if self._shown.count:
            self._end_part(None)

    def _end_part(self, final: str | None) -> str:
        """Give the true text of the part that has come out. `final` is that of its `TextEnd`."""
        shown, self._shown = self._shown, _ShownText()
        if (given := self._pair(final)) is None:
            self._has_added = True
            return final or ""
        self._matched = given.start + given.count
        spelled = "".join(self._deltas[given.start : self._matched])
        before = after = spelled if given.final is None else given.final
        if final is not None and final != before:
            after = final
        elif (edit := shown.first_edit) is not None and shown.text.getvalue() != spelled:
            # A delta that stands for several has its own `accumulated`. One that was edited by itself has the old one.
            has_dropped = shown.count < given.count and not edit.accumulated.endswith(edit.delta)
            if has_dropped or (spelled and spelled != before):
                raise OptionsError(_UNCLEAR)
            after = shown.text.getvalue()
        self._texts.append((before, after))
        return after

    def _pair(self, final: str | None) -> _GivenText | None:
        """Find the part that went in for one that has come out: the next with that text, or else just the next."""
        remaining = range(self._paired, len(self._given))
        if not remaining:
            return None
        at = next((at for at in remaining if self._given[at].final == final), remaining[0])
        self._paired = at + 1
        return self._given[at]

    def _edited(self, part: Part) -> Part:
        if not isinstance(part, Text):
            return part
        at = next((at for at, (before, _) in enumerate(self._texts) if before == part.text), None)
        if at is None or (text := self._texts.pop(at)[1]) == part.text:
            return part
        # The provider's offsets hold only for its own text.
        return replace(part, text=text, citations=tuple(replace(each, start=None, end=None) for each in part.citations))
