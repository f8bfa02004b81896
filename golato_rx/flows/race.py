"""Several models at once."""

from dataclasses import replace

from golato_rx.flows.contest import Contest
from golato_rx.flows.members import checked_models
from golato_rx.models.model import Model
from golato_rx.values.checks import check_number


def race(*models: Model, after: float = 0) -> Model:
    """Ask all models at once. The first to produce content wins, the rest are cancelled, and no failure wins.

    With `after`, it hedges: each later model starts after that many seconds of silence, or at once on a failure.
    """
    check_number("after", after, zero=True)
    return replace(Contest(checked_models("race", models), stagger=after).flow(), needs_stream=True)
