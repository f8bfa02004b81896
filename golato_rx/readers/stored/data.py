"""Single values as JSON data, and back."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from golato_rx.values.errors import GolatoError, ModelError, OptionsError
from golato_rx.values.jsontext import Json, dumps

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def to_data(value: object) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    try:
        return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null")
    except ValueError as error:
        raise OptionsError(f"these events cannot be stored: {error}") from None


def to_data_or_text(value: object) -> Any:
    """Write what has no JSON form as text. That suits a tool's progress and an error's fields.."""
    try:
        return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=str)
    except ValueError:
        return str(value)


def from_data(kind: Any, data: object) -> Any:
    """Read `data` as the type `kind`, or raise a `ValueError`."""
    if type(data) is kind:
        return data
    return _adapter(kind).validate_json(dumps([data]), strict=True)[0]


@functools.cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import ConfigDict, TypeAdapter

    # A dataclass takes settings only from what holds it.
    return TypeAdapter(list[kind], config=ConfigDict(val_json_bytes="base64", extra="forbid"))


def error_to_data(error: GolatoError) -> Json:
    """Write an error with the names of its bases, for a reader that does not know a user's own class."""
    fields = {"retryable": error.retryable} if isinstance(error, ModelError) else {}
    return {
        "classes": [_name_of(each) for each in type(error).__mro__ if issubclass(each, GolatoError)],
        "message": str(error),
        "args": [to_data_or_text(each) for each in error.args],
        "fields": {name: to_data_or_text(each) for name, each in (fields | vars(error)).items()},
    }


def error_from_data(data: Json) -> GolatoError:
    """Read an error as a class that is already defined, so that stored data imports nothing and runs no code."""
    known = {_name_of(each): each for each in _family(GolatoError)}
    name = next((each for each in data["classes"] if each in known), None)
    if name is None:
        raise ValueError(f"{data['classes']} has no class of error")
    error = known[name].__new__(known[name])
    error.args = tuple(data["args"]) if name == data["classes"][0] else (data["message"],)
    vars(error).update(data["fields"])
    return error


def _name_of(kind: type) -> str:
    return kind.__name__ if kind.__module__.startswith("golato_rx.") else f"{kind.__module__}.{kind.__qualname__}"


def _family(kind: type[GolatoError]) -> Iterator[type[GolatoError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
