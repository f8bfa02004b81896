"""A model made of other models."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from reactivex import Observable

from golato_rx.models.model import Model
from golato_rx.reactive.bridge import deferred
from golato_rx.values.checks import check_callable, check_model, require
from golato_rx.values.events import StepEvent
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request

TRANSPARENT: Final = "transparent"
"""The `version` of a flow that passes its models' answers on unchanged, so that stored answers stay valid with it."""

FlowFunction: TypeAlias = Callable[[Request], Observable[StepEvent] | Awaitable[Observable[StepEvent]]]
Check: TypeAlias = Callable[[AssistantMessage], object | Awaitable[object]]
ResponseCheck: TypeAlias = Callable[[Request, AssistantMessage], object | Awaitable[object]]
RequestCheck: TypeAlias = Callable[[Request], object | Awaitable[object]]


@dataclass(frozen=True, slots=True)
class Flow:
    """A model that is made of other models, as `flow` and the built-in flows give.

    Its fields tell checkpoints, caches and jobs what it does:

    - `version` is `TRANSPARENT` if each answer is one that one of `models` gave to the same request.
    - `check` is what an answer must pass, as in `validate`. `request_check` is what a prompt must, as in `guardrail`.
    - `response_check(request, message)` is what any stored response must pass to be replayed.
    - `concurrency` is how many requests it wants to have at once.
    - `needs_stream` says that it times the parts of a response, so a job must not turn streaming off.
    - `chooses` says that it reads whole answers and shows one, as `vote` and `cascade` do.
    - If it keeps answers, `store` is where it keeps them, and `on_refused` gets each one that `validate` refuses.
    """

    function: FlowFunction = field(repr=False)
    models: tuple[Model, ...] = ()
    version: str | None = None
    check: Check | None = None
    concurrency: int | None = None
    needs_stream: bool = False
    request_check: RequestCheck | None = None
    on_refused: Callable[[AssistantMessage], None] | None = field(default=None, repr=False)
    store: Hashable | None = field(default=None, repr=False)
    chooses: bool = False
    response_check: ResponseCheck | None = None

    @property
    def name(self) -> str | None:
        """The name of its model, if it has only one."""
        return name_of(self.models[0]) if len(self.models) == 1 else None

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return deferred(self.function, request)


def flow(function: FlowFunction, *models: Model, version: str | int | None = None) -> Flow:
    """Make a model of `function(request)`, sync or async, which gives an observable and runs for each subscription.

    `models` are those that it may call. Checkpoints and caches cannot see into a function, so they need a `version`,
    which you change when it would answer differently.
    """
    check_callable("the function of a flow", function)
    for model in models:
        check_model(model)
    require(isinstance(version, str | int | None), "version", "text or a number", version)
    return Flow(function, models, None if version is None else str(version))


def models_in(model: Model) -> list[Model]:
    """List the innermost models of `model`, in order, however deep its flows nest."""
    if isinstance(model, Flow) and model.models:
        return [leaf for each in model.models for leaf in models_in(each)]
    return [model]


def flows_in(model: Model) -> Iterator[Flow]:
    """Yield `model` if it is a flow, and all the flows inside it."""
    if isinstance(model, Flow):
        yield model
        for each in model.models:
            yield from flows_in(each)


def name_of(model: Model) -> str | None:
    """A label for an attempt that failed before any event had named its model."""
    name = getattr(model, "name", None)
    return name if isinstance(name, str) else None
