"""The helpers that all encoders share. A message, a tool and a schema are each encoded once and then reused."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from golato_rx.structured.output import Output, output_for
from golato_rx.tools.tool import PORTABLE_NAME, definitions
from golato_rx.values.errors import UnsupportedRequest
from golato_rx.values.history import folded, short_id
from golato_rx.values.jsontext import WRONG_SHAPE, Json, dumps
from golato_rx.values.messages import AssistantMessage, Content, Message, Part, ToolResult, UserMessage
from golato_rx.values.request import Named, Options, Request, ThinkingLevel, ToolDefinition, merged
from golato_rx.wires.shared.attachments import with_notes
from golato_rx.wires.shared.inline import dumps_items
from golato_rx.wires.shared.profile import Profile
from golato_rx.wires.shared.service import Service
from golato_rx.wires.shared.tool_schema import object_schema

NUDGE = "Continue."
"""The text of a user's turn that is added where a provider requires one."""
_TOO_LARGE_TO_COPY = 1 << 18


@dataclass(frozen=True, slots=True)
class Target:
    """The model that a request is encoded for. `provider` names the wire, the service and its address."""

    model: str
    provider: str
    service: Service
    profile: Profile

    def own(self, holder: Part | AssistantMessage) -> Json:
        """Give the continuity data of a part or a message if this provider made it, and otherwise nothing."""
        continuity = holder.continuity
        return continuity.data if continuity and continuity.provider == self.provider else {}

    def reading(self, message: Message) -> Target:
        """Give the target with which to encode `message`. It ignores continuity that this model cannot take."""
        maker, kin = message.model if isinstance(message, AssistantMessage) else "", self.profile.kin
        is_taken = maker in ("", self.model) or (kin and re.match(kin, maker))
        return self if is_taken else replace(self, provider="")

    def paused(self, message: Message) -> bool:
        """Tell whether this provider paused the message, and so can go on with it."""
        if not (isinstance(message, AssistantMessage) and message.stop_reason == "pause"):
            return False
        own = self.reading(message).own
        return bool(own(message)) or any(map(own, message.parts))

    def refuse(self, what: str, instead: str = "") -> UnsupportedRequest:
        """Make the error to raise for something that this model cannot take."""
        return UnsupportedRequest(f"{self.model} on {self.service.name} cannot take {what}{instead and ': '}{instead}")

    def level(self, options: Options) -> ThinkingLevel | None:
        """Give the thinking level to send, which is the nearest that the model has."""
        if self.profile.levels == ("off",):
            if options.thinking not in (None, "off"):
                raise self.refuse("a thinking level", "it does not reason")
            return None
        return options.thinking and self.profile.nearest(options.thinking)


@dataclass(slots=True)
class Encoded:
    """An encoded request. `arrays` are the body's long lists, whose items are already JSON."""

    path: str
    body: Json
    arrays: dict[str, list[bytes]]
    headers: dict[str, str] = field(default_factory=dict)

    def content(self, extra: Json) -> list[bytes]:
        """Give the body in pieces, with the fields of `extra` merged in."""
        body = merged(self.body, extra) if extra else self.body
        pieces = [dumps(body)[:-1]]
        for name, items in self.arrays.items():
            if items and name not in body:
                pieces += (b"," if body or len(pieces) > 1 else b"", f'"{name}":['.encode(), *_listed(items), b"]")
        return [*pieces, b"}"]


def _listed(items: list[bytes]) -> list[bytes]:
    if max(map(len, items)) < _TOO_LARGE_TO_COPY:
        return [b",".join(items)]
    return [piece for item in items for piece in (b",", item)][1:]


class Turn(NamedTuple):
    """One encoded message. `json` holds one or more items of a JSON list, without its brackets."""

    role: str
    json: bytes
    is_paused: bool = False


def present(fields: Json) -> Json:
    """Leave out the fields that are unset. Providers take an absent field, but not always a null."""
    return {name: value for name, value in fields.items() if value is not None and value != {}}


def turns(messages: Sequence[Message], target: Target, encode: Callable[[Message, Target], list[Json]]) -> list[Turn]:
    """Encode a repaired history, leaving out the messages that have nothing to say on this wire.

    `encode` raises `UnsupportedRequest` for a file that it cannot send. From the user's last message on, that error is
    raised. In an earlier turn the file becomes a note, so that one upload does not end a conversation for good.
    """

    def encoded(message: Message) -> Turn:
        try:
            items, is_paused = encode(message, target.reading(message)), target.paused(message)
        except WRONG_SHAPE:
            # Continuity is kept as the provider sent it. Where that was malformed, the message goes as a foreign one.
            items, is_paused = encode(message, replace(target, provider="")), False
        return Turn(message.role, dumps_items(items), is_paused)

    def derive(message: Message) -> tuple[Turn, str]:
        try:
            return encoded(message), ""
        except UnsupportedRequest as error:
            noted = with_notes(message, lambda file: encode(UserMessage((file,)), target))
            return encoded(noted), str(error)

    def extend(so_far: tuple[list[Turn], str], more: Sequence[Message]) -> tuple[list[Turn], str]:
        found, refusal = so_far[0].copy(), so_far[1]
        for message in more:
            turn, why_noted = message.derived(key, derive)
            refusal = why_noted if turn.role == "user" else refusal or why_noted
            if turn.json:
                found.append(turn)
        return found, refusal

    key = f"{target.provider} {target.model}"
    nothing: list[Turn] = []
    found, refusal = folded(messages, key, extend, (nothing, ""))
    if refusal or not found:
        raise UnsupportedRequest(refusal or "there is nothing to send: every message is empty")
    return found


