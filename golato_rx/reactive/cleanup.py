"""`dispose()` returns at once, yet a cancelled task may still be cleaning up. This lets the caller wait for it."""

import asyncio
import threading
from typing import Any

from reactivex.abc import DisposableBase


class _Collecting(threading.local):
    tasks: list[asyncio.Task[Any]] | None = None


_collecting = _Collecting()


def dispose_and_collect(subscription: DisposableBase) -> list[asyncio.Task[Any]]:
    """Dispose, and give the tasks that this cancelled. Disposal runs up a whole pipeline in one call."""
    outer = _collecting.tasks
    tasks = _collecting.tasks = []
    try:
        subscription.dispose()
    finally:
        _collecting.tasks = outer
    return tasks


def still_cleaning_up(*tasks: asyncio.Task[Any]) -> None:
    """Add tasks to those that the `dispose_and_collect` under way will give."""
    if _collecting.tasks is not None:
        _collecting.tasks += tasks
