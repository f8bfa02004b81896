"""One process's part in a budget that a database keeps."""

import contextlib
import itertools
import logging
import secrets
import threading
import time
from concurrent.futures import Future
from decimal import Decimal
from typing import NamedTuple

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.conversation.stores.budget_row import BudgetRow, Totals, read_row, replace_row
from golato_rx.conversation.stores.client import Client
from golato_rx.flows.budget import Account, Amount, Reserver
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.values.errors import Aborted, StoreError
from golato_rx.values.events import Spent, StepEvent
from golato_rx.values.usage import Usage

_RETRY_SECONDS, _GIVE_UP_SECONDS = 0.5, 60.0
_MOST_PER_ROUND = 500
_UNLIMITED_OUTPUT_MARGIN = 4

_log = logging.getLogger("golato_rx")


class _Write(NamedTuple):
    """An attempt to replace the row. It adds what was unstored, and `prepaid` for the next requests in the queue."""

    old: BudgetRow
    new: BudgetRow
    prepaid: Amount


class SharedAccount(Account):
    """An `Account` whose totals are a row that other processes also change. `metered` decides as for any other.

    To this process, all that the others have reserved counts as used. The row may have changed since it was last seen,
    so a request goes in these steps:

    1. The queue decides on the old row. `confirm` notes the reservation that is wanted, and says no.
    2. A thread does a *round*. It stores what has changed here and *prepays* that reservation, unless another process
       has changed the row. Either way it learns the true row.
    3. The thread has the queue decide again. Now `confirm` says yes to a refusal, and to what was prepaid.
    4. The next round gives back whatever was prepaid and not reserved.
    """

    def __init__(self, client: Client, key: str, dollars: Decimal | None, tokens: int | None) -> None:
        super().__init__(dollars, tokens)
        self.makes_reservations = self.counts_dollars = True  # Another process may have limits that this one lacks.
        self._client, self._key = self.identity = client, key
        writer_id = secrets.token_hex(8)
        self._stamps = (f"{writer_id}/{count:x}" for count in itertools.count())
        self._row: BudgetRow | None = None  # The row as it was last seen.
        self._unstored = Totals()  # What this process has yet to add to the row.
        self._wanted = Amount()  # What the first request in the queue needs the next round to reserve.
        self._write: _Write | None = None  # The write under way, or one whose outcome is unknown.
        self._waiters: list[Future[Totals]] = []
        # One of these is set only while the queue decides just after a round.
        self._prepaid: Amount | None = None  # What the round has prepaid, and no request has reserved yet.
        self._round_error: StoreError | None = None
        self._is_round_due = False
        self._thread: threading.Thread | None = None

    def has_room(self, claim: Reserver, reserved: Amount) -> bool:
        """Keep requests with no output limit to a quarter of what is left.

        They reserve far more than they will cost, and other processes would be refused if that filled the budget.
        """
        wanted = reserved + claim.holds
        return self.covers(wanted if claim.has_output_limit else sum([wanted] * _UNLIMITED_OUTPUT_MARGIN, Amount()))

    def lacks(self, amount: Amount) -> str:
        return f"{super().lacks(amount)}, counting what any other process has reserved"

    def confirm(self, reservation: Amount | None) -> bool:
        if self._round_error is not None:
            raise StoreError(str(self._round_error))
        if self._prepaid is not None:
            if reservation is None:
                return True
            if _is_within(reservation, self._prepaid):
                self._prepaid -= reservation
                return True
        self._wanted = reservation or Amount()
        self._ask_for_round()
        return False

    def reserve(self, amount: Amount) -> None:
        self.reserved += amount
        self._unstored += _as_totals(amount)
        if self._unstored != Totals():
            with contextlib.suppress(RuntimeError):  # The interpreter is ending, so the reservation stays charged.
                self._ask_for_round()

    def charge(self, spent: Spent, dollars: Decimal | None, amount: Amount) -> None:
        self.used += amount
        self._unstored += Totals(spent.usage, amount.dollars, int(dollars is None))

    def totals(self) -> Future[Totals]:
        """Store what has changed here, and then give the totals of all processes."""
        future = Future[Totals]()
        future.set_running_or_notify_cancel()  # A waiter that is cancelled leaves the round alone.
        with self.queue.lock:
            self._waiters.append(future)
            self._ask_for_round()
        return future

    def stored(self) -> Future[Totals]:
        """Give a future that is done once what has changed here is stored, or a try at that has failed."""
        with self.queue.lock:
            if self._unstored != Totals() or self._write is not None:
                return self.totals()
        (done := Future[Totals]()).set_result(Totals())
        return done

    def ending_when_charged(self, response: Observable[StepEvent]) -> Observable[StepEvent]:
        def subscribe(observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            home = Dispatcher(scheduler)

            def fail(error: Exception) -> None:
                if isinstance(error, Aborted | StoreError):  # The loop may be ending, or the store is known to be down.
                    return observer.on_error(error)
                return self.stored().add_done_callback(lambda _: home.after(0, lambda: observer.on_error(error)))

            def complete() -> None:
                self.stored().add_done_callback(lambda _: home.after(0, observer.on_completed))

            return response.subscribe(observer.on_next, fail, complete, scheduler=scheduler)

        return rx.create(subscribe)

    def _ask_for_round(self) -> None:
        self._is_round_due = True
        if self._thread is None:
            # It is no daemon, so that a program that ends just after a request still corrects its charge.
            (thread := threading.Thread(target=self._do_rounds, name="golato_rx budget", daemon=False)).start()
            self._thread = thread

    def _do_rounds(self) -> None:
        """Do rounds until none is due. The lock is not held while the database is asked."""
        last_success = time.monotonic()
        while True:
            with self.queue.lock:
                if not self._is_round_due:
                    self._thread = None
                    return
                self._is_round_due, waiters = False, self._waiters.copy()
                self._write = self._write or self._next_write()
            try:
                row = self._write_or_read()
            except Exception as error:
                may_retry = threading.main_thread().is_alive() and time.monotonic() < last_success + _GIVE_UP_SECONDS
                self._fail_round(error if isinstance(error, StoreError) else StoreError(repr(error)), may_retry)
            else:
                last_success = time.monotonic()
                self._end_round(row, waiters)

    def _next_write(self) -> _Write | None:
        """Give the write that is called for, or `None` if the round should only read."""
        prepaid = self._to_prepay()
        change = self._unstored + _as_totals(prepaid)
        if self._row is None or (change == Totals() and prepaid == Amount()):
            return None
        return _Write(self._row, self._row.changed_by(change, next(self._stamps)), prepaid)

    def _to_prepay(self) -> Amount:
        """Add to the wanted reservation those behind it in the queue that also fit, so that one round serves many."""
        if (total := self._wanted) == Amount():
            return total
        for queued in itertools.islice(self.queue.waiting, 1, _MOST_PER_ROUND):
            if not isinstance(queued.claim, Reserver) or not self.has_room(queued.claim, self.reserved + total):
                break
            total += queued.claim.holds
        return total

    def _write_or_read(self) -> BudgetRow:
        """Try the write, if there is one, and give the row as it then is."""
        if (write := self._write) is None:
            return self._client.run_blocking(lambda database: read_row(database, self._key))
        return self._client.run_blocking(lambda database: replace_row(database, self._key, write.old, write.new))

    def _end_round(self, row: BudgetRow, waiters: list[Future[Totals]]) -> None:
        """Take in the true row. `waiters` are those who were waiting when the round began."""
        with self.queue.lock:
            write, self._write, self._row = self._write, None, row
            is_overtaken = write is not None and write.new.stamp not in row.stamps  # Another process wrote first.
            prepaid = Amount()
            if write is not None and not is_overtaken:
                # The prepaid amount now stands to be refunded, unless a request reserves it.
                self._unstored -= write.new.totals - write.old.totals
                prepaid = write.prepaid
            totals = row.totals + self._unstored
            self.used = Amount.of(totals.usage, totals.dollars) - self.reserved
            self._decide(prepaid=prepaid)
            self._is_round_due |= is_overtaken or self._unstored != Totals()
            if is_overtaken:
                return
            del self._waiters[: len(waiters)]
        for waiter in waiters:
            waiter.set_result(totals)

    def _fail_round(self, error: StoreError, may_retry: bool) -> None:
        """Refuse the requests that wait. The write is kept, to be repeated as it is, since it may have been stored."""
        with self.queue.lock:
            self._decide(error=error)
            waiters, self._waiters = self._waiters, []
            is_owing = self._write is not None or self._unstored != Totals()
            self._is_round_due = will_retry = is_owing and may_retry
        for waiter in waiters:
            waiter.set_exception(StoreError(str(error)))
        if will_retry:
            time.sleep(_RETRY_SECONDS)
        elif is_owing:
            _log.warning("A budget's charges could not be corrected, so their reservations stand: %s", error)

    def _decide(self, prepaid: Amount | None = None, error: StoreError | None = None) -> None:
        """Have the queue decide now, when the row is known to be true, or the store to be down."""
        self._prepaid, self._round_error, self._wanted = prepaid, error, Amount()
        try:
            self.queue.advance(time.monotonic())
        finally:
            self._prepaid = self._round_error = None


def _is_within(amount: Amount, prepaid: Amount) -> bool:
    return prepaid != Amount() and amount.tokens <= prepaid.tokens and amount.dollars <= prepaid.dollars


def _as_totals(amount: Amount) -> Totals:
    return Totals(Usage(amount.input, amount.output), amount.dollars)
