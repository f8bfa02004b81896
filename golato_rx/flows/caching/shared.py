"""One response in flight, shared by equal requests on any thread and loop."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from reactivex import Observable, Subject
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable, SerialDisposable, SingleAssignmentDisposable

from golato_rx.flows.caching.replay import replayed_info
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.state.run_state import RunState
from golato_rx.state.spending import spending
from golato_rx.values import events as ev
from golato_rx.values.call_ids import NewCallIds
from golato_rx.values.errors import Aborted, ModelError
from golato_rx.values.events import PART_EVENTS
from golato_rx.values.forks import watch_forks
from golato_rx.values.messages import AssistantMessage, new_id

_Item = ev.StepEvent | Exception | None  # An event, or how the events ended.
_CHECK_SECONDS = 2.0


class SharedResponses:
    """The responses that one cache has in flight, by key. `lock` guards them and their followers."""

    def __init__(self) -> None:
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self.by_key: dict[str, SharedResponse] = {}


class SharedResponse:
    """A response with several readers. The leader sent the request, and followers get copies with no usage.

    If the leader leaves, the response goes on, and the first follower is told of what it uses from then on.
    """

    def __init__(self, others: SharedResponses, key: str, leader: ObserverBase[ev.StepEvent], home: Dispatcher) -> None:
        self._all, self._key, self._home = others, key, home
        self._leader: ObserverBase[ev.StepEvent] | None = leader
        self._followers: dict[_Follower, None] = {}
        self._log: list[_Item] = []
        self._state = RunState()
        self._reports = Subject[ev.StepEvent]()
        self._reports.pipe(spending()).subscribe(self._bill)
        self._subscription = SingleAssignmentDisposable()
        others.by_key[key] = self

    def lead(self, response: Observable[ev.StepEvent], keep: Callable[[RunState], None]) -> DisposableBase:
        self._keep, scheduler = keep, self._home.scheduler
        self._subscription.disposable = response.subscribe(self._pass, self._end, self._end, scheduler=scheduler)
        return Disposable(self._leave)

    def follow(
        self, observer: ObserverBase[ev.StepEvent], again: Observable[ev.StepEvent], scheduler: SchedulerBase | None
    ) -> DisposableBase:
        """Add a follower, under the lock. It turns to `again` if the response ends for a reason of the leader's."""
        follower = _Follower(observer, again, scheduler)
        self._followers[follower] = None
        for item in self._log:
            follower.give(item)
        if follower.loop is not self._home.loop:
            self._watch_home(follower)
        return CompositeDisposable(follower.work, Disposable(lambda: self._leave(follower)))

    def _watch_home(self, follower: "_Follower") -> None:
        """Check that the leader's loop runs. It may stop unannounced, or the follower's `generate_sync` block it."""
        has_run = threading.Event()
        self._home.after(0, has_run.set)

        def check() -> None:
            if has_run.is_set():
                return self._watch_home(follower)
            self._close()
            self._leave(follower)
            return follower.give(Aborted("the loop of the shared response has stopped"))

        follower.timer.disposable = follower.after(_CHECK_SECONDS, check)

    def _pass(self, event: ev.StepEvent) -> None:
        if type(event) not in PART_EVENTS and type(event) is not ev.Nested:
            self._state.add(event)
            self._reports.on_next(event)
            if type(event) is ev.StepComplete:
                self._keep(self._state)
            if type(event) in (ev.StepComplete, ev.Failed):
                self._close()  # A reader that hears of the end may ask again at once.
        if not isinstance(event, ev.Spent | ev.Nested):
            self._share(event)
        if leader := self._leader:
            leader.on_next(event)

    def _end(self, error: Exception | None = None) -> None:
        self._close()
        self._share(error)
        if leader := self._leader:
            leader.on_completed() if error is None else leader.on_error(error)

    def _share(self, item: _Item) -> None:
        with self._all.lock:
            self._log.append(item)
            for follower in self._followers:
                follower.give(item)

    def _bill(self, spent: ev.Spent) -> None:
        with self._all.lock:
            if self._leader is None and self._followers:
                next(iter(self._followers)).give(spent)

    def _leave(self, follower: "_Follower | None" = None) -> None:
        with self._all.lock:
            if follower is None:
                self._leader = None
            else:
                self._followers.pop(follower, None)
            if self._leader or self._followers:
                return
            self._close()
        self._subscription.dispose()

    def _close(self) -> None:
        with self._all.lock:
            if self._all.by_key.get(self._key) is self:
                del self._all.by_key[self._key]


class _Follower(Dispatcher):
    """A reader that did not send the request. It gets the events on its own loop, with ids of its own."""

    def __init__(
        self, observer: ObserverBase[ev.StepEvent], again: Observable[ev.StepEvent], scheduler: SchedulerBase | None
    ) -> None:
        super().__init__(scheduler)
        self.timer = SerialDisposable()
        self.work = CompositeDisposable(self.timer, self.watch_loop(observer.on_error))
        self._observer, self._again = observer, again
        self._inbox: deque[_Item] = deque()
        self._is_due = False
        self._new_ids = NewCallIds()
        self._start: ev.StepStart | None = None
        self._has_shown = self._is_complete = False

    def give(self, item: _Item) -> None:
        self._inbox.append(item)
        if not self._is_due:
            self._is_due = True
            self.after(0, self._drain)

    def _drain(self) -> None:
        self._is_due = False
        try:
            while self._inbox and not self.work.is_disposed:
                if (item := self._inbox.popleft()) is None or isinstance(item, Exception):
                    return self._end(item)
                for event in self._own_copy(item):
                    self._observer.on_next(event)
        except Exception as error:
            self._observer.on_error(error)

    def _end(self, error: Exception | None) -> None:
        self.timer.dispose()
        if error is None or self._is_complete:
            self._observer.on_completed()
        elif isinstance(error, ModelError):
            self._observer.on_error(error)
        else:
            for event in self._own_copy(ev.AttemptDiscarded(None, Aborted("the shared response was cancelled"))):
                self._observer.on_next(event)
            self.work.add(self._again.subscribe(self._observer, scheduler=self.scheduler))

    def _own_copy(self, event: ev.StepEvent) -> Iterator[ev.StepEvent]:
        self._has_shown |= type(event) in PART_EVENTS
        match event := self._new_ids.put_in(event):
            case ev.StepStart():
                self._start, self._has_shown = ev.StepStart(new_id("msg"), event.model), False
                yield ev.AttemptStart(self._start.id, replayed_info(event.model), time.time())
                yield self._start
            case ev.StepComplete():
                self._is_complete = True
                yield ev.StepComplete(self._own_message(event.message))
            case ev.Failed() if isinstance(event.error, ModelError):
                yield replace(event, message=event.message and self._own_message(event.message))
            case ev.AttemptDiscarded() if start := self._start:
                self._start = None
                yield ev.AttemptDiscarded(start.model, event.error, shown=self._has_shown, id=start.id)
            case _ if type(event) in PART_EVENTS or type(event) is ev.Spent:
                yield event

    def _own_message(self, message: AssistantMessage) -> AssistantMessage:
        return replace(message, id=self._start.id if self._start else new_id("msg"), usage=None)
