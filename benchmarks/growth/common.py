"""The models, the store and the event loop that all rows share."""

import asyncio
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import golato_rx as gx
from golato_rx.testing import call, reply, scripted

NAMES = map(str, itertools.count())
LOOP, FOLDER = asyncio.Runner(), tempfile.TemporaryDirectory()
STORE = gx.Store(Path(FOLDER.name, "chats.db"))
Work = Callable[[], Any]  # It is timed, and gives, or awaits, whether its result was right.
Run = tuple[gx.Model, dict[str, Any]]  # A model and the parameters of a run that ends by saying "Done."
Row = tuple[str, int, Callable[[int], Work]]  # A title, the smallest size, and what makes the work of a size.


def settled(value: Any) -> Any:
    return LOOP.run(value) if asyncio.iscoroutine(value) else value


def new_path(suffix: str = "") -> Path:
    return Path(FOLDER.name, next(NAMES) + suffix)


def saying(*script: Any) -> gx.Model:
    return lambda request: scripted(reply(*script, usage=gx.Usage(9, 1)))(request)


def calling(name: str, steps: int = 1, calls: int = 1, **arguments: Any) -> gx.Model:
    asks = saying(*[call(name, **arguments)] * calls)
    return lambda request: (asks if len(request.messages) < 2 * steps else DONE)(request)


def nothing() -> None: ...


async def ask() -> str:
    raise gx.Pending


DONE = saying("Done.")


def answers_to(result: Any) -> dict[str, gx.Answer]:
    return {each.call.id: gx.Answer("Yes.") for each in result.pending}


def counting(items: Callable[[], Any], expected: int, is_async: bool = False) -> Work:
    async def awaited() -> bool:
        return len([each async for each in items()]) == expected

    return awaited if is_async else lambda: len(list(items())) == expected
