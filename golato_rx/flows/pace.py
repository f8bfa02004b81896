"""How fast a provider lets requests in, learnt from its refusals.

A round lasts from one pause to the next. The provider's allowance was empty at both ends, so its rate is at least what
it accepted in between, and under the pace that it refused. The next round starts between those two and speeds up,
gently at first and then ever faster. The constants were fitted to simulated token buckets.
"""

import math
from collections import deque
from dataclasses import dataclass, field

_SHORTEST_PAUSE = 0.06
_FIRST_GUESS, _LONGEST_GUESS = 0.1, 30.0  # Pauses where the provider names none. They double until it accepts again.
_MARGIN = 0.98
_MIN_GAIN, _SEARCH_GAIN, _MAX_GAIN = 0.003, 0.23, 0.6
_SHARE = 0.006  # Each success also adds this much, by which a slow process gains on a fast one with the same limit.
_SLOWEST_GUESS, _UNPACED = 4.0, 1e5


@dataclass(slots=True, eq=False)
class Round:
    """The requests that were sent between two pauses."""

    began: float = -math.inf
    sent: int = 0
    refused: int = 0
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=256))  # When the last requests went.
    rate: float = math.inf  # The pace at its end.
    wait: float | None = None  # What the provider asked for then.
    is_noise: bool = False

    @property
    def accepted(self) -> int:
        return self.sent - self.refused


@dataclass(slots=True)
class _Growth:
    """How the pace speeds up: by `gain` in each step of both `seconds` and `requests`, after which `gain` doubles."""

    gain: float = _SEARCH_GAIN
    seconds: float = 0.33
    requests: int = 3


class Pace:
    """The rate at which requests may go, in requests a second. It is infinite until the first pause."""

    def __init__(self) -> None:
        self.rate = math.inf
        self.paused_until = self._grew_at = -math.inf
        self._round = self._last_round = Round()
        self._growth = _Growth()
        self._guess = _FIRST_GUESS
        self._past: deque[Round] = deque(maxlen=16)
        self._noise = 0.0  # The share of refusals that would come at any pace.
        self._burst = 0  # The most that the provider can be saving up: what it accepted before there was a pace.

    def sent(self, now: float) -> Round:
        self._round.sent += 1
        self._round.recent.append(now)
        return self._round

    def accepted(self, round: Round, now: float) -> None:
        self._guess = _FIRST_GUESS
        if (round is not self._round and not self._noise) or self.rate == math.inf:
            return
        growth = self._growth
        steps = min(max(now - self._grew_at, 0) / growth.seconds, 1 / growth.requests)
        rate = self.rate * math.exp(growth.gain * steps) + _SHARE * min(self.rate, 1)
        growth.gain = min(growth.gain * 2**steps, _MAX_GAIN)
        self.rate, self._grew_at = rate if rate < _UNPACED else math.inf, now

    def refused(self, round: Round, now: float, wait: float | None) -> None:
        round.refused += 1
        self._pause(round, now, wait)

    def spent(self, round: Round, now: float, reset: float | None) -> None:
        """Pause, since a request that was accepted took the last of the allowance."""
        if round is self._round:
            self._pause(round, now, reset)

    def _pause(self, round: Round, now: float, wait: float | None) -> None:
        if round is self._round:
            round.rate, round.wait = self.rate, wait
            if wait is None:
                wait, self._guess = self._guess, min(2 * self._guess, _LONGEST_GUESS)
            self._last_round, self._round = round, Round(began=round.recent[-1])
            self._past.append(round)
            round.is_noise = self._is_noise()
            wait = max(wait, _SHORTEST_PAUSE, min(1.2 / self.rate, 1))
        self.paused_until = self._grew_at = max(self.paused_until, now + (wait or 0))
        # Requests that went together are refused together, which is one lesson.
        if round is self._last_round and not round.is_noise:
            self._learn(round, pause=self.paused_until - round.recent[-1])

    def _is_noise(self) -> bool:
        """Whether refusals come at random, as from an overloaded provider. A real limit would stop the pace falling."""
        past = self._past
        share = sum(each.refused for each in past) / sum(each.sent for each in past)
        if share > self._noise:
            self._noise = 0
        keeps_falling = len(past) > 12 and all(past[at].rate > 1.15 * past[at + 4].rate for at in (-13, -9, -5))
        if keeps_falling and share < 0.4 and not self._noise:
            self._noise, self._growth = min(2.5 * share, share + 0.15), _Growth(0.05)
        return self._noise > 0

    def _learn(self, round: Round, pause: float) -> None:
        if not round.accepted and round.rate < math.inf:  # The pause was too short, which says nothing of the pace.
            self.rate, self._round.began = round.rate, round.began
            return None
        ended = round.recent[-1]
        recent = [time for time in round.recent if ended - time <= max(pause, 2 / round.rate, 1)]
        span = ended - recent[0]
        if round.rate < math.inf and round.rate * span <= 3 * (len(recent) + 1):
            return self._narrow(round, pause)
        # No pace held these requests back, so guess from the traffic, and search fast.
        self.rate = max(1.5 * (len(recent) - round.refused) / max(span + pause, 0.55), _SLOWEST_GUESS)
        self._growth, self._burst = _Growth(), round.accepted
        return None

    def _narrow(self, round: Round, pause: float) -> None:
        """Set the next rate between what the provider accepted in `round` and the rate that it refused."""
        ended = round.recent[-1]
        # A round of a few requests says little, so it is padded with some at the pace itself.
        mean = (round.accepted + 1.5) / (ended - round.began + 1.5 / round.rate)
        # The mean is too low if the allowance filled up on the way. Then what came beyond a burst says more.
        counts = enumerate(reversed(round.recent), 1 - round.refused - self._burst)
        at_least = max([mean, *[count / (ended - time) for count, time in counts if time < ended]])
        ratio = min(max(at_least / round.rate, 0.5), 1)
        # A short wait says that the pace was nearly right.
        with_wait = 1 / (1 / round.rate + 3 * round.wait) if round.wait is not None else 0
        self.rate = max(
            _MARGIN * max(round.rate * ratio**0.85, with_wait), min(round.rate, self._slowest(round, pause))
        )
        gain = max((-math.log(ratio)) ** 1.5 / 11, _MIN_GAIN)
        wastes_allowance = at_least > 1.02 * mean
        self._growth = _Growth(gain, max(0.44, 1.5 * pause if wastes_allowance else 0), 6)

    def _slowest(self, round: Round, pause: float) -> float:
        """The lowest rate worth trying. A provider that accepts again after each short pause has no slow limit."""
        if round.wait is None:
            return 1 / (_LONGEST_GUESS if any(not each.accepted for each in self._past) else max(pause, 1))
        is_fixed = sum(each.wait == round.wait for each in self._past) >= 3
        return 1 / (max(round.wait, 0.15) if is_fixed and round.wait < 1 else max(10 * round.wait, 1))