def without_continuity(message: Message) -> Message:
    """Give the message as it would go to another provider: with its text and calls, but no signature or reasoning."""

    def derive(response: AssistantMessage) -> AssistantMessage:
        return replace(response, parts=tuple([replace(part, continuity=None) for part in response.parts]))

    return message.derived("without continuity", derive) if isinstance(message, AssistantMessage) else message


def alternating(history: list[Turn], nudge: Json) -> list[bytes]:
    """List the turns with `nudge` added wherever needed, so that a user's turn comes before each response and last."""
    items, model_may_speak = [], False
    for role, json, is_paused in history:
        if role == "assistant" and not model_may_speak:
            items.append(dumps(nudge))
        items.append(json)
        model_may_speak = role != "assistant" or is_paused
    return items if model_may_speak else [*items, dumps(nudge)]


def tool_items(
    request: Request, encode: Callable[[ToolDefinition], Json], names: re.Pattern[str] = PORTABLE_NAME
) -> list[bytes]:
    """Encode the request's function tools as JSON, and refuse a name that does not match `names`."""

    def derive(definition: ToolDefinition) -> bytes:
        if not names.fullmatch(definition.name):
            raise UnsupportedRequest(f"the tool name {definition.name!r} must match {names.pattern} on this wire")
        return dumps(encode(definition))

    if not request.tools:
        return []
    tools = definitions(request.tools)
    if len({each.name for each in tools}) < len(tools):
        raise UnsupportedRequest("two tools have the same name")
    return [each.derived(encode, derive) for each in tools]


def parameters(definition: ToolDefinition) -> Json:
    """Give a tool's schema in a form that every provider takes: a plain object, with `items` for each array."""
    if (schema := object_schema(definition.schema)) is None:
        raise UnsupportedRequest(f"the schema of the tool {definition.name!r} must describe an object")
    return schema


def check_choice(request: Request, options: Options, target: Target) -> None:
    """Refuse a forced `tool_choice` that names no tool of the request, or that the model cannot take."""
    if not options.forces_a_tool:
        return
    names = [each.name for each in definitions(request.tools)] + [each.name for each in request.provider_tools]
    if not names:
        raise UnsupportedRequest("tool_choice forces a tool, but the request has none")
    if isinstance(choice := options.tool_choice, Named) and choice.name not in names:
        raise UnsupportedRequest(f"tool_choice names {choice.name!r}, but the request's tools are {', '.join(names)}")
    if not target.profile.forces_tools:
        raise target.refuse("a forced tool_choice")
    if not target.profile.forces_tools_while_thinking and target.profile.thinks(options.thinking):
        raise target.refuse("a forced tool_choice while it thinks", 'set thinking="off"')


def names_provider_tool(request: Request, options: Options) -> bool:
    """Tell whether `tool_choice` forces a tool that the provider runs."""
    choice = options.tool_choice
    return isinstance(choice, Named) and any(each.name == choice.name for each in request.provider_tools)


def wanted_output(request: Request) -> Output | None:
    """Give the answer's type with its `schema`, or `None` if plain text is wanted."""
    return None if request.output is None or request.output is str else output_for(request.output)


def in_dialect(output: Output, dialect: Callable[[Json], Json | None]) -> Json | None:
    """Give `dialect(output.schema)`, which is computed only once."""
    return output.derived(dialect, lambda each: dialect(each.schema))


def system_with_schema(system: str | None, output: Output) -> str:
    """Add the answer's schema to the system prompt, for a model that would not otherwise see it."""
    schema = output.derived("text", lambda each: dumps(each.schema).decode())
    demand = f"Give your final answer as JSON only. It must fit this JSON Schema:\n{schema}"
    return f"{system}\n\n{demand}" if system else demand


def fit_id(id: str, pattern: re.Pattern[str]) -> str:
    """Give a call's id if it matches `pattern`, and otherwise nine alphanumerics that always stand for it."""
    return id if pattern.fullmatch(id) else short_id(id)


def fit_name(name: str, pattern: re.Pattern[str] = PORTABLE_NAME) -> str:
    """Make the name of a past call match `pattern`. Another wire or a confused model may have written it."""
    return name if pattern.fullmatch(name) else re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def error_marked(result: ToolResult) -> tuple[Content, ...]:
    """Give a result's parts, starting with "Error:" if it is one. This is for wires with no error flag."""
    parts = result.parts
    if not result.is_error:
        return parts
    return (f"Error: {parts[0]}", *parts[1:]) if parts and isinstance(parts[0], str) else ("Error:", *parts)
