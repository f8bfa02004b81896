"""The loopback provider. It runs in a process of its own, and plays the case that it was last given."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import random
import socket
import ssl
import time
import urllib.request
from collections.abc import Callable

from aiohttp import web

from suite.case import Case, Wire
from suite.replies import REPLIES, Reply
from suite.wires import STREAMS, unstreamed_chat

Write = Callable[[list[bytes]], None]

_SPREAD_SECONDS = 0.05  # Paced replies start at random within this time.
_STAMP = "0" * 16
_STAMP_GROUPS = 50  # Stamped streams are written in this many turns, spread evenly over the pace.
_SETTLE_SECONDS = 0.25
_HOLD_SECONDS = 1.0


def play(url: str, case: Case) -> None:
    """Give the server its next case."""
    urllib.request.urlopen(f"{url}/case", json.dumps(dataclasses.asdict(case)).encode(), timeout=60).close()


def serve(listener: socket.socket, certificate: str | None) -> None:
    context = None
    if certificate:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate)
    provider, app = _Provider(), web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/case", provider.change_case), web.post("/{path:.*}", provider.respond)])
    web.run_app(
        app, sock=listener, ssl_context=context, backlog=4_096, print=None, access_log=None, shutdown_timeout=0.1
    )


@functools.lru_cache(128)
def _http_chunks(wire: Wire, reply: Reply) -> list[bytes]:
    events = (event.encode() for event in STREAMS[wire](reply))
    return [b"%x\r\n%b\r\n" % (len(event), event) for event in events]


class _Provider:
    def __init__(self) -> None:
        self._begin(Case("stream"))

    def _begin(self, case: Case) -> None:
        self._case = case
        self._requests = 0
        self._random = random.Random(0)
        self._all_open = asyncio.Event()
        self._stamped: list[Write] = []
        self._all_stamped = asyncio.Event()

    async def change_case(self, request: web.Request) -> web.Response:
        self._all_open.set()
        self._begin(Case(**await request.json()))
        return web.Response()

    async def respond(self, request: web.Request) -> web.StreamResponse:
        case, headers = self._case, {"x-request-id": f"req_{self._requests:032}"}
        self._requests += 1
        if case.delivery == "refused":
            return web.json_response({"error": {"message": "This request should not have been sent."}}, status=400)
        response = web.StreamResponse(headers={**headers, "content-type": "text/event-stream; charset=utf-8"})
        with contextlib.suppress(ConnectionError):  # A client that failed has hung up.
            body = json.loads(await request.read())
            reply = REPLIES[case.reply](case, body)
            if case.wire == "chat" and not body.get("stream"):
                if case.delivery == "paced":  # The model takes as long as it would to stream.
                    await asyncio.sleep(self._random.uniform(0, _SPREAD_SECONDS) + len(reply.text) * case.pace)
                return web.json_response(text=unstreamed_chat(reply), headers=headers)
            chunks = _http_chunks(case.wire, reply)
            await response.prepare(request)
            await self._deliver(chunks, functools.partial(_write, request))
        return response

    async def _deliver(self, chunks: list[bytes], write: Write) -> None:
        match self._case.delivery:
            case "burst":
                write(chunks)
            case "paced":
                clock = asyncio.get_running_loop().time
                start = clock() + self._random.uniform(0, _SPREAD_SECONDS)
                for number, chunk in enumerate(chunks):
                    await asyncio.sleep(start + number * self._case.pace - clock())
                    write([chunk])
            case "stamped":
                write(chunks[:1])
                self._stamped.append(write)
                if len(self._stamped) == self._case.operations:
                    await _stamp(self._case, self._stamped)
                    self._all_stamped.set()
                await self._all_stamped.wait()
                write(chunks[1 + self._case.count :])
            case "held":
                write(chunks[: len(chunks) // 2])
                if self._requests >= self._case.operations:
                    self._all_open.set()
                await self._all_open.wait()
                await asyncio.sleep(_HOLD_SECONDS)
                write(chunks[len(chunks) // 2 :])


async def _stamp(case: Case, streams: list[Write]) -> None:
    """Each delta is the time at which it is due. One timer serves all streams, to outrun any client."""
    template, start = _http_chunks(case.wire, Reply((_STAMP,)))[1], time.monotonic() + _SETTLE_SECONDS
    for turn in range(case.count * _STAMP_GROUPS):
        due = start + turn * case.pace / _STAMP_GROUPS
        await asyncio.sleep(due - time.monotonic())
        chunks = [template.replace(_STAMP.encode(), b"%0*.4f" % (len(_STAMP), due))]
        for write in streams[turn % _STAMP_GROUPS :: _STAMP_GROUPS]:
            write(chunks)
    await asyncio.sleep(_SETTLE_SECONDS)


def _write(request: web.Request, chunks: list[bytes]) -> None:
    """Straight to the socket, so that a burst arrives faster than any client reads it."""
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError
    request.transport.write(b"".join(chunks))
