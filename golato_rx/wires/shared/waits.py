"""Reads how long a provider asks us to wait, from a header, from an error's details, or from its words."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Iterator, Mapping

_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3_600}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|mil(?:liseconds?)|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?)(?![a-z])"
_STATED = re.compile(
    rf"(?:(?:try again|retry|retrying) (?:in|after)|please wait(?: for)?):? ((?:{_AMOUNT}(?: and |,? ?)){{1,4}})"
)


def retry_after(headers: Mapping[str, str], details: object, message: str) -> float | None:
    """Give the wait in seconds. Any other statement wins over a zero, since Azure sends one beside the true wait."""
    return next(filter(None, waits := list(_waits(headers, details, message))), 0 if waits else None)


def _waits(headers: Mapping[str, str], details: object, message: str) -> Iterator[float]:
    yield from (milliseconds / 1_000 for milliseconds in _number(headers.get("retry-after-ms")) if milliseconds)
    yield from _number(headers.get("retry-after"))
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(headers.get("retry-after", "")):
            yield max(email.utils.mktime_tz(date) - time.time(), 0)
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and "retryDelay" in detail:
            yield from _number(str(detail["retryDelay"]).removesuffix("s"))
    if stated := _STATED.search(message.lower()):
        yield sum(float(number) * _unit(unit) for number, unit in re.findall(_AMOUNT, stated[1]))


def _number(text: str | None) -> Iterator[float]:
    with contextlib.suppress(ValueError):
        if text and math.isfinite(number := float(text)):
            yield max(number, 0)


def _unit(name: str) -> float:
    return next(seconds for start, seconds in _SECONDS_IN.items() if name.startswith(start))
