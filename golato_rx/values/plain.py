"""The values that programs hold, such as frames, arrays and database rows, as data that a model can read.

Libraries are recognised by their values' methods, so that none is imported.
"""

import dataclasses
import datetime
import decimal
import enum
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

Binary = bytes | bytearray | memoryview

_PLAIN = frozenset({str, int, bool, type(None)})
_EXPORTS = ("to_dicts", "to_pylist", "as_py", "to_list", "tolist", "_asdict", "to_dict")


def is_missing(value: Any) -> bool:
    """Whether this is `None`, or what NumPy, pandas or Arrow hold for an empty cell."""
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    if isinstance(value, numbers.Number | datetime.date) or type(value).__name__ == "datetime64":
        return bool(value != value)  # NaN and NaT.
    if hasattr(value, "as_py"):
        return is_missing(value.as_py())
    return value is None or type(value).__name__ in ("NAType", "MaskedConstant")


def plain(value: Any, unknown: Callable[[Any], str]) -> Any:
    """Turn all of `value` into JSON data. Missing values are null, and `unknown` gives the text for other types."""
    if type(value) in _PLAIN:
        return value
    if type(value) is float:
        return value if value == value else None
    if isinstance(value, Mapping):
        return _labelled([_key(key, unknown) for key in value], [plain(each, unknown) for each in value.values()])
    if isinstance(value, list | tuple):
        return [plain(each, unknown) for each in value]
    if is_missing(value):
        return None
    if isinstance(value, Binary):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return unknown(value)
    if type(value).__name__ in ("Period", "Interval"):  # What pandas groups by.
        return str(value)
    if (exported := _exported(value)) is not value:
        return plain(exported, unknown)
    return to_jsonable_python(value, fallback=lambda inner: unknown(inner) if inner is value else plain(inner, unknown))


def _key(key: object, unknown: Callable[[Any], str]) -> object:
    data = plain(key, unknown)
    return ",".join(map(str, data)) if isinstance(data, list | dict) else data


def _exported(value: Any) -> Any:
    """The same data in simpler containers, or else `value` itself."""
    if isinstance(value, str | type | enum.Enum) or hasattr(value, "__pydantic_serializer__"):
        return value
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if hasattr(value, "reset_index"):
        return _from_pandas(value)
    if hasattr(value, "flat") and hasattr(value, "dtype"):
        return _from_numpy(value)
    for name in _EXPORTS:
        if hasattr(type(value), name):
            return getattr(value, name)()
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # A database row.
        names = list(value.keys())
        return _labelled(names, list(value) if len(set(names)) < len(names) else [value[name] for name in names])
    return list(value) if isinstance(value, Collection | Iterator) else value


def _from_pandas(value: Any) -> Any:
    has_labels = any(value.index.names) or value.index.dtype.kind not in "iu"
    if value.ndim == 1:
        return _labelled(list(value.index), list(value.array)) if has_labels else list(value.array)
    frame = value.reset_index(allow_duplicates=True) if has_labels else value
    names = list(frame.columns)
    return [_labelled(names, row) for row in zip(*(cells.array for _, cells in frame.items()), strict=True)]


def _from_numpy(value: Any) -> Any:
    """Convert a NumPy value. `tolist` would turn a time into an integer, and add digits to a short float."""
    kind = value.dtype.kind
    if not (kind in "mM" or (kind == "f" and value.dtype.itemsize != 8)):
        return value.tolist()
    if value.ndim:
        return list(value) if kind != "f" else value.astype(str).astype(float).tolist()
    return float(str(value)) if kind == "f" else str(value)


def _labelled(names: list[Any], cells: Iterable[Any]) -> Any:
    """Join names and values into an object, or into pairs if a name is repeated."""
    pairs = list(zip(names, cells, strict=True))
    return dict(pairs) if len(set(names)) == len(names) else pairs
