"""Makes one HTTP exchange: it sends a request, and reads the response into a `Body`."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import aiohttp

from golato_rx.transport import pool
from golato_rx.transport.body import Body, inflating
from golato_rx.transport.request import Outgoing
from golato_rx.transport.response import HttpResponse
from golato_rx.values.errors import (
    ConnectionFailed,
    InvalidStreamEvent,
    ProviderError,
    StreamClosedBeforeTerminal,
    TimedOut,
)
from golato_rx.values.jsontext import loads
from golato_rx.wires.shared.failures import request_id
from golato_rx.wires.shared.wire import ReadError

if TYPE_CHECKING:
    import httpx

MAX_ERROR_BYTES = 1 << 20
_ERROR_SECONDS = 5.0
_SLACK = 1 / 32  # The idle timeout may be late by this share. Moving its timer costs as much as decoding a chunk.
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


async def exchange(
    request: Outgoing, body: Body, read_error: ReadError, client: "httpx.AsyncClient | None", idle_timeout: float | None
) -> None:
    """Send `request`, and raise a typed error for any failure. That may hold secrets, so pass it to `make_safe`."""
    id, request.is_sent = None, True
    try:
        try:
            async with asyncio.timeout(idle_timeout and idle_timeout * (1 + _SLACK)) as limit:
                response = await _send(request, client)
                try:
                    body.head(response.headers)
                    if not 200 <= response.status < 300:
                        raise await _failure(response, read_error)
                    request.content = ()  # A stream can stay open for minutes, and a request can be large.
                    id, request.is_accepted = request_id(response.headers), True
                    with body:
                        # Read to the very end, even past the last event: only then can the connection be used again.
                        take = body.take if response.has_all_arrived() else _IdleTimer(body, limit, idle_timeout).take
                        await response.read(inflating(take, response.encoding), body.is_live)
                finally:
                    await response.close()
        except _NETWORK_ERRORS as error:
            error.__traceback__ = None  # aiohttp raises one shared error for each closed response, which would grow.
            if not (request.is_accepted and body.close(is_cut=True)):
                raise _network_failure(error, request, limit.expired() and idle_timeout) from None
        else:
            body.close(is_cut=False)
    except ProviderError as error:
        error.request_id = error.request_id or id
        raise


def _send(request: Outgoing, client: "httpx.AsyncClient | None") -> Awaitable[HttpResponse]:
    if client is None:
        return pool.send(request)
    from golato_rx.transport import own_client  # Only a user who has imported httpx pays for it.

    return own_client.send(client, request)


class _IdleTimer:
    """Moves the exchange's time limit on while bytes arrive, and shortens it after the finish signal."""

    __slots__ = ("_allowed", "_limit", "_renew_at", "_take")

    def __init__(self, body: Body, limit: asyncio.Timeout, idle: float | None) -> None:
        self._take = body.take
        self._limit = limit
        self._allowed = idle
        self._renew_at = time.monotonic() + (idle or 0) * _SLACK

    def take(self, chunk: bytes) -> None:
        grace, allowed = self._take(chunk), self._allowed
        if grace is not None:
            if allowed is None or grace < allowed:
                self._allowed = grace
                self._allow(grace)
        elif allowed is not None and (now := time.monotonic()) >= self._renew_at:
            self._renew_at = now + allowed * _SLACK
            self._allow(allowed * (1 + _SLACK))

    def _allow(self, seconds: float) -> None:
        if not self._limit.expired():  # A chunk can slip in between the timer and the task that it cancels.
            self._limit.reschedule(asyncio.get_running_loop().time() + seconds)


async def _failure(response: HttpResponse, read_error: ReadError) -> ProviderError:
    """Read a failure. Its status says enough, so an endless, stalled or broken body is read as far as it goes."""
    data = bytearray()

    def take(chunk: bytes) -> None:
        data.extend(chunk[: MAX_ERROR_BYTES - len(data)])
        if len(data) == MAX_ERROR_BYTES:
            raise InvalidStreamEvent("the error is too long")

    try:
        async with asyncio.timeout(_ERROR_SECONDS):
            await response.read(inflating(take, response.encoding))
    except (*_NETWORK_ERRORS, InvalidStreamEvent) as error:
        error.__traceback__ = None
    try:
        body = loads(bytes(data))
    except ValueError:
        body = data.decode(errors="replace").strip() or response.reason
    if 300 <= response.status < 400 and "location" in response.headers:
        body = "the server answered with a redirect, which is never followed: check base_url"
    return read_error(body, response.status, response.headers)


def _network_failure(error: Exception, request: Outgoing, silent_for: float | None) -> Exception:
    host, cause = urlsplit(request.url).netloc, f"{type(error).__name__}: {error}".removesuffix(": ")
    if silent_for:
        return TimedOut(f"{host} sent nothing for {silent_for:g} s")
    if isinstance(error, TimeoutError):
        return TimedOut(f"the request to {host} timed out ({cause})")
    if request.is_accepted:
        return StreamClosedBeforeTerminal(f"the connection to {host} broke before the response had finished ({cause})")
    return ConnectionFailed(f"the request to {host} failed ({cause})")
