"""Reading CSV and TSV. Every cell is text, and the columns that the prompt names settle the header and separator."""

import csv
import functools
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from golato_rx.extraction.tables.files import grid
from golato_rx.extraction.tables.files.grid import GridRow
from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.table import Table
from golato_rx.formats.text import encoding_of, lines_of
from golato_rx.values.errors import OptionsError

_Text: TypeAlias = Callable[[], Iterator[str]]  # Each call reads the file's lines from the start.

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_LONGEST_CELL = 1 << 24
_LINE_END = re.compile(r"\r\n|\r|\n")


class TextLayout(NamedTuple):
    """How a CSV or TSV source is written. A file of one column has no separator."""

    suffix: str
    separator: str | None
    line_end: str
    needs_mark: bool  # Excel reads a file as UTF-8 only if it begins with a byte-order mark.


class _Reading(NamedTuple):
    """The start of a file as it reads with one separator."""

    separator: str
    header: GridRow
    sample: list[GridRow]

    @property
    def merit(self) -> tuple[bool, int, float]:
        return self.header.filled > 1, -self.header.number, grid.agreement(self.header, self.sample)


def read_delimited(path: Path, wanted: Wanted, encoding: str | None) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))  # The module has one limit for the process.
    text = functools.partial(lines_of, path, encoding)
    reading = _best_reading(text, wanted)
    separator, header, sample = reading if wanted.required else _without_names(reading)
    grid.check_titles(header, sample, "line")
    if len(header.cells) == 1:
        separator = _NO_SEPARATOR
    has_tabs = separator == "\t" or (separator == _NO_SEPARATOR and path.suffix.lower() == ".tsv")
    lines = functools.partial(_lines, text, separator, _is_spaced(header, sample))
    if has_tabs and not _uses_quoting(lines(), header):
        lines = functools.partial(lines, quotes=False)
    header = next((line for line in lines() if line.number == header.number), header)
    table = grid.TableBody(header, lines, "line").table(lambda rows: _checked_widths(rows, header))
    if table.short_rows and not deque(text(), 1)[0].endswith(("\n", "\r")):
        _check_last_line(deque(lines(), 1)[0], header, table)
    last_header_line = header.number + len(_LINE_END.findall(" ".join(header.cells)))
    line_end = _LINE_END.search(next(itertools.islice(text(), last_header_line - 1, None)))
    layout = TextLayout(
        path.suffix.lower(),
        None if separator == _NO_SEPARATOR else separator,
        line_end[0] if line_end else "\r\n",
        encoding_of(path, encoding) != "utf-8",
    )
    return replace(table, layout=layout)


