"""From a JSON Schema to the Arrow type that holds its values. What Arrow has no one type for is held as text."""

import decimal
import functools
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.tools.shape import referred
from golato_rx.values.jsontext import Json, dumps

DECLARED_PLACES = "x-decimal-places"  # The keyword under which a schema has a field's `decimal_places`.
_DECIMAL_DIGITS, _MOST_UNDECLARED_PLACES = 38, 18
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class ColumnType(NamedTuple):
    """The type of a column.

    `convert` turns JSON data into what pyarrow takes for `arrow`, or raises `ValueError` if that cannot hold it. A list
    has the type of its `element`, and an object has those of its `fields`.
    """

    arrow: Any
    convert: Callable[[Any], Any]
    element: "ColumnType | None" = None
    fields: "dict[str, ColumnType] | None" = None

    def value(self, data: Any) -> Any:
        return None if data is None else self.convert(data)


def _json_text(data: object) -> str:
    return dumps(data).decode()


def _integer(data: float) -> int:
    if not -(2**63) <= int(data) < 2**63:
        raise ValueError("it needs more than 64 bits")
    return int(data)


def _decimal(arrow: Any, text: str) -> decimal.Decimal:
    value = decimal.Decimal(text)
    if not value.is_finite():
        raise ValueError("it is not finite")
    pyarrow.scalar(value, arrow)  # Raises if a digit would be lost.
    return decimal.Decimal(format(value, "f")) if value else decimal.Decimal(0)  # 1e3 is saved as 1000.


def _decimal_type(places: int) -> ColumnType:
    arrow = pyarrow.decimal128(_DECIMAL_DIGITS, places)
    return ColumnType(arrow, functools.partial(_decimal, arrow))


def _instant(text: str) -> datetime:
    value = datetime.fromisoformat(text.upper())
    return value if value.tzinfo else value.replace(tzinfo=UTC)


TEXT = ColumnType(pyarrow.string(), lambda data: data if isinstance(data, str) else _json_text(data))
_JSON_TEXT = ColumnType(pyarrow.string(), _json_text)
ANY_DECIMAL = _decimal_type(_MOST_UNDECLARED_PLACES)  # `decimal_places.py` narrows it once the answers are known.
_SCALARS = {
    "string": TEXT,
    "boolean": ColumnType(pyarrow.bool_(), bool),
    "integer": ColumnType(pyarrow.int64(), _integer),
    "number": ColumnType(pyarrow.float64(), float),
}
_STRING_FORMATS = {
    "date": ColumnType(pyarrow.date32(), date.fromisoformat),
    "date-time": ColumnType(pyarrow.timestamp("us", "UTC"), _instant),
    "decimal": ANY_DECIMAL,
}


def top_level_types(root: Json) -> dict[str, ColumnType] | ColumnType:
    """Give a type for each field of an object, or else the one type of the whole value."""
    reader = _SchemaReader(root)
    return reader.fields(root, ()) or reader.type_of(root, ())


class _SchemaReader:
    """Derives column types from one schema.

    Each method's `inside` holds the schemas that enclose the one being read, since Arrow has no recursive types.
    """

    def __init__(self, root: Json) -> None:
        self._root = root

    def type_of(self, schema: Any, inside: tuple[Json, ...]) -> ColumnType:
        choices = self._choices(schema)
        if any(choice in inside for choice in choices):
            return _JSON_TEXT
        types = [self._type_of_one(choice, inside) for choice in choices]
        arrow_types = {each.arrow for each in types}
        if not types or _JSON_TEXT in types:
            return _JSON_TEXT
        if len(arrow_types) == 1:
            return types[0]
        if all(map(pyarrow.types.is_decimal, arrow_types)):
            return ANY_DECIMAL
        if arrow_types == {pyarrow.int64(), pyarrow.float64()}:
            return _SCALARS["number"]
        return _JSON_TEXT if any(map(pyarrow.types.is_nested, arrow_types)) else TEXT

    def fields(self, schema: Any, inside: tuple[Json, ...]) -> dict[str, ColumnType]:
        """Give an object's fields, or all those of a union of objects. There are none if it may be something else."""
        choices = self._choices(schema)
        if not all(choice.get("properties") for choice in choices):
            return {}
        schemas: dict[str, list[Any]] = {}
        for choice in choices:
            for name, each in choice["properties"].items():
                schemas.setdefault(name, []).append(each)
        return {name: self.type_of({"anyOf": each}, (*inside, *choices)) for name, each in schemas.items()}

    def _type_of_one(self, schema: Json, inside: tuple[Json, ...]) -> ColumnType:
        kind = schema.get("type", "object")
        if kind == "string" and schema.get(DECLARED_PLACES) in range(_DECIMAL_DIGITS):
            return _decimal_type(schema[DECLARED_PLACES])
        if kind == "string":
            return _STRING_FORMATS.get(schema.get("format", ""), TEXT)
        if kind == "array":
            places = [*schema.get("prefixItems", ())]
            if "items" in schema or schema.get("maxItems") != len(places):
                places.append(schema.get("items"))
            item = self.type_of({"anyOf": places}, (*inside, schema))
            return ColumnType(pyarrow.list_(item.arrow), lambda data: [item.value(each) for each in data], item)
        if kind == "object" and not schema.get("additionalProperties") and (fields := self.fields(schema, inside)):
            return ColumnType(
                pyarrow.struct({name: each.arrow for name, each in fields.items()}),
                lambda data: {name: each.value(data.get(name)) for name, each in fields.items()},
                fields=fields,
            )
        return _SCALARS.get(kind, _JSON_TEXT)

    def _choices(self, schema: Any, followed: tuple[str, ...] = ()) -> list[Json]:
        """Give the plain schemas of which a value that is not null matches one. An empty one allows anything."""
        if not isinstance(schema, dict):
            return [] if schema is False else [{}]
        if "$ref" in schema or "allOf" in schema:
            parts = [choice for part in schema.get("allOf", ()) for choice in self._choices(part, followed)]
            if (pointer := schema.get("$ref")) and pointer not in followed:
                parts += self._choices(referred(self._root, pointer), (*followed, pointer))
            if (len(parts) > 1 and "allOf" in schema) or "properties" in schema:
                return [_merged([*parts, schema])]
            return parts
        is_vague = "properties" not in schema and schema.get("type", "object") == "object"
        if is_vague and (union := schema.get("anyOf") or schema.get("oneOf")):
            return [choice for each in union for choice in self._choices(each, followed)]
        values = [schema["const"]] if "const" in schema else schema.get("enum", ())
        kinds = schema.get("type") or list(dict.fromkeys(_JSON_TYPES.get(type(each), "null") for each in values))
        if isinstance(kinds, list) and kinds:
            return [{**schema, "type": kind} for kind in kinds if kind != "null"]
        return [] if kinds == "null" else [schema]


def _merged(parts: list[Json]) -> Json:
    return {"properties": {name: each for part in parts for name, each in part.get("properties", {}).items()}}
