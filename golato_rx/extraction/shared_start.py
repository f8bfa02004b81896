"""Has the provider cache the start that a job's requests share, so that it is paid for in full only once.

Each request gets a `JobHint`, by which its wire places a cache mark. A mark that nobody reads costs extra, so the first
request waits a moment to see whether a second comes. A provider can read a cached prompt only once the response that
wrote it has begun, so one request then goes ahead, and the others wait for that.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sized
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from reactivex import Observable

from golato_rx.extraction.plan import Plan
from golato_rx.flows.batches.batched import Batched
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.flow import flows_in, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.link import Link, linked
from golato_rx.services.wire_model import WireModel
from golato_rx.state.estimate import estimate_tokens
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.slots import filled
from golato_rx.values.events import Allowance, AttemptStart, Nested, Spent, StepEvent
from golato_rx.values.messages import UserMessage, user
from golato_rx.values.request import NO_OPTIONS, JobHint, Options, Request

_SECONDS_FOR_A_SECOND_REQUEST = 0.1
_LONGEST_WAIT = 60.0  # One request that hangs must not hold up the job.
_ESTIMATE_MARGIN = 1.25  # Claude makes more tokens of a text than our estimate does.
_END_LENGTHS = (32, 16, 8, 4)  # By so many characters the end of a shared start is looked for in an edited prompt.
_NOT_FROM_THE_RESPONSE = (AttemptStart, Allowance, Spent, Nested)


class _SecondRequest(Enum):
    """Whether a second row's request will read what the first has cached."""

    NOT_EXPECTED = auto()  # The first goes at once, with no mark.
    EXPECTED = auto()  # The first waits a moment for it.
    CERTAIN = auto()


class SharedStart:
    """Gives each row of one job its model. `model_for` may be called on any thread, and the rest runs on the loop."""

    def __init__(self, plan: Plan) -> None:
        self._model = plan.patience.model
        self._is_template = isinstance(plan.instruct, Instruct)
        self._constants = plan.instruct.variables if isinstance(plan.instruct, Instruct) else {}
        options, leaves = plan.params.get("options") or NO_OPTIONS, models_in(self._model)
        wired = [each for each in leaves if isinstance(each, WireModel)]
        marking = [each.target.profile for each in wired if _places_marks(each, options)]
        has_function = not all(isinstance(each, NamedModel) for each in leaves)  # It may call any model.
        self._needs_hints = bool(marking) or has_function or any(each.wire.name == "bedrock" for each in wired)
        is_batched = any(isinstance(each, Batched) for each in flows_in(self._model))
        sizes = [] if is_batched else [each.min_cached_tokens for each in marking]
        self._least_tokens = min(sizes, default=math.inf)  # Rows wait for no shorter start, and never in a batch.
        self._longest_wait = min(_LONGEST_WAIT, (plan.params.get("deadline") or _LONGEST_WAIT * 4) / 4)
        per_request = plan.pack.size if plan.pack else 1
        request_count = math.ceil(len(plan.rows) / per_request) if isinstance(plan.rows, Sized) else None
        self._second = _SecondRequest.NOT_EXPECTED
        if plan.concurrency == 1 and (request_count or 0) > 1:  # It cannot show itself before the first has gone.
            self._second = _SecondRequest.CERTAIN
        elif marking and plan.concurrency > 1 and request_count != 1:
            self._second = _SecondRequest.EXPECTED
        self._first_rows: list[tuple[Request, str]] = []  # Two rows' first requests, each with its text before slots.
        self._waiting: list[_HeldRequest] = []
        self._leader: _HeldRequest | None = None
        self._is_open = not marking  # No request waits any more.

    def model_for(self, instruct: Instruct[Any] | None) -> Model:
        """Give the model for the row that has this filled `instruct`."""
        if not self._needs_hints or instruct is None:
            return self._model
        return self.model_starting_with(_text_before_slots(instruct, self._constants))

    def model_starting_with(self, text: str) -> Model:
        """Give the model for a run whose prompt starts with `text`, which holds nothing of any row."""
        return functools.partial(self._respond, text) if self._needs_hints else self._model

    def _respond(self, text: str, request: Request) -> Observable[StepEvent]:
        rows, text = self._first_rows, _as_edited(text, request)
        if len(rows) < 2 and not (rows and _is_same_row(request, rows[0][0])):
            rows.append((request, text))
            if len(rows) == 2:
                self._second = _SecondRequest.CERTAIN
        return self.send(request, text) if self._is_open else linked(_HeldRequest, self, request, text)

    def send(self, request: Request, text: str) -> Observable[StepEvent]:
        return self._model(replace(request, hint=self._hint(request, text)))

    def _hint(self, request: Request, text: str) -> JobHint:
        """Say how much this request shares with another row's. A function or a stage can make each row's its own."""
        others = (each for each in self._first_rows if not _is_same_row(request, each[0]))
        first, first_text = next(others, None) or (self._first_rows[0][0], text if self._is_template else "")
        if request.system != first.system or request.tools != first.tools or request.output != first.output:
            return JobHint()
        earlier = len(first.messages) - 1
        same = 0
        while same < min(earlier, len(request.messages) - 1) and request.messages[same] == first.messages[same]:
            same += 1
        shared_text = text if same == earlier and text == first_text else ""
        return JobHint(same, shared_text, self._second is _SecondRequest.CERTAIN)

    def hold(self, held: _HeldRequest) -> None:
        self._waiting.append(held)
        if self._second is _SecondRequest.CERTAIN:
            self._choose_leader()
        elif self._second is _SecondRequest.EXPECTED:
            held.after(_SECONDS_FOR_A_SECOND_REQUEST, self._give_up_on_second)
        else:
            self._release_all()

    def _give_up_on_second(self) -> None:
        if self._second is not _SecondRequest.CERTAIN:
            self._second = _SecondRequest.NOT_EXPECTED
            self._release_all()

    def _choose_leader(self) -> None:
        if self._leader is not None or not self._waiting:
            return
        if self._is_open or not self._is_worth_waiting(self._waiting[-1]):
            self.open()
            return
        self._leader = self._waiting.pop(0)
        self._leader.after(self._longest_wait, self.open)
        self._leader.release_soon()

    def _is_worth_waiting(self, held: _HeldRequest) -> bool:
        hint, request = self._hint(held.request, held.text), held.request
        shared = replace(request, messages=[*request.messages[: hint.messages], user(hint.text)])
        return hint.is_repeated and estimate_tokens(shared) * _ESTIMATE_MARGIN >= self._least_tokens

    def on_answer(self, held: _HeldRequest) -> None:
        """The provider has begun its response to this request, or has failed it."""
        if held is self._leader:
            self.open()

    def on_end(self, held: _HeldRequest) -> None:
        """A leader that ends unanswered, as when it is cancelled or a cache replays it, hands over to the next."""
        if held in self._waiting:
            self._waiting.remove(held)
        if held is self._leader:
            self._leader = None
            self._choose_leader()

    def open(self) -> None:
        self._is_open, self._leader = True, None
        self._release_all()

    def _release_all(self) -> None:
        waiting, self._waiting = self._waiting, []
        for held in waiting:
            held.release_soon()


