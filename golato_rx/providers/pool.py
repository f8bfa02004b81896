"""The default connections: httpx's aiohttp transport, with one pool for each event loop."""

import functools
import os
import ssl
import urllib.request
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from golato_rx.reactive.lifetime import lifetime

_KEEP_ALIVE_SECONDS = 30
_READ_BUFFER = 4096  # With its default, aiohttp restarts its parser for each small HTTP chunk of a burst.
_was_reused: ContextVar[bool] = ContextVar("was_reused", default=False)


class _Connector(aiohttp.TCPConnector):
    """Tells the task that asked whether its connection had served a request before."""

    def __init__(self, **options: Any) -> None:
        super().__init__(limit=0, **options)
        self._seen: WeakSet[object] = WeakSet()

    async def connect(self, *args: Any, **keywords: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **keywords)
        _was_reused.set(connection.protocol in self._seen)
        self._seen.add(connection.protocol)
        return connection


async def send(request: httpx.Request) -> httpx.Response:
    """Send through the transport alone: a client would add redirects, cookies and their cost."""
    _was_reused.set(False)
    try:
        return await _transport(request.url, fresh=False).handle_async_request(request)
    except httpx.NetworkError:
        if not _was_reused.get():
            raise
    # The server had closed a connection that it promised to keep. Others in the pool may be as stale.
    return await _transport(request.url, fresh=True).handle_async_request(request)


def _transport(url: httpx.URL, fresh: bool) -> AiohttpTransport:
    transports: dict[object, AiohttpTransport] = lifetime().resources
    key = url.scheme, url.netloc, fresh
    if key not in transports:
        proxy = _proxy_for(url)
        is_secure = "https" in (url.scheme, proxy and proxy.url.scheme)
        trust = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")) if is_secure else _no_trust()
        reuse: dict[str, Any] = {"force_close": True} if fresh else {"keepalive_timeout": _KEEP_ALIVE_SECONDS}
        session = aiohttp.ClientSession(
            connector=_Connector(ssl=trust, **reuse), cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=_READ_BUFFER
        )
        transports[key] = AiohttpTransport(verify=trust, proxy=proxy, client=session)
    return transports[key]


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    if proxy.startswith("socks"):
        raise httpx.UnsupportedProtocol("a SOCKS proxy is set: pass client=httpx.AsyncClient(), with httpx[socks]")
    return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")


@functools.cache
def _trust(*variables: str | None) -> ssl.SSLContext:
    """httpx reads the CA variables itself. They are the cache key, since loading certificates is slow."""
    return httpx.create_ssl_context()


@functools.cache
def _no_trust() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
