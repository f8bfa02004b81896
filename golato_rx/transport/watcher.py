"""Learns two facts about a connection that aiohttp does not tell: whether a byte has come, and when it is lost."""

import asyncio
import threading
from collections.abc import Callable


class _ReadSpace(threading.local):
    """The buffer that a thread's sockets read into. asyncio would allocate 256 KiB for each delta."""

    def __init__(self) -> None:
        # Larger than what asyncio's TLS layer reads at once: what does not fit it puts off, and drops at a close.
        self.bytes = memoryview(bytearray(320 << 10))


_space = _ReadSpace()


class ConnectionWatcher(asyncio.Protocol, asyncio.BufferedProtocol):
    """Stands between a socket and aiohttp's protocol, and passes everything on."""

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self.protocol = protocol
        self.is_kept_and_silent = False  # It served a request before, and has heard nothing since the latest.
        self.on_lost: Callable[[], None] | None = None

    def get_buffer(self, sizehint: int) -> memoryview:
        return _space.bytes

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(_space.bytes[:nbytes].tobytes())

    def data_received(self, data: bytes) -> None:
        self.is_kept_and_silent = False
        self.protocol.data_received(data)

    def eof_received(self) -> bool | None:
        return self.protocol.eof_received()

    def pause_writing(self) -> None:
        self.protocol.pause_writing()

    def resume_writing(self) -> None:
        self.protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.protocol.connection_lost(exc)
        if self.on_lost:
            self.on_lost()
