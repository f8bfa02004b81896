"""Mends a tool's schema, from an MCP server or written by hand, into a form that every provider takes.

One schema that a provider refuses fails the whole request. A schema that needs no mending is not changed.
"""

import re
from typing import Any

from golato_rx.tools.shape import referred
from golato_rx.values.jsontext import WRONG_SHAPE, Json, dumps, loads

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_COMBINATORS, "$ref", "not", "enum", "const")
_HOLD_ONE = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_HOLD_A_LIST = (*_COMBINATORS, "prefixItems")
_HOLD_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")} | {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_INTO_WHAT_MOVES = re.compile(r"#/(allOf|anyOf|oneOf)/|.*/items/\d")


def object_schema(schema: Json) -> Json | None:
    """Give the schema as a plain object with `properties`, or `None` if it describes something else."""
    fixer = _SchemaFixer(loads(dumps(schema)))
    root = fixer.mended(fixer.original)
    if "object" not in (_as_list(root.get("type")) or ["object"]):
        return None
    flat = {key: value for key, value in root.items() if key not in _NOT_AT_THE_ROOT}
    if len(flat) < len(root):
        flat["properties"], flat["required"] = fixer.fields(root)
        rule = dumps({key: root[key] for key in _NOT_AT_THE_ROOT if key in root}).decode()
        flat["description"] = f"{flat.get('description', '')} The object must also fit {rule}".lstrip()
    if fixer.moved:
        flat["$defs"] = flat.get("$defs", {}) | fixer.moved
    return {"type": "object", "properties": {}} | flat | {"type": "object"}


class _SchemaFixer:
    """Makes a mended copy of one schema, and keeps its references working."""

    def __init__(self, original: Json) -> None:
        self.original = original
        self.moved: Json = {}  # What is referred to in a place that mending takes away.
        self._fields: dict[str, tuple[Json, list[str]]] = {}

    def mended(self, given: Any) -> Json:
        if not isinstance(given, dict):  # A bare type's name, `true`, or `[]`, which is how PHP writes `{}`.
            given = {"not": {}} if given is False else {"type": given}
        node = {key: value for key, value in given.items() if value is not None or key in ("default", "const")}
        _mend_type(node)
        _mend_required(node)
        _mend_older_drafts(node)
        if "array" in _as_list(node.get("type")) and node.get("items", True) is True:
            node["items"] = {}
        for key in node.keys() & _HOLD_ONE:
            node[key] = self._child(node[key])
        for key in node.keys() & _HOLD_A_LIST:
            if children := [self._child(each) for each in _as_list(node[key])]:
                node[key] = children
            else:
                del node[key]
        for key in node.keys() & _HOLD_BY_NAME:
            named = node[key] if isinstance(node[key], dict) else {}
            node[key] = {name: self._child(each) for name, each in named.items()}
        if "$ref" in node:
            self._mend_reference(node)
        return node

    def _child(self, given: Any) -> Json | bool:
        return given if isinstance(given, bool) else self.mended(given)

    def _mend_reference(self, node: Json) -> None:
        reference = str(node["$ref"])
        if not reference.startswith("#/"):
            return
        if (target := self._target(reference)) is None:
            del node["$ref"]
        elif _INTO_WHAT_MOVES.match(reference):
            name = re.sub(r"\W", "_", reference[2:])
            node["$ref"] = f"#/$defs/{name}"
            if name not in self.moved:
                self.moved[name] = {}  # It may refer to itself.
                self.moved[name] = self.mended(target)

    def _target(self, reference: str) -> Any:
        try:
            return referred(self.original, reference)
        except WRONG_SHAPE:
            return None

    def fields(self, node: Json | bool) -> tuple[Json, list[str]]:
        """Give the properties that any branch has, and the names that every object must have."""
        if isinstance(node, bool):
            return {}, []
        parts = [(node.get("properties", {}), node.get("required", [])), *map(self.fields, node.get("allOf", ()))]
        if "$ref" in node:
            parts.append(self._referred_fields(str(node["$ref"])))
        parts += [_either(list(map(self.fields, node[key]))) for key in ("anyOf", "oneOf") if key in node]
        properties: Json = {}
        for named, _ in parts:
            for name, each in named.items():
                properties[name] = _both(properties.get(name, True), each)
        return properties, list(dict.fromkeys(name for _, required in parts for name in required))

    def _referred_fields(self, reference: str) -> tuple[Json, list[str]]:
        if reference not in self._fields:
            self._fields[reference] = {}, []  # It may refer to itself.
            if reference.startswith("#/"):
                target = self.moved.get(reference.removeprefix("#/$defs/")) or self._target(reference)
                self._fields[reference] = self.fields(self.mended(target))
        return self._fields[reference]


def _either(branches: list[tuple[Json, list[str]]]) -> tuple[Json, list[str]]:
    """Merge the fields of alternatives. A name stays required only if every branch requires it."""
    forms: dict[str, dict[bytes, Any]] = {}
    for named, _ in branches:
        for name, each in named.items():
            is_union = isinstance(each, dict) and each.keys() == {"anyOf"}
            forms.setdefault(name, {}).update((dumps(form), form) for form in (each["anyOf"] if is_union else [each]))
    properties = {
        name: {"anyOf": list(found.values())} if len(found) > 1 else next(iter(found.values()))
        for name, found in forms.items()
    }
    return properties, [name for name in branches[0][1] if all(name in required for _, required in branches)]


def _both(first: Any, second: Any) -> Any:
    """Merge two rules for one property. Where they overlap the first is kept, and the description has the other."""
    is_separate = isinstance(first, dict) and isinstance(second, dict) and first.keys().isdisjoint(second)
    return first | second if is_separate else second if first is True else first


def _mend_type(node: Json) -> None:
    """Turn Python's and Gemini's names for the types into JSON's. Any other name allows every value."""
    types = [_TYPES.get(str(each).lower()) for each in _as_list(node.get("type"))]
    if types and all(types):
        node["type"] = types if isinstance(node["type"], list) else types[0]
    else:
        node.pop("type", None)


def _mend_required(node: Json) -> None:
    """Move `required: true` on a property to the object's list."""
    named = node["properties"] if isinstance(node.get("properties"), dict) else {}
    names = [each for each in _as_list(node.get("required")) if isinstance(each, str)]
    names += [name for name, each in named.items() if isinstance(each, dict) and each.get("required") is True]
    if names or node.get("required") == []:
        node["required"] = list(dict.fromkeys(names))
    else:
        node.pop("required", None)


def _mend_older_drafts(node: Json) -> None:
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", {})
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
