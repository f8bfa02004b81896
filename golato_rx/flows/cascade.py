"""A small model first, and a large one only when it is needed."""

import functools
import inspect
import math
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reactivex import Observable
from reactivex.operators import do_action

from golato_rx.flows.choosing.agreement import AgreementKeeper
from golato_rx.flows.choosing.answers import are_same, read
from golato_rx.flows.choosing.held import Continuation, HeldModel, HeldResponse, ask_all
from golato_rx.flows.flow import TRANSPARENT, Flow, flow
from golato_rx.flows.members import checked_models
from golato_rx.flows.versions import version_if_known
from golato_rx.models.model import Model, NamedModel
from golato_rx.readers.confidence import confidence
from golato_rx.values.checks import check_callable, require
from golato_rx.values.errors import Aborted, GolatoError, OptionsError, ValidationFailed
from golato_rx.values.events import StepComplete, StepEvent
from golato_rx.values.forks import watch_forks
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.results import Ok
from golato_rx.values.verdicts import after_verdict, first_refusal

_Accept = Callable[[Ok[Any]], object]
_Score = Callable[[AssistantMessage], float | None]
_WIRES_WITHOUT_LOGPROBS = ("anthropic", "bedrock")


@dataclass(frozen=True, slots=True)
class CascadeReport:
    """How many `requests` a cascade has answered, and for how many of those it `kept` the small model's answer.

    `agreement` is a lower bound on the share of its answers that equal the large model's, or `None` with `accept`.
    """

    requests: int
    kept: int
    agreement: float | None


@dataclass(frozen=True, slots=True)
class Cascade(Flow):
    """The flow that `cascade` gives, which can also say what it has done."""

    function: "_Cascading"

    def report(self) -> CascadeReport:
        """Give this object's counts so far, in this process. They leave out what a checkpoint has replayed."""
        return self.function.report()


def cascade(
    small: Model,
    large: Model,
    *,
    accept: Callable[[Ok[Any]], object] | None = None,
    agreement: float | None = None,
    score: Callable[[AssistantMessage], float | None] | None = None,
    risk: float = 0.05,
    seed: int | None = None,
) -> Cascade:
    """Make a model that asks `small` first, and asks `large` only if the small model's answer is not kept.

    A response that fails, calls tools or does not parse is never kept. For the others, give one of two rules:

    - `accept(result)`, sync or async, says whether to keep an answer. Its verdict is read as in `validate`.
    - `agreement` is the share of all answers that must equal what `large` would have said. The cascade keeps those with
      the highest `score(message)`, by default their confidence, and checks a random sample against `large`. The share
      then holds with probability `1 - risk`, at every moment and for any order of requests. `seed` fixes the sample.
    """
    models = checked_models("cascade", (small, large))
    if accept is not None and agreement is None:
        check_callable("accept", accept)
        if (score, risk, seed) != (None, 0.05, None):
            raise OptionsError("score, risk and seed are for a cascade with agreement, and do nothing with accept")
        # This tells a checkpoint or a cache which of the small model's answers the cascade would have kept.
        checked = Flow(small, (small,), TRANSPARENT, response_check=functools.partial(_is_accepted, accept))
        return Cascade(_Accepting(small, large, accept), (checked, large), TRANSPARENT, chooses=True)
    if agreement is None or accept is not None:
        raise OptionsError("a cascade needs either accept=function or agreement=share, and not both")
    for name, share in (("agreement", agreement), ("risk", risk)):
        require(isinstance(share, float) and 0 < share < 1, name, "a number between 0 and 1", share)
    require(isinstance(seed, int | None), "seed", "an integer", seed)
    is_sync = callable(score) and not inspect.iscoroutinefunction(score)
    require(score is None or is_sync, "score", "a sync function", score)
    wires = [each.info.wire if isinstance(each, NamedModel) else None for each in _scored_by_logprobs(small)]
    if score is None and wires and all(each in _WIRES_WITHOUT_LOGPROBS for each in wires):
        raise OptionsError(
            f"the {wires[0]} wire gives no logprobs, so this cascade could keep no answer of its small model: "
            "give it a score, or make the small model a gx.vote"
        )
    version = version_if_known(f"cascade with agreement {agreement} and risk {risk}", models)
    return Cascade(_SelfTuning(small, large, agreement, score, risk, seed), models, version, chooses=True)


def _scored_by_logprobs(model: Model) -> Iterator[Model]:
    """Yield the models at the bottom of `model`, but for those of a vote, whose confidence is a share."""
    if not (isinstance(model, Flow) and model.models):
        yield model
    elif isinstance(model, Cascade) or not model.chooses:
        for each in model.models:
            yield from _scored_by_logprobs(each)


def _is_accepted(accept: _Accept, request: Request, message: AssistantMessage) -> bool | Awaitable[bool]:
    answer = read(message, request)
    why = first_refusal([(accept, answer)]) if isinstance(answer, Ok) else str(answer.error)
    return after_verdict(why, lambda refusal: refusal is None)


