"""How long a job goes on: its model inside `patient`, and its rule for giving up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from golato_rx.flows.flow import Flow
from golato_rx.flows.patience.patient import DEFAULT_PATIENCE, Patient
from golato_rx.flows.resolve_files import resolve_files
from golato_rx.flows.retry import DEFAULT_MAX_RETRIES
from golato_rx.models.model import Model
from golato_rx.values.give_up import DEFAULT_GIVE_UP_AFTER, GiveUpRule


@dataclass(frozen=True, slots=True)
class JobPatience:
    """What a job has learnt of its provider. A Ray worker keeps one for all its blocks, each of which is a job.

    A job adds a function to `request_sources`, which `patient` calls when it wants a new row to try.
    """

    model: Model
    request_sources: list[Callable[[], None]]
    give_up: GiveUpRule


def patience_for(model: Model, keywords: Mapping[str, Any]) -> JobPatience:
    """The patience that a job's keywords ask for. A model that is already `patient` does the waiting itself."""
    seconds = keywords.get("patience", DEFAULT_PATIENCE)
    if isinstance(seconds, JobPatience):
        return seconds
    given = _patient_around(model)
    if (resolver := keywords.get("file_resolver")) is not None:
        model = resolve_files(model, resolver)
    is_left_to_given = given is not None and seconds == DEFAULT_PATIENCE
    own = Patient(model, 0 if is_left_to_given else seconds, True, keywords.get("max_retries", DEFAULT_MAX_RETRIES))
    rule = GiveUpRule(keywords.get("give_up_after", DEFAULT_GIVE_UP_AFTER))
    return JobPatience(own.flow(), (given or own).health.request_sources, rule)


def _patient_around(model: Model) -> Patient | None:
    """The `patient` that every request of `model` goes through, if there is one."""
    while isinstance(model, Flow) and len(model.models) == 1:
        if isinstance(model.function, Patient):
            return model.function
        model = model.models[0]
    return None
