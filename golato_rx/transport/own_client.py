"""Sends a request through the user's own `httpx.AsyncClient`."""

import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import cast

import httpx

from golato_rx.transport.request import Outgoing
from golato_rx.transport.response import HttpResponse, OnChunk


async def send(client: httpx.AsyncClient, request: Outgoing) -> HttpResponse:
    # The client's read timeout is 5 s unless its owner thought of it, and a model can be silent for longer.
    timeout = httpx.Timeout(**client.timeout.as_dict() | {"read": None})
    with _as_os_errors():
        content = b"".join(request.content)
        built = client.build_request(
            request.method, request.url, headers=request.headers, content=content, timeout=timeout
        )
        if "cookie" not in request.headers:
            built.headers.pop("cookie", None)
        return _Response(await client.send(built, stream=True, follow_redirects=False))


class _Response:
    def __init__(self, response: httpx.Response) -> None:
        self.status, self.reason, self.headers = response.status_code, response.reason_phrase, response.headers
        # An event hook or a mock may have read it. The response is not kept, as it holds the request's body.
        self._whole = response.content if response.is_stream_consumed else None
        self._stream = cast("httpx.AsyncByteStream", response.stream)
        self.encoding = self.headers.get("content-encoding", "") if self._whole is None else ""

    def has_all_arrived(self) -> bool:
        return False

    async def read(self, take: OnChunk, is_live: bool = False) -> None:
        if self._whole is not None:
            take(self._whole)
            return
        with _as_os_errors():
            async with contextlib.aclosing(cast("AsyncGenerator[bytes, None]", aiter(self._stream))) as chunks:
                async for chunk in chunks:
                    take(chunk)

    async def close(self) -> None:
        with _as_os_errors():
            await self._stream.aclose()


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        kind = TimeoutError if isinstance(error, httpx.TimeoutException) else ConnectionError
        raise kind(f"{type(error).__name__}: {error}".removesuffix(": ")) from None
