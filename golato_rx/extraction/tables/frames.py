"""Frames of pandas, polars and Arrow: reading their rows, and making a new one with more columns."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.table import Cells, Table
from golato_rx.values.errors import OptionsError
from golato_rx.values.plain import is_missing, plain

WithColumns: TypeAlias = Callable[[AnswerColumns, Sequence[Cells]], Any]

_ROWS_AT_ONCE = 1024
_OUT_OF_RANGE = (ValueError, ArithmeticError, LookupError, ImportError)  # The last two are for unknown time zones.


def open_frame(frame: Any) -> tuple[Table, WithColumns]:
    """Give the frame's rows, and a function that makes a copy of it with the answers' columns after its own."""
    # Whoever has such a frame has imported its library.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        table = Table(list(frame.columns), len(frame), lambda: _pandas_rows(frame))
        return table, functools.partial(_pandas_with, pandas, frame)
    if polars and isinstance(frame, polars.DataFrame):
        table = Table(frame.columns, len(frame), lambda: _polars_rows(polars, frame))
        return table, functools.partial(_polars_with, polars, frame)
    if isinstance(frame, pyarrow.Table | pyarrow.RecordBatch):
        table = Table(
            frame.schema.names, len(frame), lambda: arrow_rows(pyarrow.table(frame).to_batches(_ROWS_AT_ONCE))
        )
        return table, lambda columns, rows: columns.append_to(frame, rows, columns.fitted_schema(rows))
    raise OptionsError(
        f"frame must be a pandas or polars DataFrame or a pyarrow Table, not {type(frame).__name__}: "
        "use gx.enrich_file for a file, and gx.extract for other rows"
    )


def rows_of(frame: Any, positions: Sequence[int]) -> Any:
    """Give a frame of the same kind with only the rows at these positions. Those of pandas keep their index."""
    if isinstance(frame, pyarrow.Table | pyarrow.RecordBatch):
        return frame.take(pyarrow.array(positions, pyarrow.int64()))
    return getattr(frame, "iloc", frame)[list(positions), :]


def arrow_rows(batches: Iterable[Any]) -> Iterator[Cells]:
    for batch in batches:
        yield from zip(*(_arrow_cells(column) for column in batch.columns), strict=True)


def _arrow_cells(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except _OUT_OF_RANGE:
        return [*map(_arrow_cell, column)]


def _arrow_cell(scalar: Any) -> Any:
    """Give a cell as Python's value. A time that Python cannot hold, as in the year 12000, is given as text."""
    try:
        return scalar.as_py()
    except _OUT_OF_RANGE:
        if pyarrow.types.is_struct(scalar.type):
            return {name: _arrow_cell(scalar[name]) for name in scalar}
        if pyarrow.types.is_nested(scalar.type):
            return [*map(_arrow_cell, scalar.values)]
        if pyarrow.types.is_dictionary(scalar.type):
            return _arrow_cell(scalar.value)
        if getattr(scalar.type, "tz", None):
            return f"{scalar.cast(pyarrow.timestamp(scalar.type.unit)).cast(pyarrow.string())}Z"
        unit = f" {scalar.type.unit}" if pyarrow.types.is_duration(scalar.type) else ""
        return f"{scalar.cast(pyarrow.string())}{unit}"


def _polars_rows(polars: Any, frame: Any) -> Iterator[Cells]:
    def cells_of(column: Any) -> list[Any]:
        try:
            return list(column.to_list())
        except (*_OUT_OF_RANGE, polars.exceptions.PolarsError, polars.exceptions.PanicException):
            return _arrow_cells(column.to_arrow())

    for part in frame.iter_slices(_ROWS_AT_ONCE):
        yield from zip(*map(cells_of, part.get_columns()), strict=True)


def _polars_with(polars: Any, frame: Any, columns: AnswerColumns, rows: Sequence[Cells]) -> Any:
    return frame.hstack(polars.from_arrow(columns.table(rows, columns.fitted_schema(rows))))


def _pandas_rows(frame: Any) -> Iterator[Cells]:
    """Yield rows with Python's values in place of NumPy's, and `None` for each kind of missing one."""

    def cells_of(column: Any) -> list[Any]:
        try:
            return list(column.array)
        except _OUT_OF_RANGE:
            return _arrow_cells(pyarrow.array(column))

    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        for cells in zip(*(cells_of(column) for _, column in part.items()), strict=True):
            yield [
                None if is_missing(each) else plain(each, str) if hasattr(each, "tolist") else each for each in cells
            ]


def _pandas_with(pandas: Any, frame: Any, columns: AnswerColumns, rows: Sequence[Cells]) -> Any:
    nullable = {
        pyarrow.int64(): pandas.Int64Dtype(),
        pyarrow.float64(): pandas.Float64Dtype(),
        pyarrow.bool_(): pandas.BooleanDtype(),
        pyarrow.string(): pandas.StringDtype(),
    }
    frame, added = frame.copy(), columns.table(rows, columns.schema)
    for place, (name, column) in enumerate(zip(added.column_names, added.columns, strict=True)):
        if "decimal128(" in str(column.type):  # Arrow pads each with zeros, and pandas would save all of those.
            cells = pandas.Series([row[place] for row in rows], dtype=object)
        elif pyarrow.types.is_nested(column.type):  # pandas cannot load a Parquet file that it saved with such a dtype.
            cells = pandas.Series(column.to_pylist(), dtype=object)
        else:
            cells = column.to_pandas(types_mapper=lambda kind: nullable.get(kind) or pandas.ArrowDtype(kind))
        frame[name] = cells.set_axis(frame.index)
    return frame
