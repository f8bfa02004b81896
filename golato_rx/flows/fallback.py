"""The next model when one fails."""

from golato_rx.flows.contest import Contest, checked_models
from golato_rx.models.model import Model


def fallback(*models: Model, midstream: bool = False) -> Model:
    """Try the next model at once on any `ModelError`, while nothing was shown or if `midstream` is set."""
    return Contest(checked_models("fallback", models), midstream=midstream).flow()
