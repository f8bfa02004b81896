"""Refusing digits that pydantic read as seconds, although a model means a date or a time by them."""

import contextlib
import functools
import re
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any

from golato_rx.structured.quote import parts_of
from golato_rx.tools.shape import Shape
from golato_rx.values.errors import ParseError

_DIGITS = re.compile(r"[-+]?\d+(?:\.\d*)?")
# Seconds or milliseconds of the years 2001 to 2030. No date of ours is written so.
_UNIX_TIME = re.compile(r"1[0-8]\d{8}(?:\d{3})?(?:\.\d*)?")


def refuse_bare_digits(data: Any, shape: Shape, value: Any) -> None:
    """Raise if `value` has "20240304" of `data` as a day in 1970. A validator that reads it otherwise is left alone."""
    for digits in _digits_for_dates(data, shape):
        if not _readings(digits).isdisjoint(_dates_in(value)):
            raise ParseError(f"the answer is invalid: write {digits} in ISO 8601, such as 2024-03-04 or 12:30")


def _digits_for_dates(data: Any, shape: Shape) -> Iterator[str | float]:
    for option in shape.options:
        if isinstance(data, dict):
            for name, each in data.items() if dict in option.types else ():
                yield from _digits_for_dates(each, option.field(name))
        elif isinstance(data, list):
            for each, inner in zip(data, option.items(), strict=False) if list in option.types else ():
                yield from _digits_for_dates(each, inner)
        elif option.has_format and _DIGITS.fullmatch(str(data)) and not _UNIX_TIME.fullmatch(str(data)):
            yield data


def _readings(digits: str | float) -> set[object]:
    readings: set[object] = set()
    for adapter in _adapters():
        with contextlib.suppress(ValueError):
            readings.update(_dates_in(adapter.validate_python(digits)))
    return readings


@functools.cache
def _adapters() -> list[Any]:
    from pydantic import TypeAdapter

    return [TypeAdapter(each) for each in (datetime, date, time)]


def _dates_in(value: Any) -> Iterator[object]:
    if isinstance(value, date | time):
        yield value.replace(tzinfo=None) if isinstance(value, datetime | time) else value
    else:
        for part in parts_of(value):
            yield from _dates_in(part)
