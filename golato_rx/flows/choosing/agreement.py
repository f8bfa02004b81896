"""The statistics of a cascade that tunes itself: which answers of the small model to keep, and which to check.

The problem. Call a kept answer a *hidden error* if the large model would have said something else. With an agreement
of 0.95, hidden errors may be 5% of the answers so far: that is the *allowance*. We never see them, and the requests may
come in any order, so what was learnt from earlier rows proves nothing about the next.

The idea. Each answer is checked with some chance `p`, by a coin that no order of rows can foresee. Many errors cannot
slip past such coins without some being caught. So if few were caught, few are hidden.

The bet that makes this exact. Picture a gambler who bets that errors get past us. When one does, the gambler's money
is multiplied by `exp(stake)`. When one is caught, it is multiplied by `exp(-charge)`, with the charge set so that the
bet is fair: `(1 - p) * exp(stake) + p * exp(-charge) = 1`. Equal answers change nothing. In a fair game, the chance of
*ever* turning 1 into `1 / risk` is at most `risk` (Ville's inequality).

We know the sum of the charges, the *debt*. So for any number `k` of hidden errors, we know what the gambler would have:
`exp(stake * k - debt)`. If that is over `1 / risk`, we rule `k` out. An answer is kept only while the first number
beyond the allowance is ruled out. The promise can then break only if the gambler has had that luck.

Three details keep this true and useful:

- A check is charged when it begins, and refunded if the answers prove equal. One that is pending, failed or cancelled
  so counts as caught. Too much debt only makes us rule out less.
- A high stake proves most in a short job, and a low one in a long job. So the money is split over several stakes.
  A fair charge needs a stake below `p`, so high stakes are given up as checks get rarer. That only costs the gambler.
- Any `p` keeps the promise. The scores serve only to lower the bill: answers that are likely to differ are always
  checked, and the others seldom. A useless score saves little, and breaks nothing.
"""

import math
import random
from bisect import bisect_left, bisect_right
from collections import deque
from dataclasses import dataclass

# Each stake, with the share of the gambler's money that is put on it. The shares add up to just under 1.
_STAKES = {0.3 * 0.6**each: (2 / 3) ** each / 3 for each in range(14)}
_RAREST_CHECKS = 0.001  # It is above the lowest stake, so one stake always remains.
_REMEMBERED_CHECKS = 800
_NEIGHBOURS = 40
_ROUNDING = 1e-9  # In floats, a tenth of 10 answers is a little under 1.


@dataclass(frozen=True, slots=True)
class Comparison:
    """A comparison with the large model that has begun, and what it has added to the debt of each stake."""

    score: float
    charges: dict[float, float]


class AgreementKeeper:
    """Decides which answers a cascade may keep, and counts them. It has no lock of its own."""

    def __init__(self, agreement: float, risk: float, seed: int | None) -> None:
        self._error_share, self._risk = 1 - agreement, risk
        self._coin = random.Random(seed)
        self._debts = dict.fromkeys(_STAKES, 0.0)
        self._recent = _RecentChecks()
        self._answers = self._kept = 0

    def keep_or_check(self, score: float) -> Comparison | None:
        """Toss the coin for an answer with this score. `None` says that it is kept, and counts it as given."""
        chance = self._chance_of_check(score)
        if self._coin.random() >= chance:
            self._answers += 1
            self._kept += 1
            return None
        charges = {stake: _fair_charge(stake, chance) for stake in self._debts} if chance < 1 else {}
        for stake, charge in charges.items():
            self._debts[stake] += charge
        return Comparison(score, charges)

    def compared(self, check: Comparison, is_same: bool) -> None:
        """Take the outcome of a check. One that never gets here stays charged."""
        self._recent.add(check.score, differs=not is_same)
        if is_same:
            for stake in check.charges.keys() & self._debts.keys():
                self._debts[stake] -= check.charges[stake]

    def count_large_answer(self) -> None:
        """Count an answer that the large model has given. It agrees by definition, and so adds to the allowance."""
        self._answers += 1

    def lower_bound(self) -> float:
        """Give the share of the answers so far that agree, if there are as many hidden errors as we cannot rule out."""
        most = min(self._kept, math.floor(self._error_share * self._answers + _ROUNDING))
        possible = bisect_right(range(1, most + 1), 0.0, key=self._evidence_against)
        return 1 - possible / max(self._answers, 1)

    def _evidence_against(self, hidden_errors: int) -> float:
        """Give the logarithm of the gambler's money over `1 / risk`. Above 0, so many hidden errors are ruled out."""
        gains = {stake: stake * hidden_errors - debt for stake, debt in self._debts.items()}
        top = max(gains.values())  # It is taken out of the sum, which would otherwise overflow.
        money = sum([_STAKES[stake] * math.exp(gain - top) for stake, gain in gains.items()])
        return top + math.log(self._risk * money)

    def _chance_of_check(self, score: float) -> float:
        allowance = self._error_share * (self._answers + 1)
        # A larger allowance needs a smaller share of checks to be measured as well.
        least = max(1.8 / math.sqrt(allowance + 5), _RAREST_CHECKS)
        while (highest := next(iter(self._debts))) >= least:
            del self._debts[highest]
        evidence = self._evidence_against(math.floor(allowance + _ROUNDING) + 1)
        if evidence <= 0:
            return 1
        # The promise needs no more than this. The rest spends spare evidence on the answers least likely to differ:
        # the more is spare, the higher the rate of errors that we put up with, and near that rate we check more.
        rate, highest_rate = self._recent.error_rate_near(score), 0.2 * math.sqrt(evidence)
        if rate >= highest_rate:
            return 1
        return min(least + 0.4 * math.sqrt(least * rate / (highest_rate - rate)), 1)


def _fair_charge(stake: float, chance: float) -> float:
    return -math.log((1 - (1 - chance) * math.exp(stake)) / chance)


class _RecentChecks:
    """The outcomes of the last checks, in the order of their scores. Old ones are dropped, since a feed may drift."""

    def __init__(self) -> None:
        self._by_age: deque[float] = deque()
        self._scores: list[float] = []
        self._differs: list[bool] = []

    def add(self, score: float, differs: bool) -> None:
        at = bisect_right(self._scores, score)  # Of equal scores, the oldest thus comes first.
        self._scores.insert(at, score)
        self._differs.insert(at, differs)
        self._by_age.append(score)
        if len(self._by_age) > _REMEMBERED_CHECKS:
            oldest = bisect_left(self._scores, self._by_age.popleft())
            del self._scores[oldest], self._differs[oldest]

    def error_rate_near(self, score: float) -> float:
        """Estimate how often answers with about this score differ. With no checks to go by, it guesses 30%."""
        start, end = bisect_left(self._scores, score), bisect_right(self._scores, score)
        near = self._differs[max(start - _NEIGHBOURS, 0) : end + _NEIGHBOURS]
        return (sum(near) + 0.3) / (len(near) + 1)
