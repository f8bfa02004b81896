"""Whole responses, replayed for equal requests."""

import contextlib
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reactivex import Observable

from golato_rx.flows.caching.cached import Cached, identity_of
from golato_rx.flows.caching.file_store import FileStore
from golato_rx.flows.caching.memory_store import MemoryStore
from golato_rx.flows.caching.replay import StoredResponse
from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.flows.identity import Origin, origins_of
from golato_rx.models.model import Model
from golato_rx.readers.parse_answer import parse_answer
from golato_rx.state.run_state import RunState
from golato_rx.values.checks import check_model, check_number, require
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import StepEvent
from golato_rx.values.jsontext import digest
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.storage import dump_messages, load_messages


def cache(model: Model, path: str | os.PathLike[str] | None = None, *, ttl: float | None = None) -> Model:
    """Make a model that replays the stored response to an equal request, for `ttl` seconds if that is set.

    Responses are kept in the SQLite file `path`, or else in a bounded amount of memory. A replayed response has new
    ids, adds no usage and costs 0. Equal requests in flight share one response. A response is not kept if it failed,
    was cut, is blank, does not parse as its run's output, or is refused by a `validate`.
    """
    check_model(model)
    require(path is None or (path and isinstance(path, str | os.PathLike)), "path", "the path of a file", path)
    if ttl is not None:
        check_number("ttl", ttl)
    origins = origins_of(model)  # A model that is refused must leave no file behind.
    store = MemoryStore(ttl) if path is None else FileStore(Path(path).expanduser().absolute(), ttl)
    has_headers = any(each.identity(headers=True) != each.identity() for each in origins)
    cached = Cached(model, _AcceptedResponses(store, origins if has_headers else ()))
    function = functools.partial(_cached_unless_fresh, model, cached)
    place = store if path is None else Path(path).expanduser().resolve()
    return Flow(function, (model,), TRANSPARENT, on_refused=cached.forget, store=place)


def _cached_unless_fresh(model: Model, cached: Model, request: Request) -> Observable[StepEvent]:
    return (model if request.fresh else cached)(request)


@dataclass(frozen=True, slots=True)
class _AcceptedResponses:
    """The `ResponseStore` of a cache. It neither keeps nor gives a response that the asking run would not accept.

    Format 1 left headers out of its keys. So if the model has some, `origins_with_headers` are all its origins.
    """

    store: MemoryStore | FileStore
    origins_with_headers: Sequence[Origin]

    def key(self, origins: Sequence[Origin], request: Request) -> str:
        return _key(origins, request)

    def find(self, key: str, request: Request, now: float) -> StoredResponse | None:
        text = self.store.get(key, now)
        if text is None and self.origins_with_headers and isinstance(self.store, FileStore):
            text = self.store.get_migrated(_key(self.origins_with_headers, request, headers=False), now)
        if text:
            with contextlib.suppress(GolatoError):  # A later release may have written it.
                match load_messages(text):
                    case [AssistantMessage() as message] if _is_accepted(message, request):
                        return StoredResponse(message)
        return None

    def miss(self, key: str, request: Request) -> None:
        pass

    def keep(self, key: str, request: Request, state: RunState, now: float) -> None:
        if state.final is not None and _is_accepted(state.final, request):
            # Beside other attempts or side calls, the message's own usage would understate what the response took.
            message = state.final if len(state.spent) <= 1 else replace(state.final, usage=None, first_usage=None)
            with contextlib.suppress(GolatoError):  # A hand-built message may be no JSON.
                self.store.put(key, dump_messages([message]), now)

    def forget(self, key: str, now: float) -> None:
        self.store.put(key, "", now)  # An empty entry is a miss.


def _key(origins: Sequence[Origin], request: Request, headers: bool = True) -> str:
    sample = {"sample": request.sample} if request.sample else {}
    return digest(identity_of(origins, request, headers=headers) | sample)


def _is_accepted(message: AssistantMessage, request: Request) -> bool:
    if message.stop_reason != "stop" or message.tool_calls:
        return message.is_whole
    return bool(message.text.strip()) and parse_answer(message, request).ok
