"""Reads AWS's binary event stream. A frame is two lengths, their checksum, headers, a payload and a checksum of all."""

import struct
from collections.abc import Iterator
from zlib import crc32

from golato_rx.values.errors import InvalidStreamEvent, StreamClosedBeforeTerminal
from golato_rx.values.jsontext import dumps
from golato_rx.wires.shared.wire import Framing

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_MAX_FRAME_BYTES = 25 << 20  # AWS allows a payload of 24 MiB.
_MAX_FRAMES = 2_000_000  # Each costs time however small it is.
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # The size for each type of header that has one.
_SIZED_TYPES = (6, 7)
_TEXT = frozenset(b"\t\r\n" + bytes(range(32, 127)))  # No frame is large enough to begin with one of these.


class EventStream(Framing):
    """Gives each frame as `{"its type": payload}`, and each failure as `{"exception": [its name, payload]}`."""

    def __init__(self) -> None:
        super().__init__()
        self._partial = bytearray()
        self._needed = 0  # The size at which `_partial` is worth another look.
        self._frames = 0
        self._headers, self._template = b"", b""  # They are the last frame's, since most have the same headers.

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if self.stray or (chunk and not (self._frames or self._partial) and chunk[0] in _TEXT):
            self.stray += chunk
            return
        if self._partial:
            self._partial += chunk
            if len(self._partial) < self._needed:
                return
            chunk, self._partial = bytes(self._partial), bytearray()
        start, size = 0, len(chunk)
        self._needed = _PRELUDE.size
        while size - start >= _PRELUDE.size:
            length, header_length, checksum = _PRELUDE.unpack_from(chunk, start)
            headers_at, end = start + _PRELUDE.size, start + length
            payload_at, checksum_at = headers_at + header_length, end - _CHECKSUM_BYTES
            if crc32(chunk[start : start + 8]) != checksum:
                raise InvalidStreamEvent("a frame's length does not match its checksum")
            if payload_at > checksum_at or length > _MAX_FRAME_BYTES:
                raise InvalidStreamEvent(f"a frame claims {length:,} bytes, with {header_length:,} of headers")
            if end > size:
                self._needed = length
                break
            if crc32(chunk[start:checksum_at]) != int.from_bytes(chunk[checksum_at:end]):
                raise InvalidStreamEvent("a frame does not match its checksum")
            if (headers := chunk[headers_at:payload_at]) != self._headers or not headers:
                self._headers, self._template = headers, _template(_parsed(headers))
            self._frames += 1
            if self._frames > _MAX_FRAMES:
                raise InvalidStreamEvent(f"the response is larger than the limit of {_MAX_FRAMES:,} frames")
            yield self._template % (chunk[payload_at:checksum_at] or b"{}")
            start = end
        self._partial += chunk[start:]

    def flush(self) -> tuple[bytes, ...]:
        if self._partial:
            raise StreamClosedBeforeTerminal("the response ended in the middle of a frame")
        return ()


def _template(headers: dict[str, str]) -> bytes:
    """Make the event's JSON from a frame's headers, with `%b` where the payload goes."""

    def quoted(name: str) -> bytes:
        return dumps(headers.get(name, "")).replace(b"%", b"%%")

    if headers.get(":message-type") == "exception":
        return b'{"exception":[%b,%%b]}' % quoted(":exception-type")
    if headers.get(":message-type") == "error":  # It says all in its headers.
        return b'{"exception":[%b,{"message":%b}]}%%.0b' % (quoted(":error-code"), quoted(":error-message"))
    if ":event-type" not in headers:
        raise InvalidStreamEvent("a frame has no type")
    return b"{%b:%%b}" % quoted(":event-type")


def _parsed(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        type_at = at + 1 + data[at]
        name, kind, at = data[at + 1 : type_at], data[type_at], type_at + 1
        if kind in _SIZED_TYPES:
            value_at, at = at + 2, at + 2 + int.from_bytes(data[at : at + 2])
            headers[name.decode(errors="replace")] = data[value_at:at].decode(errors="replace")
        else:
            at += _VALUE_BYTES[kind]
    return headers
