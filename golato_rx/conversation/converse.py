"""A conversation as an operator."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Unpack

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable

from golato_rx.conversation.inputs import Decisions, Input, OnBusy, Taken, check_on_busy
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.turns import Output, Turns
from golato_rx.models.model import Model
from golato_rx.reactive.loops import scheduler_for
from golato_rx.runs.params import Params
from golato_rx.values.events import Event
from golato_rx.values.messages import UserMessage, user
from golato_rx.values.results import Err, Ok, Result


def converse(
    model: Model, *, on_busy: OnBusy = "queue", output: Any = None, **params: Unpack[Params]
) -> Callable[[Observable[str | UserMessage | Decisions]], Observable[Event | Result[Any]]]:
    """From prompts and approval decisions to the events of one run after another, each followed by its `Result`.

    The history is carried. A message that arrives during a run starts the next one (`"queue"`), joins this one before
    its next step (`"steer"`), or cancels it and starts the next (`"interrupt"`). A failed run or a bad decision is an
    `Err`, and the stream goes on. With `output`, each answer is parsed as that type.
    """
    check_on_busy(on_busy)
    setup = RunSetup.checked(model, output, params)

    def as_input(value: str | UserMessage | Decisions) -> Input:
        if isinstance(value, str | UserMessage):
            return Input(user(value) if isinstance(value, str) else value, on_busy)
        return Input(dict(value) if isinstance(value, Mapping) else value)

    def operator(inputs: Observable[str | UserMessage | Decisions]) -> Observable[Event | Result[Any]]:
        def subscribe(observer: ObserverBase[Event | Result[Any]], given: SchedulerBase | None) -> DisposableBase:
            def emit(item: Output) -> None:
                if isinstance(item, (Ok, Err)):
                    observer.on_next(setup.parsed(item))
                elif not isinstance(item, Taken):
                    observer.on_next(item)

            scheduler = scheduler_for(given)
            turns, in_order = Turns(setup, setup.seed, scheduler, emit, observer.on_error), _on_thread_of(scheduler)
            subscription = inputs.subscribe(
                lambda value: in_order(turns.take, as_input(value)),
                lambda error: in_order(observer.on_error, error),
                lambda: in_order(turns.finish, observer.on_completed),
                scheduler=scheduler,
            )
            return CompositeDisposable(subscription, Disposable(turns.dispose))

        return rx.create(subscribe)

    return operator


def _on_thread_of(scheduler: SchedulerBase) -> Callable[[Callable[[Any], None], object], None]:
    """Makes calls in order on the scheduler's thread. Unlike `observe_on`, it does not delay one made there."""
    calls = deque[tuple[Callable[[Any], None], object]]()
    home: int | None = None

    def make_calls(*_: object) -> None:
        nonlocal home
        home = threading.get_ident()
        while calls:
            function, argument = calls.popleft()
            function(argument)

    def call(function: Callable[[Any], None], argument: object) -> None:
        calls.append((function, argument))
        if threading.get_ident() == home:
            make_calls()
        else:
            scheduler.schedule(make_calls)

    return call
