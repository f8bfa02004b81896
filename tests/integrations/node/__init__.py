"""The Node scripts of this folder, as peers that exchange one JSON value a line."""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


class Peer:
    def __init__(self, process):
        self._process = process

    def exchange(self, value):
        print(json.dumps(value), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, "Node exited: see its standard error"
        return json.loads(line)


@contextlib.contextmanager
def node(script, *arguments, needs):
    if not shutil.which("node"):
        pytest.skip("needs Node.js")
    if not (FOLDER / "node_modules" / needs).is_dir():
        pytest.skip(f"needs the npm package {needs}: run `npm install` in tests/integrations/node")
    command = ["node", FOLDER / script, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield Peer(process)
        finally:
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
