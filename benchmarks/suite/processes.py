"""The server's process, and a worker process for each client."""

import multiprocessing
import os
import socket
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from suite.case import Case
from suite.meters import METERS, Figures
from suite.server import serve

_SPAWN = multiprocessing.get_context("spawn")


@contextmanager
def server() -> Iterator[str]:
    """Gives the base URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = _start(serve, listener)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()


class Worker:
    """A process that loads one client library."""

    def __init__(self, client: str, url: str) -> None:
        self._pipe, theirs = _SPAWN.Pipe()
        self._process = _start(_work, theirs, client, url)
        theirs.close()

    def measure(self, meter: str, case: Case, seconds: float) -> Figures | str:
        """The figures, or why there are none."""
        try:
            self._pipe.send((meter, case))
            return self._pipe.recv() if self._pipe.poll(seconds) else f"over {seconds:g} s"
        except (EOFError, OSError):
            return "the process died"

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def _start(function: Callable[..., None], *arguments: object) -> BaseProcess:
    process = _SPAWN.Process(target=_while_parent_lives, args=(function, *arguments), daemon=True)
    process.start()
    return process


def _while_parent_lives(function: Callable[..., None], *arguments: object) -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    function(*arguments)


def _work(pipe: Connection, client: str, url: str) -> None:
    while True:
        meter, case = pipe.recv()
        try:
            pipe.send(METERS[meter](client, case, url))
        except Exception as error:
            traceback.print_exc(-4)
            pipe.send(type(error).__name__)
