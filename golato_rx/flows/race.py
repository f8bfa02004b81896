"""Several models at once."""

from dataclasses import replace

from golato_rx.flows.contest import Contest
from golato_rx.flows.members import checked_models
from golato_rx.models.model import Model
from golato_rx.values.checks import check_number


def race(*models: Model, after: float = 0) -> Model:
    """Make a model that asks all `models` at once. The first to produce content wins, and the rest are cancelled.

    A model that fails first does not win. With `after`, each later model starts only after that many seconds without
    content, or at once when one fails.
    """
    check_number("after", after, zero=True)
    return replace(Contest(checked_models("race", models), stagger=after).flow(), needs_stream=True)
