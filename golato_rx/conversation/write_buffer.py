"""What a run has emitted and the store has yet to take."""

from collections import deque
from typing import Any

from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.pages import Item, PageWriter, Written
from golato_rx.conversation.waiting_calls import innermost
from golato_rx.values import events as ev

_DELTAS = frozenset({ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta, ev.ToolArgsDelta})


class WriteBuffer:
    """Collects a runner's items and cuts them into pages. It joins neighbouring deltas.

    A page never holds two runs, and never only half of a run's end.
    """

    def __init__(self) -> None:
        self.added = self.stored = 0  # These count items, for those who wait until theirs is stored.
        self._items: deque[Item] = deque()
        self._delta: Any = None  # The first of the deltas that are being joined, whose texts are the `_pieces`.
        self._pieces: list[str] = []
        self._is_ending = False  # A `Stopped` or a `Failed` has come, and waits for its `Ended`.
        self._ended_runs = 0  # How many `Ended`s are here.
        self._writer: PageWriter | None = None
        self._page: list[Written] = []
        self._on_page = 0  # How many items `_page` stands for. A request may take two places in it.

    @property
    def is_empty(self) -> bool:
        return self.added == self.stored

    @property
    def has_page(self) -> bool:
        return not self.is_empty and (self._ended_runs > 0 or not (self._is_ending or self._awaits_decided_calls()))

    @property
    def holds_an_end(self) -> bool:
        """Whether a run has ended that is still under way as far as the log shows."""
        return self._ended_runs > 0 or self._is_ending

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
        elif kind is Ended:
            self._is_ending = False
            self._ended_runs += 1

    def withdraw_starts(self, call_ids: set[str]) -> None:
        """Drop the starts of calls that will not run after all, so that the next owner does not think they began."""
        kept = deque(
            each
            for each in self._items
            if not (isinstance(event := innermost(each), ev.ToolExecStart) and event.id in call_ids)
        )
        self.stored += len(self._items) - len(kept)
        self._items = kept

    def next_page(self, cursor: LogCursor) -> list[Written]:
        """Give the items to store after `cursor`. They stay here until `page_was_stored`."""
        self._join_deltas()
        self._writer = self._writer or PageWriter(cursor.state)
        while self._items and not self._page_ends_a_run():
            self._page += self._writer.write([self._items.popleft()])
            self._on_page += 1
        state = cursor.state
        if state.run is None and isinstance(self._page[0].item, Taken) and cursor.needs_snapshot:
            return [*PageWriter(state).write([state]), *self._page]
        return self._page

    @property
    def has_more_than_that_page(self) -> bool:
        return bool(self._items)

    def page_was_stored(self) -> None:
        if self._page_ends_a_run():
            self._ended_runs -= 1
            self._writer = None
        self.stored += self._on_page
        self._page, self._on_page = [], 0

    def _awaits_decided_calls(self) -> bool:
        """Whether a run has just begun on decisions. Only its next event shows them, and a takeover needs that."""
        return bool(self._items) and type(last := self._items[-1]) is ev.RunStart and not last.messages

    def _page_ends_a_run(self) -> bool:
        return bool(self._page) and isinstance(self._page[-1].item, Ended)

    def _join_deltas(self) -> None:
        last, self._delta = self._delta, None
        if last is not None:
            call = (last.id, last.name) if type(last) is ev.ToolArgsDelta else ()
            self._items.append(type(last)(*call, "".join(self._pieces), ""))  # A reader rebuilds `accumulated`.
