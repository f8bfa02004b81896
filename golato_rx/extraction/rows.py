"""Reading a row's key and its prompt from it, however the user holds it."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_json

from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.plain import is_missing

_ABSENT: Any = object()


def key_of(row: Any, key: str | Callable[[Any], object]) -> object:
    if not isinstance(key, str):
        return key(row)
    if (value := _field(row, key)) is _ABSENT or is_missing(value):
        raise _no_value(row, key)
    return value


def key_text(key: object) -> str:
    def plain(value: Any) -> object:
        require(hasattr(value, "item"), "a key", "text, a number or a tuple of those", value)
        return value.item()  # A NumPy scalar.

    return to_json(key, fallback=plain).decode()


def check_instruct(instruct: object) -> None:
    require(isinstance(instruct, Instruct) or callable(instruct), "instruct", "a gx.Instruct or a function", instruct)
    if isinstance(instruct, Instruct) and not _open_slots(instruct):
        raise OptionsError(
            f"the prompt {reprlib.repr(instruct.prompt)} has no slot for a row to fill, so every row would send the "
            "same: name a field in double braces, as in {{review}}"
        )


def instruct_for(row: Any, instruct: Instruct[Any] | Callable[[Any], Instruct[Any]]) -> Instruct[Any]:
    """Make a row's `Instruct`. One that a function made is not filled, since its data may look like a slot."""
    if isinstance(instruct, Instruct):
        made = _filled(instruct, row)
    else:
        made = instruct(row)
        require(isinstance(made, Instruct), "what the instruct function returns", "a gx.Instruct", made)
        if unfilled := made.unfilled_columns or made.unfilled:
            raise OptionsError(f"the prompt has no value for {', '.join(unfilled)}: set it with .fill()")
    made.check()
    return made.with_context(row) if made.context is None else made


def _filled(instruct: Instruct[Any], row: Any) -> Instruct[Any]:
    slots, values = _open_slots(instruct), {}
    for name in slots:
        value = _field(row, name)
        if value is _ABSENT and name not in instruct.unfilled_columns + instruct.unfilled:
            continue  # Braces of JSON or code.
        if value is _ABSENT or (type(value) is not str and is_missing(value)):
            raise _no_value(row, name)
        values[name] = value
    if not values:
        raise _no_value(row, slots[0])
    return instruct.fill(**values)


def _open_slots(instruct: Instruct[Any]) -> list[str]:
    return [name for name in instruct.slots if name not in instruct.variables]


def _field(row: Any, name: str) -> Any:
    if (names := names_in(row)) is None:
        value = getattr(row, name, _ABSENT)
        return _ABSENT if callable(value) else value
    if name in names:
        return row[name]
    # A name may be a number, or have spaces around it, or the byte-order mark of a file opened as plain UTF-8.
    matches = [each for each in names if str(each).removeprefix("\ufeff").strip() == name]
    if len(matches) > 1:
        raise OptionsError(f"{name!r} could be any of the row's fields {matches}")
    return row[matches[0]] if matches else _ABSENT


def names_in(row: Any) -> Any:
    """Give the names of the cells of a dict, a pandas Series or a database row, or `None` for any other object."""
    has_names = isinstance(row, Mapping) or (callable(getattr(row, "keys", None)) and hasattr(row, "__getitem__"))
    return row.keys() if has_names else None


def _no_value(row: Any, name: str) -> OptionsError:
    names = names_in(row)
    if names is not None and name in list(names):
        return OptionsError(f"the row has no value for {name!r}, which is blank")
    fields = "" if names is None else f" (its fields are {list(names)[:20]})"
    return OptionsError(f"the row {reprlib.repr(row)} has no value for {name!r}{fields}")
