"""Reads from a response's headers what is left of the provider's rate limits."""

import contextlib
import email.utils
import re
import time
from collections.abc import Mapping
from datetime import datetime

# Where a limit's headers are, with `{}` for "remaining", "limit" and "reset".
_HEADERS = {
    "requests": (
        "x-ratelimit-{}-requests",
        "anthropic-ratelimit-requests-{}",
        "x-ratelimit-{}-req-minute",
        "x-ratelimit-{}-requests-minute",
        "x-ratelimit-{}-requests-day",
        "x-ratelimit-{}",
    ),
    "tokens": (
        "x-ratelimit-{}-tokens",
        "anthropic-ratelimit-tokens-{}",
        "anthropic-ratelimit-input-tokens-{}",
        "anthropic-ratelimit-output-tokens-{}",
        "x-ratelimit-{}-tokens-minute",
    ),
}
_NAMES = {
    kind: [tuple(map(form.format, ("remaining", "limit", "reset"))) for form in forms]
    for kind, forms in _HEADERS.items()
}
_COUNT = re.compile(r"([0-9]{1,18})(\.[0-9]*)?")
_SPAN = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?)(ms|[dhms]|$)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3_600, "d": 86_400}
_EPOCH_SECONDS, _EPOCH_MILLISECONDS = 1e9, 1e12  # A number past one of these is a time, and no span.


def allowance_in(headers: Mapping[str, str]) -> dict[str, float | None]:
    """Give the fields of an `Allowance`, if the headers have any. Of several limits of one kind, a spent one wins."""
    said = {name.lower(): value.strip() for name, value in headers.items() if "ratelimit" in name.lower()}
    fields: dict[str, float | None] = {}
    for kind, names in _NAMES.items() if said else ():
        known = [(left, each) for each in names if each[0] in said and (left := _count(said[each[0]])) is not None]
        if known:
            left, (_, limit, reset) = min(known, key=lambda each: each[0] != 0)
            wait = _seconds_until(said.get(reset, ""), headers.get("date", ""))
            fields |= {kind: left, f"{kind}_limit": _count(said.get(limit, "")), f"{kind}_reset": wait}
    return fields


def _count(text: str) -> int | None:
    """Read a count, or give `None`. Azure writes -1 for a limit that it does not know."""
    return int(match[1]) if (match := _COUNT.fullmatch(text)) else None


def _seconds_until(reset: str, date: str) -> float | None:
    """Read a reset, which is a span such as "6m0.5s" or a time. A time is on the server's clock, and may be past."""
    with contextlib.suppress(ValueError, OverflowError):
        if reset and not _SPAN.sub("", reset):
            moment = sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(reset))
            if moment < _EPOCH_SECONDS:
                return moment
            moment /= 1000 if moment > _EPOCH_MILLISECONDS else 1
        else:
            moment = datetime.fromisoformat(reset).timestamp()
        now = email.utils.parsedate_tz(date)
        return max(moment - (email.utils.mktime_tz(now) if now else time.time()), 0)
    return None
