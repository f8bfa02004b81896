"""An answer's type: its validator and its JSON schema, derived once."""

import functools
import re
from typing import Any

from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.memo import Memoized
from golato_rx.values.schema import schema_of

WRAPPER_KEY = "value"
_CACHED_TYPES = 512


class Output(Memoized):
    """`schema` always has an object at its root: any other type is wrapped as `{"value": ...}`."""

    def __init__(self, output: Any) -> None:
        from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

        self.type = output
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(output)
            schema = schema_of(self.adapter)
        except (PydanticUserError, PydanticUndefinedAnnotation, TypeError, SyntaxError) as error:
            raise OptionsError(
                f"output must be a type that pydantic can read from JSON, not {output!r}: {error}"
            ) from error
        shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        if "$ref" in schema:  # A recursive type.
            schema = shared["$defs"][schema["$ref"].rpartition("/")[2]]
        self.is_list = schema.get("type") == "array"
        self.is_label = "enum" in schema or "const" in schema
        self.is_wrapped = schema.get("type") != "object"
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", schema.get("title", "answer"))[:64]
        if self.is_wrapped:
            schema = {"type": "object", "properties": {WRAPPER_KEY: schema}, "required": [WRAPPER_KEY]}
        self.schema: Json = schema | shared

    def is_wrapper(self, data: object) -> bool:
        """A model that saw no schema may wrap a list under any one key."""
        return self.is_wrapped and isinstance(data, dict) and len(data) == 1 and (self.is_list or WRAPPER_KEY in data)


def output_for(output: Any) -> Output:
    try:
        hash(output)
    except TypeError:
        return Output(output)
    return _cached(output, repr(output))


@functools.lru_cache(_CACHED_TYPES)
def _cached(output: Any, spelling: str) -> Output:
    """`spelling` tells apart types that compare equal yet validate differently, such as `A | B` and `B | A`."""
    return Output(output)
