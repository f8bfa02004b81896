"""The loopback provider. It runs in a process of its own, and plays the case that it was last given."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import random
import socket
import urllib.request
from collections.abc import Callable

from aiohttp import web

from suite.case import Case, Wire
from suite.replies import REPLIES, Reply
from suite.wires import STREAMS, unstreamed_chat

_PACE_SECONDS = 0.05
_FIRST_TOKEN_SECONDS = (0.02, 0.04)
_STALLS = [1.0] * 5 + [0.0] * 95  # Seconds. They are shuffled anew for each hundred requests.
_HOLD_SECONDS = 1.0


def play(url: str, case: Case) -> int:
    """Give the server its next case. Returns how many requests it got for the last one."""
    with urllib.request.urlopen(f"{url}/case", json.dumps(dataclasses.asdict(case)).encode(), timeout=60) as response:
        return int(response.read())


def serve(listener: socket.socket) -> None:
    provider, app = _Provider(), web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/case", provider.change_case), web.post("/{path:.*}", provider.respond)])
    web.run_app(app, sock=listener, backlog=2_048, print=None, access_log=None, shutdown_timeout=0.1)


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
        self._stalls: list[float] = []
        self._all_open = asyncio.Event()

    async def change_case(self, request: web.Request) -> web.Response:
        served = self._requests
        self._all_open.set()
        self._begin(Case(**await request.json()))
        return web.Response(text=str(served))

    async def respond(self, request: web.Request) -> web.StreamResponse:
        case, headers = self._case, {"x-request-id": f"req_{self._requests:032}"}
        self._requests += 1
        response = web.StreamResponse(headers={**headers, "content-type": "text/event-stream; charset=utf-8"})
        with contextlib.suppress(ConnectionError):  # The loser of a race hangs up.
            body = json.loads(await request.read())
            reply = REPLIES[case.reply](case, body)
            if case.wire == "chat" and not body.get("stream"):
                return web.json_response(text=unstreamed_chat(reply), headers=headers)
            chunks = _http_chunks(case.wire, reply)
            await response.prepare(request)
            await self._deliver(chunks, functools.partial(_write, request))
        return response

    async def _deliver(self, chunks: list[bytes], write: Callable[[list[bytes]], None]) -> None:
        match self._case.delivery:
            case "burst":
                write(chunks)
            case "paced":
                clock = asyncio.get_running_loop().time
                start = clock() + self._random.uniform(0, _PACE_SECONDS)
                for number, chunk in enumerate(chunks):
                    await asyncio.sleep(start + number * _PACE_SECONDS - clock())
                    write([chunk])
            case "held":
                write(chunks[: len(chunks) // 2])
                if self._requests >= self._case.operations:
                    self._all_open.set()
                await self._all_open.wait()
                await asyncio.sleep(_HOLD_SECONDS)
                write(chunks[len(chunks) // 2 :])
            case "stalling":
                self._stalls = self._stalls or self._random.sample(_STALLS, len(_STALLS))
                await asyncio.sleep(self._stalls.pop() + self._random.uniform(*_FIRST_TOKEN_SECONDS))
                write(chunks)


def _write(request: web.Request, chunks: list[bytes]) -> None:
    """Straight to the socket, so that a burst arrives faster than any client reads it."""
    if request.transport is None or request.transport.is_closing():
        raise ConnectionResetError
    request.transport.write(b"".join(chunks))