class _Cascading:
    """What the two kinds of cascade share. They differ in how they judge an answer of the small model."""

    def __init__(self, small: Model, large: Model, *settings: object) -> None:
        self._arguments = (small, large, *settings)
        self._small, self._large = [HeldModel(small)], flow(large)
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._requests = self._kept = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process starts afresh."""
        return type(self), self._arguments

    def report(self) -> CascadeReport:
        with self._lock:
            return CascadeReport(self._requests, self._kept, None)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return ask_all(self._small, self._for_small(request), functools.partial(self._choose, request))

    def _for_small(self, request: Request) -> Request:
        return request

    def _choose(self, request: Request, responses: Sequence[HeldResponse]) -> Continuation:
        [small] = responses
        if small.message is None:
            return self._ask_large(request, small, small.error or Aborted())
        if isinstance(answer := read(small.message, request), Ok):
            return self._judge(request, small, answer)
        return self._ask_large(request, small, answer.error)

    def _judge(self, request: Request, small: HeldResponse, answer: Ok[Any]) -> Continuation:
        raise NotImplementedError

    def _keep(self, small: HeldResponse) -> Observable[StepEvent]:
        with self._lock:
            self._requests += 1
            self._kept += 1
        return small.shown()

    def _ask_large(self, request: Request, small: HeldResponse, why: GolatoError) -> Observable[StepEvent]:
        return _on_message(small.replaced(why, self._large(request)), functools.partial(self._count_large, request))

    def _count_large(self, request: Request, message: AssistantMessage) -> None:
        with self._lock:
            self._requests += 1


def _on_message(events: Observable[StepEvent], action: Callable[[AssistantMessage], None]) -> Observable[StepEvent]:
    def on_next(event: StepEvent) -> None:
        if type(event) is StepComplete:
            action(event.message)

    return events.pipe(do_action(on_next))


class _Accepting(_Cascading):
    """A cascade that keeps what the user's function accepts."""

    def __init__(self, small: Model, large: Model, accept: _Accept) -> None:
        super().__init__(small, large, accept)
        self._accept = accept

    def _judge(self, request: Request, small: HeldResponse, answer: Ok[Any]) -> Continuation:
        def go_on(refusal: str | None) -> Observable[StepEvent]:
            if refusal is None:
                return self._keep(small)
            return self._ask_large(request, small, ValidationFailed(f"the answer was not accepted: {refusal}"))

        return after_verdict(first_refusal([(self._accept, answer)]), go_on)


class _SelfTuning(_Cascading):
    """A cascade that keeps what its `AgreementKeeper` allows."""

    def __init__(
        self, small: Model, large: Model, agreement: float, score: _Score | None, risk: float, seed: int | None
    ) -> None:
        self._score, self._promise = score, (agreement, risk, seed)
        self._asks_for_logprobs = score is None and bool(list(_scored_by_logprobs(small)))
        super().__init__(small, large, agreement, score, risk, seed)

    def after_fork(self) -> None:
        super().after_fork()
        self._keeper = AgreementKeeper(*self._promise)

    def report(self) -> CascadeReport:
        with self._lock:
            return replace(super().report(), agreement=self._keeper.lower_bound())

    def _for_small(self, request: Request) -> Request:
        if request.output is None:
            raise OptionsError(
                "a cascade with agreement compares answers as their output type, and this request has none: "
                "give output=, or an Instruct with a type, or use accept"
            )
        return replace(request, options=replace(request.options, logprobs=True)) if self._asks_for_logprobs else request

    def _judge(self, request: Request, small: HeldResponse, answer: Ok[Any]) -> Continuation:
        if math.isnan(score := self._score_of(answer)):
            return self._ask_large(request, small, ValidationFailed("the answer has no score"))
        with self._lock:
            if (check := self._keeper.keep_or_check(score)) is None:
                return self._keep(small)

        def compare(message: AssistantMessage) -> None:
            is_same = isinstance(other := read(message, request), Ok) and are_same(answer, other)
            with self._lock:
                self._keeper.compared(check, is_same)

        return _on_message(self._ask_large(request, small, Aborted("it is checked against the large model")), compare)

    def _score_of(self, answer: Ok[Any]) -> float:
        """Give an answer's score, or NaN if it has none."""
        if self._score is None:
            return sure.overall if (sure := confidence(answer)) else math.nan
        score = self._score(answer.final)
        require(score is None or hasattr(score, "__float__"), "what score gives", "a number or None", score)
        return math.nan if score is None else float(score)

    def _count_large(self, request: Request, message: AssistantMessage) -> None:
        is_answer = read(message, request).ok  # The tool calls of a long run must not buy room for wrong answers.
        with self._lock:
            self._requests += 1
            if is_answer:
                self._keeper.count_large_answer()
