"""When a flow that makes its own answers of other models' may give itself a version."""

from collections.abc import Iterable

from golato_rx.flows.identity import origins_of
from golato_rx.models.model import Model
from golato_rx.values.errors import OptionsError


def version_if_known(version: str, models: Iterable[Model]) -> str | None:
    """Give `version`, or `None` if a checkpoint or a cache cannot tell one of the models from another."""
    try:
        for model in models:
            origins_of(model)
    except OptionsError:
        return None
    return version
