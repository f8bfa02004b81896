"""From a grid of cells, as a CSV file or a sheet holds it, to a table: which row is the header, and what is data."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from golato_rx.extraction.tables.files.text import as_text
from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.table import Cells, Table
from golato_rx.values.errors import OptionsError

SAMPLE_ROWS = 100  # The header is looked for in so many rows.
_MOST_NOTES = 1_000


class GridRow(NamedTuple):
    """A line of a CSV file or a row of a sheet. `number` is the one that an editor or a spreadsheet shows."""

    number: int
    cells: list[Any]

    @property
    def filled(self) -> int:
        """How many of its cells are not blank."""
        return sum(map(_is_filled, self.cells))


def _is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def find_header(sample: Sequence[GridRow], wanted: Wanted) -> GridRow | None:
    """Give the first line with all the wanted names. A single cell may be a title, so a wider line is preferred."""
    matches = (line for line in sample if wanted.are_in(line.cells) and line.filled)
    first = next(matches, None)
    if first is None or first.filled > 1:
        return first
    wide = next((line for line in matches if line.filled > 1), None)
    return wide if wide and agreement(wide, sample) > 1 / 2 else first


def agreement(header: GridRow, sample: Sequence[GridRow]) -> float:
    """Give the share of the rows below the header that are as wide as it is."""
    widths = [len(line.cells) for line in sample if line.number > header.number and line.filled]
    return widths.count(len(header.cells)) / len(widths) if widths else 0


def no_header(sample: Sequence[GridRow], wanted: Wanted) -> OptionsError:
    widest = max(sample, key=lambda line: line.filled, default=None)
    if widest is None or not widest.filled:
        return OptionsError("it is empty, with not even a header")
    return wanted.not_in([as_text(cell) for cell in widest.cells])


def check_titles(header: GridRow, sample: Sequence[GridRow], unit: str) -> None:
    """Refuse lines above the header that look like the table's start, since they would be left out as titles."""

    def has_digits(line: GridRow) -> bool:
        return any(re.search(r"\d", as_text(cell)) for cell in line.cells)

    rival = None
    for line in reversed([line for line in sample if line.number < header.number]):
        if line.filled < max(header.filled, 2):
            break
        rival = line
    if rival and (has_digits(header) or not has_digits(rival)):
        raise OptionsError(
            f"the header could be {unit} {rival.number}, {list(rival.cells)!r:.300}, but the prompt's names are in "
            f"{unit} {header.number}, {list(header.cells)!r:.300}: correct the prompt, or delete what is above that"
        )


class TableBody:
    """The rows below a header, without blank rows and without the notes at the end. `unit` is "line" or "row"."""

    def __init__(self, header: GridRow, lines: Callable[[], Iterator[GridRow]], unit: str) -> None:
        self._header, self._lines, self._unit = header, lines, unit
        self._notes: list[GridRow] = []

    def rows(self) -> Iterator[GridRow]:
        """Yield the rows. Lines of one cell after a blank one are held back, and are notes if no row follows."""
        header, held = self._header, list[GridRow]()
        first = next(place for place, name in enumerate(header.cells) if _is_filled(name)) + 1
        has_several_columns = header.filled > 1
        follows_blank = has_sparse_row = False
        for line in self._lines():
            if line.number <= header.number:
                continue
            is_sparse = not any(map(_is_filled, line.cells[first:]))
            if is_sparse and not line.filled:
                follows_blank = has_several_columns
                continue
            # A line that is padded to the table's width is a row, if other rows have only their first cell too.
            is_lone = is_sparse and line.filled == 1 and (len(line.cells) == 1 or not has_sparse_row)
            if follows_blank and is_lone and len(held) < _MOST_NOTES:
                held.append(line)
                continue
            has_sparse_row |= is_sparse or bool(held)
            if follows_blank:
                yield from held
                held, follows_blank = [], False
            yield line
        self._notes = held

    def table(self, checked: Callable[[Iterator[GridRow]], Iterator[GridRow]] = iter) -> Table:
        """Check every row, also through `checked`. Columns with neither a name nor a value are left out."""
        header = self._header
        unused = {place for place, name in enumerate(header.cells) if not _is_filled(name)}
        named = max(set(range(len(header.cells))) - unused) + 1
        size = short_rows = 0
        for number, cells in checked(self.rows()):
            size += 1
            short_rows += len(cells) < named
            if any(map(_is_filled, cells[len(header.cells) :])):
                raise too_many_cells(GridRow(number, cells), header, self._unit)
            if cells == header.cells and header.filled > 1:
                raise OptionsError(f"{self._unit} {number} repeats the header: delete it")
            if unused:
                unused = {place for place in unused if place >= len(cells) or not _is_filled(cells[place])}
        kept = [place for place in range(len(header.cells)) if place not in unused]

        def rows() -> Iterator[Cells]:
            return ([cells[place] if place < len(cells) else "" for place in kept] for _, cells in self.rows())

        notes = tuple(as_text(next(filter(_is_filled, line.cells))) for line in self._notes)
        return Table([as_text(header.cells[place]) for place in kept], size, rows, short_rows, notes)


def too_many_cells(line: GridRow, header: GridRow, unit: str) -> OptionsError:
    return OptionsError(
        f"{unit} {line.number} has {len(line.cells)} cells, but the header has {len(header.cells)}: "
        f"{list(line.cells)!r:.300}. Put quotes around a cell that holds the separator, or name the extra column"
    )
