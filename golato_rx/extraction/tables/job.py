"""`extract` over a table: rows go in, and the cells of their answers come out."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from golato_rx.extraction.extract import extract
from golato_rx.extraction.tables.columns import AnswerColumns, ToCell
from golato_rx.extraction.tables.keywords import RowInstruct, TableKeywords
from golato_rx.extraction.tables.names import Wanted, wanted_by
from golato_rx.extraction.tables.table import ABSENT, FILE_SLOT, Cells, NewRows, Table
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.plain import is_missing


class _Row(dict[Any, Any]):
    """A row with its position. To the user's functions and validators it is a plain dict."""

    __slots__ = ("own_columns", "position")
    position: int
    own_columns: AnswerColumns | None


class _UnreadableRow(_Row):
    """The row of a file that could not be read. Asking for the file raises the cause, which becomes the row's error."""

    __slots__ = ("error",)
    error: OptionsError

    def __getitem__(self, name: object) -> Any:
        if super().__getitem__(name) is None:
            raise self.error
        return super().__getitem__(name)


class _Rows:
    """A table's rows by their columns' names, and also by the prompt's spelling of those."""

    def __init__(self, table: Table, wanted: Wanted) -> None:
        self._table = table
        names = [*table.names, FILE_SLOT] if table.read_file else table.names
        found = wanted.places_in(names)
        self._slots = [name for name in wanted.slots if name in found]
        self._places = {name: place for place, name in enumerate(names)} | found
        self._needs_file = not wanted.slots or len(table.names) in found.values()

    def __len__(self) -> int:
        return self._table.size

    def __iter__(self) -> Iterator[_Row]:
        for position, cells in enumerate(self._table.rows()):
            yield self._row(position, cells)

    def _row(self, position: int, cells: Cells) -> _Row:
        row = _Row()
        if read_file := self._table.read_file:
            try:
                cells = [*cells, read_file(position) if self._needs_file else None]
            except OptionsError as error:
                row, cells = _UnreadableRow(), [*cells, None]
                row.error = error
        row.update({name: None if cells[place] is ABSENT else cells[place] for name, place in self._places.items()})
        row.position, row.own_columns = position, None
        if type(row) is _Row and (blanks := [name for name in self._slots if _is_blank(row[name])]):
            # A blank cell fills its slot with nothing. If all are blank there is nothing to ask, and the row fails.
            row.update(dict.fromkeys(blanks, None if blanks == self._slots else ""))
        return row


def _is_blank(cell: object) -> bool:
    return not cell if isinstance(cell, str) else is_missing(cell)


class TableJob:
    """One job over a table. Building it checks all that can be checked, and sends nothing."""

    def __init__(
        self,
        model: Model,
        instruct: RowInstruct,
        table: Table,
        prefix: str,
        keywords: TableKeywords,
        explode: str | None = None,
    ) -> None:
        rows = _Rows(table, wanted_by(instruct, keywords.get("key")))
        checked = (lambda row: self._instruct_for(row, instruct)) if callable(instruct) else instruct
        keywords.setdefault("share", True)
        self.extraction = extract(model, checked, rows, **keywords)
        self._columns_for = functools.partial(AnswerColumns, prefix=prefix, explode=explode)
        self._output = instruct.output if isinstance(instruct, Instruct) else _first_output(instruct, rows)
        self.columns = self._columns_for(self._output)
        self.columns.check_free(table.names)
        self.unfinished = self.columns.failure(Aborted("the job ended before this row was done"))

    def answers(self, to_cell: ToCell) -> Iterator[tuple[int, NewRows]]:
        """Yield each row's position and new cells as it finishes, so that one slow row holds up no other."""
        with self.extraction:
            for done in self.extraction:
                yield done.row.position, (done.row.own_columns or self.columns).rows(done.result, to_cell)

    def _instruct_for(self, row: _Row, make: Callable[[Any], Instruct[Any]]) -> Instruct[Any]:
        if isinstance(row, _UnreadableRow):
            raise row.error
        made = make(row)
        if isinstance(made, Instruct) and made.output != self._output:
            columns = self._columns_for(made.output)
            if columns.schema != self.columns.schema:
                raise OptionsError(f"this row's output, {made.output!r}, needs other columns than the first row's")
            row.own_columns = columns
        return made


def _first_output(make: Callable[[Any], Instruct[Any]], rows: _Rows) -> Any:
    """Give the output type of the first row for which the function makes a prompt."""
    for row in (each for each in rows if type(each) is _Row):
        with contextlib.suppress(OptionsError, StopIteration):  # The job will report them.
            return getattr(make(row), "output", str)
    return str
