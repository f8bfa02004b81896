"""A table's rows as a job takes them: all of them, or a sample."""

import heapq
import random
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.table import ABSENT, FILE_SLOT, Cells, Table
from golato_rx.values.checks import check_count
from golato_rx.values.errors import OptionsError
from golato_rx.values.plain import is_missing

if TYPE_CHECKING:
    from golato_rx.extraction.tables.columns import AnswerColumns

# No table was shuffled or made up with this seed. Another would draw other rows than users' trials have paid for.
_SEED = "golato_rx sample"


def sampled_positions(size: int, sample: int) -> list[int]:
    """Draw `sample` positions of `size`, in order. Each gets a fixed random rank, so a sample holds any smaller one."""
    check_count("sample", sample)
    rank = random.Random(_SEED).random
    return sorted([position for _, position in heapq.nsmallest(sample, ((rank(), each) for each in range(size)))])


class TableRow(dict[Any, Any]):
    """A row with its position. To the user's functions and validators it is a plain dict."""

    __slots__ = ("own_columns", "position")
    position: int
    own_columns: "AnswerColumns | None"


class UnreadableRow(TableRow):
    """The row of a file that could not be read. Asking for the file raises the cause, which becomes the row's error."""

    __slots__ = ("error",)
    error: OptionsError

    def __getitem__(self, name: object) -> Any:
        if super().__getitem__(name) is None:
            raise self.error
        return super().__getitem__(name)


class TableRows:
    """A table's rows by their columns' names, and also by the prompt's spelling of those. `positions` are theirs."""

    def __init__(self, table: Table, wanted: Wanted, sample: int | None = None) -> None:
        self._table = table
        self.positions: Collection[int] = range(table.size)
        if sample is not None:
            self.positions = set(sampled_positions(table.size, sample))
        names = [*table.names, FILE_SLOT] if table.read_file else table.names
        found = wanted.places_in(names)
        self._slots = [name for name in wanted.slots if name in found]
        self._places = {name: place for place, name in enumerate(names)} | found
        self._needs_file = not wanted.slots or len(table.names) in found.values()

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[TableRow]:
        for position, cells in enumerate(self._table.rows()):
            if position in self.positions:
                yield self._row(position, cells)

    def _row(self, position: int, cells: Cells) -> TableRow:
        row = TableRow()
        if read_file := self._table.read_file:
            try:
                cells = [*cells, read_file(position) if self._needs_file else None]
            except OptionsError as error:
                row, cells = UnreadableRow(), [*cells, None]
                row.error = error
        row.update({name: None if cells[place] is ABSENT else cells[place] for name, place in self._places.items()})
        row.position, row.own_columns = position, None
        if type(row) is TableRow and (blanks := [name for name in self._slots if _is_blank(row[name])]):
            # A blank cell fills its slot with nothing. If all are blank there is nothing to ask, and the row fails.
            row.update(dict.fromkeys(blanks, None if blanks == self._slots else ""))
        return row


def _is_blank(cell: object) -> bool:
    return not cell if isinstance(cell, str) else is_missing(cell)
