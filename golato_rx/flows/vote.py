"""The answer that most of several models give."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from reactivex import Observable

from golato_rx.flows.choosing.answers import are_same, read
from golato_rx.flows.choosing.held import HeldModel, HeldResponse, ask_all
from golato_rx.flows.flow import Flow, flows_in
from golato_rx.flows.identity import origins_of
from golato_rx.flows.members import checked_models
from golato_rx.flows.versions import version_if_known
from golato_rx.models.model import Model
from golato_rx.values.checks import require
from golato_rx.values.errors import Aborted, ModelError, OptionsError
from golato_rx.values.events import StepEvent
from golato_rx.values.jsontext import digest
from golato_rx.values.request import Request
from golato_rx.values.results import Ok

_Key = Callable[[Any], object]


def vote(*models: Model, key: Callable[[Any], object] | None = None) -> Model:
    """Make a model that asks all `models` at once, and gives the answer that most of them gave.

    Answers are compared as the request's output type, as text if it has none, or by `key(answer)`. The earliest of the
    winning responses is given, and its confidence is their share of all the models. A model that fails or calls tools
    has no vote. If none has a vote, the earliest response is given.
    """
    checked_models("vote", models)
    require(key is None or (callable(key) and not inspect.iscoroutinefunction(key)), "key", "a sync function", key)
    _check_independent(models)
    function = functools.partial(_voted, [HeldModel(each) for each in models], key)
    return Flow(function, models, version_if_known("vote" if key is None else "vote by key", models), chooses=True)


def _check_independent(models: Sequence[Model]) -> None:
    """Refuse members that would be given one stored answer: the same model, kept in the same place."""
    seen: set[tuple[object, str]] = set()
    for model in models:
        stored = {
            (each.store, digest([origin.identity(headers=True) for origin in origins_of(each)]))
            for each in flows_in(model)
            if each.store is not None
        }
        if stored & seen:
            raise OptionsError(
                "two members of this vote share one cache, recording or batched model, so they would always agree: "
                "put the cache or the recording around the vote, and give each batched member a file of its own"
            )
        seen |= stored


def _voted(members: Sequence[HeldModel], key: _Key | None, request: Request) -> Observable[StepEvent]:
    return ask_all(members, request, functools.partial(_choose, key, request))


def _choose(key: _Key | None, request: Request, responses: Sequence[HeldResponse]) -> Observable[StepEvent]:
    answers = {each: read(each.message, request) for each in responses if each.message is not None}
    votes = {each: answer for each, answer in answers.items() if isinstance(answer, Ok)}
    winners = _most_common(votes, key)
    chosen = winners[0] if winners else min(responses, key=_rank_without_votes)
    discards: list[StepEvent] = []
    for each in responses:
        if each is not chosen:
            answer = answers.get(each)
            why = Aborted("it was outvoted" if each not in winners else "another member gave this answer first")
            discards += each.discards(why if answer is None or isinstance(answer, Ok) else answer.error)
    return chosen.shown(discards, len(winners) / len(responses) if winners else None)


def _most_common(votes: dict[HeldResponse, Ok[Any]], key: _Key | None) -> list[HeldResponse]:
    """Give the largest group with one answer, or the earliest of several. Answers need not be hashable."""
    keys = {each: key(answer.response) for each, answer in votes.items()} if key else None
    groups: list[list[HeldResponse]] = []
    for each in votes:
        for group in groups:
            if keys[each] == keys[group[0]] if keys else are_same(votes[each], votes[group[0]]):
                group.append(each)
                break
        else:
            groups.append([each])
    return max(groups, key=len, default=[])


def _rank_without_votes(response: HeldResponse) -> int:
    """Put a response before a failure, and a failure that a later try may get past before one that it cannot."""
    if response.error is None:
        return 0
    return 1 if isinstance(response.error, ModelError) and response.error.retryable else 2
