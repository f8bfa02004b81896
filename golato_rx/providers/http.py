"""One HTTP exchange: a request out, and a streamed body into a decoder."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import cast

import aiohttp
import httpx

from golato_rx.providers import pool
from golato_rx.providers.body import Body, Inflater, WellShaped
from golato_rx.providers.decoding import Decoder
from golato_rx.providers.failures import provider_error, request_id
from golato_rx.values.errors import (
    ConnectionFailed,
    InvalidStreamEvent,
    ProviderError,
    StreamClosedBeforeTerminal,
    TimedOut,
)
from golato_rx.values.jsontext import loads

MAX_ERROR_BYTES = 1 << 20
_CONNECT_SECONDS = 30.0
# How long to wait for the end of a body that has said all it has to, and for usage after a finish reason.
_DRAIN_SECONDS, _USAGE_SECONDS = 0.25, 5.0
_SLACK = 1 / 32  # Of the idle timeout. Moving its timer for each chunk would cost as much as decoding the chunk.
_UPLOAD_STEP = 1 << 19
_NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


async def exchange(
    url: str,
    headers: dict[str, str],
    content: bytes,
    decoder: Decoder,
    client: httpx.AsyncClient | None,
    idle_timeout: float | None,
) -> None:
    body, id = None, None
    try:
        async with asyncio.timeout(idle_timeout and idle_timeout * (1 + _SLACK)) as limit:
            response = await _send(_url(url), headers, content, client)
            stream = cast("httpx.AsyncByteStream", response.stream)
            try:
                if not response.is_success:
                    raise await _failure(response)
                id = request_id(response.headers)
                decoder.reply.start()
                body, chunks = Body(decoder), _chunks(response)
                del response, headers, content  # A stream can stay open for minutes, and a request can be large.
                with WellShaped():
                    await _read(chunks, body, decoder, limit, idle_timeout)
            except ProviderError as error:
                error.request_id = error.request_id or id
                raise
            finally:
                await stream.aclose()
    except _NETWORK_ERRORS as error:
        if body is not None:
            with WellShaped():
                body.close(is_cut=True)
        if decoder.stop_reason is None:  # After the finish signal, a broken connection has cost nothing.
            raise _network_failure(error, _url(url), limit.expired() and idle_timeout, body is not None) from None
    else:
        with WellShaped():
            body.close(is_cut=False)


async def _send(
    url: httpx.URL, headers: dict[str, str], content: bytes, client: httpx.AsyncClient | None
) -> httpx.Response:
    if client is None:
        headers = headers | {"host": url.netloc.decode(), "content-length": str(len(content))}
        extensions = {"timeout": {"connect": _CONNECT_SECONDS}}
        request = httpx.Request("POST", url, headers=headers, stream=_Upload(content), extensions=extensions)
        if len(content) <= _UPLOAD_STEP:
            request.read()
        return await pool.send(request)
    # The client's read timeout is 5 s unless its owner thought of it, and a model can be silent for longer.
    timeout = httpx.Timeout(**client.timeout.as_dict() | {"read": None})
    request = client.build_request("POST", url, headers=headers, content=content, timeout=timeout)
    if "cookie" not in headers:
        request.headers.pop("cookie", None)
    return await client.send(request, stream=True, follow_redirects=False)


class _Upload(httpx.ByteStream):
    """A large body goes out in steps, so that it does not block the loop. It can be sent twice."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._content = content

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self._content), _UPLOAD_STEP):
            yield self._content[start : start + _UPLOAD_STEP]


async def _read(
    chunks: AsyncGenerator[bytes, None], body: Body, decoder: Decoder, limit: asyncio.Timeout, idle: float | None
) -> None:
    """Read to the very end, even past the last event: only then can the connection be used again."""
    renew_at, allowed = time.monotonic() + (idle or 0) * _SLACK, idle
    try:
        async for chunk in chunks:
            body.feed(chunk)
            if decoder.stop_reason is not None:
                grace = _DRAIN_SECONDS if decoder.is_over else _USAGE_SECONDS
                if allowed is None or grace < allowed:
                    allowed = grace
                    limit.reschedule(asyncio.get_running_loop().time() + grace)
            elif idle is not None and (now := time.monotonic()) >= renew_at:
                renew_at = now + idle * _SLACK
                limit.reschedule(asyncio.get_running_loop().time() + idle * (1 + _SLACK))
    finally:
        await chunks.aclose()


def _chunks(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    if response.is_stream_consumed:  # By an event hook of the user's client, or a mock.
        return _once(response.content)
    raw = aiter(cast("httpx.AsyncByteStream", response.stream))  # `aiter_bytes` adds two generators to each chunk.
    encoding = response.headers.get("content-encoding", "")
    chunks = cast("AsyncGenerator[bytes, None]", raw)
    return chunks if encoding.lower() in ("", "identity") else _inflated(chunks, Inflater(encoding))


async def _once(content: bytes) -> AsyncGenerator[bytes, None]:
    yield content


async def _inflated(chunks: AsyncGenerator[bytes, None], inflater: Inflater) -> AsyncGenerator[bytes, None]:
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            for piece in inflater.feed(chunk):
                yield piece


async def _failure(response: httpx.Response) -> ProviderError:
    """The status says enough, so a body that is endless, stalled or broken is read only as far as it goes."""
    data = bytearray()
    with contextlib.suppress(*_NETWORK_ERRORS, InvalidStreamEvent):
        async with asyncio.timeout(_USAGE_SECONDS), contextlib.aclosing(_chunks(response)) as chunks:
            async for chunk in chunks:
                data += chunk
                if len(data) >= MAX_ERROR_BYTES:
                    break
    del data[MAX_ERROR_BYTES:]
    try:
        body = loads(bytes(data))
    except ValueError:
        body = data.decode(errors="replace").strip() or response.reason_phrase
    if response.has_redirect_location:
        body = "the server answered with a redirect, which is never followed: check base_url"
    return provider_error(body, response.status_code, response.headers)


def _network_failure(error: Exception, url: httpx.URL, silent_for: float | None, has_begun: bool) -> Exception:
    host, cause = url.netloc.decode(), f"{type(error).__name__}: {error}".removesuffix(": ")
    if silent_for:
        return TimedOut(f"{host} sent nothing for {silent_for:g} s")
    if isinstance(error, httpx.TimeoutException):
        return TimedOut(f"the request to {host} timed out ({cause})")
    if has_begun:
        return StreamClosedBeforeTerminal(f"the connection to {host} broke before the response had finished ({cause})")
    return ConnectionFailed(f"the request to {host} failed ({cause})")


@functools.lru_cache(256)
def _url(text: str) -> httpx.URL:
    return httpx.URL(text)
