"""A Chat Completions server in a process of its own, which injects the fault that the prompt names."""

import contextlib
import logging
import multiprocessing
from collections.abc import Iterator
from multiprocessing.connection import Connection

from tests.loopback import CLOSE, HANG, RESET, Loopback, Received, Response, answer, delta, sse, tool_call

# Under `-X dev` asyncio reports each slow callback, here and in the client. A busy machine is no fault.
logging.getLogger("asyncio").addFilter(lambda record: not record.msg.startswith("Executing"))

_BEGUN = sse(delta("a"))
FAULTS = {
    "close": Response(_BEGUN, CLOSE),
    "reset": Response(_BEGUN, 0.002, RESET),
    "short": Response(_BEGUN),
    "garbage": Response(_BEGUN, b"data: {oops\n\n"),
    "error": Response(_BEGUN, sse({"error": {"message": "gone"}})),
    "overloaded": Response(b"<html>Busy</html>", status=503),
    "mute": Response(CLOSE, status=None),
    "stall": Response(_BEGUN, HANG),
}


def _respond(request: Received) -> Response:
    """Step one calls a tool. Step two is the answer or the fault."""
    messages = request.body["messages"]
    if messages[0]["content"] == "hold":
        return Response(_BEGUN, HANG)
    if len(messages) == 1:
        return Response(
            tool_call("work" if len(request.content) % 2 else "block"), then_close=messages[0]["content"] == "rude"
        )
    return FAULTS.get(
        messages[-1 if messages[-1]["role"] == "user" else 0]["content"], Response(_BEGUN, 0.002, answer("b"))
    )


def _serve(pipe: Connection) -> None:
    with Loopback(_respond) as server:
        pipe.send(server.url)
        pipe.recv()


@contextlib.contextmanager
def faulty_server() -> Iterator[str]:
    """Gives the base URL."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()
