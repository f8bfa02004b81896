"""The check on the arguments of a flow in which any of several models may give the answer."""

from golato_rx.flows.flow import flows_in
from golato_rx.models.model import Model
from golato_rx.values.checks import check_model
from golato_rx.values.errors import OptionsError


def checked_models(flow: str, models: tuple[Model, ...]) -> tuple[Model, ...]:
    """The models of a flow that turns from one to another, once they are found fit for that."""
    if not models:
        raise OptionsError(f"{flow} needs at least one model")
    for model in models:
        check_model(model)
        if any(each.request_check is not None for each in flows_in(model)):
            raise OptionsError(
                f"another model of this {flow} would answer a prompt that the guardrail inside it refused: "
                f"put the guardrail around the {flow}"
            )
    return models
