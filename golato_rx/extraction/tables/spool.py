"""Answers that finish in any order, held on disk until they can be written in the table's order."""

import pickle
import sqlite3
from collections.abc import Callable, Iterator
from typing import Self

from golato_rx.extraction.tables.table import NewRows


class Spool:
    """The new cells of each finished row, by its position."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # A temporary file, which is gone however the process ends.
        self._db.execute("CREATE TABLE answers (position INTEGER PRIMARY KEY, cells BLOB)")

    def add(self, position: int, cells: NewRows) -> None:
        self._db.execute("INSERT INTO answers VALUES (?, ?)", (position, pickle.dumps(cells)))

    def in_order(self, size: int, lacking: Callable[[int], NewRows]) -> Iterator[NewRows]:
        """Yield the cells for each of `size` positions, and `lacking(position)` for one that has none."""
        done = 0
        for position, cells in self._db.execute("SELECT position, cells FROM answers ORDER BY position"):
            yield from map(lacking, range(done, position))
            yield pickle.loads(cells)
            done = position + 1
        yield from map(lacking, range(done, size))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()
