"""Writing a copy of a workbook with more columns in one sheet, and all else as it was.

A library that loads and saves a workbook drops what it does not model, such as formulas' results, sparklines and text
boxes. So the new cells are put into the sheet's XML as it is copied, and the other parts are not even parsed.
"""

import io
import itertools
import re
import shutil
import zipfile
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import IO, Any

from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.table import NewRows
from golato_rx.extraction.tables.workbook import widening
from golato_rx.extraction.tables.workbook.book import KIND, Book
from golato_rx.extraction.tables.workbook.cells import MOST_COLUMNS, CellWriter, Range, answer_cell, column_number
from golato_rx.extraction.tables.workbook.reader import ExcelTable, SheetLayout
from golato_rx.extraction.tables.workbook.sheet import RowPlace
from golato_rx.formats.office import open_office
from golato_rx.values.errors import OptionsError

_BLOCK = 1 << 16
_CELL = re.compile(widening.element("c").pattern + r"(?:(?<=/>)|.*?</\1c\s*>)", re.DOTALL)
_SPANS = re.compile(rb""" spans=["'][^"']*["']""")  # A hint at the row's columns, which would be wrong.


class WorkbookEditor:
    """Writes the source workbook with the new columns after its sheet's last used one."""

    def __init__(self, layout: SheetLayout, columns: AnswerColumns) -> None:
        self._layout, scan = layout, layout.scan
        # What is merged or hidden up to the sheet's very edge leaves no column free, so it does not count as used.
        reaches = [
            each.right for each in scan.merged if each.right < MOST_COLUMNS or each.bottom >= layout.header.number
        ]
        first = max(scan.last_used, *reaches, 0) + 1
        for left, right in sorted(scan.hidden_columns):
            first = right + 1 if left < first + len(columns.names) and first <= right < MOST_COLUMNS else first
        if first + len(columns.names) - 1 > MOST_COLUMNS:
            raise OptionsError(f"the sheet of {layout.path} has no room for more columns: use another format")
        self._new = Range(first, layout.header.number, first + len(columns.names) - 1, layout.numbers[-1])
        self._headings = dict(enumerate(columns.names, first))
        dates = [column for column, kind in enumerate(columns.schema.types, first) if kind == pyarrow.date32()]
        self._parts: dict[str, bytes] = {}  # The small parts that change, by their names in the zip.
        try:
            with open_office(layout.path, KIND) as file:
                self._prepare(Book(file), dates)
        except OptionsError as error:
            raise OptionsError(f"{layout.path}: {error}") from None

    def _prepare(self, book: Book, dates: list[int]) -> None:
        """Make every edit but those of the rows now, so that nothing is paid for a workbook that cannot be written."""
        layout, scan, file, new = self._layout, self._layout.scan, book.file, self._new

        def text_of(part: str) -> str:
            return _as_utf8(file.read(part))

        def change(part: str, text: str) -> None:
            self._parts[file.entry(part).filename] = text.encode()

        if damaged := file.archive.testzip():
            raise OptionsError(f"it is damaged, in its part {damaged}")
        with file.open(scan.entry.part) as sheet:
            head = _as_utf8(sheet.read(scan.data_start))
            sheet.seek(scan.data_end)
            self._tail = widening.with_wider_ranges(sheet.read().decode(), "autoFilter|sortState", new).encode()
        head = widening.with_wider_ranges(head, "dimension", new)
        self._head = widening.with_visible_columns(head, scan.prefix, new, dates).encode()
        self._sheet = file.entry(scan.entry.part).filename
        change(book.part, widening.with_wider_filter_name(text_of(book.part), scan.entry.position, new))
        styles = len(book.meanings) - 1
        has_date_style = bool(dates and book.styles_part and styles > 0)
        if has_date_style and book.styles_part:
            change(book.styles_part, widening.with_date_style(text_of(book.styles_part), styles))
        self._cells = CellWriter(scan.prefix, layout.epoch, {date: styles} if has_date_style else {})
        for table in layout.tables:
            if (names := self._names_to_add(table)) is not None:
                change(table.part, widening.with_table_columns(text_of(table.part), names, new))

    def _names_to_add(self, table: ExcelTable) -> list[str] | None:
        """Give the headings from an Excel table's right edge on, or `None` if it cannot be widened over them."""
        layout, new = self._layout, self._new
        added = Range(table.cells.right + 1, table.cells.top, new.right, table.cells.bottom)
        others = [*layout.scan.merged, *(each.cells for each in layout.tables)]
        if not table.can_be_widened or table.cells.top != new.top or any(map(added.meets, others)):
            return None
        header = dict(enumerate(layout.header.cells, 1))
        # Each column of an Excel table needs a heading of its own, also one between it and the new columns.
        fillers = {each: f"Column {each}" for each in range(added.left, new.left) if header.get(each) is None}
        names = [(header | fillers | self._headings)[each] for each in range(added.left, new.right + 1)]
        if not all(isinstance(name, str) for name in names):
            return None
        folded = [name.casefold() for name in (*table.names, *names)]
        if twins := [name for name in self._headings.values() if folded.count(name.casefold()) > 1]:
            raise OptionsError(
                f"its Excel table already has a column named {twins[0]!r}, in another case: rename it, or give the new "
                'columns a prefix, such as prefix="ai_"'
            )
        if len(set(folded)) < len(folded):
            return None
        self._headings |= fillers
        return names

    def to_cell(self, kind: ColumnType, data: Any) -> Any:
        return answer_cell(kind, data)

    def write(self, path: Path, answers: Iterable[NewRows]) -> None:
        with zipfile.ZipFile(self._layout.path) as source, zipfile.ZipFile(path, "w") as target:
            target.comment = source.comment
            for entry in {each.filename: each for each in source.infolist()}.values():
                copy = zipfile.ZipInfo(entry.filename, entry.date_time)
                copy.compress_type, copy.external_attr = zipfile.ZIP_DEFLATED, entry.external_attr
                with source.open(entry) as old, target.open(copy, "w") as new:
                    if entry.filename == self._sheet:
                        with io.BufferedWriter(new, _BLOCK) as buffered:  # A zip is slow to take a row at a time.
                            self._write_sheet(old, buffered, answers)
                    elif entry.filename in self._parts:
                        new.write(self._parts[entry.filename])
                    else:
                        shutil.copyfileobj(old, new)

    def _write_sheet(self, old: IO[bytes], new: IO[bytes], answers: Iterable[NewRows]) -> None:
        scan, rows = self._layout.scan, self._layout.places()
        header = next(rows)
        old.read(scan.data_start)
        new.write(self._head)
        at = scan.data_start
        values = itertools.chain([self._headings], (dict(enumerate(cells, self._new.left)) for [cells] in answers))
        for row, cells in zip(itertools.chain([header], rows), values, strict=True):
            if row.start > at:
                _copy(old, new, row.start - at)
            xml, at = old.read(row.end - row.start), row.end
            if spans := _SPANS.search(xml, 0, xml.index(b">")):
                xml = xml[: spans.start()] + xml[spans.end() :]
            new.write(self._with_cells(xml, row, cells, is_header=row is header))
        _copy(old, new, scan.data_end - at)
        new.write(self._tail)

    def _with_cells(self, xml: bytes, row: RowPlace, values: dict[int, Any], is_header: bool) -> bytes:
        """Add cells to a row's XML, which lacks its end tag."""
        if row.last_column < self._new.left and not is_header:
            return (
                xml + "".join([self._cells.xml(column, row.number, each) for column, each in values.items()]).encode()
            )
        # The row has empty cells where the new ones go, and cells must stand in the order of their columns.
        text, cells, column = xml.decode(), {}, 0
        found = list(_CELL.finditer(text))
        for each in found:
            reference = widening.attribute(_start_tag(each[0]), "r")
            column = column_number(reference.rstrip("0123456789")) if reference else column + 1
            cells[column] = each[0]
        style = None
        if is_header:  # The new headings look like the last one.
            last = max(column for column, name in enumerate(self._layout.header.cells, 1) if name is not None)
            style = widening.attribute(_start_tag(cells[last]), "s")
        for column, value in values.items():
            cells[column] = self._cells.xml(column, row.number, value, style) or cells.get(column, "")
        return "".join(
            [text[: found[0].start()], *map(cells.__getitem__, sorted(cells)), text[found[-1].end() :]]
        ).encode()


def _start_tag(xml: str) -> str:
    return xml[: xml.index(">") + 1]


def _copy(old: IO[bytes], new: IO[bytes], size: int) -> None:
    for done in range(0, size, _BLOCK):
        new.write(old.read(min(_BLOCK, size - done)))


def _as_utf8(xml: bytes) -> str:
    stated = re.match(rb"""(?:\xef\xbb\xbf)?<\?xml[^>]*encoding=["']([^"']*)""", xml)
    if b"\0" in xml[:4] or (stated and stated[1].lower() not in (b"utf-8", b"utf8")):
        raise OptionsError("its XML is not in UTF-8, so columns cannot be added: save it again, or use another format")
    return xml.decode()
