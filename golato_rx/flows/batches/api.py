"""What the three batch APIs have in common."""

import abc
import enum
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from golato_rx.services.wire_model import WireModel
from golato_rx.transport.request import HttpRequest
from golato_rx.values.errors import InvalidStreamEvent, ModelError, ProviderError, TimedOut
from golato_rx.values.jsontext import WRONG_SHAPE, Json, loads

BatchOutcome: TypeAlias = bytes | ModelError  # A whole response, as the wire's decoder takes it, or why there is none.


class Search(enum.Enum):
    """Why a search of the provider's list gave no batch."""

    NOT_THERE = enum.auto()
    TOO_EARLY = enum.auto()


class BatchResults(NamedTuple):
    """The results of a batch that has ended. `outcomes` are by key, and `rest` is for each request that has none."""

    outcomes: dict[str, BatchOutcome]
    rest: ModelError


class BatchApi(abc.ABC):
    """One provider's batch API. It retries no call. A body of the wrong shape may raise any lookup or type error."""

    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]

    def __init__(self, model: WireModel) -> None:
        self.model = model

    @abc.abstractmethod
    async def prepare(self, requests: Mapping[str, HttpRequest]) -> tuple[str, HttpRequest]:
        """Do all that costs nothing. Give a tag that `find` knows the batch by, and the call that creates it."""

    @abc.abstractmethod
    async def find(self, tag: str, size: int, others: Collection[str]) -> str | Search:
        """Look for the id of a batch whose creation was never confirmed. `others` are ids that it cannot have."""

    @abc.abstractmethod
    async def collect(self, batch: str) -> BatchResults | None:
        """Fetch the results, or give `None` while the batch is running."""

    async def create(self, call: HttpRequest) -> str:
        created = loads(await self.model.send(call))
        return str(created.get("id") or created["name"])

    async def get(self, path: str, headers: Mapping[str, str] | None = None) -> Any:
        return loads(await self._download(path, headers))

    async def get_lines(self, path: str, headers: Mapping[str, str] | None = None) -> list[Any]:
        return [loads(line) for line in (await self._download(path, headers)).splitlines() if line.strip()]

    async def _download(self, path: str, headers: Mapping[str, str] | None) -> bytes:
        chunks: list[bytes] = []
        await self.model.send(HttpRequest("GET", path, (), headers or {}), lambda chunk: chunks.append(bytes(chunk)))
        return b"".join(chunks)


def json_array(items: Sequence[bytes]) -> list[bytes]:
    return [b"[", b",".join(items), b"]"]


def outcomes_of(results: Iterable[tuple[str, Json]], read: Callable[[Json], BatchOutcome]) -> dict[str, BatchOutcome]:
    """Read the results by key. One of the wrong shape fails only its own request, and displaces no answer."""
    outcomes: dict[str, BatchOutcome] = {}
    for key, result in results:
        if not isinstance(outcomes.get(key), bytes):
            try:
                outcomes[key] = read(result)
            except WRONG_SHAPE as error:
                outcomes[key] = unexpected(error)
    return outcomes


def unexpected(cause: Exception) -> ModelError:
    why = f"{type(cause).__name__}: {cause}"
    return InvalidStreamEvent(f"the batch API sent something unexpected ({why})", retryable=True)


def unanswered(batch: str, state: str) -> ModelError:
    """Make the error of a request that the provider did not get to. `state` is its own word, in any spelling."""
    if "expired" in state.lower():
        return TimedOut(f"the batch {batch} expired before this request was run")
    if "cancel" in state.lower():
        return ProviderError(f"the batch {batch} was cancelled before this request was run", code="cancelled")
    return ProviderError(f"the batch {batch} ended as {state!r} with no result for this request")