def _lines(text: _Text, separator: str, spaced: bool, strict: bool = True, quotes: bool = True) -> Iterator[GridRow]:
    reader = csv.reader(
        text(),
        delimiter=separator,
        skipinitialspace=spaced,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    number = 1
    try:
        for cells in reader:
            yield GridRow(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise OptionsError(
            f"line {number} has a stray or unclosed quote, or a cell of over {_LONGEST_CELL:,} characters ({error}). "
            'A cell that holds a quote is written as "a ""quoted"" word"'
        ) from None


def _best_reading(text: _Text, wanted: Wanted) -> _Reading:
    start = "".join(itertools.islice(text(), grid.SAMPLE_ROWS))
    separators = [each for each in _SEPARATORS if each in start]
    separators += [each for each in _SEPARATORS if each not in start][:1]  # All of those read it as one column.
    samples = {each: _sample(text, each) for each in separators}
    readings = [
        _Reading(separator, header, sample)
        for separator, sample in samples.items()
        if (header := grid.find_header(sample, wanted))
    ]
    if not readings:
        raise grid.no_header(sorted(itertools.chain(*samples.values()), key=lambda line: line.number), wanted)
    best, *others = sorted(readings, key=lambda each: each.merit, reverse=True)
    if others and others[0].merit == best.merit and best.header.filled > 1:
        raise OptionsError(
            f"its separator could be {best.separator!r} or {others[0].separator!r}: quote the header's names"
        )
    return best


def _sample(text: _Text, separator: str) -> list[GridRow]:
    """Read the first rows leniently. With tabs, quotation marks that are not valid quoting are text."""
    try:
        return list(itertools.islice(_lines(text, separator, False, strict=separator == "\t"), grid.SAMPLE_ROWS))
    except OptionsError:
        return list(itertools.islice(_lines(text, separator, False, quotes=False), grid.SAMPLE_ROWS))


def _without_names(reading: _Reading) -> _Reading:
    """Tell a title above a table from the header of one column, where no name in the prompt can settle it."""
    header, sample = reading.header, reading.sample
    first = next(line for line in sample if line.filled)
    if first is header or len(first.cells) > 1:
        return reading
    below = [line for line in sample if line.number > header.number and line.filled]
    is_prose = any(cell.startswith(" ") for cell in header.cells[1:])
    follows_blank = not sample[sample.index(header) - 1].filled
    has_numbers = all(re.search(r"\d", "".join(line.cells)) for line in below) and not re.search(
        r"\d", str(header.cells)
    )
    is_certain = reading.separator == "\t" or first.cells[0].startswith("sep=")
    if is_certain or (
        below and not is_prose and (follows_blank or has_numbers) and grid.agreement(header, sample) > 0.5
    ):
        return reading
    if any(len(line.cells) == 1 for line in below) and not follows_blank:
        return _Reading(_NO_SEPARATOR, first, sample)
    raise OptionsError(
        f"line {first.number} could be the header of one column, or a title above a header in line {header.number}: "
        "delete a title, put quotes around each cell of one column, or give a gx.Instruct that names its columns"
    )


def _is_spaced(header: GridRow, sample: list[GridRow]) -> bool:
    """Whether a space follows each separator, as in a file typed by hand."""
    first_two = [line for line in sample if line.number >= header.number and line.filled][:2]
    is_spaced = [[cell.startswith(" ") for cell in line.cells[1:]] for line in first_two]
    return len(header.cells) > 1 and all(is_spaced[0]) and any(is_spaced[-1])


def _uses_quoting(lines: Iterator[GridRow], header: GridRow) -> bool:
    """Whether a tab-separated file's quotation marks are quoting: that reading must be valid, and swallow no row.

    Many programs write tabs with no quoting at all, and a mark is then only a part of the text.
    """
    width, spanning = len(header.cells), None
    try:
        for line in lines:
            if len(parts := _LINE_END.split("\t".join(line.cells))) > 1:
                widths = [part.count("\t") + 1 for part in parts]
                if width > 1 and max(widths) == width and widths.count(width) > 1:
                    return False
                spanning = spanning or line
    except OptionsError:
        return False
    if spanning and width == 1:
        raise OptionsError(
            f"line {spanning.number} could begin a quoted cell of several lines, or be a row with a quotation mark: "
            "name the file .csv if it quotes its cells"
        )
    return True


def _named_width(header: GridRow) -> int:
    return max(place for place, name in enumerate(header.cells, 1) if name.strip())


def _checked_widths(rows: Iterator[GridRow], header: GridRow) -> Iterator[GridRow]:
    """Refuse rows whose cells have shifted, and short rows that are the halves of one with a line break in a cell."""
    named = _named_width(header)
    first_of_width: dict[int, GridRow] = {}
    previous: GridRow | None = None
    wider: GridRow | None = None  # The last row with more than one cell.
    for row in rows:
        first_of_width.setdefault(len(row.cells), row)
        for before in previous, wider:  # Lines of one cell between two halves belong to the broken cell too.
            if before and min(len(before.cells), len(row.cells)) < named:
                short = before if len(before.cells) < named else row
                if named <= len(before.cells) + len(row.cells) - 1 <= len(header.cells):
                    raise _cut_row(short, named, "It would join its neighbour to a whole row")
        previous, wider = row, row if len(row.cells) > 1 else wider
        yield row
    # Extra cells, even empty ones, show a shift, unless every whole row ends that way.
    whole = [width for width in first_of_width if width >= named]
    if len(whole) > 1 and max(whole) > len(header.cells):
        raise grid.too_many_cells(first_of_width[max(whole)], header, "line")


def _check_last_line(last: GridRow, header: GridRow, table: Table) -> None:
    if last.filled and len(last.cells) < _named_width(header) and not table.notes:
        raise _cut_row(last, _named_width(header), "It is the last and has no line end, so the file may be cut off")


def _cut_row(row: GridRow, named: int, why: str) -> OptionsError:
    return OptionsError(
        f"line {row.number} has too few cells, {len(row.cells)} of the header's {named}: {row.cells!r:.300}. {why}. "
        "Add a separator for each blank cell, put quotes around a cell with a line break, or delete the line"
    )
