"""Reads fields of JSON from a browser, which may have any shape."""

from typing import TypeVar

from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import Json, dumps, loads

T = TypeVar("T")

_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}


def malformed(why: str) -> ParseError:
    return ParseError(f"cannot read the UI messages: {why}")


def as_json(value: object) -> object:
    """Give a copy that has only JSON's types, bounded depth and well-formed text."""
    try:
        return loads(dumps(value))
    except (TypeError, ValueError, RecursionError):
        raise malformed("they are not JSON data, or are nested too deep") from None


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise malformed(f"{what} must be {_NAMES[kind]}")
    return value


def string(holder: Json, name: str) -> str:
    return expect(holder.get(name), str, f'"{name}"')


def optional_string(holder: Json, name: str) -> str | None:
    return None if holder.get(name) is None else string(holder, name)


def parts_in(value: object) -> list[Json]:
    """Check that the value is a list of objects, each with a `type`."""
    parts = expect(value, list, '"parts"')
    for part in parts:
        string(expect(part, dict, "a part"), "type")
    return parts
