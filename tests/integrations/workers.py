"""The example server as two processes on one store, behind a proxy that gives them requests in turn."""

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

APP = Path(__file__).parents[2] / "examples" / "chat_server" / "app.py"
TEST_APP = Path(__file__).with_name("chat_worker.py")


class Workers:
    """A request that begins with `lose_response_to` is carried out, but its client hears nothing."""

    def __init__(self, folder, count=2, app=TEST_APP, **environment):
        self._app, self.hold = app, folder / "hold"
        self._log = folder / "output.txt"
        self._log.touch()
        self._environment = os.environ | {"CHAT_STORE": str(folder / "chats.db"), "GOLATO_MODEL": ""} | environment
        self._environment["HOLD"] = str(self.hold)
        self._count, self._turns, self._processes, self._ports = count, itertools.count(), [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.lose_response_to = None

    @property
    def output(self):
        return self._log.read_text()

    def start(self):
        before = len(self.output)
        with self._log.open("a") as log:
            command = [sys.executable, self._app, "--port", "0"]
            streams = {"stdout": log, "stderr": log}
            self._processes = [subprocess.Popen(command, env=self._environment, **streams) for _ in range(self._count)]
        while (said := self.output[before:]).count("Open ") < self._count or not said.endswith("\n"):
            assert all(each.poll() is None for each in self._processes), f"a server exited: {said}"
            threading.Event().wait(0.02)
        self._ports = [int(each.partition("\n")[0][:5]) for each in said.split("Open http://127.0.0.1:")[1:]]

    def stop(self, how=signal.SIGKILL):
        """Give the exit status of each worker."""
        for process in self._processes:
            process.send_signal(how)
        statuses = [process.wait() for process in self._processes]
        self._processes, self._ports = [], []
        return statuses

    @contextlib.contextmanager
    def down(self, how=signal.SIGKILL):
        statuses = self.stop(how)
        try:
            yield statuses
        finally:
            self.start()

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), daemon=True)
        self._thread.start()
        ready.wait()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._forward, sock=self._listener)
        ready.set()
        await self._closing.wait()
        server.close()

    async def _forward(self, client, to_client):
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(to_client):
            head = await client.readuntil(b"\r\n\r\n")
            if not (ports := self._ports):
                return
            worker, to_worker = await asyncio.open_connection("127.0.0.1", ports[next(self._turns) % len(ports)])
            with contextlib.closing(to_worker):
                to_worker.write(head[:-2].replace(b"keep-alive", b"close") + b"connection: close\r\n\r\n")
                sending = asyncio.create_task(_copy(client, to_worker))
                if self.lose_response_to and head.startswith(self.lose_response_to):
                    await worker.read(1)
                else:
                    await _copy(worker, to_client)
                sending.cancel()


async def _copy(source, target):
    with contextlib.suppress(OSError), contextlib.closing(target):
        while data := await source.read(65536):
            target.write(data)
