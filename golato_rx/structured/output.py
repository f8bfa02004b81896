"""An answer's type: its validator and its JSON schema, derived once."""

import functools
import json
import re
from typing import Any

from golato_rx.structured.json_schema import checker_of, with_references
from golato_rx.structured.quote import holds_quote
from golato_rx.tools.shape import Shape, referred
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.memo import Memoized
from golato_rx.values.schema import schema_of

WRAPPER_KEY = "value"
_CACHED_TYPES = 512
_DATE_FORMAT = re.compile(r"'format': '(?:date|time|date-time)'")
_AT_ROOT = ("$defs", "definitions", "$schema", "$id")


class Output(Memoized):
    """The type that an answer must have, with all that is derived from it.

    `schema` always has an object at its root: any other type is wrapped as `{"value": ...}`. `shape` is that of the
    type itself. A type has an `adapter`, and a JSON Schema has `check_data` instead.
    """

    def __init__(self, output: Any) -> None:
        self.type = output
        if isinstance(output, dict) and "properties" in output and "type" not in output:
            output = {"type": "object"} | output  # Or else any list or number would be valid.
        self.check_data = checker_of(output) if isinstance(output, dict) else None
        whole: Json = output if self.check_data else self._adapt(output)
        self.shape = Shape(whole)
        self.has_optional_object = _has_optional_object(whole)
        self.has_quote = not self.check_data and holds_quote(self.adapter.core_schema)
        self.has_dates = not self.check_data and bool(_DATE_FORMAT.search(repr(whole)))
        shared = {key: whole[key] for key in _AT_ROOT if key in whole}
        schema = {key: each for key, each in whole.items() if key not in shared}
        if "type" not in schema and schema.get("$ref", "").startswith("#/"):  # A recursive type.
            schema = target if isinstance(target := referred(whole, schema["$ref"]), dict) else schema
        self.is_list = schema.get("type") == "array"
        self.is_wrapped = schema.get("type") != "object"
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", schema.get("title") or "answer")[:64]
        self.schema: Json = schema | shared
        if self.is_wrapped:
            wrapper = {"type": "object", "properties": {WRAPPER_KEY: schema}, "required": [WRAPPER_KEY]}
            self.schema = with_references(wrapper | shared, _into_wrapper)

    def _adapt(self, output: Any) -> Json:
        from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(output)
            return schema_of(self.adapter)
        except (PydanticUserError, PydanticUndefinedAnnotation, TypeError, SyntaxError) as error:
            raise OptionsError(
                f"output must be a type that pydantic can read from JSON, not {output!r}: {error}"
            ) from error

    def is_wrapper(self, data: object) -> bool:
        """Whether the answer is inside this object. A model that saw no schema may wrap a list under any one key.

        A list under `enum` is no answer: it is the schema's own, said back.
        """
        if not (self.is_wrapped and isinstance(data, dict) and len(data) == 1):
            return False
        return WRAPPER_KEY in data or (self.is_list and "enum" not in data)


def _has_optional_object(node: Any) -> bool:
    if isinstance(node, dict):
        return bool(node.get("properties") and not node.get("required")) or _has_optional_object([*node.values()])
    return isinstance(node, list) and any(map(_has_optional_object, node))


def _into_wrapper(reference: str) -> str:
    moves = re.match(r"#(?:\Z|/(?!\$defs/|definitions/))", reference)
    return f"#/properties/{WRAPPER_KEY}{reference[1:]}" if moves else reference


def output_for(output: Any) -> Output:
    if isinstance(output, dict):
        try:
            text = json.dumps(output, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise OptionsError(f"a dict as output must be a JSON Schema: {error}") from None
        return _from_text(text)
    try:
        hash(output)
    except TypeError:
        return Output(output)
    return _cached(output, "" if isinstance(output, type) else repr(output))


@functools.lru_cache(_CACHED_TYPES)
def _from_text(schema: str) -> Output:
    return Output(json.loads(schema))


@functools.lru_cache(_CACHED_TYPES)
def _cached(output: Any, spelling: str) -> Output:
    """Cache by `spelling` too, since `A | B` and `B | A` compare equal yet validate differently."""
    return Output(output)
