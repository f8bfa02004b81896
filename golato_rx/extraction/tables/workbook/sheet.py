"""One sheet's XML as a stream of rows, with what is learned about the sheet on the way."""

import contextlib
import re
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any, NamedTuple

from golato_rx.extraction.tables.files.grid import GridRow
from golato_rx.extraction.tables.workbook.book import Book, SheetEntry, feed, new_parser
from golato_rx.extraction.tables.workbook.cells import MOST_COLUMNS, MOST_ROWS, Range, column_number, unescaped
from golato_rx.extraction.tables.workbook.number_formats import Meaning
from golato_rx.values.errors import OptionsError

_NAMES = ("row", "c", "f", "rPh", "sheetData", "mergeCell", "col")
# In a formula: text, a bracket or a range on another sheet, and else the column of a cell or of a range's end.
_REFERENCE = re.compile(
    r""""[^"]*"|'[^']*'|\[[^\]]*\]|![\w$:]+|\b([A-Z]{1,3})(?:\$?\d+|(?<=[:$][A-Z])|(?<=[:$][A-Z]{2}))(?![\w(!.\[])"""
)


class RowPlace(NamedTuple):
    """Where a row stands in a sheet's XML: its start tag is at the byte `start`, and its end tag at `end`."""

    number: int
    start: int
    end: int
    last_column: int  # That of its last cell, even an empty one that only has a style.


class SheetScan:
    """Reads a sheet once. Its attributes are complete when `rows` has ended."""

    def __init__(self, book: Book, entry: SheetEntry) -> None:
        self._book, self.entry = book, entry
        self.prefix = ""  # What stands before each name in its XML, such as "x:".
        self.data_start = self.data_end = 0  # The bytes at which the element with all rows starts and ends.
        self.last_used = 0  # The last column that has a value or a formula, or that a formula reads.
        self._places = array("q")
        self.merged: list[Range] = []
        self.hidden_columns: list[tuple[int, int]] = []
        self._without_result: dict[int, int] = {}  # For each column, the last row whose formula has no result.
        self._with_zero: defaultdict[int, list[int]] = defaultdict(list)  # And all rows whose formula has the result 0.
        self._has_other_results = False

    @property
    def stand_ins(self) -> dict[int, list[int]]:
        """For each column, the rows where a 0 stands in for a formula's result. Some programs store that for all."""
        return self._with_zero if self._book.recalculates and not self._has_other_results else {}

    @property
    def uncalculated(self) -> dict[int, int]:
        """For each column, the last row with a formula that has no result."""
        return {column: rows[-1] for column, rows in self.stand_ins.items()} | self._without_result

    def has_uncalculated(self) -> bool:
        """Read the sheet, and say whether a formula in it lacks its result."""
        deque(self.rows(), 0)
        return bool(self.uncalculated)

    def places(self) -> Iterator[RowPlace]:
        """Yield the place of each row that `rows` gave."""
        numbers = [iter(self._places)] * len(RowPlace._fields)
        return map(RowPlace._make, zip(*numbers, strict=True))

    def rows(self) -> Iterator[GridRow]:
        """Yield the rows that have a value."""
        # The handlers run several times for each cell, so they keep their state in local variables.
        ready: list[GridRow] = []
        pieces: list[str] = []
        runs: list[str] = []
        cells: list[Any] = []
        cell: dict[str, str] = {}
        number = column = row_start = 0
        has_formula = False
        row, c, f, reading, data, merge, col = _NAMES
        texts: set[str] = set()  # The names of the elements that hold a cell's value.
        strings, meanings = self._book.strings, self._book.meanings

        def start_root(name: str, _: dict[str, str]) -> None:
            nonlocal row, c, f, reading, data, merge, col
            self.prefix = name[: name.find(":") + 1]
            row, c, f, reading, data, merge, col = (self.prefix + each for each in _NAMES)
            texts.update([f"{self.prefix}v", f"{self.prefix}t"])
            parser.StartElementHandler = start

        def start(name: str, attributes: dict[str, str]) -> None:
            nonlocal number, column, row_start, cells, cell, has_formula
            pieces.clear()
            if name == c:
                cell, has_formula = attributes, False
                column = column_number(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
                runs.clear()
            elif name in texts:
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
            if name in texts:
                runs.append("".join(pieces))
            elif name == c:
                if has_formula:
                    self._note_formula(number, column, cell.get("t"), runs)
                if runs and (value := _value(cell, "".join(runs), strings, meanings)) is not None:
                    if column > len(cells):
                        cells.extend([None] * (column - len(cells)))
                    cells[column - 1] = value
            elif name == row and cells and not self.data_end:
                self.last_used = max(self.last_used, len(cells))
                self._places.extend((number, row_start, parser.CurrentByteIndex, max(column, len(cells))))
                ready.append(GridRow(number, cells))
            elif name == f:
                self._note_references("".join(pieces))
            elif name == reading and runs:
                runs.pop()
            elif name == data:
                self.data_end = parser.CurrentByteIndex

        parser = new_parser(start_root, end, pieces.append)
        with self._book.file.open(self.entry.part) as stream:
            for _ in feed(parser, stream):
                yield from ready
                ready.clear()

    def _note_references(self, formula: str) -> None:
        """Count the columns that a formula reads as used, even empty ones: an answer there would change its result."""
        for letters in filter(None, _REFERENCE.findall(formula)):
            with contextlib.suppress(ValueError):  # It is a name, and no cell.
                if self.last_used < (column := column_number(letters)) < MOST_COLUMNS:
                    self.last_used = column

    def _note_formula(self, row: int, column: int, kind: str | None, results: list[str]) -> None:
        self.last_used = max(self.last_used, column)
        if not results or (results == [""] and kind != "str"):
            self._without_result[column] = row
        elif results == ["0"]:
            self._with_zero[column].append(row)
        else:
            self._has_other_results = True


def _value(cell: dict[str, str], text: str, strings: list[str], meanings: dict[str | None, Meaning | None]) -> Any:
    """Give a cell's value from its attributes and its text, or `None` if it is blank."""
    kind = cell.get("t", "n")
    if kind in ("inlineStr", "str", "e"):
        return unescaped(text) or None
    if not text or text.isspace():
        return None
    if kind == "n":
        number = int(text) if text.lstrip("-").isdigit() else float(text)
        return number if (meaning := meanings.get(cell.get("s"))) is None else meaning(number)
    if kind == "s":
        return strings[int(text)] or None
    return text.strip() in ("1", "true") if kind == "b" else _from_iso(text.strip())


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
