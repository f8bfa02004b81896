"""What a model is, and how a coroutine becomes one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from reactivex import Observable

from golato_rx.reactive.bridge import Emit, from_task
from golato_rx.state.reply import Reply
from golato_rx.values.checks import require
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import StepEvent
from golato_rx.values.messages import UserMessage
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.price import Price
from golato_rx.values.request import NO_OPTIONS, Options, Request

Model: TypeAlias = Callable[[Request], Observable[StepEvent]]
"""A function from one request to the events of its response. It runs no tools."""
Respond: TypeAlias = Callable[[Request, Reply], Awaitable[None]]


class NamedModel:
    """The base of models that answer by themselves. `info` tells checkpoints, caches and traces which one it is."""

    __slots__ = ()

    info: ModelInfo

    @property
    def name(self) -> str:
        return self.info.name

    def __call__(self, request: Request) -> Observable[StepEvent]:
        raise NotImplementedError


def response(request: Request, respond: Respond, info: ModelInfo, provider: str = "") -> Observable[StepEvent]:
    """Give the events of `respond(request, reply)`, which runs for each subscription, with the model's own options."""
    require(isinstance(request, Request), "the argument of a model", "a gx.Request", request)
    return from_task(_produce, with_options(request, info.options), respond, info, provider)


async def _produce(emit: Emit[StepEvent], request: Request, respond: Respond, info: ModelInfo, provider: str) -> None:
    reply = Reply(request, info.name, emit, provider)
    reply.announce(info)
    try:
        await respond(request, reply)
    except GolatoError as error:
        reply.close(error)
    else:
        reply.close()


def with_options(request: Request, own: Options) -> Request:
    """Lay a request's options over a model's own. The model's forced `tool_choice` binds only the answer to a user."""
    if own is NO_OPTIONS:
        return request
    options = request.options
    if own.forces_a_tool and (options.tool_choice == "auto" or not isinstance(request.messages[-1], UserMessage)):
        own = replace(own, tool_choice=None)
        options = replace(options, tool_choice=None) if options.tool_choice == "auto" else options
    return replace(request, options=options.over(own))


@dataclass(frozen=True, slots=True)
class _CustomModel(NamedModel):
    info: ModelInfo
    respond: Respond = field(repr=False)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return response(request, self.respond, self.info)


def custom_model(name: str, *, price: Price | None = None) -> Callable[[Respond], NamedModel]:
    """Make a model of `async def respond(request, reply)`, which calls `reply.finish()` or raises a `ModelError`."""
    require(isinstance(name, str), "the name given to custom_model", "text", name)
    require(isinstance(price, Price | None), "price", "a gx.Price", price)
    return lambda respond: _CustomModel(ModelInfo(name, price=price), respond)
