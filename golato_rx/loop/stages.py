"""Joining a run's stages, which is done once for each run."""

from collections.abc import Sequence

from reactivex import Observable

from golato_rx.loop import stage_context
from golato_rx.loop.prepare import prepare_last
from golato_rx.loop.requests import Requests
from golato_rx.loop.step import BuiltInOnly, Stage
from golato_rx.loop.supervise import supervised
from golato_rx.reactive.link import link_to
from golato_rx.values.checks import require
from golato_rx.values.events import Event


def apply_stages(
    step: Observable[Event], stages: Sequence[Stage], context: stage_context.StageContext, requests: Requests
) -> tuple[Observable[Event], bool]:
    """Give `step` wrapped by the stages, and whether all of them are built in. Any other is supervised."""
    are_built_in = True
    asked_last = context.asked_last = []
    token = stage_context.current.set(context)
    try:
        for stage in stages:
            given = BuiltInOnly(link_to, (step,))
            step = stage(given)
            if type(step) is not BuiltInOnly:
                require(isinstance(step, Observable), "what a stage returns", "an observable", step)
                step, are_built_in = supervised(given, step, context), False
    finally:
        context.asked_last = None
        stage_context.current.reset(token)
    for function in asked_last:
        step = prepare_last(step, function, requests.messages)
    return step, are_built_in
