"""JSON Lines: an object on each line. The columns are the fields of all the lines."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.files.text import WrittenNumber, as_json, check_distinct
from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.table import ABSENT, NewRows, Table
from golato_rx.formats.text import lines_of
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json, without_half_pairs


def read_json_lines(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    fields: Json = {}
    size = 0
    for record in _records(path, encoding):
        fields |= record
        size += 1
    names = list(fields) if size else list(dict.fromkeys(wanted.required))  # An empty file lacks no column.
    return Table(names, size, lambda: ([each.get(name, ABSENT) for name in names] for each in _records(path, encoding)))


def _records(path: Path, encoding: str | None) -> Iterator[Json]:
    for number, line in enumerate(lines_of(path, encoding), 1):
        if line.strip():
            try:
                if not isinstance(record := _decode(without_half_pairs(line)), dict):
                    raise ValueError("it is another kind of value")
            except (ValueError, RecursionError) as error:
                why = f"{error.msg}, at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
                raise OptionsError(f"line {number} must be one whole JSON object ({why}): {line!r:.200}") from None
            yield record


def _object(pairs: list[tuple[str, Any]]) -> Json:
    if len(record := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"it has the field {max(names, key=names.count)!r} twice")
    return record


_decode = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=WrittenNumber,
    parse_constant=lambda text: None if text == "NaN" else WrittenNumber(text),  # Python writes a missing value so.
).decode


class JsonLinesWriter:
    """Writes an object for each row. A line gains no input field that it lacked."""

    def __init__(self, table: Table, columns: AnswerColumns) -> None:
        check_distinct(table.names, "JSON Lines")
        self._table, self._names = table, [*table.names, *columns.names]

    def to_cell(self, kind: ColumnType, data: Any) -> Any:
        return data

    def write(self, path: Path, answers: Iterable[NewRows]) -> None:
        with path.open("wb") as file:
            for cells, answer in self._table.beside(answers):
                pairs = zip(self._names, [*cells, *answer], strict=True)
                file.write(as_json({name: cell for name, cell in pairs if cell is not ABSENT}) + b"\n")
