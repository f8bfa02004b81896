"""A JSON Schema as an output type. Nothing is ever fetched for it."""

import itertools
from collections.abc import Callable
from typing import Any

from golato_rx.tools.shape import referred
from golato_rx.values.errors import OptionsError, ParseError
from golato_rx.values.extras import needs_extra
from golato_rx.values.jsontext import WRONG_SHAPE, Json

_DATA = {"const", "enum", "default", "examples"}
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef"}
_FAULTS_SHOWN = 10
_FAULT_LENGTH = 300


def checker_of(schema: Json) -> Callable[[Any], None]:
    """Make a function that raises `ParseError` for data that the schema refuses."""
    with needs_extra("jsonschema"):
        import jsonschema
        import referencing

    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise OptionsError(f"output is no valid JSON Schema: {error.message} (at {error.json_path})") from None
    if schema and not schema.keys() & kind.VALIDATORS.keys():
        raise OptionsError(f"output has no JSON Schema keyword, so it would allow any answer: its keys are {[*schema]}")
    with_references(schema, lambda reference: _checked(schema, reference))
    validator = kind(schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)

    def check(data: Any) -> None:
        if faults := list(itertools.islice(validator.iter_errors(data), _FAULTS_SHOWN)):
            # A message begins with the value, which may be long, and ends with what is wrong.
            lines = (f"{'.'.join(map(str, each.path))}: {each.message[-_FAULT_LENGTH:]}" for each in faults)
            raise ParseError(f"the answer is invalid: {'; '.join(line.removeprefix(': ') for line in lines)}")

    return check


def _checked(schema: Json, reference: str) -> str:
    if not reference.startswith("#"):
        raise OptionsError(f"output has the remote $ref {reference!r}, which is never fetched: copy it into $defs")
    try:
        if reference.startswith("#/"):
            referred(schema, reference)
    except WRONG_SHAPE:
        raise OptionsError(f"output has the $ref {reference!r}, which points to nothing") from None
    return reference


def with_references(node: Any, change: Callable[[str], str]) -> Any:
    """Copy a schema, with `change` made to each reference."""
    if isinstance(node, list):
        return [with_references(each, change) for each in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _REFERENCES and isinstance(value, str):
            copy[key] = change(value)
        elif key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: with_references(each, change) for name, each in value.items()}
        elif key not in _DATA:
            copy[key] = with_references(value, change)
    return copy
