"""The rows of an evaluation and their label cells, from an iterable, a frame or a file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from golato_rx.extraction import rows as reading
from golato_rx.extraction.evaluation.fields import NULL
from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.rows import TableRows
from golato_rx.extraction.tables.table import ABSENT, Table
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import digest
from golato_rx.values.plain import is_missing, plain


class LabelledRows(NamedTuple):
    """Rows as the job gets them, each with its `cells` by column. `nulls` says that `None` there is JSON's `null`."""

    rows: Sequence[Any]
    cells: Sequence[Mapping[Any, Any] | None]  # None for an object, whose cells are its attributes.
    nulls: bool = False

    def column(self, name: str) -> list[Any] | None:
        """Give a column's labels as JSON data, with `None` for a blank one, or `None` if there is no such column."""
        headings = list(dict.fromkeys(heading for cells in self.cells for heading in cells or ()))
        places = Wanted([name], []).places_in(headings)
        heading = headings[places[name]] if places else name
        column = [
            getattr(row, name, ABSENT) if cells is None else cells.get(heading, ABSENT)
            for row, cells in zip(self.rows, self.cells, strict=True)
        ]
        return None if all(each is ABSENT for each in column) else [*map(self._label, column)]

    def _label(self, cell: Any) -> Any:
        if cell is None and self.nulls:
            return NULL
        return None if _is_blank(cell) else plain(cell, str)

    def identity(self, position: int) -> str:
        """Give a digest that is the same for the same row, whether it came from a file or a frame."""
        row, cells = self.rows[position], self.cells[position]
        data = plain(getattr(row, "__dict__", row), repr) if cells is None else cells
        named = data.items() if isinstance(data, Mapping) else [("", data)]
        return digest(sorted([str(name), _as_text(cell)] for name, cell in named if not _is_blank(cell)))


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is ABSENT or is_missing(cell)


def _as_text(cell: Any) -> str:
    data = plain(cell, repr)
    return str(int(data) if isinstance(data, float) and data.is_integer() else data)


def read_labelled(rows: Any, wanted: Wanted, encoding: str | None, sheet: str | int | None) -> LabelledRows:
    if isinstance(rows, str | os.PathLike):
        from golato_rx.extraction.tables.files.by_suffix import read_table
        from golato_rx.extraction.tables.workbook.reader import WorkbookUse

        if not (path := Path(rows).expanduser()).is_file():
            raise OptionsError(f"there is no file {path}")
        is_json = path.suffix.lower() in (".jsonl", ".ndjson")
        return _from_table(read_table(path, wanted, encoding, sheet, WorkbookUse.VALUES), wanted, is_json)
    for name, value in ("encoding", encoding), ("sheet", sheet):
        require(value is None, name, "left out unless rows is a file's path", value)
    if hasattr(rows, "columns"):
        from golato_rx.extraction.tables.frames import open_frame

        return _from_table(open_frame(rows)[0], wanted, nulls=False)
    holds_rows = isinstance(rows, Iterable) and not isinstance(rows, bytes | Mapping)
    require(holds_rows, "rows", "an iterable of rows, a frame or a file's path", type(rows))
    rows = list(rows)
    return LabelledRows(rows, [*map(_cells_of, rows)])


def _cells_of(row: Any) -> dict[Any, Any] | None:
    return None if (names := reading.names_in(row)) is None else {name: row[name] for name in names}


def _from_table(table: Table, wanted: Wanted, nulls: bool) -> LabelledRows:
    cells = [dict(zip(table.names, each, strict=True)) for each in table.rows()]
    return LabelledRows(list(TableRows(table, wanted)), cells, nulls)
