"""The next model when one fails."""

from collections.abc import Callable

from golato_rx.flows.contest import Contest
from golato_rx.flows.members import checked_models
from golato_rx.models.model import Model
from golato_rx.values.checks import check_callable
from golato_rx.values.errors import GolatoError


def fallback(*models: Model, midstream: bool = False, when: Callable[[GolatoError], object] | None = None) -> Model:
    """Make a model that asks the next of `models` when one fails with a `ModelError` or a `ParseError`.

    Once a response has shown content, its failure is final, unless `midstream` is set. With `when`, the next model is
    asked only if `when(error)` is true.
    """
    if when is not None:
        check_callable("when", when)
    return Contest(checked_models("fallback", models), midstream=midstream, when=when).flow()
