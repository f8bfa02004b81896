"""Answers that finish in any order, held on disk until they can be written in the table's order."""

import pickle
from collections.abc import Callable, Iterator
from typing import Self

from golato_rx.extraction.tables.table import NewRows
from golato_rx.sqlite.temporary import TemporaryDatabase

_ROWS_AT_ONCE = 256


class Spool:
    """The new cells of each of `size` rows, in their order. A row that was not added has `lacking(position)`."""

    def __init__(self, size: int, lacking: Callable[[int], NewRows]) -> None:
        self._size, self._lacking = size, lacking
        schema = "CREATE TABLE answers (position INTEGER PRIMARY KEY, cells BLOB)"
        self._database = TemporaryDatabase("the job's temporary file", schema)

    def add(self, position: int, cells: NewRows) -> None:
        with self._database.connected() as db:
            db.execute("INSERT INTO answers VALUES (?, ?)", (position, pickle.dumps(cells)))

    def __iter__(self) -> Iterator[NewRows]:
        done = 0
        while rows := self._rows_from(done):
            for position, cells in rows:
                yield from map(self._lacking, range(done, position))
                yield pickle.loads(cells)
                done = position + 1
        yield from map(self._lacking, range(done, self._size))

    def _rows_from(self, position: int) -> list[tuple[int, bytes]]:
        query = "SELECT position, cells FROM answers WHERE position >= ? ORDER BY position LIMIT ?"
        with self._database.connected() as db:
            return db.execute(query, (position, _ROWS_AT_ONCE)).fetchall()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
