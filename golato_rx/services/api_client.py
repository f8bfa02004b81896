"""Makes authenticated calls to one address. No error leaves here with a secret in its text or its traceback."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from golato_rx.services.credentials import Signature, Signer
from golato_rx.services.endpoint import Endpoint
from golato_rx.transport.body import Body
from golato_rx.transport.request import HttpRequest, Outgoing
from golato_rx.transport.secrets import make_safe, secrets_in
from golato_rx.values.errors import AuthenticationFailed, ModelError, ProviderError, TimedOut
from golato_rx.wires.shared.wire import ReadError

if TYPE_CHECKING:
    import httpx


@dataclass(frozen=True, slots=True, repr=False)
class ApiClient:
    """Calls one provider's API, with its credentials and its time limit."""

    endpoint: Endpoint
    read_error: ReadError
    idle_timeout: float | None
    client: httpx.AsyncClient | None = field(hash=False)

    async def call(self, request: HttpRequest, body: Body) -> None:
        outgoing, secrets = self.endpoint.outgoing(request), list(self.endpoint.secrets)
        outgoing.may_repeat = body.is_live or request.method == "GET"
        del request  # It may be large, and the response may take minutes.
        try:
            if self.endpoint.signer:
                await self._call_signed(self.endpoint.signer, outgoing, body, secrets)
            else:
                await self._exchange(outgoing, body)
        except BaseException as error:
            self._make_safe(error, outgoing, secrets)
            del outgoing, secrets
            raise

    async def _call_signed(self, signer: Signer, outgoing: Outgoing, body: Body, secrets: list[str]) -> None:
        """Sign and send. A token can expire on its way, and a refused request had no effect, so it goes once more."""

        async def sign(refused: Signature | None) -> Signature:
            outgoing.headers = dict(unsigned)
            signature = await self._signature(signer, outgoing, refused)
            outgoing.headers |= {name.lower(): value for name, value in signature.headers.items()}
            secrets.extend([*signature.secrets, *secrets_in(outgoing.headers.items())])
            return signature

        unsigned = outgoing.headers
        first = await sign(None)
        try:
            await self._exchange(outgoing, body)
        except AuthenticationFailed:
            second = first
            with contextlib.suppress(AuthenticationFailed):  # The server's own words say more.
                second = first if outgoing.is_accepted else await sign(first)
            if second.secrets == first.secrets:
                raise
            await self._exchange(outgoing, body)

    async def _signature(self, signer: Signer, outgoing: Outgoing, refused: Signature | None) -> Signature:
        try:
            async with asyncio.timeout(self.idle_timeout) as limit:
                return await signer(outgoing, refused)
        except ModelError as error:
            raise copy.copy(error) from None  # All who waited for one fetch have the same error.
        except Exception as error:
            if limit.expired():
                raise TimedOut(f"no credentials came in {self.idle_timeout:g} s") from None
            raise AuthenticationFailed(f"could not get credentials ({type(error).__name__}: {error})") from None

    def _exchange(self, outgoing: Outgoing, body: Body) -> Awaitable[None]:
        return _exchange()(outgoing, body, self.read_error, self.client, self.idle_timeout)

    def _make_safe(self, error: BaseException, outgoing: Outgoing, secrets: list[str]) -> None:
        """Redact an error, and add what the user must know of the address and the proxy that the request went to."""
        from golato_rx.transport import proxies  # urllib is slow to import.

        client, facts = self.client, []
        if client is not None:
            secrets += secrets_in([*client.headers.items(), *client.params.items()])
        if isinstance(error, ProviderError) and error.status in (404, 405):
            facts.append(f"the address tried was {outgoing.url.partition('?')[0]}: check base_url and the model's name")
        is_failure = outgoing.is_sent and isinstance(error, Exception)
        if is_failure and (client is None or client.trust_env) and (proxy := proxies.proxy_for(outgoing.url)):
            went = "went" if client is None else "may have gone"  # An httpx client does not tell.
            facts.append(f"the request {went} through the proxy {proxies.host_of(proxy)}, which NO_PROXY can bypass")
            secrets += proxies.secrets_of(proxy)
        make_safe(error, secrets, f" ({'; '.join(facts)})" if facts else "")


@functools.cache
def _exchange() -> Callable[..., Awaitable[None]]:
    from golato_rx.transport.exchange import exchange  # aiohttp takes as long to import as all the rest.

    return exchange
