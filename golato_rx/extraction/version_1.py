"""How the rows of a version 1 checkpoint are found.

Their digest holds only the models' names, the system prompt, the messages and the schema. So a row goes to the first
job that matches those and could have produced it, and from then on is stored with all that is known of that job.
"""

import hashlib
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from golato_rx.extraction.replay import Rule, output_tokens, tools_of
from golato_rx.flows.flow import Flow, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.runs.params import Params
from golato_rx.structured.output import output_for
from golato_rx.tools.tool import tool_info
from golato_rx.values.jsontext import Json, dumps, loads
from golato_rx.values.messages import AssistantMessage, UserMessage
from golato_rx.values.results import Ok
from golato_rx.values.storage import dump_messages

# Every field that version 1 wrote in a message or its parts. Those that came later must stay out of its digests.
_FIELDS = {
    *["parts", "id", "model", "stop_reason", "usage", "error", "sources", "continuity", "response_model", "role"],
    *["response_id", "results", "call_id", "name", "content", "is_error", "denied", "type", "text", "citations"],
    *["raw", "summary", "raw_arguments", "output", "provider", "url", "title", "cited_text", "start", "end"],
    *["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_tokens", "reasoning_tokens", "media_type"],
}
_DATA_FIELDS = {"arguments", "input", "data", "ref"}  # These hold any JSON, which stays whole.


class Version1:
    """Gives the digests under which version 1 would have stored a job's rows, and what such a row needs of a job."""

    def __init__(self, rule: Rule, params: Params) -> None:
        self._rule, self._params = rule, params
        earlier = [m if isinstance(m, UserMessage) else replace(m, id="") for m in params.get("messages") or ()]
        stored = _as_version_1(loads(dump_messages(earlier))["messages"])
        messages = to_json({"version": 1, "messages": stored}).decode()
        names = [_name(origin.model) for origin in rule.origins]
        # The job may have gained models since, as by a `fallback`. None had stages.
        runs = {tuple(names[start:end]) for end in range(len(names) + 1) for start in range(end)}
        runs = set() if params.get("stages") else runs
        self._jobs = [hashlib.sha256(dumps([each, params.get("system"), messages])).digest() for each in sorted(runs)]

    def digests(self, prompt: UserMessage, output: Any) -> list[str]:
        schema = hashlib.sha256(dumps(output_for(output).schema)).digest()
        parts = [
            part
            if isinstance(part, str)
            else [part.media_type, part.url, part.ref, hashlib.sha256(part.data or b"").hexdigest()]
            for part in prompt.parts
        ]
        return [hashlib.sha256(job + schema + dumps(parts)).hexdigest()[:32] for job in self._jobs]

    def made_with(self, result: Ok[Any]) -> Json | None:
        """What the row shows of its job, and the rest as this one has it. `None` if this one cannot have made it."""
        params, leaves = self._params, [leaf for each in self._rule.origins for leaf in models_in(each.model)]
        responses = [each for each in result.messages if isinstance(each, AssistantMessage)]
        called = {call.name for each in responses for call in each.tool_calls}
        is_possible = (
            (not called or called & {tool_info(each).name for each in tools_of(params)})
            and (result.stopped is None or params.get("on_tool_batch_complete"))
            and all(any(not isinstance(m, NamedModel) or m.name == each.model for m in leaves) for each in responses)
        )
        if not is_possible:
            return None
        needs = self._rule.made_with(result, {})
        needs["responses"] = [
            dict.fromkeys(names, output_tokens(each)) for names, each in zip(needs["responses"], responses, strict=True)
        ]
        return needs | {"reasks": sum(isinstance(each, UserMessage) for each in result.messages[1:])}


def _as_version_1(data: Any) -> Any:
    if not isinstance(data, dict):
        return [_as_version_1(each) for each in data] if isinstance(data, list) else data
    return {
        name: value if name in _DATA_FIELDS else _as_version_1(value)
        for name, value in data.items()
        if name in _FIELDS or name in _DATA_FIELDS
    }


def _name(model: Model) -> str:
    """Give the name that version 1 knew a model by. A plain function, now in a flow with a version, had its own."""
    named = model.function if isinstance(model, Flow) else model
    name = getattr(named, "name", None)
    return name if isinstance(name, str) else getattr(named, "__qualname__", type(named).__qualname__)
