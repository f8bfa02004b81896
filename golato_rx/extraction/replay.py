"""The checkpoint's rule: a row is replayed exactly when this job could have produced it.

What must be equal goes into the digest by which a row is found. What must only be possible is stored with the row, as
`made_with`, and compared: the models that answered, and how much of each limit the row took.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from golato_rx.flows.flow import models_in
from golato_rx.flows.identity import Origin, origins_of
from golato_rx.models.model import Model, NamedModel
from golato_rx.runs.observe import DEFAULT_MAX_STEPS
from golato_rx.runs.params import Params
from golato_rx.state.estimate import estimate_tokens
from golato_rx.structured.instruct import Instruct
from golato_rx.tools.tool import tool_info
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json, digest
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage, UserMessage
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import NO_OPTIONS, ProviderTool, Request, ToolLike
from golato_rx.values.results import Ok


class _Way(NamedTuple):
    """One source of a job's answers, with the digests by which stored rows name it."""

    origin: Origin
    name: str
    name_without_headers: str  # Rows whose `made_with` has no "headers" were stored before those counted.
    output_limit: float


class Rule:
    """Says whether one job could have produced a stored result. It refuses a job that cannot be told from another."""

    def __init__(self, model: Model, params: Params, version: str | None, pack: int) -> None:
        if params.get("stages") and version is None:
            raise OptionsError(
                "a checkpoint cannot tell what stages do: give version=1, and change it whenever you change them"
            )
        self._params, self._pack = params, pack
        self._options = params.get("options") or NO_OPTIONS
        self.origins = origins_of(model)
        self.has_checks = any(origin.has_checks for origin in self.origins)
        self._ways = [
            _Way(
                origin, self._name(origin, headers=True), self._name(origin, headers=False), self._output_limit(origin)
            )
            for origin in self.origins
        ]
        # Code cannot be compared, so only its presence is.
        hooks = [params.get(name) is not None for name in ("on_tool_call", "on_tool_batch_complete")]
        self._tool_handling = digest([hooks, [bool(tool_info(each).approval) for each in tools_of(params)]])

    def made_with(self, result: Ok[Any], attempts: Mapping[str, ModelInfo], pack: int = 1) -> Json:
        """Say what a job needs to produce `result`. `attempts` has the model of each message id, where known."""
        added = result.messages[1:]
        responses = []
        for response in _responses(added):
            ways = [way for way in self._ways if _may_have_made(way.origin, response, attempts.get(response.id))]
            tokens = output_tokens(response)
            responses.append({way.name: min(tokens, way.output_limit) for way in ways or self._ways})
        needs: Json = {"responses": responses, "headers": 1}
        if reasks := min(sum(isinstance(each, UserMessage) for each in added), self._params.get("reasks", 0)):
            needs["reasks"] = reasks
        if any(isinstance(each, ToolMessage) for each in added):
            needs["tool_handling"] = self._tool_handling
        return needs | {"pack": pack} if pack > 1 else needs

    def allows(self, result: Ok[Any], needs: Json) -> bool:
        """Whether this job has the models and the room. The models' checks are for `accepts`."""
        steps, context = self._params.get("max_steps", DEFAULT_MAX_STEPS), self._params.get("max_context_tokens")
        return (
            all(self._origins_for(needs, *need) for response in needs["responses"] for need in response.items())
            and needs.get("pack", 1) <= self._pack
            and needs.get("reasks", 0) <= self._params.get("reasks", 0)
            and needs.get("tool_handling", self._tool_handling) == self._tool_handling
            and (steps is None or len(needs["responses"]) <= steps)
            and (context is None or all(size < context for size in _later_request_sizes(result)))
        )

    async def accepts(self, result: Ok[Any], needs: Json, instruct: Instruct[Any]) -> bool:
        """Whether each response, and its request, passes the checks on some way from its model to the job."""
        history, params = result.history, self._params
        first = len(history) - len(result.messages)
        places = [at for at in range(first, len(history)) if isinstance(history[at], AssistantMessage)]
        output = None if instruct.output is str else instruct.output
        for at, message, response in zip(places, _responses(result.messages), needs["responses"], strict=True):
            request = Request(
                history[:at],
                params.get("system"),
                tools_of(params),
                output=output,
                options=self._options,
                instruct=instruct,
            )
            for need in response.items():
                for origin in self._origins_for(needs, *need):
                    if await origin.accepts(message, request):
                        break
                else:
                    return False
        return True

    def _origins_for(self, needs: Json, name: str, tokens: int) -> list[Origin]:
        ways = [way for way in self._ways if name == (way.name if "headers" in needs else way.name_without_headers)]
        return [way.origin for way in ways if tokens <= way.output_limit]

    def _name(self, origin: Origin, headers: bool) -> str:
        return digest(origin.identity(self._options, output_limit=False, headers=headers))

    def _output_limit(self, origin: Origin) -> float:
        own = [each.info.options.max_output_tokens for each in models_in(origin.model) if isinstance(each, NamedModel)]
        return self._options.max_output_tokens or min(filter(None, own), default=math.inf)


def is_finished(result: Ok[Any]) -> bool:
    """Whether a result is an answer to keep. It is not if a limit cut it short, or if a call waits."""
    return result.stopped not in ("max-steps", "token-limit", "approval", "pending") and result.final.is_whole


def tools_of(params: Params) -> Sequence[ToolLike]:
    return tuple(params.get("registry") or params.get("tools") or ())


def provider_tools_of(params: Params) -> Sequence[ProviderTool]:
    registry = params.get("registry")
    return params.get("provider_tools") or () if registry is None else registry.provider_tools


def output_tokens(response: AssistantMessage) -> int:
    return response.usage.output_tokens if response.usage else estimate_tokens(response.text)


def _responses(messages: Sequence[Message]) -> list[AssistantMessage]:
    return [each for each in messages if isinstance(each, AssistantMessage)]


def _may_have_made(origin: Origin, response: AssistantMessage, info: ModelInfo | None) -> bool:
    return any(
        not isinstance(each, NamedModel) or (each.info == info if info else each.name == response.model)
        for each in models_in(origin.model)
    )


def _later_request_sizes(result: Ok[Any]) -> Iterator[int]:
    """Yield the size of each request after the first, as `max_context_tokens` counts it."""
    history, first = result.history, len(result.history) - len(result.messages)
    last: tuple[int, AssistantMessage] | None = None
    for at, message in enumerate(history[first:], first):
        if isinstance(message, AssistantMessage):
            if last is not None:
                since, usage = last[0] + 1, last[1].usage
                yield (
                    usage.total_tokens + estimate_tokens(history[since:at]) if usage else estimate_tokens(history[:at])
                )
            last = at, message
