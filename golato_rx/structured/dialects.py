"""JSON schemas as each provider takes them.

A keyword that a dialect lacks moves into the description, where the model still reads it, and `parse` enforces it.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from golato_rx.values.jsontext import Json, dumps

_STRUCTURE = {"type", "description", "enum", "anyOf", "$ref", "$defs", "properties", "required", "items"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
_OPENAI = _STRUCTURE | _BOUNDS | {"const", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "format"}
_ANTHROPIC = _STRUCTURE | {"const", "default", "format", "minItems"}
_GEMINI = _STRUCTURE | _BOUNDS | {"prefixItems", "additionalProperties", "format"}
_NOT_WORTH_SAYING = {"title", "discriminator", "$schema", "additionalProperties"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_OPENAI_MAX_DEPTH, _OPENAI_MAX_PROPERTIES = 10, 5_000
_ANTHROPIC_MAX_OPTIONAL, _ANTHROPIC_MAX_UNIONS = 24, 16


class _Inexpressible(Exception):
    """Adapting the schema would change which answers it allows."""


def openai_strict(schema: Json) -> Json | None:
    """The schema for `strict: true`, or `None` if that mode cannot hold it."""

    def adapt(node: Json) -> Json:
        _require_closed(node)
        dropped = {"pattern"} if _LOOKAROUND.search(node.get("pattern", "")) else set()
        node = _keep(node, _OPENAI - dropped)
        if node.get("type") == "object":
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return node

    properties = sum(len(node.get("properties", ())) for node in _nodes(schema))
    if properties > _OPENAI_MAX_PROPERTIES or _depth(schema, schema, {}) > _OPENAI_MAX_DEPTH:
        return None
    return _adapted(schema, adapt)


def anthropic_strict(schema: Json) -> Json | None:
    """The schema for `output_config.format`, or `None` if it is recursive, open or too large for it."""

    def adapt(node: Json) -> Json:
        _require_closed(node)
        node = _keep(node, _ANTHROPIC - ({"minItems"} if node.get("minItems", 0) > 1 else set()))
        return node | {"additionalProperties": False} if node.get("type") == "object" else node

    nodes = list(_nodes(schema))
    optional = sum(len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes)
    unions = sum("anyOf" in node or "oneOf" in node for node in nodes)
    if optional > _ANTHROPIC_MAX_OPTIONAL or unions > _ANTHROPIC_MAX_UNIONS or _recurses(schema, _children):
        return None
    return _adapted(schema, adapt)


def gemini(schema: Json) -> Json | None:
    """The schema for `responseJsonSchema`, or `None` if it recurses through a required property."""

    def adapt(node: Json) -> Json:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        return _keep(node, _GEMINI)

    def required_children(node: Json) -> Iterator[Json]:
        required = {name: node["properties"][name] for name in node.get("required", ())}
        return _children(node | {"properties": required})

    return None if _recurses(schema, required_children) else _adapted(schema, adapt)


def _require_closed(node: Json) -> None:
    """Strict modes cannot say "any value", "any keys" or "a different type at each position"."""
    is_mapping = node.get("type") == "object" and "properties" not in node
    is_untyped = not node.keys() & {"type", "anyOf", "$ref", "enum", "const"}
    if is_mapping or is_untyped or (node.get("type") == "array" and not node.get("items")) or "prefixItems" in node:
        raise _Inexpressible


def _keep(node: Json, keywords: set[str]) -> Json:
    if node.get("format") not in _FORMATS:
        keywords = keywords - {"format"}
    kept = {key: value for key, value in node.items() if key in keywords}
    if unsaid := {key: value for key, value in node.items() if key not in kept and key not in _NOT_WORTH_SAYING}:
        kept["description"] = f"{kept.get('description', '')} {dumps(unsaid).decode()}".strip()
    if "$ref" in kept and len(kept) > 1:  # No dialect lets a reference have siblings.
        kept["anyOf"] = [{"$ref": kept.pop("$ref")}]
    return kept


def _adapted(schema: Json, adapt: Callable[[Json], Json]) -> Json | None:
    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return [visit(each) for each in node]
        if not isinstance(node, dict):
            return node
        copy = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
        for key in copy.keys() & {"properties", "$defs"}:
            copy[key] = {name: visit(each) for name, each in copy[key].items()}
        for key in copy.keys() & {"anyOf", "items", "prefixItems", "additionalProperties"}:
            copy[key] = visit(copy[key])
        return adapt(copy)

    try:
        adapted: Json = visit(schema)
    except _Inexpressible:
        return None
    return adapted


def _children(node: Json) -> Iterator[Json]:
    yield from node.get("properties", {}).values()
    for key in ("anyOf", "oneOf", "prefixItems"):
        yield from node.get(key, ())
    yield from (node[key] for key in ("items", "additionalProperties") if isinstance(node.get(key), dict))


def _nodes(node: Json) -> Iterator[Json]:
    yield node
    for child in (*_children(node), *node.get("$defs", {}).values()):
        yield from _nodes(child)


def _target(root: Json, reference: str) -> Json:
    target: Json = root.get("$defs", {}).get(reference.rpartition("/")[2], {})
    return target


def _depth(root: Json, node: Json, known: dict[str, int]) -> int:
    if (reference := node.get("$ref")) is None:
        return ("properties" in node) + max((_depth(root, child, known) for child in _children(node)), default=0)
    if reference not in known:
        known[reference] = 0  # Recursion does not count.
        known[reference] = _depth(root, _target(root, reference), known)
    return known[reference]


def _recurses(root: Json, children: Callable[[Json], Iterator[Json]]) -> bool:
    is_open: dict[str, bool] = {}

    def visit(node: Json) -> bool:
        if (reference := node.get("$ref")) is None:
            return any(map(visit, children(node)))
        if reference not in is_open:
            is_open[reference] = True
            is_open[reference] = visit(_target(root, reference))
        return is_open[reference]

    return any(visit({"$ref": f"#/$defs/{name}"}) for name in root.get("$defs", ()))
