"""Puts together a call's arguments, which Gemini streams as values at JSON paths."""

import itertools
import re
from typing import Any

from golato_rx.values.jsontext import Json, dumps

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"](.*?)['"]\]""")
_MAX_DEPTH = 100


class _Pieces(list[str]):
    """The pieces of a string that may still grow."""


class Arguments:
    def __init__(self) -> None:
        self.value: Json = {}

    def add(self, piece: Json) -> None:
        path = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(piece["jsonPath"])]
        if not 0 < len(path) <= _MAX_DEPTH:
            raise ValueError("a streamed argument has an unusable path")
        holder: Any = self.value
        for step, following in itertools.pairwise(path):
            holder = _slot(holder, step, [] if isinstance(following, int) else {})
        if "stringValue" in piece:
            _slot(holder, path[-1], _Pieces()).append(piece["stringValue"])
        elif piece.keys() & {"numberValue", "boolValue", "nullValue"}:
            _slot(holder, path[-1], None)
            holder[path[-1]] = piece.get("numberValue", piece.get("boolValue"))

    def text(self) -> str:
        return dumps(_joined(self.value)).decode()


def _slot(holder: Any, step: str | int, default: Any) -> Any:
    if isinstance(step, str):
        return holder.setdefault(step, default)
    if step == len(holder):
        holder.append(default)
    return holder[step]


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {name: _joined(each) for name, each in value.items()}
    return [_joined(each) for each in value] if isinstance(value, list) else value
