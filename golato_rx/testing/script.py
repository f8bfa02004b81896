"""A model that plays what a test wrote for it."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from reactivex import Observable
from reactivex.scheduler import VirtualTimeScheduler

from golato_rx.models.model import NamedModel
from golato_rx.reactive.link import Link, linked
from golato_rx.state.reply import Reply
from golato_rx.values.checks import check_number, require
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import AttemptStart, StepEvent
from golato_rx.values.jsontext import dumps
from golato_rx.values.messages import StopReason
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.price import Price
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage

_counting = threading.Lock()


@dataclass(frozen=True, slots=True)
class _ScriptedCall:
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class _Hang:
    pass


@dataclass(frozen=True, slots=True)
class _Pause:
    seconds: float


Piece: TypeAlias = str | _ScriptedCall | _Hang | _Pause | Exception


@dataclass(frozen=True, slots=True)
class _Script:
    pieces: tuple[Piece, ...]
    usage: Usage | None
    stop_reason: StopReason | None
    tokens: tuple[tuple[bytes, float], ...]


def call(name: str, /, **arguments: object) -> Piece:
    """Make a piece of a scripted reply that calls the tool `name`."""
    return _ScriptedCall(name, dumps(arguments).decode())


def hang() -> Piece:
    """Make a piece of a scripted reply that stays silent until the request is cancelled."""
    return _Hang()


def pause(seconds: float) -> Piece:
    """Make a piece of a scripted reply that waits for `seconds`, on the event loop or on virtual time."""
    check_number("seconds", seconds, zero=True)
    return _Pause(seconds)


def reply(
    *pieces: Piece | Sequence[Piece],
    usage: Usage | None = None,
    stop_reason: StopReason | None = None,
    logprobs: Sequence[float] | None = None,
) -> _Script:
    """Make one scripted reply, with the usage that it reports and why it stops.

    `logprobs` makes each piece of text a token, and gives the natural logarithm of its probability.
    """
    flat = tuple(_flattened(pieces))
    for piece in flat:
        require(isinstance(piece, Piece), "a scripted reply", "text, call(), pause(), hang() or an exception", piece)
    if logprobs is None:
        return _Script(flat, usage, stop_reason, ())
    texts = [piece.encode(errors="replace") for piece in flat if isinstance(piece, str)]
    fits = len(logprobs) == len(texts) and all(isinstance(each, int | float) and each <= 0 for each in logprobs)
    require(fits, "logprobs", f"{len(texts)} numbers of at most 0, one for each piece of text", logprobs)
    return _Script(flat, usage, stop_reason, tuple(zip(texts, logprobs, strict=True)))


def _flattened(pieces: Sequence[Piece | Sequence[Piece]]) -> Iterator[Piece]:
    for piece in pieces:
        if isinstance(piece, Sequence) and not isinstance(piece, str):
            yield from piece
        else:
            yield piece


class Scripted(NamedModel):
    """A model with a script. `requests` lists what it was sent."""

    def __init__(self, scripts: Sequence[_Script], info: ModelInfo) -> None:
        self.info = info
        self.requests: list[Request] = []
        self._scripts = scripts

    def __call__(self, request: Request) -> Observable[StepEvent]:
        def take_turn() -> _Playing:
            with _counting:
                self.requests.append(request)
                number = len(self.requests)
            if number > len(self._scripts):
                raise AssertionError(f"{self.name} got request {number}, but has {len(self._scripts)} replies")
            return _Playing(self._scripts[number - 1], request, self.info)

        return linked(take_turn)


def scripted(
    *replies: Piece | Sequence[Piece] | _Script, name: str = "scripted", price: Price | None = None
) -> Scripted:
    """Make a model for tests, which answers each request with the next of `replies`.

    A reply is a text, a piece such as `call(...)`, an error to fail with, or a list of those. Each text arrives as one
    delta. The model works on an event loop or on virtual time.
    """
    require(isinstance(price, Price | None), "price", "a gx.Price", price)
    scripts = [each if isinstance(each, _Script) else reply(each) for each in replies]
    return Scripted(scripts, ModelInfo(name, price=price))


class _Playing(Link[None, StepEvent]):
    def __init__(self, script: _Script, request: Request, info: ModelInfo) -> None:
        super().__init__()
        self._script = script
        self._pieces = iter(script.pieces)
        self._request = request
        self._info = info

    def begin(self) -> None:
        self.waker(self._announce)()

    def _announce(self) -> None:
        self._response = Reply(self._request, self._info.name, self._send)
        self._response.announce(self._info)
        if self._script.usage is not None:
            self._response.usage(self._script.usage)
        self._play()

    def _send(self, event: StepEvent) -> None:
        if isinstance(event, AttemptStart) and isinstance(self.scheduler, VirtualTimeScheduler):
            event = replace(event, time=self.clock())
        self.emit(event)

    def _play(self) -> None:
        """Play the pieces up to the next pause, or to the end."""
        script, response = self._script, self._response
        for piece in self._pieces:
            if self.disposed or isinstance(piece, _Hang):
                return
            if isinstance(piece, _Pause):
                self.after(piece.seconds, self._play)
                return
            if isinstance(piece, GolatoError):
                response.close(piece)
            elif isinstance(piece, Exception):
                raise piece
            elif isinstance(piece, _ScriptedCall):
                response.tool_call(None, piece.name, piece.arguments)
            else:
                response.text(piece)
        response.logprobs(script.tokens)
        response.finish(script.stop_reason or "stop")
        response.close()
        self.complete()
