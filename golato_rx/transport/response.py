"""The response that an exchange gets from either client: the shared pool, or the user's own."""

from collections.abc import Callable, Mapping
from typing import Protocol

OnChunk = Callable[[bytes], object]


class HttpResponse(Protocol):
    status: int
    reason: str
    encoding: str  # The content encoding of the bytes that `read` gives.

    @property
    def headers(self) -> Mapping[str, str]: ...

    def has_all_arrived(self) -> bool:
        """Tell whether `read` will wait for nothing more. It is false if that is not known."""

    async def read(self, take: OnChunk, is_live: bool = False) -> None:
        """Give `take` the body as it arrives, to its very end. What `take` raises is raised here.

        A live body is a model's response, which comes in many small pieces.
        """

    async def close(self) -> None: ...
