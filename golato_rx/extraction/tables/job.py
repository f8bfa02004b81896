"""`extract` over a table: rows go in, and the cells of their answers come out."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from golato_rx.extraction.extract import extract
from golato_rx.extraction.tables.columns import AnswerColumns, ToCell
from golato_rx.extraction.tables.keywords import RowInstruct, TableKeywords
from golato_rx.extraction.tables.names import Wanted, wanted_by
from golato_rx.extraction.tables.table import ABSENT, Cells, Table
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.errors import OptionsError


class _Row(dict[Any, Any]):
    """To the user's functions and validators this is a plain dict."""

    __slots__ = ("own_columns", "position")
    position: int
    own_columns: AnswerColumns | None


class _Rows:
    """A table's rows by their columns' names, and also by the prompt's spelling of those."""

    def __init__(self, table: Table, wanted: Wanted) -> None:
        self._table = table
        self._places = wanted.places_in(table.names)
        self._slots = [name for name in wanted.slots if name in self._places]

    def __len__(self) -> int:
        return self._table.size

    def __iter__(self) -> Iterator[_Row]:
        places = {name: place for place, name in enumerate(self._table.names)} | self._places
        for position, cells in enumerate(self._table.rows()):
            row = _Row({name: None if cells[place] is ABSENT else cells[place] for name, place in places.items()})
            row.position, row.own_columns = position, None
            if self._table.is_grid and (blanks := [name for name in self._slots if row[name] in (None, "")]):
                row.update(dict.fromkeys(blanks, None if blanks == self._slots else ""))  # No data is not worth asking.
            yield row


class TableJob:
    """Building one checks all that can be checked, and sends nothing."""

    def __init__(self, model: Model, instruct: RowInstruct, table: Table, prefix: str, keywords: TableKeywords) -> None:
        rows = _Rows(table, wanted_by(instruct, keywords.get("key")))
        checked = (lambda row: self._instruct_for(row, instruct)) if callable(instruct) else instruct
        keywords.setdefault("share", True)
        self.extraction = extract(model, checked, rows, **keywords)
        self._prefix = prefix
        self._output = instruct.output if isinstance(instruct, Instruct) else _first_output(instruct, rows)
        self.columns = AnswerColumns(self._output, prefix)
        self.columns.check_free(table.names)

    def answers(self, to_cell: ToCell) -> Iterator[tuple[int, Cells]]:
        """Each row's position and new cells, as they finish: one slow row holds up no other."""
        with self.extraction:
            for done in self.extraction:
                yield done.row.position, (done.row.own_columns or self.columns).cells(done.result, to_cell)

    def _instruct_for(self, row: _Row, make: Callable[[Any], Instruct[Any]]) -> Instruct[Any]:
        made = make(row)
        if isinstance(made, Instruct) and made.output != self._output:
            columns = AnswerColumns(made.output, self._prefix)
            if columns.schema != self.columns.schema:
                raise OptionsError(f"this row's output, {made.output!r}, needs other columns than the first row's")
            row.own_columns = columns
        return made


def _first_output(make: Callable[[Any], Instruct[Any]], rows: _Rows) -> Any:
    for row in rows:
        with contextlib.suppress(OptionsError, StopIteration):  # The job will report them.
            return getattr(make(row), "output", str)
    return str
