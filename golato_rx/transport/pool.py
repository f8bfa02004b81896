"""The default connections: one pool for each event loop, on the documented API of aiohttp and asyncio."""

import asyncio
import contextlib
import functools
import os
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextvars import ContextVar
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from golato_rx.reactive.lifetime import lifetime
from golato_rx.transport.proxies import proxy_for
from golato_rx.transport.request import Outgoing
from golato_rx.transport.resolver import Resolver
from golato_rx.transport.response import HttpResponse, OnChunk
from golato_rx.transport.tap import Tap, watcher_for
from golato_rx.transport.watcher import ConnectionWatcher

MAX_HEADER_BYTES, MAX_HEADERS = 128 << 10, 512
_CONNECT_SECONDS = 30
_KEEP_ALIVE_SECONDS = 30
_PROBE_SECONDS = 60
_UPLOAD_STEP = 1 << 18
# The watcher of the connection that this task was given.
_watcher: ContextVar[ConnectionWatcher | None] = ContextVar("watcher", default=None)


async def send(request: Outgoing) -> HttpResponse:
    url = _parsed(request.url)
    try:
        return await _route(url, fresh=not request.may_repeat).send(url, request)
    except aiohttp.ClientConnectionError:
        if not ((watcher := _watcher.get()) and watcher.is_kept_and_silent):
            raise
    finally:
        _watcher.set(None)
    # The server had closed a connection that it promised to keep. Others in the pool may be as stale.
    return await _route(url, fresh=True).send(url, request)


class _Connector(aiohttp.TCPConnector):
    """Puts a `ConnectionWatcher` on each connection, and tells it to the task that asked for the connection."""

    async def connect(self, *args: Any, **keywords: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **keywords)
        if (transport := connection.transport) is not None:
            if isinstance(watcher := transport.get_protocol(), ConnectionWatcher):
                watcher.is_kept_and_silent = True
            else:
                _send_probes_when_silent(transport.get_extra_info("socket"))
                transport.set_protocol(watcher := watcher_for(cast("asyncio.Protocol", watcher)))
            _watcher.set(watcher)
        return connection


def _send_probes_when_silent(connection: socket.socket | None) -> None:
    """Turn on TCP probes. A NAT drops a connection that is silent for a few minutes, as one is while a model thinks."""
    if connection is not None:
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS has the second for the first.
                if hasattr(socket, name):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _PROBE_SECONDS)


class _Route:
    """The connections to one origin, directly or through its proxy."""

    def __init__(self, url: URL, fresh: bool) -> None:
        proxy, login = _proxy_and_login(url)
        options: dict[str, Any] = {"force_close": True} if fresh else {"keepalive_timeout": _KEEP_ALIVE_SECONDS}
        if "https" in (url.scheme, proxy and proxy.scheme):
            options["ssl"] = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        # The proxy's login goes with CONNECT where there is a tunnel, so that the provider never sees it.
        self._tunnel_headers = login if url.scheme == "https" else None
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, resolver=Resolver(), **options),
            proxy=proxy,
            headers=None if self._tunnel_headers else login,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )

    async def send(self, url: URL, request: Outgoing) -> HttpResponse:
        size = sum(map(len, request.content))
        is_large = size > _UPLOAD_STEP
        response = await self._session.request(
            request.method,
            url,
            headers=request.headers | {"content-length": str(size)} if is_large else request.headers,
            data=_in_steps(request.content) if is_large else b"".join(request.content) or None,
            allow_redirects=False,
            proxy_headers=self._tunnel_headers,
        )
        return _Response(response, _watcher.get())

    async def aclose(self) -> None:
        await self._session.close()


class _Response:
    def __init__(self, response: aiohttp.ClientResponse, watcher: ConnectionWatcher | None) -> None:
        self._response, self._watcher = response, watcher
        self.status, self.reason, self.headers = response.status, response.reason or "", response.headers
        self.encoding = self.headers.get("content-encoding", "")

    def has_all_arrived(self) -> bool:
        return self._response.content.is_eof()

    async def read(self, take: OnChunk, is_live: bool = False) -> None:
        response, watcher = self._response, self._watcher
        if watcher and not response.content.is_eof():  # After its end, the connection may be another request's.
            watcher.on_lost = self._end_if_unfinished
        try:
            if is_live and isinstance(watcher, Tap) and watcher.fits(response):
                await watcher.read(response.content, take)
            else:
                await _read(response.content, take)
        finally:
            if watcher and watcher.on_lost == self._end_if_unfinished:
                watcher.on_lost = None

    def _end_if_unfinished(self) -> None:
        """End the response, whose connection is lost. aiohttp hangs up on broken chunks and wakes no reader."""
        if not self._response.content.is_eof():
            self._response.close()

    async def close(self) -> None:
        if self._response.connection is not None:
            self._response.release()  # It also gives up an upload that the server has stopped reading.
            await self._response.wait_for_close()


async def _read(content: aiohttp.StreamReader, take: OnChunk) -> None:
    while True:
        try:
            chunk = await content.readany()
        except RuntimeError as error:  # How aiohttp says that the connection had gone already.
            raise ConnectionError(str(error)) from None
        if not chunk:
            return
        take(chunk)


def _route(url: URL, fresh: bool) -> _Route:
    routes: dict[object, _Route] = lifetime().resources
    key = url.scheme, url.raw_authority, fresh
    if key not in routes:
        routes[key] = _Route(url, fresh)
    return routes[key]


async def _in_steps(content: Sequence[bytes]) -> AsyncIterator[bytearray]:
    """Give a large body in pieces, so that it is never joined and does not block the loop."""
    step = bytearray()
    for piece in content:
        for start in range(0, len(piece), _UPLOAD_STEP):
            step += memoryview(piece)[start : start + _UPLOAD_STEP]
            if len(step) >= _UPLOAD_STEP:
                yield step
                step = bytearray()
    yield step


def _proxy_and_login(url: URL) -> tuple[URL | None, dict[str, str] | None]:
    """Give the proxy for a URL, and its login as a header. In the proxy's URL, the password would show in errors."""
    if (text := proxy_for(str(url))) is None:
        return None, None
    proxy = _parsed(text)
    if proxy.scheme not in ("http", "https"):
        raise aiohttp.ClientError(f"a {proxy.scheme} proxy is set: pass client=httpx.AsyncClient(), with httpx[socks]")
    if proxy.user is None and proxy.password is None:
        return proxy, None
    login = aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")
    return proxy.with_user(None), {"proxy-authorization": login}


@functools.lru_cache(256)
def _parsed(url: str) -> URL:
    """Parse a URL. Its path and query keep their quoting, which a signature may cover."""
    try:
        parts = urlsplit(url)
        origin = URL(f"{parts.scheme}://{parts.netloc}")
        (origin.raw_host or "").encode("idna")  # Or the resolver would raise this, as no network error.
    except ValueError:
        raise aiohttp.ClientError("the base URL or the proxy variable is no valid URL") from None
    return URL(f"{origin}{parts.path}{parts.query and '?'}{parts.query}", encoded=True)


@functools.cache  # Loading certificates is slow.
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Trust the certificates that the environment names, or else those of the system and of certifi."""
    import certifi

    context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    if not (file or folder):
        context.load_verify_locations(certifi.where())  # Some systems have no store that `ssl` can find.
    return context
