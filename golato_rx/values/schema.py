"""What tools and structured answers both need from pydantic, which is imported only once one is used."""

import functools
from typing import TYPE_CHECKING, Any

from pydantic_core import ValidationError

from golato_rx.values.jsontext import Json

if TYPE_CHECKING:
    from pydantic.json_schema import GenerateJsonSchema

_FAULTS_SHOWN = 10


def schema_of(type_or_adapter: Any) -> Json:
    from pydantic import TypeAdapter

    adapter = type_or_adapter if isinstance(type_or_adapter, TypeAdapter) else TypeAdapter(type_or_adapter)
    return adapter.json_schema(schema_generator=_untitled_fields())


@functools.cache
def _untitled_fields() -> "type[GenerateJsonSchema]":
    from pydantic.json_schema import GenerateJsonSchema

    class UntitledFields(GenerateJsonSchema):
        """A schema generator that leaves out the titles of fields, which repeat their names and only cost tokens."""

        ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

        def field_title_should_be_set(self, schema: object) -> bool:
            return False

    return UntitledFields


def describe_faults(error: ValidationError) -> str:
    """Describe a validation error in one line that a model or a person can act on."""
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    lines = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ") for fault in faults]
    more = f" (and {len(lines) - _FAULTS_SHOWN} more)" if len(lines) > _FAULTS_SHOWN else ""
    return "; ".join(lines[:_FAULTS_SHOWN]) + more
