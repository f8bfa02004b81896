"""Parquet. Its own columns pass through untouched, and another format's get the types that change no cell."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from golato_rx.extraction.tables.arrow import parquet, pyarrow
from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.files.text import as_text, check_distinct
from golato_rx.extraction.tables.frames import arrow_rows
from golato_rx.extraction.tables.table import ABSENT, NewRows, Table
from golato_rx.values.errors import OptionsError

_GROUP_ROWS = 8192
_READ_BYTES = 1 << 20
_DOES_NOT_FIT = (pyarrow.ArrowException, OverflowError, TypeError)


class ArrowLayout(NamedTuple):
    """The columns of a Parquet source with their own types. Each call of `batches` reads from the start."""

    schema: Any
    batches: Callable[[], Iterator[Any]]


def read_parquet(path: Path) -> Table:
    try:
        schema, far = parquet.read_schema(path), _with_far_dates(path)
        for field in far:
            schema = schema.set(schema.get_field_index(field.name), field)

        def batches() -> Iterator[Any]:
            exact = _batches(path, "us", [field.name for field in far]) if far else iter(())
            for batch in _batches(path, "ns"):
                for field, column in zip(far, next(exact).columns, strict=True) if far else ():
                    batch = batch.set_column(schema.get_field_index(field.name), field, column)
                yield batch

        size = sum(map(len, batches()))
    except (pyarrow.ArrowException, OSError) as error:
        raise OptionsError(f"it cannot be read as Parquet: {error}") from None
    return Table(schema.names, size, lambda: arrow_rows(batches()), layout=ArrowLayout(schema, batches))


def _batches(path: Path, int96_unit: str, columns: list[str] | None = None) -> Iterator[Any]:
    settings = {"buffer_size": _READ_BYTES, "pre_buffer": False, "coerce_int96_timestamp_unit": int96_unit}
    with parquet.ParquetFile(path, **settings) as file:
        for group in range(file.num_row_groups):  # By group, so that any two readings are cut at the same rows.
            yield from file.iter_batches(_GROUP_ROWS, [group], columns, use_threads=False)


def _with_far_dates(path: Path) -> list[Any]:
    """Give the INT96 columns that must be read in microseconds, since nanoseconds reach only from 1677 to 2262.

    Spark writes that type, and 9999-12-31 for "no end". Arrow would turn it into another date without a word.
    """
    with parquet.ParquetFile(path) as fine, parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as wide:
        pairs = [pair for pair in zip(fine.schema_arrow, wide.schema_arrow, strict=True) if pair[0] != pair[1]]
    far = []
    for in_nanoseconds, field in pairs:
        try:
            for batch in _batches(path, "us", [field.name]):
                batch.column(0).cast(in_nanoseconds.type)
        except pyarrow.ArrowInvalid:
            far.append(field)
    return far


class ParquetWriter:
    """Writes the source's columns with the types that they have, and the answers with theirs."""

    def __init__(self, table: Table, columns: AnswerColumns) -> None:
        check_distinct(table.names, "Parquet")
        self._table, self._columns = table, columns

    def to_cell(self, kind: ColumnType, data: Any) -> Any:
        return kind.convert(data)

    def write(self, path: Path, answers: Iterable[NewRows]) -> None:
        own = self._table.layout if isinstance(self._table.layout, ArrowLayout) else _as_arrow(self._table)
        added = self._columns.fitted_schema(itertools.chain.from_iterable(answers))
        schema, unwritten = pyarrow.schema([*own.schema, *added], own.schema.metadata), iter(answers)
        with parquet.ParquetWriter(path, schema) as writer:
            for group in _in_groups(own.batches()):
                new = list(itertools.islice(unwritten, len(group)))
                if any(len(rows) != 1 for rows in new):
                    places = [place for place, rows in enumerate(new) for _ in rows]
                    group = group.take(pyarrow.array(places, pyarrow.int64()))
                writer.write_table(self._columns.append_to(group, itertools.chain.from_iterable(new), added))


def _in_groups(batches: Iterator[Any]) -> Iterator[Any]:
    """Join small batches, since each table that is written becomes a row group."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + len(batch)) >= _GROUP_ROWS:
            yield pyarrow.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pyarrow.Table.from_batches(held)


def _as_arrow(table: Table) -> ArrowLayout:
    schema = pyarrow.schema(zip(table.names, _types_of(table), strict=True))

    def array(cells: list[Any], kind: Any) -> Any:
        if kind == pyarrow.string():
            cells = [None if cell is None else as_text(cell) for cell in cells]
        return pyarrow.array(cells, kind)

    def batches() -> Iterator[Any]:
        return (pyarrow.record_batch([*map(array, group, schema.types)], schema) for group in _groups(table))

    return ArrowLayout(schema, batches)


def _types_of(table: Table) -> list[Any]:
    """Give each column the type that Arrow infers, if every cell comes back from it unchanged, or else text."""
    types = [pyarrow.null()] * len(table.names)
    for refine in _widened, _confirmed:
        for group in _groups(table):
            types = [*map(refine, types, group)]
        if all(kind == pyarrow.string() for kind in types):
            break
    return [pyarrow.string() if kind == pyarrow.null() else kind for kind in types]


def _widened(kind: Any, cells: list[Any]) -> Any:
    with contextlib.suppress(*_DOES_NOT_FIT):
        schemas = [pyarrow.schema({"column": each}) for each in (kind, pyarrow.infer_type(cells))]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    return pyarrow.string()


def _confirmed(kind: Any, cells: list[Any]) -> Any:
    with contextlib.suppress(*_DOES_NOT_FIT):
        if "struct<>" not in str(kind) and pyarrow.array(cells, kind).to_pylist() == cells:  # Parquet has no `{}`.
            return kind
    return pyarrow.string()


def _groups(table: Table) -> Iterator[list[list[Any]]]:
    """Yield the columns of one row group after another."""
    rows = table.rows()
    while group := list(itertools.islice(rows, _GROUP_ROWS)):
        yield [[None if cell is ABSENT else cell for cell in column] for column in zip(*group, strict=True)]
