"""Answers as typed columns: one for each top-level field, or else `answer`, and then `error`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import DecimalSchema

from golato_rx.extraction.job import Extracted
from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.column_types import DECLARED_PLACES, TEXT, ColumnType, top_level_types
from golato_rx.extraction.tables.decimal_places import FittedType
from golato_rx.extraction.tables.table import Cells, NewRows
from golato_rx.readers.confidence import confidence
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError, ParseError
from golato_rx.values.jsontext import Json, well_formed
from golato_rx.values.messages import user
from golato_rx.values.request import Request
from golato_rx.values.results import Err, Result
from golato_rx.wires.shared.encoding import wanted_output

ToCell: TypeAlias = Callable[[ColumnType, Any], Any]  # Takes JSON data, and raises ValueError if no cell can hold it.

_LONGEST_ERROR = 16_000  # So many characters of any kind fit in a cell of a workbook.
_NUMBER = ColumnType(pyarrow.float64(), float)
_DETAILS = {"_model": TEXT, "_cost": _NUMBER, "_confidence": _NUMBER}


class AnswerColumns:
    """The columns that answers of the type `output` add to a table.

    `schema` holds any answers. In `fitted_schema`, decimals have no more places than the given answers need.
    `explode` names a list field. Its column gives way to those of its element, and each element gets a row.
    `details` adds the columns `_model`, `_cost` and `_confidence` after `error`.
    """

    def __init__(self, output: Any, prefix: str = "", explode: str | None = None, details: bool = False) -> None:
        require(isinstance(details, bool), "details", "True or False", details)
        require(isinstance(prefix, str), "prefix", "text", prefix)
        if isinstance(output, dict):
            self._adapter, types = None, top_level_types(output)
        elif wanted := wanted_output(Request((user(),), output=output)):
            self._adapter, types = wanted.adapter, wanted.derived("columns", lambda each: _types_of(each.adapter))
        else:
            self._adapter, types = None, TEXT
        self._is_object = isinstance(types, dict)
        self._fields = types if isinstance(types, dict) else {"answer": types}
        self._explode = explode
        self._element_is_object = False
        if explode is not None:
            self._explode_field(explode)
        if "error" in self._fields:
            raise OptionsError("the answer has a field named 'error', which is the column for failures: rename it")
        self._details = _DETAILS if details else {}
        if clashes := [name for name in self._fields if name in self._details]:
            raise OptionsError(f"the answer has a field named {clashes[0]!r}, which details adds too: rename it")
        kinds = self._fields | {"error": TEXT} | self._details
        self._kinds = list(kinds.values())
        self.names = [prefix + name for name in kinds]
        self.schema = pyarrow.schema(zip(self.names, [each.arrow for each in kinds.values()], strict=True))

    def _explode_field(self, name: str) -> None:
        lists = {each: kind.element for each, kind in self._fields.items() if kind.element}
        require(isinstance(name, str) and name in lists, "explode", f"one of the answer's lists, {[*lists]}", name)
        self._element_is_object = bool(lists[name].fields)
        inner = lists[name].fields or {name: lists[name]}
        if clashes := [each for each in inner if each != name and each in self._fields]:
            raise OptionsError(
                f"the answer and the elements of {name!r} both have a field named {' and '.join(map(repr, clashes))}, "
                "and each needs a column: rename one"
            )
        groups = [inner if each == name else {each: kind} for each, kind in self._fields.items()]
        self._fields = {each: kind for group in groups for each, kind in group.items()}

    def check_free(self, names: Iterable[object]) -> None:
        """Refuse a table that already has one of these columns."""
        if taken := [name for name in names if name in self.names]:
            raise OptionsError(
                f"the table already has a column named {' and '.join(map(repr, taken))}: "
                'rename it, or give the new columns a prefix, such as prefix="ai_"'
            )

    def rows(self, result: Result[Any], to_cell: ToCell = ColumnType.value) -> NewRows:
        """Give a result's new cells, by default as `table` takes them. That is one row, unless a list is exploded."""
        if isinstance(result, Err):
            return [self.failure(result.error)]
        data = result.response
        if self._adapter:
            data = self._adapter.dump_python(data, mode="json", by_alias=False)
        fields = dict(data or {}) if self._is_object else {"answer": data}
        if self._explode is None:
            return [self._cells(fields, to_cell)]
        elements = fields.pop(self._explode, None) or [None]
        inner = [(each or {}) if self._element_is_object else {self._explode: each} for each in elements]
        return [self._cells(each | fields, to_cell) for each in inner]

    def _cells(self, fields: Json, to_cell: ToCell) -> Cells:
        """Convert one row. An answer that its column cannot hold is that row's error."""
        cells = []
        for name, kind in self._fields.items():
            try:
                cells.append(None if (value := fields.get(name)) is None else to_cell(kind, value))
            except (ValueError, TypeError, ArithmeticError) as error:
                return self.failure(
                    ParseError(f"{name} is {fields[name]!r:.200}, which its column cannot hold: {error}")
                )
        return [*cells, None, *[None] * len(self._details)]

    def with_details(self, rows: NewRows, done: Extracted[Any, Any], to_cell: ToCell) -> NewRows:
        """Fill in the details, if there are such columns. Only the first of exploded rows has the cost, so it sums."""
        if not self._details:
            return rows
        final, cost, sure = done.result.final, done.cost, confidence(done.result)

        def details(is_first: bool) -> Cells:
            facts = final and final.model, None if cost is None else float(cost) * is_first, sure and sure.overall
            pairs = zip(self._details.values(), facts, strict=True)
            return [None if fact is None else to_cell(kind, fact) for kind, fact in pairs]

        return [[*cells[: -len(self._details)], *details(place == 0)] for place, cells in enumerate(rows)]

    def has_failed(self, cells: Cells) -> bool:
        return cells[len(self._fields)] is not None

    def failure(self, error: BaseException) -> Cells:
        return [
            *[None] * len(self._fields),
            well_formed(f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]),
            *[None] * len(self._details),
        ]

    def fitted_schema(self, rows: Iterable[Cells]) -> Any:
        """Give the schema for just these rows. They are read only if some decimal declares no places."""
        types = [FittedType(each) for each in self._kinds]
        if any(each.depends_on_cells for each in types):
            for cells in rows:
                for each, cell in zip(types, cells, strict=True):
                    each.add(cell)
        return pyarrow.schema(zip(self.names, [each.arrow for each in types], strict=True))

    def table(self, rows: Iterable[Cells], schema: Any) -> Any:
        """Make a `pyarrow.Table` of these columns alone."""
        columns = list(zip(*rows, strict=True)) or [()] * len(self.names)
        arrays = [pyarrow.array(cells, field.type) for cells, field in zip(columns, schema, strict=True)]
        return pyarrow.Table.from_arrays(arrays, schema=schema)

    def append_to(self, table: Any, rows: Iterable[Cells], schema: Any) -> Any:
        """Give an Arrow table or batch with these columns after its own."""
        for field, column in zip(schema, self.table(rows, schema).columns, strict=True):
            table = table.append_column(field, column if isinstance(table, pyarrow.Table) else column.combine_chunks())
        return table


def _types_of(adapter: TypeAdapter[Any]) -> dict[str, ColumnType] | ColumnType:
    return top_level_types(adapter.json_schema(mode="serialization", by_alias=False, schema_generator=_MarkingDecimals))


class _MarkingDecimals(GenerateJsonSchema):
    """Marks decimals in a schema, where they would otherwise be strings like any other."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def decimal_schema(self, schema: DecimalSchema) -> Json:
        return {"type": "string", "format": "decimal", DECLARED_PLACES: schema.get("decimal_places")}
