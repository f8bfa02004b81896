"""What `Iteration`, `Run` and `Extraction` have in common."""

from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Generic, Protocol, Self, TypeVar

from golato_rx.reactive.loops import run_and_wait

T = TypeVar("T", covariant=True)


class Reader(Protocol[T]):
    def __aiter__(self) -> Self: ...
    def __anext__(self) -> Awaitable[T]: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> T: ...


class Readable(Generic[T]):
    """This gives `for`, `with` and their async forms to a subclass that says how to read and end its work."""

    def _read(self, *, blocking: bool, hold: bool) -> Reader[T]:
        """Start the work if need be. `hold` says that no `for` loop will keep what this returns."""
        raise NotImplementedError

    def _enter(self, *, blocking: bool) -> None:
        self._read(blocking=blocking, hold=True)

    async def aclose(self) -> None:
        """End the work, and wait for the clean-up of what was under way."""
        raise NotImplementedError

    def close(self) -> None:
        """End the work and wait for its clean-up, from code without an event loop."""
        run_and_wait(self.aclose())

    def __aiter__(self) -> AsyncIterator[T]:
        return self._read(blocking=False, hold=False)

    async def __anext__(self) -> T:
        return await anext(self._read(blocking=False, hold=True))

    async def __aenter__(self) -> Self:
        self._enter(blocking=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __iter__(self) -> Iterator[T]:
        return self._read(blocking=True, hold=False)

    def __next__(self) -> T:
        return next(self._read(blocking=True, hold=True))

    def __enter__(self) -> Self:
        self._enter(blocking=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
