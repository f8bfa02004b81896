"""One sheet of a workbook as a table."""

import itertools
import pickle
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from golato_rx.extraction.tables.files import grid
from golato_rx.extraction.tables.files.grid import GridRow
from golato_rx.extraction.tables.files.text import as_text
from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.table import Table
from golato_rx.extraction.tables.workbook.book import KIND, Book, SheetEntry
from golato_rx.extraction.tables.workbook.cells import Range, column_letters
from golato_rx.extraction.tables.workbook.sheet import RowPlace, SheetScan
from golato_rx.formats.office import open_office
from golato_rx.values.errors import OptionsError

MOST_CELLS = 200_000_000  # Rows that have a value, times the columns up to the last used one.
_ROWS_AT_ONCE = 1024


class WorkbookUse(Enum):
    """What a job takes from a workbook."""

    VALUES = auto()  # Only the table's values, so a formula with no stored result would be lost.
    COPY = auto()  # All of it, with more columns.
    TRIAL_OF_COPY = auto()  # The values of a few rows. It is refused only if the copy would be.


class ExcelTable(NamedTuple):
    """A range that was formatted as a table. One that a query fills, or that shows no header, cannot be widened."""

    part: str
    cells: Range
    names: list[str]
    totals_rows: int
    can_be_widened: bool


class _StoredRows:
    """A sheet's rows, compressed. They are read several times, and XML is far slower to parse again."""

    def __init__(self, rows: Iterator[GridRow]) -> None:
        self._blocks = []
        count = width = 0
        while block := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            count, width = count + len(block), max(width, *(len(row.cells) for row in block))
            if count * width > MOST_CELLS:
                raise OptionsError(f"its sheet spans over {MOST_CELLS:,} cells, which is the limit")
            self._blocks.append(zlib.compress(pickle.dumps([*map(tuple, block)]), 1))
        self.width = width

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        return itertools.chain.from_iterable(pickle.loads(zlib.decompress(block)) for block in self._blocks)


@dataclass(frozen=True, slots=True)
class SheetLayout:
    """Where a table stands in its workbook, which is what adding columns to it needs."""

    path: Path
    scan: SheetScan
    epoch: datetime
    tables: list[ExcelTable]
    header: GridRow
    numbers: Sequence[int]  # The header's row, and then each row of the table.

    def places(self) -> Iterator[RowPlace]:
        """Yield where each row of `numbers` stands in the sheet's XML."""
        places = self.scan.places()
        for number in self.numbers:
            while (place := next(places)).number != number:
                pass
            yield place


def read_xlsx(path: Path, wanted: Wanted, sheet: str | int | None, use: WorkbookUse) -> Table:
    with open_office(path, KIND) as file:
        book = Book(file)
        entry, header, sample = _find_sheet(book, wanted, sheet)
        grid.check_titles(header, sample, "row")
        scan = SheetScan(book, entry)
        stored = _StoredRows(scan.rows())
        tables = _excel_tables(book, entry)
    _check_formulas(scan, header, wanted, use)
    totals = {each.cells.bottom for each in tables if each.totals_rows and each.cells.top == header.number}
    merged = [each for each in scan.merged if header.number < each.top < each.bottom and each.left <= stored.width]
    # No cell can shift in a sheet, so one to the right of the header is in a column with no name.
    header = GridRow(header.number, [*header.cells, *[None] * (stored.width - len(header.cells))])

    def lines() -> Iterator[GridRow]:
        rows = _without_stand_ins(stored, scan) if use is WorkbookUse.TRIAL_OF_COPY else stored
        return _as_grid((row for row in rows if row[0] not in totals) if totals else rows, stored.width, merged)

    numbers = array("q", [header.number])

    def noting_numbers(rows: Iterator[GridRow]) -> Iterator[GridRow]:
        for row in rows:
            numbers.append(row.number)
            yield row

    table = grid.TableBody(header, lines, "row").table(noting_numbers)
    if use is WorkbookUse.COPY:
        return replace(table, layout=SheetLayout(path, scan, book.epoch, tables, header, numbers))
    left_out = [cells for number, cells in stored if number in totals] if totals else []
    notes = [" ".join(filter(None, map(as_text, cells))) for cells in left_out]
    return replace(table, notes=(*notes, *table.notes))


