"""The model and parameters that all the runs of a conversation share."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import reactivex as rx
from reactivex import Observable
from reactivex import operators as ops

from golato_rx.conversation.inputs import Decisions
from golato_rx.conversation.outcomes import Carried
from golato_rx.conversation.recovery import Recovery, needs_recovery
from golato_rx.conversation.waiting_calls import start_giving_up
from golato_rx.loop.interrupt import interrupt_on
from golato_rx.loop.step import Stage
from golato_rx.models.model import Model
from golato_rx.readers.parse import parser
from golato_rx.runs.observe import observe
from golato_rx.runs.params import Params
from golato_rx.values.checks import as_tuple, require
from golato_rx.values.errors import GolatoError, OptionsError, TimedOut
from golato_rx.values.events import Event
from golato_rx.values.messages import Message, UserMessage, user
from golato_rx.values.results import Result


@dataclass(frozen=True, slots=True)
class RunSetup:
    """Builds a conversation's runs. `seed` is the history before the first."""

    model: Model
    output: Any
    params: Params
    seed: tuple[Message, ...]

    @staticmethod
    def checked(model: Model, output: Any, params: Params) -> RunSetup:
        """Refuse a wrong parameter now, though the prompts come later. Nothing is sent."""
        if params.get("approvals") is not None or params.get("resume"):
            raise OptionsError("a conversation takes neither approvals nor resume: give it decisions as an input")
        seed = as_tuple("messages", params.get("messages") or ())
        stages = as_tuple("stages", params.get("stages") or ())
        setup = RunSetup(model, output, params | {"messages": (), "stages": stages, "is_conversation": True}, seed)
        setup.run(Carried(seed), user("A stand-in prompt"), {})
        return setup

    def with_params(self, params: Params) -> RunSetup:
        return replace(self, params=self.params | params)

    def with_stages(self, after: Sequence[Stage]) -> RunSetup:
        return self.with_params({"stages": [*self.params["stages"], *after]})

    def run(self, carried: Carried, prompt: UserMessage | None, decisions: Decisions) -> Observable[Event]:
        """Build the next run. With a prompt it gives up any calls that wait, and keeps the answers in `decisions`."""
        if prompt is None:
            return self._observe(None, {"messages": carried.history, "approvals": decisions})
        setup = self
        if needs_recovery(self.model, carried):
            recovery = Recovery(carried.refusals)
            stages = recovery.stages(self.params["stages"])
            setup = replace(self, model=recovery.model(self.model)).with_params({"stages": stages})
        if decisions:
            return setup._observe(None, {"resume": [start_giving_up(carried.history, decisions, prompt)]})
        return setup._observe(prompt, {"messages": carried.history})

    def check_decisions(self, carried: Carried, decisions: object, earlier: Decisions) -> None:
        """Raise `OptionsError` unless these are decisions on calls that wait, and that have none `earlier`."""
        if not (isinstance(decisions, Mapping) and decisions):
            return require(False, "an input", "text, gx.user(...) or decisions by id", decisions)
        if repeated := decisions.keys() & earlier.keys():
            raise OptionsError(f"the call {min(repeated)!r} has a decision already")
        if not carried.history:
            raise OptionsError("no call waits for a decision: the conversation is empty, or was deleted")
        self.run(carried, None, decisions)
        return None

    def resumed(self, events: Sequence[Event], began: float | None) -> Observable[Event]:
        """Build the rest of a run that `began` at that time under another owner. Its deadline counts from then."""
        if (left := self.seconds_left(began)) is None:
            return self._observe(None, {"resume": events})
        timer = rx.timer(max(left, 0.0)).pipe(ops.map(lambda _: self.timed_out()))
        return interrupt_on(timer)(self._observe(None, {"resume": events, "deadline": None}))

    def seconds_left(self, began: float | None) -> float | None:
        """Give the time until the deadline of a run that began then, or `None` if it has none."""
        deadline = self.params.get("deadline")
        return None if deadline is None or began is None else began + deadline - time.time()

    def timed_out(self) -> GolatoError:
        return TimedOut(f"the run passed its deadline of {self.params['deadline']:g} s", retryable=False)

    def parsed(self, result: Result[Any]) -> Result[Any]:
        return result if self.output is None else parser(self.output)(result)

    def _observe(self, prompt: UserMessage | None, more: Params) -> Observable[Event]:
        return observe(self.model, prompt, output=self.output, **(self.params | more))
