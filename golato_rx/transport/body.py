"""Passes a response's body, as it arrives, to whoever reads it."""

import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Protocol

from golato_rx.transport.response import OnChunk
from golato_rx.transport.sse import parsed
from golato_rx.values.errors import InvalidStreamEvent, StreamClosedBeforeTerminal
from golato_rx.values.jsontext import WRONG_SHAPE, loads
from golato_rx.wires.shared.decoding import Decoder
from golato_rx.wires.shared.wire import MAX_EVENT_BYTES, Framing

MAX_RESPONSE_BYTES = 256 << 20
# How long to wait for the end of a body that has said all it has to, and for usage after a finish reason.
_DRAIN_SECONDS, _USAGE_SECONDS = 0.25, 5.0
_SHORT = 16
_INFLATE_STEP = 1 << 16
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Body(Protocol):
    """The reader of one response. An exchange enters it while the body of a success arrives."""

    is_live: bool

    def head(self, headers: Mapping[str, str]) -> None:
        """Take the response's headers, those of a failure too."""

    def __enter__(self) -> None: ...

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None: ...

    def take(self, chunk: bytes) -> float | None:
        """Take a chunk. Once all that matters has come, give the seconds that the rest is worth waiting for."""

    def close(self, is_cut: bool) -> bool:
        """Read what is left, and tell whether the body is whole, so that a broken connection has cost nothing."""


class ShapeErrorGuard:
    """A context for a decoder's work, in which a missing or mistyped field raises `InvalidStreamEvent`."""

    __slots__ = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, WRONG_SHAPE):
            raise InvalidStreamEvent(f"an event does not have the shape that this wire defines ({error!r})") from None


def inflating(take: OnChunk, encoding: str) -> OnChunk:
    """Undo any compression, although we ask for none. It works in small steps, so that limits can stop it."""
    if encoding.lower() in ("", "identity"):
        return take
    if encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        raise InvalidStreamEvent(f"the response has the content encoding {encoding!r}, which we did not ask for")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    def inflate(data: bytes) -> None:
        try:
            while not inflater.eof and (piece := inflater.decompress(data, _INFLATE_STEP)):
                take(piece)
                data = inflater.unconsumed_tail
        except zlib.error as error:
            raise InvalidStreamEvent(f"the compressed response is broken: {error}") from None

    return inflate


class PlainBody:
    """Reads the answer to a call that is no model's request. It hands each chunk to `take`, or else keeps it."""

    is_live = False

    def __init__(self, take: OnChunk | None) -> None:
        self.data = bytearray()
        self._take = take or self.data.extend

    def head(self, headers: Mapping[str, str]) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def take(self, chunk: bytes) -> None:
        self._take(chunk)
        if len(self.data) > MAX_RESPONSE_BYTES:
            raise _too_large()

    def close(self, is_cut: bool) -> bool:
        return not is_cut


class EventBody(ShapeErrorGuard):
    """Reads a model's response: it cuts the bytes into events, and gives those to a decoder."""

    __slots__ = ("_bytes_left", "_decoder", "_framing", "_has_events")
    is_live = True

    def __init__(self, decoder: Decoder, framing: Framing) -> None:
        self._decoder = decoder
        self._framing = framing
        self._has_events = False
        self._bytes_left = MAX_RESPONSE_BYTES

    def head(self, headers: Mapping[str, str]) -> None:
        self._decoder.headers(headers)

    def __enter__(self) -> None:
        self._decoder.reply.start()

    def take(self, chunk: bytes) -> float | None:
        self._bytes_left -= len(chunk)
        if self._bytes_left < 0:
            raise _too_large()
        decoder, framing = self._decoder, self._framing
        self._decode(framing.feed(chunk))
        if framing.stray and len(framing.stray) > MAX_EVENT_BYTES:
            raise InvalidStreamEvent(f"one event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")
        if decoder.stop_reason is None:
            return None
        return _DRAIN_SECONDS if decoder.is_over else _USAGE_SECONDS

    def close(self, is_cut: bool) -> bool:
        try:
            with ShapeErrorGuard():
                self._read_rest(is_cut)
        except StreamClosedBeforeTerminal:
            if is_cut:
                return False  # The exchange can say more of why.
            raise
        return self._decoder.stop_reason is not None

    def _read_rest(self, is_cut: bool) -> None:
        """Read what the framing still holds. An event that was cut short counts as never sent."""
        decoder = self._decoder
        if decoder.is_over:
            return
        self._decode([each for each in self._framing.flush() if each.strip() == b"[DONE]" or parsed(each) is not None])
        stray = bytes(self._framing.stray).strip()
        if not stray or decoder.is_over:
            return
        is_cut = not self._read_json(stray) or is_cut
        if decoder.stop_reason is None and not self._has_events and not is_cut:
            text = stray[: 1 << 20].decode(errors="replace")
            raise InvalidStreamEvent(
                f"the server answered with something other than an event stream (is base_url right?): {text}"
            )

    def _read_json(self, body: bytes) -> bool:
        """Read a body that is one event or a list of them. It gives `False` if the body looks cut short."""
        if body.startswith(b"{"):
            try:
                self._decoder.read(body)
            except ValueError:
                if parsed(body) is None:
                    return False
                raise
        elif body.startswith(b"["):
            if (events := parsed(body)) is None:
                return False
            for event in events:
                self._decoder.read(json.dumps(event).encode())
        return body not in b"data: event: "

    def _decode(self, events: Iterable[bytes]) -> None:
        decoder = self._decoder
        for data in events:
            self._has_events = True
            if decoder.is_over:
                return
            try:
                if len(data) < _SHORT and data.strip() == b"[DONE]":
                    decoder.done()
                else:
                    decoder.read(data)
            except ValueError:
                if data.strip():  # An empty event is a keep-alive.
                    _require_json(data)
                    raise


def _too_large() -> InvalidStreamEvent:
    return InvalidStreamEvent(f"the response is larger than the limit of {MAX_RESPONSE_BYTES >> 20} MiB")


def _require_json(data: bytes) -> None:
    try:
        loads(data)
    except ValueError as error:
        raise InvalidStreamEvent(f"an event is not valid JSON: {error}") from None
