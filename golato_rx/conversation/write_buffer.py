"""What a run has emitted and the store has yet to take."""

from collections import deque
from typing import Any

from golato_rx.conversation.controls import dump_control
from golato_rx.conversation.inputs import Taken
from golato_rx.conversation.pages import Item, LogCursor, PageWriter
from golato_rx.values import events as ev
from golato_rx.values.results import Err, Ok

_DELTAS = frozenset({ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta, ev.ToolArgsDelta})


class WriteBuffer:
    """Neighbouring deltas are joined. A page never holds two runs, and never only half of a run's end."""

    def __init__(self) -> None:
        self.added = self.stored = 0  # Counts of items, for those who wait until theirs is stored.
        self._items: deque[Item] = deque()
        self._delta: Any = None
        self._pieces: list[str] = []
        self._is_ending = False
        self._results = 0
        self._writer: PageWriter | None = None
        self._page: list[tuple[Item, object]] = []
        self._on_page = 0

    @property
    def is_empty(self) -> bool:
        return self.added == self.stored

    @property
    def has_page(self) -> bool:
        return not self.is_empty and (self._results > 0 or not (self._is_ending or self._awaits_decided_calls()))

    @property
    def holds_an_end(self) -> bool:
        """Whether a run has ended that is still under way as far as the log shows."""
        return self._results > 0 or self._is_ending

    def add(self, item: Any) -> None:
        kind, last = type(item), self._delta
        if kind is type(last) and (kind is not ev.ToolArgsDelta or item.id == last.id):
            self._pieces.append(item.delta)
            return
        self._join_deltas()
        self.added += 1
        if kind in _DELTAS:
            self._delta, self._pieces = item, [item.delta]
            return
        self._items.append(item)
        if kind is ev.Stopped or kind is ev.Failed:
            self._is_ending = True
        elif kind is Ok or kind is Err:
            self._is_ending = False
            self._results += 1

    def withdraw_starts(self, call_ids: set[str]) -> None:
        """These calls will not run after all, so the next owner should not think that they began."""
        kept = deque(each for each in self._items if not (type(each) is ev.ToolExecStart and each.id in call_ids))
        self.stored += len(self._items) - len(kept)
        self._items = kept

    def next_page(self, cursor: LogCursor) -> list[tuple[Item, object]]:
        """The items to store after `cursor`, each with its stored form. They stay here until `page_was_stored`."""
        self._join_deltas()
        self._writer = self._writer or PageWriter(cursor.state)
        while self._items and not self._page_ends_a_run():
            self._page += self._writer.write(self._items.popleft())
            self._on_page += 1
        state = cursor.state
        if cursor.needs_snapshot and not state.is_running and isinstance(self._page[0][0], Taken):
            return [(state, dump_control(state)), *self._page]
        return self._page

    @property
    def has_more_than_that_page(self) -> bool:
        return bool(self._items)

    def page_was_stored(self) -> None:
        if self._page_ends_a_run():
            self._results -= 1
            self._writer = None
        self.stored += self._on_page
        self._page, self._on_page = [], 0

    def _awaits_decided_calls(self) -> bool:
        """A run that begins on decisions shows them only in its next event, and could not be resumed without that."""
        return bool(self._items) and type(last := self._items[-1]) is ev.RunStart and not last.messages

    def _page_ends_a_run(self) -> bool:
        return bool(self._page) and isinstance(self._page[-1][0], (Ok, Err))

    def _join_deltas(self) -> None:
        last, self._delta = self._delta, None
        if last is not None:
            call = (last.id, last.name) if type(last) is ev.ToolArgsDelta else ()
            self._items.append(type(last)(*call, "".join(self._pieces), ""))  # A reader rebuilds `accumulated`.
