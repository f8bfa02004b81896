"""Short reprs for values that can hold megabytes."""

import dataclasses
from typing import Any

_TEXT_LENGTH = 60
_ITEMS = 3


class ShortRepr:
    """A base class whose repr shows the dataclass fields that are set, with long texts and lists cut."""

    __slots__ = ()

    def __repr__(self: Any) -> str:
        shown = []
        for field in sorted(dataclasses.fields(self), key=lambda field: field.kw_only is True):
            if field.repr and (value := getattr(self, field.name)) is not None and value != field.default:
                shown.append(f"{field.name}={_brief(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: object) -> str:
    if isinstance(value, tuple | list):
        items = [_brief(item) for item in value[:_ITEMS]]
        if len(value) > _ITEMS:
            items.append(f"… {len(value) - _ITEMS} more")
        return f"[{', '.join(items)}]"
    if isinstance(value, str):
        return repr(_cut(value, _TEXT_LENGTH))
    return repr(value) if isinstance(value, ShortRepr) else _cut(repr(value), 3 * _TEXT_LENGTH)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
