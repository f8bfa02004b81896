"""A raw HTTP server on loopback, which can send anything and sees when a client hangs up."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
import time
from dataclasses import dataclass

HANG = object()  # Say nothing more, and wait for the client to hang up.
CLOSE = object()  # Close the socket in the middle of the body.
RESET = object()


def sse(*events):
    """Events as `data:` lines. A string is sent as it is."""
    return b"".join(b"data: %b\n\n" % (each if isinstance(each, str) else json.dumps(each)).encode() for each in events)


def delta(text=None, finish=None, **fields):
    """One Chat Completions chunk."""
    content = {} if text is None else {"content": text}
    return {"choices": [{"index": 0, "delta": content | fields, "finish_reason": finish}]}


def answer(*texts):
    """A whole Chat Completions response."""
    return sse(*map(delta, texts), delta(finish="stop"), "[DONE]")


def tool_call(name, id="call_1", **arguments):
    """A whole Chat Completions response that calls one tool."""
    call = {"index": 0, "id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}
    return sse(delta(tool_calls=[call]), delta(finish="tool_calls"), "[DONE]")


class Unframed(bytes):
    """Sent as it is, and not as an HTTP chunk."""


class Response:
    """`pieces` are bytes to send, seconds to sleep, `HANG`, `CLOSE` or `RESET`. With `status=None`, no head is sent."""

    def __init__(self, *pieces, status=200, headers=None, then_close=False):
        self.pieces = pieces
        self.status = status
        self.headers = {"content-type": "text/event-stream"} | (headers or {})
        self.then_close = then_close


@dataclass
class Received:
    path: str
    headers: dict
    content: bytes
    method: str = "POST"

    @property
    def body(self):
        return json.loads(self.content)


class Loopback:
    """Plays a response (bytes, a `Response` or a function of the request) for each request, repeating the last."""

    def __init__(self, *responses, ssl=None):
        self.responses = list(responses)
        self.requests = []
        self.connections = 0
        self.open_connections = 0
        self.hang_ups = 0  # Clients that left before their response had ended.
        self._ssl = ssl
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.url = f"http{'s' if ssl else ''}://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connection, sock=self._listener, ssl=self._ssl, backlog=4096)
        ready.set()
        await self._stop.wait()
        server.close()

    async def _connection(self, reader, writer):
        self.connections += 1
        self.open_connections += 1
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    pass
        except ConnectionError:
            self.hang_ups += 1
        finally:
            self.open_connections -= 1
            writer.close()

    async def _exchange(self, reader, writer):
        try:
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        except ConnectionError:
            return False
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        content = await reader.readexactly(int(headers.get("content-length", 0)))
        request = Received(start.split()[1], headers, content, start.split()[0])
        response = self.responses[min(len(self.requests), len(self.responses) - 1)]
        self.requests.append(request)
        response = response(request) if callable(response) else response
        response = response if isinstance(response, Response) else Response(response)
        if response.status is not None:
            fields = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
            writer.write(f"HTTP/1.1 {response.status} Status\r\n{fields}transfer-encoding: chunked\r\n\r\n".encode())
        for piece in response.pieces:
            if piece is HANG:
                await reader.read()
                raise ConnectionError
            if piece is RESET:
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if piece is CLOSE or piece is RESET:
                return False
            if not isinstance(piece, bytes):
                await asyncio.sleep(piece)
            elif piece:
                writer.write(piece if isinstance(piece, Unframed) else b"%x\r\n%b\r\n" % (len(piece), piece))
                await writer.drain()
        if response.status != 204:  # It has no body, so a client would take the last chunk for another response.
            writer.write(b"0\r\n\r\n")
        await writer.drain()
        return not response.then_close


async def eventually(condition):
    """Wait for something that another thread or task is about to do."""
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.002)


def eventually_sync(condition, seconds=10):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.002)
