"""The model and parameters that all the runs of a conversation share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import reactivex as rx
from reactivex import Observable

from golato_rx.conversation.inputs import Decisions
from golato_rx.loop.loop import Stage
from golato_rx.models.model import Model
from golato_rx.readers.parse import parse
from golato_rx.runs.observe import observe
from golato_rx.runs.params import Params
from golato_rx.values.checks import as_tuple, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Event
from golato_rx.values.messages import Message, UserMessage, user
from golato_rx.values.results import Result


@dataclass(frozen=True, slots=True)
class RunSetup:
    model: Model
    output: Any
    params: Params
    seed: tuple[Message, ...]

    @staticmethod
    def checked(model: Model, output: Any, params: Params) -> "RunSetup":
        """A wrong parameter is refused now, though the prompts come later. Nothing is sent."""
        if params.get("approvals") is not None or params.get("resume"):
            raise OptionsError("a conversation takes neither approvals nor resume: give it decisions as an input")
        seed, stages = (
            as_tuple("messages", params.get("messages") or ()),
            as_tuple("stages", params.get("stages") or ()),
        )
        setup = RunSetup(model, output, params | {"messages": (), "stages": stages}, seed)
        setup.run(seed, user("A stand-in prompt"))
        return setup

    def run(self, history: Sequence[Message], content: UserMessage | Decisions, *stages: Stage) -> Observable[Event]:
        """The run that an input starts. One that can start none is an `OptionsError`."""
        if isinstance(content, UserMessage):
            return self._observe(content, {"messages": history}, stages)
        require(isinstance(content, Mapping) and content, "an input", "text, gx.user(...) or decisions by id", content)
        return self._observe(None, {"messages": history, "approvals": content}, stages)

    def resumed(self, events: Sequence[Event], *stages: Stage) -> Observable[Event]:
        return self._observe(None, {"resume": events}, stages)

    def parsed(self, result: Result[Any]) -> Result[Any]:
        results = [result]
        if self.output is not None:
            parse(self.output)(rx.return_value(result)).subscribe(results.append)
        return results[-1]

    def _observe(self, prompt: UserMessage | None, more: Params, stages: Sequence[Stage]) -> Observable[Event]:
        params = self.params | more
        params["stages"] = [*params["stages"], *stages]
        return observe(self.model, prompt, output=self.output, **params)
