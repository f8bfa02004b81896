"""What the requests of one `patient` have met, and what each of them should do next.

A request that fails is retried as usual. If it failed alone while others succeeded, the last failure stands. Otherwise
it then waits, until `blame.py` finds it at fault or it succeeds. The provider is in one of three phases:

    UNPROVEN ──any success──▶ UP ──requests wait, and none is in flight──▶ DOWN
                               ▲──────────────────any success───────────────┘

- UNPROVEN: nothing has been answered, so the address may just be wrong. A request waits only for earlier ones to end.
- UP: a later request's success puts some blame on each that waits. Each is then sent again, and if it has enough
  blame, that is its last try.
- DOWN: nothing is retried. In rounds up to 8 s apart, a few that wait are sent as trials, beside one new request.
  With no new one, all that wait may be bad. So a trial that fails is followed by a control: a request that was answered
  before. If that succeeds, each that has failed gets one last try.

When the patience passes with no success, those that wait fail, and new requests have only their retries.
A 429 takes no part in this: the request goes again through the rate limiter, and spends no retry, unless it is
refused again and again while others succeed.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

from golato_rx.flows.patience.blame import Failures, is_unavailable
from golato_rx.flows.retry import MAX_RETRY_AFTER, backoff_seconds
from golato_rx.values.errors import LeakedToolCall, ModelError, ProviderError, RateLimited
from golato_rx.values.forks import watch_forks

_FIRST_WAIT = 0.5
_TRIALS_PER_ROUND = 3
_FIRST_CONTROL_ROUND, _ROUNDS_PER_CONTROL = 2, 4  # A control is paid for if the provider is up, so they are rare.
_MAY_HANG_AFTER = 30.0  # Nothing waits to learn from a request that has been in flight for this many seconds.
_NEW_OUTAGE_AFTER = 30.0  # A request that begins this long after the last failure has the whole patience again.
_MOST_REFUSALS = 20  # A request that gets this many 429s, each after a new success, is at fault itself.
_TIMER_PRECISION = 1e-3


class Phase(Enum):
    UNPROVEN = auto()
    UP = auto()
    DOWN = auto()


class Move(Enum):
    """What a request should do next."""

    SEND = auto()  # Send itself, though not before its `not_before`.
    WAIT = auto()  # Ask `next_move` again when woken, or at `next_check`.
    CONTROL = auto()  # Send a request that was answered before, and then ask `control_ended`.
    FAIL = auto()  # Fail with its last error.


@dataclass(slots=True, eq=False)
class Ticket:
    """One request, as `ProviderHealth` knows it."""

    began: float
    number: int = 0  # That of its last try. The tries of all requests are numbered from 1, in the order of sending.
    not_before: float = -math.inf  # The earliest time for its next try.
    failures: Failures | None = None
    refused_at: frozenset[int] = frozenset()  # How many successes there had been at each of its 429s.
    wake: Callable[[], object] | None = None  # It is called when the request need wait no longer.


class ProviderHealth:
    """The state that all requests of one `patient` share. Any thread may call it, and each call is given the time.

    Each of `request_sources` is called when a new request would help to place the blame. A job then begins another row.
    """

    def __init__(self, patience: float, max_retries: int) -> None:
        self._patience, self._max_retries = patience, max_retries
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self.phase = Phase.UNPROVEN
        self.request_sources: list[Callable[[], None]] = []
        self.in_flight: dict[int, float] = {}  # When each try was sent, by its number.
        self._failing: set[Failures] = set()  # Those of the requests that have not ended, whatever these now do.
        self._waiting: dict[Ticket, None] = {}  # An ordered set, with the longest wait first.
        self._sent = self._successes = 0
        self._newly_failing = 0  # How many requests have begun to fail since the last success.
        self._runs_out, self._last_failure = math.inf, -math.inf  # The first is when the patience ends.
        self._rounds = _Rounds(0)

    # What a request tells and asks.

    def first_move(self, ticket: Ticket) -> Move:
        """Give the move of a new request. While many wait for a provider that is down, only one goes in each round."""
        with self._lock:
            is_crowded = self.phase is Phase.DOWN and len(self._waiting) > _TRIALS_PER_ROUND
            if is_crowded and self._rounds.has_new_request and self.seconds_left(ticket.began) > 0:
                return self._wait(ticket, ticket.began)
            self._rounds.has_new_request = True
            return Move.SEND

    def sent(self, ticket: Ticket, now: float) -> None:
        with self._lock:
            self.in_flight.pop(ticket.number, None)
            self._sent += 1
            ticket.number, self.in_flight[self._sent] = self._sent, now

    def succeeded(self, ticket: Ticket, now: float) -> None:
        """Note that the provider itself has answered the request. A cache's answer does not count."""
        with self._lock:
            sent_at = self._come_up(ticket, now)
            for each in list(self._waiting):
                if each.failures is None:
                    self._release(each)
                elif ticket.number > each.number and not self._will_learn_more(each.failures, sent_at, now):
                    each.failures.add_blame(sent_at)
                    self._release(each)

    def failed(self, ticket: Ticket, error: ModelError, was_retried: bool, now: float) -> Move:
        """Give the move after a retryable error. `was_retried` says that a `retry` inside has spent the retries."""
        asked = max(error.retry_after or 0, 0) if isinstance(error, ProviderError) else 0
        with self._lock:
            sent_at = self.in_flight.pop(ticket.number, now)
            if self._runs_out == math.inf or ticket.began - self._last_failure > _NEW_OUTAGE_AFTER:
                self._runs_out = now + self._patience
            self._last_failure, ticket.not_before = now, now + asked
            has_time = self.seconds_left(now) > asked
            if isinstance(error, RateLimited) and has_time:
                ticket.refused_at |= {self._successes}
                if len(ticket.refused_at) <= _MOST_REFUSALS:
                    return Move.SEND
            failures = self._add_failure(ticket, was_retried, sent_at, now)
            is_at_fault = failures.is_at_fault(ticket.number, self._max_retries)
            may_wait = has_time and not (is_at_fault or isinstance(error, RateLimited | LeakedToolCall))
            if may_wait and self.phase is Phase.DOWN:
                return Move.CONTROL if not asked and self._rounds.take_control() else self._wait(ticket, now)
            if failures.count <= self._max_retries and asked <= MAX_RETRY_AFTER:
                ticket.not_before = now + (asked or backoff_seconds(_FIRST_WAIT, failures.count - 1))
                return Move.SEND
            return self._wait(ticket, now) if may_wait and not self._is_hopeless(ticket) else Move.FAIL

    def control_ended(self, ticket: Ticket, is_answered: bool, now: float) -> Move:
        """Give the move of the request that sent a control. If it was answered, all that wait get a last try."""
        with self._lock:
            self.in_flight.pop(ticket.number, None)
            if not is_answered:
                return self._wait(ticket, now)
            self._come_up(ticket, now)
            for failures in self._failing:
                failures.answered_control = ticket.number
            for each in list(self._waiting):
                self._release(each)
            return Move.SEND

    def next_move(self, ticket: Ticket, now: float) -> Move:
        """Give the move of a request that has waited. The first to ask after `next_check` begins a round for all."""
        with self._lock:
            if ticket in self._waiting and (self.seconds_left(now) <= 0 or self._is_hopeless(ticket)):
                del self._waiting[ticket]
                return Move.SEND if ticket.failures is None else Move.FAIL
            if ticket in self._waiting and now >= self._rounds.next_at - _TIMER_PRECISION:
                self._begin_round(now)
            return Move.WAIT if ticket in self._waiting else Move.SEND

    def is_outage(self, ticket: Ticket, error: ModelError, now: float) -> bool:
        """Say whether a request that must now fail does so because the provider is down, and not by its own fault."""
        with self._lock:
            if self.phase is Phase.DOWN and self.seconds_left(now) <= 0:
                return True
            none_succeeded = ticket.failures is not None and ticket.failures.successes_before == self._successes
            return none_succeeded and (self._newly_failing > 1 or is_unavailable(error))

    def is_waiting(self, ticket: Ticket) -> bool:
        with self._lock:
            return ticket in self._waiting

    def ended(self, ticket: Ticket) -> None:
        """Forget a request that is over, however that came about."""
        with self._lock:
            self.in_flight.pop(ticket.number, None)
            self._waiting.pop(ticket, None)
            if ticket.failures is not None:
                self._failing.discard(ticket.failures)
            if self.phase is Phase.DOWN and not (self._failing or self._waiting):
                self.phase, self._rounds = Phase.UP, _Rounds(0)  # Nobody is left to learn otherwise.

    def seconds_left(self, now: float) -> float:
        """Give what is left of the patience, which is all of it until a request fails."""
        left = min(self._runs_out - now, self._patience)
        return left if left > _TIMER_PRECISION else 0

    @property
    def next_check(self) -> float:
        return min(self._rounds.next_at, self._runs_out)

    # How it decides.

    def _add_failure(self, ticket: Ticket, was_retried: bool, sent_at: float, now: float) -> Failures:
        if ticket.failures is None:
            ticket.failures = Failures(self._sent, self._successes)
            self._newly_failing += 1
        failures = ticket.failures
        if was_retried:
            failures.count = max(failures.count, self._max_retries)
        failures.add(self._sent, sent_at, now)
        self._failing.add(failures)
        if len(self._failing) > 1:
            for each in self._failing if len(self._failing) == 2 else [failures]:  # Any more are marked already.
                each.failed_alone = False
        return failures

    def _is_hopeless(self, ticket: Ticket) -> bool:
        """Whether the provider has never answered, and no try from before this request's failure is still in flight."""
        oldest_in_flight = next(iter(self.in_flight), math.inf)
        failures = ticket.failures
        return self.phase is Phase.UNPROVEN and (failures is None or oldest_in_flight > failures.sent_before_last)

    def _wait(self, ticket: Ticket, now: float) -> Move:
        if self.phase is not Phase.DOWN and not self._waiting:
            self._rounds = _Rounds(now)
        self._waiting[ticket] = None
        if self.phase is Phase.UP:
            self._ask_for_a_new_request()
        return Move.WAIT

    def _release(self, ticket: Ticket) -> None:
        del self._waiting[ticket]
        if (wake := ticket.wake) is not None:
            wake()

    def _come_up(self, answered: Ticket, now: float) -> float:
        """Note a success, and give the time at which its try was sent."""
        sent_at = self.in_flight.pop(answered.number, now)
        self._successes, self._newly_failing = self._successes + 1, 0
        if len(self._failing) == 1:  # Only a request that fails alone is judged by this.
            next(iter(self._failing)).note_success(answered.number)
        self._runs_out = math.inf
        if self._waiting or self.phase is not Phase.UP:
            self.phase, self._rounds = Phase.UP, _Rounds(now)
        return sent_at

    def _will_learn_more(self, failures: Failures, success_sent_at: float, now: float) -> bool:
        """Whether a try is still in flight that, unlike this success, was sent at the moment of the failure."""
        next_sent_at = self.in_flight.get(failures.sent_before_last + 1)
        if next_sent_at is None or now - next_sent_at >= _MAY_HANG_AFTER:
            return False
        return failures.is_same_moment(next_sent_at) and not failures.is_same_moment(success_sent_at)

    def _begin_round(self, now: float) -> None:
        rounds = self._rounds
        if self.phase is Phase.UNPROVEN or (self.in_flight and now - rounds.last_at < _MAY_HANG_AFTER):
            rounds.next_at = now + _FIRST_WAIT  # Those in flight will show how the provider is.
            return
        self.phase = Phase.DOWN
        trials = list(islice((each for each in self._waiting if each.failures), _TRIALS_PER_ROUND))
        new = list(islice((each for each in self._waiting if not each.failures), 1))
        rounds.begin(now, has_new_request=bool(new))
        for each in trials + new:
            self._release(each)
        if not new:
            self._ask_for_a_new_request()

    def _ask_for_a_new_request(self) -> None:
        for source in self.request_sources[:]:
            source()


class _Rounds:
    """When the provider is tried next, and whether a control is due, since the last success."""

    def __init__(self, now: float) -> None:
        self.last_at, self.next_at = now, now + _FIRST_WAIT
        self.has_new_request = False  # In the current round.
        self._count, self._control_from = 0, _FIRST_CONTROL_ROUND
        self._had_new_request = False  # In the round before.

    def begin(self, now: float, has_new_request: bool) -> None:
        self._count += 1
        self.last_at, self.next_at = now, now + backoff_seconds(_FIRST_WAIT, self._count - 1)
        self._had_new_request, self.has_new_request = self.has_new_request, has_new_request

    def take_control(self) -> bool:
        """Whether the caller is to send a control now. New requests make one needless."""
        if self._count < self._control_from or self.has_new_request or self._had_new_request:
            return False
        self._control_from = self._count + _ROUNDS_PER_CONTROL
        return True
