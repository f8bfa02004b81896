"""A sheet's cells: their addresses, the escapes in their text, and the XML for a value."""

import functools
import math
import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from html import escape
from typing import Any, NamedTuple

from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.files.text import as_text
from golato_rx.extraction.tables.table import ABSENT
from golato_rx.values.jsontext import well_formed

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384
EPOCH_1900, EPOCH_1904 = datetime(1899, 12, 30), datetime(1904, 1, 1)

_LONGEST_TEXT, _MOST_DIGITS, _LARGEST_EXPONENT = 32_767, 15, 300
_FIRST_DAY = (1900, 3)  # Excel counts a 29 February 1900, so programs disagree about the days before it.
# XML cannot hold control characters, so the format spells them as _xHHHH_, and also the start of text that looks so.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_RANGE = re.compile(r"\$?([A-Z]{0,3})\$?(\d*)(?::\$?([A-Z]{0,3})\$?(\d*))?", re.IGNORECASE)


class Range(NamedTuple):
    """A block of cells. Columns and rows count from 1, and both ends are inside it."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def parse(reference: str) -> "Range":
        if not (found := _RANGE.fullmatch(reference)):
            raise ValueError(f"{reference!r} is no range of cells")
        left, top, right, bottom = found.groups() if ":" in reference else found.groups()[:2] * 2
        return Range(column_number(left or "A"), int(top or 1), column_number(right or "XFD"), int(bottom or MOST_ROWS))

    def __str__(self) -> str:
        return f"{column_letters(self.left)}{self.top}:{column_letters(self.right)}{self.bottom}"

    def meets(self, other: "Range") -> bool:
        across = self.left <= other.right and other.left <= self.right
        return across and self.top <= other.bottom and other.top <= self.bottom


@functools.lru_cache(MOST_COLUMNS)
def column_number(letters: str) -> int:
    number = functools.reduce(lambda total, letter: total * 26 + ord(letter) - ord("@"), letters.upper(), 0)
    if not (letters.isalpha() and 0 < number <= MOST_COLUMNS):
        raise ValueError(f"{letters!r} is no column")
    return number


@functools.lru_cache(MOST_COLUMNS)
def column_letters(number: int) -> str:
    rest, last = divmod(number - 1, 26)
    return (column_letters(rest) if rest else "") + chr(ord("A") + last)


def unescaped(text: str) -> str:
    return well_formed(_ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)) if "_x" in text else text


def escaped(text: str) -> str:
    """Spell text for the inside of an element or an attribute."""
    return escape(_TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", well_formed(text)))


def answer_cell(kind: ColumnType, data: Any) -> Any:
    """Turn an answer's JSON data into what a cell holds."""
    if kind.arrow == pyarrow.date32():
        return storable(kind.convert(data))
    return storable(Decimal(data) if pyarrow.types.is_decimal(kind.arrow) else data)


def storable(value: Any) -> Any:
    """Give the value itself if a cell holds it exactly, or else its text. Text that is too long is a `ValueError`."""
    if value is None or value is ABSENT or value == "":
        return None
    if isinstance(value, float):
        return +value if math.isfinite(value) else None if math.isnan(value) else repr(value)
    if isinstance(value, int) and abs(value) < 10**_MOST_DIGITS:
        return value if isinstance(value, bool) else +value
    is_decimal = isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < _LARGEST_EXPONENT
    if is_decimal and Decimal(f"{value:.{_MOST_DIGITS}g}") == value:
        return float(value)
    is_naive = isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None
    if is_naive and (not isinstance(value, date) or (value.year, value.month) >= _FIRST_DAY):
        return value
    text = as_text(value)
    if len(text) > _LONGEST_TEXT // 2 and len(text.encode("utf-16-le", "replace")) > 2 * _LONGEST_TEXT:
        raise ValueError(f"a cell of a sheet holds at most {_LONGEST_TEXT:,} characters")
    return text


class CellWriter(NamedTuple):
    """Writes cells for one sheet. `prefix` is that of its XML's names, and `styles` has one for each kind of time."""

    prefix: str
    epoch: datetime
    styles: Mapping[type, int]

    def xml(self, column: int, row: int, value: Any, style: str | None = None) -> str:
        """Write a `storable` value. Text is marked as text, so it is never a formula or an error."""
        if value is None:
            return ""
        if isinstance(value, date | time | timedelta):
            kind = next(each for each in (datetime, date, time, timedelta) if isinstance(value, each))
            days = self._days(value)
            fits = kind in self.styles and days >= 0
            value, style = (days, str(self.styles[kind])) if fits else (as_text(value), style)
        p = self.prefix
        start = f'<{p}c r="{column_letters(column)}{row}"' + ("" if style is None else f' s="{style}"')
        if isinstance(value, str):
            return f'{start} t="inlineStr"><{p}is><{p}t xml:space="preserve">{escaped(value)}</{p}t></{p}is></{p}c>'
        if isinstance(value, bool):
            return f'{start} t="b"><{p}v>{value:d}</{p}v></{p}c>'
        return f"{start}><{p}v>{repr(value).removesuffix('.0')}</{p}v></{p}c>"

    def _days(self, value: date | time | timedelta) -> float:
        if isinstance(value, time):
            value = datetime.combine(self.epoch, value)
        if isinstance(value, date):
            value = datetime.combine(value, value.time() if isinstance(value, datetime) else time()) - self.epoch
        return value / timedelta(days=1)
