"""A table as a job sees it, whichever frame, file or folder it is in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from msgspec import UNSET

Cells: TypeAlias = Sequence[Any]
# The new cells for one row of the source, which is written once for each item. With `explode` there may be several.
NewRows: TypeAlias = Sequence[Cells]

ABSENT = UNSET  # The cell of a field that a line of JSON Lines does not have.
FILE_SLOT = "file"


@dataclass(frozen=True, slots=True)
class Table:
    """A table's names and rows. Each call of `rows` reads from the start, and gives `size` rows of one cell a name."""

    names: Sequence[Any]
    size: int
    rows: Callable[[], Iterator[Cells]]
    short_rows: int = 0
    notes: tuple[str, ...] = ()
    layout: object = None  # What a writer of the same format needs to keep the source's form.
    read_file: Callable[[int], object] | None = None  # For a folder, it gives `{{file}}` of the row at a position.

    def beside(self, answers: Iterable[NewRows]) -> Iterator[tuple[Cells, Cells]]:
        """Yield each row of the target, as its own cells and its new ones."""
        return ((cells, new) for cells, rows in zip(self.rows(), answers, strict=True) for new in rows)
