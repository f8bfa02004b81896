"""How many of a job's rows have failed, and why most of them did."""

import re
from collections import Counter

_PARTICULARS = re.compile(r"""\{.*\}|\[.*\]|'[^']*'|"[^"]*"|\w*\d[\w-]*""", re.DOTALL)
_MOST_CAUSES = 1_000
_COMPARED, _SHOWN = 100, 300  # Characters of an error's text.


class FailureCounts:
    """Counts errors by cause. Errors of one class have one cause if they differ only in numbers and quoted values."""

    def __init__(self) -> None:
        self.count = 0
        self._causes: Counter[tuple[type, str]] = Counter()
        self._first: dict[tuple[type, str], Exception] = {}

    def add(self, error: Exception) -> None:
        self.count += 1
        text = _PARTICULARS.sub("", str(error)[:_SHOWN])[:_COMPARED]
        if (cause := (type(error), text)) not in self._first and len(self._first) >= _MOST_CAUSES:
            cause = type(error), ""
        self._causes[cause] += 1
        self._first.setdefault(cause, error)

    @property
    def commonest(self) -> str | None:
        """The first error with the commonest cause, as one line."""
        for cause, _ in self._causes.most_common(1):
            return " ".join(f"{cause[0].__name__}: {self._first[cause]}".split())[:_SHOWN]
        return None


def failures_in_words(failed: int, rows: int, commonest: str | None) -> str:
    return f"{failed:,} of {rows:,} rows failed." + (f" The commonest cause: {commonest}" if commonest else "")
