"""Resetting shared state in a forked child."""

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None:
        """Replace the locks, and forget the work that was under way."""


_watched: "weakref.WeakSet[ForkAware]" = weakref.WeakSet()


def watch_forks(state: ForkAware) -> None:
    """Call `state.after_fork()` in each forked child, where the parent's locks and requests would never be released."""
    _watched.add(state)


def _tell_all() -> None:
    for state in _watched:
        state.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tell_all)
