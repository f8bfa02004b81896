"""What a stage is, and the source of the step that the stages wrap."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from reactivex import Observable

from golato_rx.reactive.link import Link, Linked
from golato_rx.values.events import Event

T = TypeVar("T")
Stage: TypeAlias = Callable[[Observable[Event]], Observable[Event]]
"""An operator that wraps each step of a run. It can change the request, run tools or stop the run."""


class StepSource(Link[Event, Event]):
    """The innermost link of a step. The loop emits the `StepRequest` from it, and later the model's events."""

    stays_on_loop = True

    def __init__(self, on_subscribed: Callable[["StepSource"], None]) -> None:
        super().__init__()
        self._on_subscribed: Callable[[StepSource], None] | None = on_subscribed

    def begin(self) -> None:
        on_subscribed, self._on_subscribed = self._on_subscribed, None  # Keeping it would make a cycle with the loop.
        if on_subscribed is not None:
            on_subscribed(self)


class BuiltInOnly(Linked[Event]):
    """A step that has passed through nothing but `prepare` and `after_step`.

    Each stage is given one. If it gives one back, it is known to edit no event and to have no use for deltas.
    """


def staged(
    step: Observable[Event], make: Callable[[Observable[Event], T], Link[Any, Event]], setting: T
) -> Observable[Event]:
    """Pass `step` through the built-in link `make(step, setting)`."""
    return (BuiltInOnly if type(step) is BuiltInOnly else Linked)(make, (step, setting))
