"""Credentials that change while a model lives: they are asked for each attempt."""

import asyncio
import concurrent.futures
import os
import re
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from golato_rx.reactive.threads import call_off_loop
from golato_rx.transport.request import Outgoing

T = TypeVar("T")
KeyFunction = Callable[[], str | Awaitable[str]]
_JSON_WEB_TOKEN = re.compile(r"eyJ[\w=-]+\.[\w=-]+\.[\w=-]*")


@dataclass(frozen=True, slots=True, repr=False)
class Signature:
    """The headers that authenticate one request. `secrets` are what they were made from, and are redacted."""

    headers: Mapping[str, str]
    secrets: tuple[str, ...]


Signer = Callable[[Outgoing, Signature | None], Awaitable[Signature]]
"""An async function that authenticates a request. Its second argument is the signature that was refused, if any."""


@dataclass(frozen=True, slots=True)
class KeyHeader:
    """The header that takes an API key. With no `name`, the key is a bearer token.

    Azure takes only its own keys in a wire's header, and an Entra token always as a bearer token.
    """

    name: str | None
    is_azure: bool

    def holding(self, key: str) -> dict[str, str]:
        is_bearer = self.name is None or (self.is_azure and _JSON_WEB_TOKEN.fullmatch(key))
        return {"authorization": f"Bearer {key}"} if is_bearer else {str(self.name): key}


@dataclass(frozen=True, slots=True, repr=False)
class KeyFunctionSigner:
    """A signer that asks the user's function for the key of each request."""

    function: KeyFunction
    header: KeyHeader

    async def __call__(self, request: Outgoing, refused: Signature | None) -> Signature:
        key = await call_off_loop(self.function)
        if not (isinstance(key, str) and (key := key.strip()) and key.isascii() and key.isprintable()):
            raise ValueError(f"api_key must give one line of ASCII text, and gave another {type(key).__name__}")
        return Signature(self.header.holding(key), (key,))


@dataclass(repr=False)
class Renewable(Generic[T]):
    """A value, such as a token, that a blocking `fetch(previous)` gives. It is kept for as long as it `is_fresh`.

    One fetch serves all who wait for it, on any event loop, and blocks none. A pickled copy fetches anew.
    """

    fetch: Callable[[T | None], T]
    is_fresh: Callable[[T], bool]
    _value: T | None = field(default=None, init=False, compare=False)
    # Fetches are kept by process: a forked child has its parent's fetch, but not the thread that would end it.
    _fetches: dict[int, concurrent.futures.Future[T]] = field(default_factory=dict, init=False, compare=False)

    async def get(self, is_refused: Callable[[T], bool]) -> T:
        """Give a value that is fresh, and is not the one that the server has just refused."""
        if (value := self._value) is not None and self.is_fresh(value) and not is_refused(value):
            return value
        mine: concurrent.futures.Future[T] = concurrent.futures.Future()
        mine.set_running_or_notify_cancel()  # So that a waiter that is cancelled does not cancel it for the rest.
        if (fetching := self._fetches.setdefault(os.getpid(), mine)) is mine:
            threading.Thread(target=self._renew, args=(mine, value), name="golato_rx credentials", daemon=True).start()
        return await asyncio.wrap_future(fetching)

    def _renew(self, fetching: concurrent.futures.Future[T], stale: T | None) -> None:
        try:
            try:
                value = self._value
                if value is None or value is stale:  # Or another thread's fetch has just ended.
                    value = self._value = self.fetch(stale)
            finally:
                del self._fetches[os.getpid()]
        except BaseException as error:
            fetching.set_exception(error)
        else:
            fetching.set_result(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Renewable, (self.fetch, self.is_fresh)
