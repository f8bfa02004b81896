"""JSON in and out. Models can emit half a surrogate pair, which UTF-8 and pydantic's parser both refuse."""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, from_json, to_json

Json = dict[str, Any]
T = TypeVar("T")

WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError)  # What code raises on JSON that it did not expect.
MAX_ARGUMENT_DEPTH = 128
_PARSER_DEPTH = 200
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def loads(data: bytes | str) -> Any:
    """Parse JSON nested at most 200 deep, or raise `ValueError`. Lone surrogates are kept, so halves can be joined."""
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError:
        text = data if isinstance(data, str) else data.decode()
        from_json(_SURROGATE_ESCAPE.sub(r"\\u00", text), allow_inf_nan=False)  # Raises for any other fault.
        return json.loads(text)


def dumps(value: object) -> bytes:
    """Write compact JSON in UTF-8."""
    try:
        return to_json(value)
    except PydanticSerializationError:
        return dumps_mended(value)


def dumps_mended(value: object, default: Callable[[object], object] | None = None) -> bytes:
    """Write JSON for data that holds half a surrogate pair, which is slower than `dumps`."""
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=default)).encode()


def well_formed(text: str) -> str:
    """The text with split surrogate pairs joined, and lone halves replaced by U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def well_formed_data(value: T) -> T:
    """A copy of JSON data whose every string is `well_formed`."""
    copy: T = from_json(dumps(value))
    return copy


def without_half_pairs(text: str) -> str:
    """JSON text that any parser takes: one with an escaped half of a surrogate pair is written anew."""
    if _SURROGATE_ESCAPE.search(text):
        try:
            from_json(text)
        except ValueError:
            with contextlib.suppress(ValueError):
                return dumps(loads(text)).decode()
    return text


def read_arguments(text: str) -> Json | None:
    """Parse a call's arguments, or give `None` if the text is not a JSON object. Blank text means no arguments."""
    try:
        arguments = loads(without_half_pairs(text)) if text.strip() else {}
        if text.count("{") + text.count("[") > MAX_ARGUMENT_DEPTH:
            # Arguments must leave room for the request or the stored history that will hold them.
            room = _PARSER_DEPTH - MAX_ARGUMENT_DEPTH
            loads("[" * room + text + "]" * room)
        if b"Infinity" in (written := dumps(arguments)):
            loads(written)  # A number such as 1e999 could be neither stored nor sent back.
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def digest(data: object) -> str:
    """A short text that stands for JSON data. Checkpoints and caches store it, so it must never change."""
    return hashlib.sha256(dumps(data)).hexdigest()[:32]
