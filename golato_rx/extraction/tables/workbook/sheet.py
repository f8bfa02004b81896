"""One sheet's XML as a stream of rows, with what is learned about the sheet on the way."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any, NamedTuple

from golato_rx.extraction.tables.workbook.book import Book, SheetEntry, feed, new_parser
from golato_rx.extraction.tables.workbook.cells import MOST_ROWS, Range, column_number, unescaped
from golato_rx.values.errors import OptionsError

_NAMES = ("row", "c", "v", "t", "f", "rPh", "sheetData", "mergeCell", "col")


class SheetRow(NamedTuple):
    """A row that has a value. Its start tag is at the byte `start` of the sheet's XML, and its end tag at `end`."""

    number: int
    cells: list[Any]
    start: int
    end: int
    last_column: int  # That of its last cell, even an empty one that only has a style.


class SheetScan:
    """Reads a sheet once. Its attributes are complete when `rows` has ended."""

    def __init__(self, book: Book, entry: SheetEntry) -> None:
        self._book, self.entry = book, entry
        self.prefix = ""  # What stands before each name in its XML, such as "x:".
        self.data_start = self.data_end = 0  # The bytes at which the element with all rows starts and ends.
        self.last_used = 0  # The last column with a value or a formula.
        self.merged: list[Range] = []
        self.hidden_columns: list[tuple[int, int]] = []
        # Formulas, as the last row that has one in each column. The second are those whose stored result is 0.
        self._without_result: dict[int, int] = {}
        self._with_zero: dict[int, int] = {}
        self._has_other_results = False

    @property
    def uncalculated(self) -> dict[int, int]:
        """For each column, the last row with a formula that has no result. Some programs store 0 in place of all."""
        are_stand_ins = self._book.recalculates and not self._has_other_results
        return (self._with_zero if are_stand_ins else {}) | self._without_result

    def has_uncalculated(self) -> bool:
        """Read the sheet, and say whether a formula in it lacks its result."""
        deque(self.rows(), 0)
        return bool(self.uncalculated)

    def rows(self) -> Iterator[SheetRow]:
        # The handlers run several times for each cell, so they keep their state in local variables.
        ready: list[SheetRow] = []
        pieces: list[str] = []
        runs: list[str] = []
        cells: list[Any] = []
        cell: dict[str, str] = {}
        number = column = row_start = 0
        has_formula = False
        row, c, v, t, f, reading, data, merge, col = _NAMES

        def start_root(name: str, _: dict[str, str]) -> None:
            nonlocal row, c, v, t, f, reading, data, merge, col
            self.prefix = name[: name.find(":") + 1]
            row, c, v, t, f, reading, data, merge, col = (self.prefix + each for each in _NAMES)
            parser.StartElementHandler = start

        def start(name: str, attributes: dict[str, str]) -> None:
            nonlocal number, column, row_start, cells, cell, has_formula
            pieces.clear()
            if name == c:
                cell, has_formula = attributes, False
                column = column_number(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
                runs.clear()
            elif name in (v, t):
                pass
            elif name == row and not self.data_end:
                previous, number = number, int(attributes.get("r") or number + 1)
                if not previous < number <= MOST_ROWS:
                    raise OptionsError(f"it is damaged: row {number} of {self.entry.title!r} follows row {previous}")
                cells, column, row_start = [], 0, parser.CurrentByteIndex
            elif name == f:
                has_formula = True
            elif name == data:
                self.data_start = parser.CurrentByteIndex
            elif name == merge:
                self.merged.append(Range.parse(attributes["ref"]))
            elif name == col and attributes.get("hidden") in ("1", "true"):
                self.hidden_columns.append((int(attributes["min"]), int(attributes["max"])))

        def end(name: str) -> None:
            if name in (v, t):
                runs.append("".join(pieces))
            elif name == c:
                if has_formula:
                    self._note_formula(number, column, cell.get("t"), runs)
                if runs and (value := self._value(cell, "".join(runs))) is not None:
                    if column > len(cells):
                        cells.extend([None] * (column - len(cells)))
                    cells[column - 1] = value
            elif name == row and cells and not self.data_end:
                self.last_used = max(self.last_used, len(cells))
                ready.append(SheetRow(number, cells, row_start, parser.CurrentByteIndex, max(column, len(cells))))
            elif name == reading and runs:
                runs.pop()
            elif name == data:
                self.data_end = parser.CurrentByteIndex

        parser = new_parser(start_root, end, pieces.append)
        with self._book.file.open(self.entry.part) as stream:
            for _ in feed(parser, stream):
                yield from ready
                ready.clear()

    def _value(self, cell: dict[str, str], text: str) -> Any:
        kind = cell.get("t", "n")
        if kind in ("inlineStr", "str", "e"):
            return unescaped(text) or None
        if not (text := text.strip()):
            return None
        if kind == "s":
            return self._book.strings[int(text)] or None
        if kind == "b":
            return text in ("1", "true")
        if kind == "d":
            return _from_iso(text)
        number = int(text) if text.lstrip("-").isdigit() else float(text)
        meaning = self._book.meanings.get(cell.get("s"))
        return number if meaning is None else meaning(number)

    def _note_formula(self, row: int, column: int, kind: str | None, results: list[str]) -> None:
        self.last_used = max(self.last_used, column)
        if not results or (results == [""] and kind != "str"):
            self._without_result[column] = row
        elif results == ["0"]:
            self._with_zero[column] = row
        else:
            self._has_other_results = True


def _from_iso(text: str) -> Any:
    """Read a date or a time that is stored as text, as Strict Open XML does."""
    try:
        moment = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        try:
            return time.fromisoformat(text)
        except ValueError:
            return text
    return moment if moment.time() != time() else moment.date()
