"""Decodes a streamed body in the socket's own callback, which saves waking a task for each delta.

This is the one file that reaches into aiohttp. It steps aside, and the pool's plain reader does the same job, unless
the version is one that the tests have run on and the objects are aiohttp's own.
"""

import asyncio
from contextvars import Context
from typing import Any, cast

import aiohttp

from golato_rx.reactive.lifetime import task_context
from golato_rx.transport.response import OnChunk
from golato_rx.transport.watcher import ConnectionWatcher

TESTED_VERSIONS = ("3.14.4", "3.14.5")


def watcher_for(protocol: asyncio.Protocol) -> ConnectionWatcher:
    is_known = aiohttp.__version__ in TESTED_VERSIONS and type(protocol) is aiohttp.client_proto.ResponseHandler
    return Tap(protocol) if is_known else ConnectionWatcher(protocol)


class _PlainBuffer(aiohttp.StreamReader):
    """A reader for a body that is taken as fast as it comes, and so needs no flow control and no count of chunks."""

    __slots__ = ()

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        self._buffer.append(data)
        return False

    def begin_http_chunk_receiving(self) -> None:
        pass

    def end_http_chunk_receiving(self) -> None:
        pass

    def take_all(self) -> bytes:
        chunk = b"".join(self._buffer)
        self._buffer.clear()
        return chunk


class Tap(ConnectionWatcher):
    """A `ConnectionWatcher` that hands a body's bytes to their reader as soon as aiohttp has parsed them."""

    _reader: tuple[_PlainBuffer, Context, OnChunk] | None = None

    @staticmethod
    def fits(response: aiohttp.ClientResponse) -> bool:
        """Tell whether the response is aiohttp's own, and not that of a mock or a recorder such as vcrpy."""
        return type(response) is aiohttp.ClientResponse and type(response.content) is aiohttp.StreamReader

    async def read(self, content: aiohttp.StreamReader, take: OnChunk) -> None:
        """Give `take` the body until it ends or fails. `take` runs in the context of the calling task."""
        content.__class__ = _PlainBuffer  # aiohttp's parser makes the reader itself, and takes no factory.
        buffer, handler = cast("_PlainBuffer", content), cast("Any", self.protocol)
        if not buffer.is_eof() and handler.connected:
            handler.resume_reading()  # aiohttp has paused if much came with the head.
        take(buffer.take_all())
        if not (buffer.is_eof() or buffer.exception()):
            if not handler.connected:
                raise aiohttp.ClientPayloadError("the body is not valid HTTP")
            self._reader = buffer, task_context(), take
            try:
                await buffer.wait_eof()
            finally:
                self._reader = None
        if error := buffer.exception():
            raise error

    def data_received(self, data: bytes) -> None:
        self.is_kept_and_silent = False
        self.protocol.data_received(data)
        if self._reader:
            buffer, context, take = self._reader
            try:
                context.run(take, buffer.take_all())
            except BaseException as error:
                self._reader = None
                buffer.set_exception(error)
