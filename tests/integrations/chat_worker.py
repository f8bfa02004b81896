"""Runs the example server with a short lease, and with weather lookups that wait while the file `HOLD` exists."""

import asyncio
import functools
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import golato_rx as gx


async def held(_):
    print("A lookup began.", flush=True)
    while os.path.exists(os.environ["HOLD"]):
        await asyncio.sleep(0.02)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "chat_server"))
    import app

    gx.Store = functools.partial(gx.Store, lease=4)
    app.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": held})
    app.main()
