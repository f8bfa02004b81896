"""Joining a run's stages, which is done once for each run."""

from collections.abc import Sequence

from reactivex import Observable

from golato_rx.loop import stage_context
from golato_rx.loop.prepare import prepare_last
from golato_rx.loop.requests import Requests
from golato_rx.loop.step import BuiltInOnly, Stage
from golato_rx.loop.supervise import supervised
from golato_rx.reactive.link import Linked
from golato_rx.values.checks import require
from golato_rx.values.events import Event


def apply_stages(
    step: Linked[Event], stages: Sequence[Stage], context: stage_context.StageContext, requests: Requests
) -> tuple[Observable[Event], bool]:
    """Give `step` wrapped by the stages, and whether all of them are built in. Any other is supervised."""
    are_built_in = True
    asked_last = context.asked_last = []
    token = stage_context.current.set(context)
    try:
        for stage in stages:
            given = BuiltInOnly(step.make, step.args)
            if type(returned := stage(given)) is BuiltInOnly:
                step = returned
            else:
                require(isinstance(returned, Observable), "what a stage returns", "an observable", returned)
                step, are_built_in = supervised(given, returned, context), False
    finally:
        context.asked_last = None
        stage_context.current.reset(token)
    wrapped: Observable[Event] = step
    for function in asked_last:
        wrapped = prepare_last(wrapped, function, requests.messages)
    return wrapped, are_built_in
