"""JSON schemas as each provider takes them.

A keyword that a dialect lacks moves into the description, where the model still reads it, and `parse` enforces it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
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
_DEFINITION = re.compile(r"#/\$defs/[^/]+")
_OPENAI_MAX_DEPTH, _OPENAI_MAX_PROPERTIES, _OPENAI_MAX_ENUM_VALUES = 10, 5_000, 1_000
_OPENAI_MAX_CHARACTERS, _OPENAI_LARGE_ENUM, _OPENAI_MAX_CHARACTERS_IN_LARGE_ENUM = 120_000, 250, 15_000
_ANTHROPIC_MAX_OPTIONAL, _ANTHROPIC_MAX_UNIONS = 24, 16


class _Inexpressible(Exception):
    """Raised where adapting the schema would change which answers it allows."""


def openai_strict(schema: Json, without: frozenset[str] = frozenset()) -> Json | None:
    """Give the schema for `strict: true`, or `None` if that mode cannot hold it.

    `without` has the keywords that a service which imitates OpenAI does not take.
    """

    def adapt(node: Json) -> Json:
        _require_closed(node)
        dropped = {"pattern"} if _LOOKAROUND.search(node.get("pattern", "")) else set()
        node = _keep(node, _OPENAI - dropped - without)
        if "properties" in node:
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return node

    def unavoidable_children(node: Json) -> Iterator[Json]:
        """Yield what a value must hold. Every property becomes required, so only a list or a union ends a recursion."""
        yield from node.get("properties", {}).values()
        yield from node["anyOf"] if len(node.get("anyOf", ())) == 1 else ()

    if (adapted := _adapted(schema, adapt)) is None:
        return None
    nodes = list(_nodes(adapted))
    fits = (
        sum(len(node.get("properties", ())) for node in nodes) <= _OPENAI_MAX_PROPERTIES
        and sum(len(node.get("enum", ())) for node in nodes) <= _OPENAI_MAX_ENUM_VALUES
        and _has_short_strings(nodes)
        and "anyOf" not in adapted
        and _depth(adapted, adapted, {}) <= _OPENAI_MAX_DEPTH
    )
    return adapted if fits and not _recurses(adapted, unavoidable_children) else None


def anthropic_strict(schema: Json) -> Json | None:
    """Give the schema for `output_config.format`, or `None` if it is recursive, open or too large for it."""

    def adapt(node: Json) -> Json:
        _require_closed(node)
        node = _keep(node, _ANTHROPIC - ({"minItems"} if node.get("minItems", 0) > 1 else set()))
        return node | {"additionalProperties": False} if "properties" in node else node

    if (adapted := _adapted(schema, adapt)) is None:
        return None
    nodes = list(_nodes(adapted))
    optional = sum(len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes)
    unions = sum("anyOf" in node or len(_types(node)) > 1 for node in nodes)
    fits = optional <= _ANTHROPIC_MAX_OPTIONAL and unions <= _ANTHROPIC_MAX_UNIONS
    return adapted if fits and not _recurses(adapted, _children) else None


def gemini(schema: Json) -> Json | None:
    """Give the schema for an answer or a tool's parameters, or `None` if it recurses through a required property."""

    def adapt(node: Json) -> Json:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        is_plain = all(type(value) in (str, int, float) for value in node.get("enum", ()))
        return _keep(node, _GEMINI if is_plain else _GEMINI - {"enum"})

    def required_children(node: Json) -> Iterator[Json]:
        required = {name: each for name, each in node.get("properties", {}).items() if name in node.get("required", ())}
        return _children(node | {"properties": required})

    adapted = _adapted(schema, adapt)
    return None if adapted is None or _recurses(adapted, required_children) else adapted


def _has_short_strings(nodes: list[Json]) -> bool:
    def length(values: Iterable[object]) -> int:
        return sum(len(each) for each in values if isinstance(each, str))

    enums = [node["enum"] for node in nodes if "enum" in node]
    names = ([*node.get("properties", ()), *node.get("$defs", ()), node.get("const")] for node in nodes)
    return sum(map(length, [*enums, *names])) <= _OPENAI_MAX_CHARACTERS and all(
        len(each) <= _OPENAI_LARGE_ENUM or length(each) <= _OPENAI_MAX_CHARACTERS_IN_LARGE_ENUM for each in enums
    )


def _types(node: Json) -> list[str]:
    types = node.get("type", [])
    return types if isinstance(types, list) else [types]


def _require_closed(node: Json) -> None:
    """Refuse what strict modes cannot say: "any value", "any keys" and "a different type at each position"."""
    is_open = "object" in _types(node) and ("properties" not in node or node.get("additionalProperties"))
    is_untyped = not node.keys() & {"type", "anyOf", "$ref", "enum", "const"}
    if is_open or is_untyped or ("array" in _types(node) and not node.get("items")) or "prefixItems" in node:
        raise _Inexpressible


def _keep(node: Json, keywords: set[str]) -> Json:
    if str(node.get("format")) not in _FORMATS:
        keywords = keywords - {"format"}
    kept = {key: value for key, value in node.items() if key in keywords}
    if unsaid := {key: value for key, value in node.items() if key not in kept and key not in _NOT_WORTH_SAYING}:
        kept["description"] = f"{kept.get('description', '')} {dumps(unsaid).decode()}".strip()
    if "$ref" in kept and len(kept) > 1:  # No dialect lets a reference have siblings.
        kept["anyOf"] = [{"$ref": kept.pop("$ref")}]
    return kept


def _adapted(schema: Json, adapt: Callable[[Json], Json]) -> Json | None:
    """Call `adapt`, or give `None` if it cannot cope, as with a hand-written schema that pydantic would never write."""

    def visit(node: Any) -> Json:
        node = {} if node is True else node
        if not isinstance(node, dict) or "allOf" in node or node.keys() >= {"anyOf", "oneOf"}:
            raise _Inexpressible
        if "$ref" in node and not _DEFINITION.fullmatch(node["$ref"]):
            raise _Inexpressible
        copy = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
        for key in copy.keys() & {"properties", "$defs"}:
            copy[key] = {name: visit(each) for name, each in copy[key].items()}
        for key in copy.keys() & {"anyOf", "prefixItems"}:
            copy[key] = [visit(each) for each in copy[key]]
        for key in copy.keys() & {"items", "additionalProperties"}:
            copy[key] = copy[key] if isinstance(copy[key], bool) else visit(copy[key])
        if not isinstance(copy.get("required", []), list):
            raise _Inexpressible
        return adapt(copy)

    try:
        return visit(schema)
    except (_Inexpressible, AttributeError, TypeError):
        return None


def _children(node: Json) -> Iterator[Json]:
    yield from node.get("properties", {}).values()
    for key in ("anyOf", "prefixItems"):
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
