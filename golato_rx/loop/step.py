"""The source of one step's events, to which the stages subscribe."""

import functools
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from reactivex import Observable
from reactivex.scheduler import VirtualTimeScheduler

from golato_rx.reactive.link import Link, Linked
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Event

T = TypeVar("T")

MAX_HOLD_SECONDS = 10


class SkipsDeltas(Linked[Event]):
    """A step whose stages have no use for parts and reports, so the loop may take those straight from the model."""


def staged(
    step: Observable[Event], make: Callable[[Observable[Event], T], Link[Any, Event]], setting: T
) -> Observable[Event]:
    """`step` through the stage `make(step, setting)`, which has no use for deltas."""
    return (SkipsDeltas if type(step) is SkipsDeltas else Linked)(make, (step, setting))


class ForToolSteps:
    """Several stages as one. None acts on a first step whose response has no calls, so the loop may skip them there."""

    def __init__(self, stages: Sequence[Callable[[Observable[Event]], Observable[Event]]]) -> None:
        self._stages = stages

    def __call__(self, step: Observable[Event]) -> Observable[Event]:
        return functools.reduce(lambda inner, stage: stage(inner), self._stages, step)


class Preparing:
    """Whether a run's `prepare` stages are at work. They may take any time, while another stage may not."""

    count = 0
    last_ended = 0.0


preparing: ContextVar[Preparing | None] = ContextVar("preparing", default=None)


class Step(Link[Event, Event]):
    """Emits the `StepRequest` to be, and waits. Once that has passed the stages, the loop has it follow the model."""

    stays_on_loop = True

    def __init__(self, on_subscribed: Callable[["Step"], None]) -> None:
        super().__init__()
        self._on_subscribed: Callable[[Step], None] | None = on_subscribed

    def begin(self) -> None:
        on_subscribed, self._on_subscribed = self._on_subscribed, None
        if on_subscribed is not None:
            on_subscribed(self)

    def limit_hold(self, stages: Preparing, refuse: Callable[[Exception], None]) -> None:
        """A stage that drops the request, or keeps it until the step has ended, would otherwise hang the run."""

        def check() -> None:
            if stages.count or time.monotonic() - stages.last_ended < MAX_HOLD_SECONDS:
                return self.after(MAX_HOLD_SECONDS, check)
            return refuse(
                OptionsError(
                    f"a stage has dropped the StepRequest, or held it for {MAX_HOLD_SECONDS} s. Nothing is sent until "
                    "it has passed every stage: pass it on, and do any long wait in gx.prepare"
                )
            )

        if not isinstance(self.scheduler, VirtualTimeScheduler):
            self.after(MAX_HOLD_SECONDS, check)
