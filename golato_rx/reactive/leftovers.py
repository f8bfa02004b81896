"""`dispose()` returns nothing, yet who disposes often needs to know what was still under way.

Disposal runs up a pipeline synchronously, so each source can leave a note (a task that is still cleaning up, an
attempt that had spent tokens) for the caller of `dispose_and_collect`.
"""

import threading

from reactivex.abc import DisposableBase


class _Notes(threading.local):
    current: list[object] | None = None


_notes = _Notes()


def leave(*notes: object) -> None:
    if _notes.current is not None:
        _notes.current.extend(notes)


def dispose_and_collect(subscription: DisposableBase) -> list[object]:
    outer = _notes.current
    notes = _notes.current = []
    try:
        subscription.dispose()
    finally:
        _notes.current = outer
    return notes
