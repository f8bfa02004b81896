"""Writing CSV and TSV, in the form of the source where that is one too."""

import csv
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.files.delimited import TextLayout
from golato_rx.extraction.tables.files.text import FORMULA_STARTS, as_text
from golato_rx.extraction.tables.table import NewRows, Table


class DelimitedWriter:
    """Writes UTF-8, with the source's line ends and byte-order mark, and its separator if the suffix is the same."""

    def __init__(self, suffix: str, table: Table, columns: AnswerColumns) -> None:
        self._table, self._columns = table, columns
        self._layout = table.layout if isinstance(table.layout, TextLayout) else TextLayout(suffix, None, "\r\n", False)
        kept = self._layout.separator if self._layout.suffix == suffix == ".csv" else None
        self._separator = kept or ("," if suffix == ".csv" else "\t")

    def to_cell(self, kind: ColumnType, data: Any) -> str:
        if pyarrow.types.is_decimal(kind.arrow):  # It is text in JSON, but its minus starts no formula.
            return as_text(Decimal(data))
        return f"'{data}" if isinstance(data, str) and data.startswith(FORMULA_STARTS) else as_text(data)

    def write(self, path: Path, answers: Iterable[NewRows]) -> None:
        with path.open("w", encoding="utf-8-sig" if self._layout.needs_mark else "utf-8", newline="") as file:
            # Some Pythons quote only the line breaks of the writer's own line end, so it keeps both and we swap it.
            lines = SimpleNamespace(write=lambda line: file.write(line[:-2] + self._layout.line_end))
            writer = csv.writer(lines, delimiter=self._separator)
            writer.writerow([*self._table.names, *self._columns.names])
            for cells, answer in self._table.beside(answers):
                writer.writerow([*map(as_text, cells), *answer])
