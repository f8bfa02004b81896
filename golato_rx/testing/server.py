"""Serves any model on a loopback Chat Completions server."""

import asyncio
import socket
import threading
from concurrent.futures import Future

from golato_rx.models.model import Model
from golato_rx.values.checks import check_model


class Server:
    """A context manager, sync or async, that gives the server's base URL. It runs on a thread and loop of its own."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __enter__(self) -> str:
        from golato_rx.testing.chat_handler import serve_until  # It imports aiohttp's server.

        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self._stop: Future[None] = Future()
        work = serve_until(self._stop, self._model, listener)
        self._thread = threading.Thread(target=asyncio.run, args=(work,), name="golato_rx server", daemon=True)
        self._thread.start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def __aenter__(self) -> str:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)


def serve(model: Model) -> Server:
    """Serve `model` over HTTP inside `with serve(model) as url:`, to `gx.chat(name, base_url=url)` or any client."""
    check_model(model)
    return Server(model)
