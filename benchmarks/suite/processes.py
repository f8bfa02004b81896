"""The server's process, and a worker process for each client."""

import multiprocessing
import os
import socket
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from suite.case import Case
from suite.meters import METERS
from suite.server import serve

_SPAWN = multiprocessing.get_context("spawn")


class Server(NamedTuple):
    url: str
    authority: str | None  # The file of the authority that signed its certificate.

    def trust(self) -> None:
        """For every client in this process."""
        if self.authority:
            os.environ["SSL_CERT_FILE"] = self.authority


@contextmanager
def serving(tls: bool) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        authority, certificate = issue_certificate(Path(folder)) if tls else (None, None)
        process = start_process(serve, listener, certificate)
        try:
            yield Server(f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}", authority)
        finally:
            process.kill()


def issue_certificate(folder: Path) -> tuple[str, str]:
    import trustme  # Here, so that it adds nothing to the workers' memory.

    issuer, authority, certificate = trustme.CA(), str(folder / "authority.pem"), str(folder / "server.pem")
    issuer.cert_pem.write_to_path(authority)
    issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    return authority, certificate


class Worker:
    """A process that loads one client library."""

    def __init__(self, client: str, server: Server) -> None:
        self._pipe, theirs = _SPAWN.Pipe()
        self._process = start_process(_work, theirs, client, server)
        theirs.close()

    def measure(self, meter: str, case: Case, seconds: float) -> float | str:
        """Give the figure, or the reason why there is none."""
        try:
            self._pipe.send((meter, case))
            return self._pipe.recv() if self._pipe.poll(seconds) else f"over {seconds:g} s"
        except (EOFError, OSError):
            return "the process died"

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def start_process(function: Callable[..., None], *arguments: object) -> BaseProcess:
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


def _work(pipe: Connection, client: str, server: Server) -> None:
    server.trust()
    while True:
        meter, case = pipe.recv()
        try:
            pipe.send(METERS[meter](client, case, server.url))
        except Exception as error:
            traceback.print_exc(-4)
            pipe.send(type(error).__name__)
