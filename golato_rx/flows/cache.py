"""Whole responses, replayed for equal requests."""

import contextlib
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import reactivex as rx
from reactivex.scheduler import ImmediateScheduler

from golato_rx.flows.caching.cached import Cached, identity_of
from golato_rx.flows.caching.file_store import FileStore
from golato_rx.flows.caching.memory_store import MemoryStore
from golato_rx.flows.caching.replay import Kept
from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.flows.identity import Origin, origins_of
from golato_rx.models.model import Model
from golato_rx.readers.parse import parse
from golato_rx.state.run_state import RunState
from golato_rx.values.checks import check_model, check_number, require
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import StepEvent
from golato_rx.values.jsontext import digest
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.results import Ok, Result
from golato_rx.values.storage import dump_messages, load_messages


def cache(model: Model, path: str | os.PathLike[str] | None = None, *, ttl: float | None = None) -> Model:
    """Replay the response to an equal request, from the SQLite file `path` or a bounded memory, for `ttl` seconds.

    A hit has new ids, adds no usage and costs 0. Equal requests in flight share one response. One that failed, was
    cut or does not parse as the request's `output` is not kept.
    """
    check_model(model)
    require(path is None or (path and isinstance(path, str | os.PathLike)), "path", "the path of a file", path)
    if ttl is not None:
        check_number("ttl", ttl)
    origins_of(model)  # A model that is refused must leave no file behind.
    store = MemoryStore(ttl) if path is None else FileStore(Path(path).expanduser().absolute(), ttl)
    return Flow(functools.partial(_cached_unless_fresh, model, Cached(model, _Shelf(store))), (model,), TRANSPARENT)


def _cached_unless_fresh(model: Model, cached: Model, request: Request) -> rx.Observable[StepEvent]:
    return (model if request.fresh else cached)(request)


@dataclass(frozen=True, slots=True)
class _Shelf:
    store: MemoryStore | FileStore

    def key(self, origins: Sequence[Origin], request: Request) -> str:
        return digest(identity_of(origins, request))

    def find(self, key: str, request: Request, now: float) -> Kept | None:
        if text := self.store.get(key, now):
            with contextlib.suppress(GolatoError):  # A later release may have written it.
                match load_messages(text):
                    case [AssistantMessage() as message] if _is_usable(message, request):
                        return Kept(message)
        return None

    def miss(self, key: str, request: Request) -> None:
        pass

    def keep(self, key: str, request: Request, state: RunState, now: float) -> None:
        if state.final is not None and _is_usable(state.final, request):
            with contextlib.suppress(GolatoError):  # A hand-built message may be no JSON.
                self.store.put(key, dump_messages([state.final]), now)


def _is_usable(message: AssistantMessage, request: Request) -> bool:
    if request.output is None or message.stop_reason != "stop" or message.tool_calls:
        return message.is_whole
    parsed: list[Result[object]] = []
    answer = Ok(message, final=message, history=tuple(request.messages))
    # What a validator raises is for the run to report, when it parses the answer itself.
    rx.just(answer).pipe(parse(request.output)).subscribe(parsed.append, lambda _: None, scheduler=ImmediateScheduler())
    return any(each.ok for each in parsed)
