"""What a JSON schema allows at one place, as far as tidying must know. In doubt a shape allows more, never less."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from golato_rx.values.jsontext import WRONG_SHAPE, Json

_TYPES: dict[str, set[type]] = {
    "null": {type(None)},
    "boolean": {bool},
    "integer": {int, float},  # 1.0 is an integer too.
    "number": {int, float},
    "string": {str},
    "array": {list},
    "object": {dict},
}
_EVERY_TYPE = {each for types in _TYPES.values() for each in types}
_NEVER_BLANK = re.compile(r"date|time|date-time|duration|uuid\d?|email|hostname|ip\w+|uri")
_MOST_OPTIONS = 1_000


class Shape:
    """One schema within `root`. The shapes inside it are built on first use, so a recursive schema ends."""

    def __init__(self, schema: object, root: Json | None = None, known: "dict[int, Shape] | None" = None) -> None:
        self._schema = schema
        self._node: Json = schema if isinstance(schema, dict) else {}
        self._root = self._node if root is None else root
        self._known = {} if known is None else known

    def _inner(self, schema: object) -> "Shape":
        if id(schema) not in self._known:
            self._known[id(schema)] = Shape(schema, self._root, self._known)
        return self._known[id(schema)]

    def _get(self, keyword: str, kind: type) -> Any:
        """Read a keyword only if its value has the expected type, since servers send anything in any place."""
        value = self._node.get(keyword)
        return value if isinstance(value, kind) else kind()

    @cached_property
    def options(self) -> "list[Shape]":
        """The alternatives, each free of references and combinators. The other properties describe one of these."""
        try:
            return [Shape(each, self._root, self._known) for each in self._flattened(self._node, ())]
        except WRONG_SHAPE:
            return [Shape({})]

    def _flattened(self, node: object, references: tuple[str, ...]) -> list[Json]:
        if not isinstance(node, dict):
            return [{}]
        factors = [self._flattened(each, references) for each in node.get("allOf", ())]
        for keyword in node.keys() & {"anyOf", "oneOf"}:
            factors.append([option for each in node[keyword] for option in self._flattened(each, references)])
        if (reference := node.get("$ref")) and reference not in references:
            factors.append(self._flattened(referred(self._root, reference), (*references, reference)))
        options = [node]
        for factor in factors:
            options = [_both(first, second) for first in options for second in factor]
            if len(options) > _MOST_OPTIONS:
                raise ValueError("too many alternatives")
        return options

    @cached_property
    def types(self) -> set[type]:
        names = self._get("type", list) or [self._get("type", str)]
        types = {each for name in names for each in _TYPES.get(str(name), _EVERY_TYPE)}
        return types | {type(None)} if self._node.get("nullable") else types

    @cached_property
    def labels(self) -> list[Any]:
        """The only values that the schema allows, if it lists them."""
        labels = [self._node["const"]] if "const" in self._node else self._get("enum", list)
        return [*labels, None] if labels and self._node.get("nullable") else labels

    @cached_property
    def free_types(self) -> set[type]:
        """The scalar types of which some option takes any value, blank text aside."""
        return {each for option in self.options if not option.labels for each in option.types} - {list, dict}

    @cached_property
    def takes_blank(self) -> bool:
        try:
            pattern_fits = re.search(self._get("pattern", str), "")
        except re.error:
            return True
        return bool(pattern_fits and not self._get("minLength", int) and not self.has_format)

    @cached_property
    def has_format(self) -> bool:
        """Whether its text is a date, an address or the like."""
        return bool(_NEVER_BLANK.fullmatch(self._get("format", str)))

    @cached_property
    def fields(self) -> "dict[str, Shape]":
        return {name: self._inner(each) for name, each in self._get("properties", dict).items()}

    @cached_property
    def required(self) -> set[str]:
        return set(map(str, self._get("required", list)))

    @cached_property
    def is_open(self) -> bool:
        """Whether keys that are no fields are asked for, and not merely passed over."""
        asked = self._node.get("additionalProperties", False) is not False or "patternProperties" in self._node
        return asked or not self.fields

    @cached_property
    def keys(self) -> "Shape":
        return self._inner(self._node.get("propertyNames"))

    def field(self, name: str) -> "Shape":
        if name in self.fields:
            return self.fields[name]
        return self._inner(None if "patternProperties" in self._node else self._node.get("additionalProperties"))

    def items(self) -> "Iterator[Shape]":
        """The shape of each position of an array, without end."""
        yield from map(self._inner, self._get("prefixItems", list) or self._get("items", list))
        rest = self._inner(self._node.get("items"))
        while True:
            yield rest


def referred(root: Json, reference: str) -> Any:
    """Give what a reference such as `#/$defs/Place` points to in `root`. Any other kind is a `LookupError`."""
    start, *steps = unquote(reference).split("/")
    if start != "#":
        raise LookupError(reference)
    node: Any = root
    for step in steps:
        node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    return node


def _both(first: Json, second: Json) -> Json:
    both = {**first, **second}
    if "properties" in first and "properties" in second:
        both["properties"] = {**first["properties"], **second["properties"]}
    if "required" in first and "required" in second:
        both["required"] = [*first["required"], *second["required"]]
    return both