class _HeldRequest(Link[StepEvent, StepEvent]):
    """A request that goes when its job's `SharedStart` lets it, and tells that when the provider answers."""

    def __init__(self, start: SharedStart, request: Request, text: str) -> None:
        super().__init__()
        self.request, self.text, self._start = request, text, start
        self._is_replayed = False

    def begin(self) -> None:
        self.release_soon = self.waker(lambda: self.follow(self._start.send(self.request, self.text)))
        self._start.hold(self)

    def on_next(self, event: StepEvent, /) -> None:
        if type(event) is AttemptStart:
            self._is_replayed = event.info.service == REPLAYED
        elif not (self._is_replayed or isinstance(event, _NOT_FROM_THE_RESPONSE)):
            self._start.on_answer(self)
        self.emit(event)

    def release(self) -> None:
        super().release()
        self._start.on_end(self)


def _is_same_row(request: Request, first: Request) -> bool:
    """Tell whether `request` is `first`, or a later step of its run."""
    at = len(first.messages) - 1
    return at < len(request.messages) and request.messages[at] is first.messages[at]


def _text_before_slots(instruct: Instruct[Any], constants: Mapping[str, str]) -> str:
    """Give the prompt up to the first slot that a row has filled."""
    values = {name: constants.get(name, "\0") for name in instruct.variables}
    return filled(instruct.prompt, values).partition("\0")[0]


def _as_edited(text: str, request: Request) -> str:
    """Give the start of the prompt as the stages left it, since one such as a redactor may have changed `text`."""
    prompts = [each.text for each in request.messages if isinstance(each, UserMessage)]
    if not prompts or any(each.startswith(text) for each in prompts):
        return text
    for end in (text[-length:] for length in _END_LENGTHS):
        *before, own = prompts[-1].split(end, text.count(end))
        if before:
            return prompts[-1].removesuffix(own)
    return text


def _places_marks(model: WireModel, options: Options) -> bool:
    wanted = options.over(model.info.options).cache
    return bool(model.target.profile.cache_seconds) if wanted is None else wanted
