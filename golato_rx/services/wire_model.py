"""A model that speaks a wire over HTTP."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from reactivex import Observable

from golato_rx.models.model import NamedModel, response, with_options
from golato_rx.services.api_client import ApiClient
from golato_rx.services.workarounds import Workarounds
from golato_rx.state.reply import Reply
from golato_rx.transport.body import EventBody, PlainBody, ShapeErrorGuard
from golato_rx.transport.request import HttpRequest
from golato_rx.transport.response import OnChunk
from golato_rx.transport.secrets import make_safe, redacted
from golato_rx.transport.sse import ServerSentEvents
from golato_rx.values.checks import require
from golato_rx.values.errors import InvalidStreamEvent, ModelError, ProviderError
from golato_rx.values.events import StepEvent
from golato_rx.values.jsontext import WRONG_SHAPE, Json, dumps
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request
from golato_rx.wires.shared.encoding import Target
from golato_rx.wires.shared.wire import Wire

_MAX_CONTINUATIONS = 100


@dataclass(frozen=True, slots=True, repr=False)
class WireModel(NamedModel):
    """The model that every builder gives. Its methods serve a provider's other endpoints, such as those for batches."""

    info: ModelInfo
    wire: Wire
    target: Target
    _api: ApiClient
    # This list has one item, which is replaced as the model learns from its provider's refusals.
    _learned: list[Workarounds] = field(default_factory=lambda: [Workarounds()], compare=False)

    @property
    def provider(self) -> str:
        """The name with which a `Reply` marks this model's continuity."""
        return self.target.provider

    @property
    def idle_timeout(self) -> float | None:
        """The seconds of silence after which a request fails."""
        return self._api.idle_timeout

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return response(request, self._respond, self.info, self.provider)

    def __repr__(self) -> str:
        endpoint = self._api.endpoint
        return f"{self.wire.name}({self.name!r}, base_url={redacted(endpoint.base_url, endpoint.secrets)!r})"

    def encode(self, request: Request) -> HttpRequest:
        """Give the request that this model would send, without its credentials."""
        return self._encode(with_options(request, self.info.options), self.target)

    def decode(self, body: bytes | Json, reply: Reply) -> None:
        """Read one whole, unstreamed response into `reply`, and finish it."""
        decoder = self.wire.decoder(reply)
        try:
            with ShapeErrorGuard():
                decoder.read(body if isinstance(body, bytes) else dumps(body))
                decoder.close()
        except ModelError as error:
            make_safe(error, self._api.endpoint.secrets)
            del body  # It may echo a key.
            raise

    def error(self, body: Any, status: int | None = None) -> ProviderError:
        """Make the typed and redacted error for what the provider said of a failure, as JSON data or text."""
        error = self.wire.error(body, status, None)
        make_safe(error, self._api.endpoint.secrets)
        return error

    async def send(self, request: HttpRequest, take: OnChunk | None = None) -> bytes:
        """Make any call below `base_url`, with this model's credentials, connections and errors.

        It gives the response's body, of at most 256 MiB. With `take`, a body of any size goes there as it arrives.
        Any method but `GET` gets a connection of its own, so that it is never sent twice.
        """
        require(request.path.startswith("/"), "a request's path", 'text that starts with "/"', request.path)
        body = PlainBody(take)
        await self._api.call(request, body)
        return bytes(body.data)

    async def _respond(self, request: Request, reply: Reply) -> None:
        """Send the request, and again in another form for as long as a refusal calls for a new one."""
        known = tried = self._learned[0]
        while True:
            try:
                await self._read_response(*tried.applied(request, self.target), reply)
                break
            except ProviderError as refusal:
                refused, tried = tried, tried.after(refusal, request)
                if tried is refused or reply.part_count or self._sends_the_same(request, refused, tried):
                    raise
        if tried is not known:
            self._learned[0] = tried

    def _sends_the_same(self, request: Request, *ways: Workarounds) -> bool:
        first, second = [self._encode(*each.applied(request, self.target)) for each in ways]
        return first == second

    async def _read_response(self, request: Request, target: Target, reply: Reply) -> None:
        """Make the calls of one response. There are several only if the provider asks to continue."""
        decoder, framing, more = self.wire.decoder(reply), self.wire.framing or ServerSentEvents, None
        for _ in range(_MAX_CONTINUATIONS):
            try:
                await self._api.call(self._encode(request, target, more), EventBody(decoder, framing()))
            except ModelError:
                with contextlib.suppress(*WRONG_SHAPE):  # The counts may be what was malformed.
                    decoder.report_usage()
                raise
            try:
                with ShapeErrorGuard():
                    if (more := decoder.resume()) is None:
                        return decoder.close()
            except ModelError as error:
                make_safe(error, self._api.endpoint.secrets)
                raise
        raise InvalidStreamEvent(f"the provider asked to continue one response over {_MAX_CONTINUATIONS} times")

    def _encode(self, request: Request, target: Target, more: Json | None = None) -> HttpRequest:
        options = request.options
        encoded = self.wire.encode(request, options, target)
        content = encoded.content({**(options.extra_body or {}), **(more or {})})
        return HttpRequest("POST", encoded.path, content, encoded.headers)
