"""A share that was measured on some rows, and how far from it the share on all such rows may be."""

import math
from dataclasses import dataclass

_TAIL = 0.025  # A 95% interval may miss on either side this often.
_Z = 1.959964  # A normal variable is this many standard deviations above its mean as often as `_TAIL`.


@dataclass(frozen=True, slots=True)
class Share:
    """A fraction of `count` rows, or the difference between two fractions. `low` to `high` is its 95% interval."""

    value: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


def share_of(right: int, count: int) -> Share:
    """Give `right` of `count` with Clopper and Pearson's interval, which also holds for few rows and near 0 or 1."""
    return Share(right / count, _lowest(right, count), 1 - _lowest(count - right, count), count)


def difference_of(only_first: int, only_second: int, count: int) -> Share:
    """Give the first share minus the second, from how many of the same `count` rows only one of them had right.

    The interval is Bonett and Price's: the normal one, after a row is added that each had right alone. Without those
    two rows, answers that happen to agree everywhere would seem certain to agree always.
    """
    first, second = (only_first + 1) / (count + 2), (only_second + 1) / (count + 2)
    margin = _Z * math.sqrt((first + second - (first - second) ** 2) / (count + 2))
    margin += 1 / (count + 2)  # Counts are whole numbers, which the normal curve does not know.
    low, high = max(first - second - margin, -1), min(first - second + margin, 1)
    return Share((only_first - only_second) / count, low, high, count)


def _lowest(right: int, count: int) -> float:
    """Find the lowest true share under which `right` or more of `count` is not too unlikely."""
    low, high = 0.0, right / count
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if _chance_of_at_least(right, count, middle) < _TAIL else (low, middle)
    return low


def _chance_of_at_least(right: int, count: int, share: float) -> float:
    """Sum the binomial's upper tail. `share` is below `right / count`, so the terms only shrink."""
    ways = math.lgamma(count + 1) - math.lgamma(right + 1) - math.lgamma(count - right + 1)
    term = total = math.exp(ways + right * math.log(share) + (count - right) * math.log1p(-share))
    while right < count and term > total * 1e-12:
        term *= (count - right) / (right + 1) * share / (1 - share)
        right, total = right + 1, total + term
    return total