def _check_formulas(scan: SheetScan, header: GridRow, wanted: Wanted, use: WorkbookUse) -> None:
    """Refuse a formula with no stored result, if the prompt may read it or the target would lose it."""
    named = [place + 1 for place in wanted.places_in(header.cells).values()]
    for column, number in scan.uncalculated.items():
        may_be_read = column in named or not wanted.slots  # A function may read any column.
        if number >= header.number and (may_be_read or use is WorkbookUse.VALUES):
            raise OptionsError(
                f"the formula in {column_letters(column)}{number} has no stored result: open the file in a "
                "spreadsheet and save it"
            )


def _without_stand_ins(rows: Iterable[tuple[int, list[Any]]], scan: SheetScan) -> Iterator[tuple[int, list[Any]]]:
    """Blank each 0 that only stands in for a formula's result."""
    stand_ins = {column: set(numbers) for column, numbers in scan.stand_ins.items()}
    for number, cells in rows:
        for column, numbers in stand_ins.items():
            if number in numbers:
                cells[column - 1] = None
        yield number, cells


def _find_sheet(book: Book, wanted: Wanted, chosen: str | int | None) -> tuple[SheetEntry, GridRow, list[GridRow]]:
    """Give the sheet that holds the table, with its header and its first rows."""
    if not book.sheets:
        raise OptionsError("it has no sheet of cells")
    if chosen is None:
        candidates = [each for each in book.sheets if each.is_visible]
    elif not (candidates := [each for place, each in enumerate(book.sheets) if chosen in (each.title, place)]):
        raise OptionsError(f"it has no sheet {chosen!r}: its sheets are {[each.title for each in book.sheets]}")
    samples = {each: list(itertools.islice(SheetScan(book, each).rows(), grid.SAMPLE_ROWS)) for each in candidates}
    headers = {each: header for each, sample in samples.items() if (header := grid.find_header(sample, wanted))}
    if len(headers) > 1:
        titles = [each.title for each in headers]
        raise OptionsError(f"the table could be in any of the sheets {titles}: choose one with sheet=")
    if headers:
        entry, header = headers.popitem()
        return entry, header, samples[entry]
    lines = [line for sample in samples.values() for line in sample]
    if not lines and any(SheetScan(book, each).has_uncalculated() for each in candidates):
        raise OptionsError("it has only formulas with no stored result: open the file in a spreadsheet and save it")
    if not lines and chosen is None and (hidden := [each.title for each in book.sheets if not each.is_visible]):
        raise OptionsError(f"its visible sheets are empty: choose one of the hidden {hidden} with sheet=")
    raise grid.no_header(lines, wanted)


def _as_grid(rows: Iterable[tuple[int, list[Any]]], width: int, merged: list[Range]) -> Iterator[GridRow]:
    """Pad each row, put a blank one for each gap, and give each row the value of a cell that is merged down into it."""
    by_top = defaultdict(list)
    for each in merged:
        by_top[each.top].append(each)
    spanning: list[tuple[Range, object]] = []
    previous = 0
    for number, cells in rows:
        if number > previous + 1:
            yield GridRow(number - 1, [])
        previous = number
        cells += [None] * (width - len(cells))
        if merged:
            spanning = [each for each in spanning if each[0].bottom >= number]
            for block, value in spanning:
                cells[block.left - 1] = value
            spanning += [(each, cells[each.left - 1]) for each in by_top.get(number, ())]
        yield GridRow(number, cells)


def _excel_tables(book: Book, entry: SheetEntry) -> list[ExcelTable]:
    tables = []
    for part in book.file.related(entry.part, "table").values():
        root = book.file.tree(part)
        names = [each.get("name", "") for each in root.findall("tableColumns/tableColumn")]
        is_plain = root.get("tableType", "worksheet") == "worksheet" and root.get("headerRowCount") != "0"
        cells = Range.parse(root.attrib["ref"])
        fits = len(names) == cells.right - cells.left + 1
        tables.append(ExcelTable(part, cells, names, int(root.get("totalsRowCount") or 0), is_plain and fits))
    return tables
