"""The parts that a wire is made of."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.errors import ProviderError
from golato_rx.values.request import Options, Request
from golato_rx.wires.shared.decoding import Decoder
from golato_rx.wires.shared.encoding import Encoded, Target
from golato_rx.wires.shared.failures import provider_error

MAX_EVENT_BYTES = 64 << 20
ReadError = Callable[[Any, int | None, Mapping[str, str] | None], ProviderError]


class Framing:
    """The base class that cuts one response's bytes, however they are split, into the JSON text of each event.

    Bytes that belong to no event go to `stray`. At the end they are read as one whole JSON body, or else quoted in the
    error.
    """

    __slots__ = ("stray",)

    def __init__(self) -> None:
        self.stray = bytearray()

    def feed(self, chunk: bytes) -> Iterable[bytes]:
        """Take a chunk, and give the events that it completes."""
        raise NotImplementedError

    def flush(self) -> Iterable[bytes]:
        """Give what is left at the end of the body. An event that is no whole JSON counts as never sent."""
        return ()


@dataclass(frozen=True, slots=True)
class Wire:
    """A provider's protocol, as pure functions. `build_model` adds the address, the credentials and the transport.

    - `encode`: gets the request, its options laid over the model's own, and whom it is for.
    - `decoder`, `framing`: make one of each for every response. With no `framing`, it is server-sent events.
    - `error`: maps a failure's body, status and headers to the error tree.
    - `key_header`: takes the API key. With none, the key is a bearer token.
    - `endpoint`: a pattern for the wire's own path, which is dropped if it was pasted at the end of `base_url`.
    """

    name: str
    encode: Callable[[Request, Options, Target], Encoded]
    decoder: Callable[[Reply], Decoder]
    framing: Callable[[], Framing] | None = None
    error: ReadError = provider_error
    key_header: str | None = None
    endpoint: str | None = None
