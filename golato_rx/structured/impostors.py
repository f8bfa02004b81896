"""JSON that can validate as an answer and yet is none: the schema said back, and a tool call."""

from typing import Any

from golato_rx.structured.prose import LEAKED_CALL
from golato_rx.tools.leaks import ARGUMENT_KEYS, names_in_json
from golato_rx.tools.shape import Shape
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import Json

_KEYWORDS = {"type", "title", "description", "required", "additionalProperties", "$defs", "$schema"}
_TELLING_KEYS = {"properties", "additionalProperties", "function", *ARGUMENT_KEYS}


def refuse_impostor(data: Any, shape: Shape, schema: Json) -> None:
    """Raise for a schema or a tool call. Each would pass for a type with fields such as `name`, `type` or `title`."""
    if isinstance(data, list) and data:
        data, options = data[0], [inner for each in shape.options for inner in next(each.items()).options]
    else:
        options = shape.options
    if not isinstance(data, dict) or _TELLING_KEYS.isdisjoint(data):
        return
    fields = {name for each in options for name in each.fields}
    is_passed_over = bool(fields) and not fields & data.keys() & _TELLING_KEYS
    if data == schema or (is_passed_over and _shows_fields(data, fields)):
        raise ParseError("the answer is the schema, or is laid out like it: write only the fields and their values")
    if is_passed_over and _is_call(data):
        raise ParseError(LEAKED_CALL)


def is_schema_or_call(data: Json) -> bool:
    is_schema = data.get("type") in ("object", "array") and isinstance(data.get("properties", data.get("items")), dict)
    return is_schema or _is_call(data)


def _shows_fields(data: Json, fields: set[str]) -> bool:
    """Whether the fields are under `properties`, with no true answer written beside them."""
    inside = data.get("properties")
    return isinstance(inside, dict) and not fields.isdisjoint(inside) and fields & data.keys() <= _KEYWORDS


def _is_call(data: Json) -> bool:
    arguments = (data.get(key) for key in ("function", *ARGUMENT_KEYS))
    return bool(names_in_json(data)) and any(isinstance(each, dict) or str(each).startswith("{") for each in arguments)
