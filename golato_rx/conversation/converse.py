"""A conversation as an operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar, Unpack, overload

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable
from typing_extensions import TypeForm

from golato_rx.conversation.chat_state import first_state
from golato_rx.conversation.inputs import Decisions, Input, OnBusy, check_on_busy
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.turns import Callbacks, Emitted, Turns
from golato_rx.models.model import Model
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.reactive.loops import scheduler_for
from golato_rx.runs.params import Params
from golato_rx.values.events import Event
from golato_rx.values.messages import AssistantMessage, UserMessage, user
from golato_rx.values.results import Result

T = TypeVar("T")
Given: TypeAlias = str | UserMessage | Decisions


@overload
def converse(
    model: Model, *, on_busy: OnBusy = "queue", output: None = None, **params: Unpack[Params]
) -> Callable[[Observable[Given]], Observable[Event | Result[AssistantMessage]]]: ...
@overload
def converse(
    model: Model, *, on_busy: OnBusy = "queue", output: dict[str, Any], **params: Unpack[Params]
) -> Callable[[Observable[Given]], Observable[Event | Result[Any]]]: ...
@overload
def converse(
    model: Model, *, on_busy: OnBusy = "queue", output: TypeForm[T], **params: Unpack[Params]
) -> Callable[[Observable[Given]], Observable[Event | Result[T]]]: ...
def converse(
    model: Model, *, on_busy: OnBusy = "queue", output: Any = None, **params: Unpack[Params]
) -> Callable[[Observable[Given]], Observable[Event | Result[Any]]]:
    """Turn a stream of prompts and decisions into the events of one run after another, each followed by its `Result`.

    Each run starts from the history that the last one left. `on_busy` says what a message does if it arrives during a
    run: it starts the next run (`"queue"`), joins this one before its next step (`"steer"`), or cancels it and starts
    the next (`"interrupt"`). A failed run or a bad decision gives an `Err`, and the stream goes on. With `output`, each
    answer is parsed as that type.
    """
    check_on_busy(on_busy)
    setup = RunSetup.checked(model, output, params)

    def as_input(value: Given) -> Input:
        if isinstance(value, str | UserMessage):
            return Input(user(value) if isinstance(value, str) else value, on_busy)
        return Input(dict(value) if isinstance(value, Mapping) else value)

    def operator(inputs: Observable[Given]) -> Observable[Event | Result[Any]]:
        def subscribe(observer: ObserverBase[Event | Result[Any]], given: SchedulerBase | None) -> DisposableBase:
            def emit(item: Emitted) -> None:
                if isinstance(item, Ended):
                    observer.on_next(setup.parsed(item.result))
                elif not isinstance(item, Taken):
                    observer.on_next(item)

            scheduler = scheduler_for(given)
            turns = Turns(setup, first_state(setup.seed).carried, scheduler, Callbacks(emit, observer.on_error))
            dispatcher = Dispatcher(scheduler)
            subscription = inputs.subscribe(
                lambda value: dispatcher.call(turns.take, as_input(value)),
                lambda error: dispatcher.call(observer.on_error, error),
                lambda: dispatcher.call(turns.finish, observer.on_completed),
                scheduler=scheduler,
            )
            return CompositeDisposable(subscription, Disposable(turns.dispose))

        return rx.create(subscribe)

    return operator
