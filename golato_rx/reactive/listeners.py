"""Callbacks that cannot harm each other or the stream."""

import inspect
import logging
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from golato_rx.reactive.loops import raise_if_ctrl_c
from golato_rx.values.checks import check_callable, require

F = TypeVar("F", bound=Callable[..., object])

log = logging.getLogger("golato_rx")
_changing = threading.RLock()


class Listeners(Generic[F]):
    """A set of callbacks that any thread or callback may change, since `current` is replaced and never edited."""

    __slots__ = ("current",)

    def __init__(self) -> None:
        self.current: dict[object, F] = {}

    def add(self, callback: F) -> Callable[[], None]:
        check_callable("callback", callback)
        token = object()
        with _changing:
            self.current = {**self.current, token: callback}

        def remove() -> None:
            with _changing:
                self.current = {key: each for key, each in self.current.items() if key is not token}

        return remove

    def clear(self) -> None:
        self.current = {}

    def notify(self, *args: Any) -> BaseException | None:
        """Call each callback, and log its failure. Return what one raised beyond that, such as `SystemExit`."""
        leaving = None
        for callback in self.current.values():
            try:
                call_logged(callback, *args)
            except BaseException as error:
                raise_if_ctrl_c(error)
                leaving = leaving or error
        return leaving


def call_logged(callback: Callable[..., object], *args: Any) -> None:
    try:
        callback(*args)
    except Exception:
        log.exception("A callback of a run failed")


def check_listener(callback: object) -> None:
    is_plain = callable(callback) and not inspect.iscoroutinefunction(callback)
    require(is_plain, "callback", "a plain function (to await for each event, use async for)", callback)
