"""Whose fault a failure is, the provider's or the request's, and what each request should do next.

A request that fails is retried as usual. If all others succeeded meanwhile, the last failure stands. Otherwise it then
waits, since errors cannot tell an outage from a bad request. Only the success of a request that was sent later can.
The provider is in one of three phases:

    UNPROVEN ──any success──▶ UP ──requests wait, and none is in flight──▶ DOWN
                               ▲──────────────────any success───────────────┘

- UNPROVEN: nothing has been answered, so the address may just be wrong. A request waits only for earlier ones to end.
- UP: at a later request's success, each that waits gains some blame. It fails if it has enough, or else is sent again.
- DOWN: nothing is retried. In rounds up to 8 s apart, a few that wait are sent as trials, beside one new request.
  With no new one, all that wait may be bad. So a trial that fails is followed by a control: a request that was answered
  before. If that succeeds, each that has failed gets one last try.

When the patience passes with no success, those that wait fail, and new requests have only their retries.
A 429 takes no part in this: the request goes again through the rate limiter, and spends no retry.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from itertools import islice

from golato_rx.flows.retry import MAX_RETRY_AFTER, backoff_seconds
from golato_rx.values.errors import LeakedToolCall, ModelError, ProviderError, RateLimited
from golato_rx.values.forks import watch_forks

_FIRST_WAIT = 0.5
_TRIALS_PER_ROUND = 3
_FIRST_CONTROL_ROUND, _ROUNDS_PER_CONTROL = 2, 4  # A control is paid for if the provider is up, so they are rare.
_SLOW = 30.0  # A request that has been in flight this long may hang, so nothing waits to learn from it.
_IDLE = 30.0  # A request that begins this long after the last failure has the whole patience again.
_MOST_REFUSALS = 20  # A request that gets this many 429s, each after a new success, is at fault itself.

# The blame that a waiting request gains from a later one's success. It fails at 1. An outage may have ended between the
# two, which is unlikely if the later was sent at the same moment, or if no other request failed meanwhile.
_SAME_MOMENT = 0.25
_BLAME = {  # (at the same moment, failed alone)
    (True, True): Fraction(1),
    (True, False): Fraction(1, 2),
    (False, True): Fraction(1, 3),
    (False, False): Fraction(1, 12),
}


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
    """What is known of one request. All tries of all requests are numbered from 1, in the order of sending."""

    began: float
    number: int = 0  # Of its last try.
    sent_at: float = 0
    not_before: float = -math.inf
    failures: int = 0
    failed_at: float = 0
    last_before_failure: int = 0  # The number of the last try, of any request, that was sent before its last failure,
    last_before_first_failure: int = 0  # and before its first.
    control: float = math.inf  # The number of a control that was answered after it had failed.
    failed_alone: bool = True
    blame: Fraction = Fraction(0)
    refusals: int = 0
    successes_at_refusal: int = -1
    move: Move = Move.WAIT  # What it finds when it is woken.
    wake: Callable[[], object] | None = None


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
        self.in_flight: dict[int, Ticket] = {}  # By number.
        self._failing: set[Ticket] = set()  # Those that have failed and not yet ended, whatever they now do.
        self._waiting: dict[Ticket, None] = {}  # The longest wait first.
        self._sent = self._successes = self._newest_success = 0
        self._runs_out, self._last_failure = math.inf, -math.inf
        self._rounds = _Rounds(0)

    # What a request tells and asks.

    def first_move(self, ticket: Ticket) -> Move:
        """The move of a new request. While many wait for a provider that is down, only one goes in each round."""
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
            ticket.number, ticket.sent_at = self._sent, now
            self.in_flight[ticket.number] = ticket

    def succeeded(self, ticket: Ticket, now: float) -> None:
        """The provider itself has answered the request, and no cache."""
        with self._lock:
            self._come_up(ticket, now)
            for each in list(self._waiting):
                if not each.failures:
                    self._release(each, Move.SEND)
                elif ticket.number > each.number:
                    self._blame(each, ticket, now)

    def failed(self, ticket: Ticket, error: ModelError, was_retried: bool, now: float) -> Move:
        """The move after a retryable error. `was_retried` says that a `retry` inside has spent the retries."""
        asked = max(error.retry_after or 0, 0) if isinstance(error, ProviderError) else 0
        with self._lock:
            self.in_flight.pop(ticket.number, None)
            if self._runs_out == math.inf or ticket.began - self._last_failure > _IDLE:
                self._runs_out = now + self._patience
            self._last_failure, ticket.not_before = now, now + asked
            has_time = self.seconds_left(now) > asked
            if isinstance(error, RateLimited) and has_time and self._count_refusal(ticket) <= _MOST_REFUSALS:
                return Move.SEND
            self._count_failure(ticket, was_retried, now)
            may_be_outage = not (isinstance(error, RateLimited | LeakedToolCall) or self._is_at_fault(ticket))
            may_wait = has_time and may_be_outage
            if may_wait and self.phase is Phase.DOWN:
                return Move.CONTROL if not asked and self._rounds.take_control() else self._wait(ticket, now)
            if ticket.failures <= self._max_retries and asked <= MAX_RETRY_AFTER:
                ticket.not_before = now + (asked or backoff_seconds(_FIRST_WAIT, ticket.failures - 1))
                return Move.SEND
            return self._wait(ticket, now) if may_wait and not self._is_hopeless(ticket) else Move.FAIL

    def control_ended(self, ticket: Ticket, is_answered: bool, now: float) -> Move:
        with self._lock:
            self.in_flight.pop(ticket.number, None)
            if not is_answered:
                return self._wait(ticket, now)
            self._come_up(ticket, now)
            for each in self._failing:
                each.control = ticket.number
            for each in list(self._waiting):
                self._release(each, Move.SEND)
            return Move.SEND

    def next_move(self, ticket: Ticket, now: float) -> Move:
        """The move of a request that waits. The first to ask after `next_check` begins the next round for all."""
        with self._lock:
            if ticket in self._waiting and (self.seconds_left(now) <= 0 or self._is_hopeless(ticket)):
                del self._waiting[ticket]
                return Move.FAIL if ticket.failures else Move.SEND
            if ticket in self._waiting and now >= self._rounds.next_at - 1e-3:
                self._begin_round(now)
            return ticket.move

    def ended(self, ticket: Ticket) -> None:
        """The request is over, however that came about."""
        with self._lock:
            self.in_flight.pop(ticket.number, None)
            self._waiting.pop(ticket, None)
            self._failing.discard(ticket)
            if self.phase is Phase.DOWN and not (self._failing or self._waiting):
                self.phase, self._rounds = Phase.UP, _Rounds(0)  # Nobody is left to learn otherwise.

    def seconds_left(self, now: float) -> float:
        """What is left of the patience: all of it, until a request fails."""
        left = min(self._runs_out - now, self._patience)
        return left if left > 1e-3 else 0  # Timers are no finer.

    @property
    def next_check(self) -> float:
        return min(self._rounds.next_at, self._runs_out)

    # How it decides.

    def _count_refusal(self, ticket: Ticket) -> int:
        ticket.refusals += ticket.successes_at_refusal != self._successes
        ticket.successes_at_refusal = self._successes
        return ticket.refusals

    def _count_failure(self, ticket: Ticket, was_retried: bool, now: float) -> None:
        ticket.last_before_first_failure = ticket.last_before_first_failure or self._sent
        ticket.failures = max(ticket.failures, self._max_retries if was_retried else 0) + 1
        ticket.failed_at, ticket.last_before_failure = now, self._sent
        self._failing.add(ticket)
        if len(self._failing) > 1:
            for each in self._failing if len(self._failing) == 2 else [ticket]:  # Any more are marked already.
                each.failed_alone = False

    def _is_at_fault(self, ticket: Ticket) -> bool:
        """Whether a request that has just failed need not wait to be judged."""
        was_overtaken = self._newest_success > ticket.last_before_first_failure
        failed_among_successes = was_overtaken and ticket.failed_alone and ticket.failures == self._max_retries + 1
        return failed_among_successes or ticket.blame >= 1 or ticket.number > ticket.control

    def _is_hopeless(self, ticket: Ticket) -> bool:
        """Whether the provider has never answered, and no try from before this request's failure is still in flight."""
        return self.phase is Phase.UNPROVEN and next(iter(self.in_flight), math.inf) > ticket.last_before_failure

    def _wait(self, ticket: Ticket, now: float) -> Move:
        if self.phase is not Phase.DOWN and not self._waiting:
            self._rounds = _Rounds(now)
        self._waiting[ticket], ticket.move = None, Move.WAIT
        if self.phase is Phase.UP:
            self._ask_for_a_new_request()
        return Move.WAIT

    def _release(self, ticket: Ticket, move: Move) -> None:
        del self._waiting[ticket]
        ticket.move = move
        if (wake := ticket.wake) is not None:
            wake()

    def _come_up(self, answered: Ticket, now: float) -> None:
        self.in_flight.pop(answered.number, None)
        self._successes += 1
        self._newest_success = max(self._newest_success, answered.number)
        self._runs_out = math.inf
        if self._waiting or self.phase is not Phase.UP:
            self.phase, self._rounds = Phase.UP, _Rounds(now)

    def _blame(self, ticket: Ticket, answered: Ticket, now: float) -> None:
        """Judge a request that waits, by a later one that was answered."""
        moment = ticket.failed_at + _SAME_MOMENT
        closest = self.in_flight.get(ticket.last_before_failure + 1)
        if closest and closest.sent_at <= moment < answered.sent_at and now - closest.sent_at < _SLOW:
            return  # That one will tell more.
        ticket.blame += _BLAME[answered.sent_at <= moment, ticket.failed_alone]
        self._release(ticket, Move.FAIL if ticket.blame >= 1 and ticket.failures > self._max_retries else Move.SEND)

    def _begin_round(self, now: float) -> None:
        rounds = self._rounds
        if self.phase is Phase.UNPROVEN or (self.in_flight and now - rounds.last_at < _SLOW):
            rounds.next_at = now + _FIRST_WAIT  # Those in flight will show how the provider is.
            return
        self.phase = Phase.DOWN
        trials = list(islice((each for each in self._waiting if each.failures), _TRIALS_PER_ROUND))
        new = list(islice((each for each in self._waiting if not each.failures), 1))
        rounds.begin(now, has_new_request=bool(new))
        for each in trials + new:
            self._release(each, Move.SEND)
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
