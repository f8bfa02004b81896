"""Cells as text and as JSON."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Self

import msgspec

from golato_rx.extraction.tables.table import ABSENT
from golato_rx.values.errors import OptionsError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet may run text that begins with one of these.
_MOST_ZEROS = 40


class WithUnit:
    """A number of a sheet whose format adds to its meaning. A prompt gets `shown`, and a file gets the number."""

    shown: str

    def __str__(self) -> str:
        return self.shown


class IntWithUnit(WithUnit, int):
    pass


class FloatWithUnit(WithUnit, float):
    pass


class WrittenNumber(float):
    """A JSON number that is written out again as it was read, so that 19.90 keeps its zero."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


def _encodable(value: object) -> object:
    if isinstance(value, WrittenNumber):
        return msgspec.Raw(value.text)
    if isinstance(value, IntWithUnit | FloatWithUnit):
        return +value
    return str(value)


as_json = msgspec.json.Encoder(enc_hook=_encodable, decimal_format="number").encode


def as_text(cell: object) -> str:
    """Write a cell as text: a date in ISO 8601, bytes in base64, and the rest as JSON."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is ABSENT:
        return ""
    if isinstance(cell, float):  # JSON has no infinity.
        return "" if math.isnan(cell) else repr(cell)
    if isinstance(cell, Decimal) and abs(cell.adjusted()) < _MOST_ZEROS:
        return format(cell, "f")  # With no exponent.
    text = as_json(cell)
    return msgspec.json.decode(text, type=str) if text.startswith(b'"') else text.decode()


def check_distinct(names: Sequence[str], kind: str) -> None:
    for place, name in enumerate(names):
        if names.index(name) < place:
            raise OptionsError(
                f"columns {names.index(name) + 1} and {place + 1} are both named {name!r}: {kind} needs distinct names"
            )
