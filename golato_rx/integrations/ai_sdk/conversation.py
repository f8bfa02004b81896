"""The client's messages as ours. Nothing in them is trusted."""

from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from golato_rx.integrations.ai_sdk.content import read_contents, read_output
from golato_rx.integrations.ai_sdk.fields import expect, malformed, optional_string, parts_in, string
from golato_rx.integrations.ai_sdk.signing import STEP_KIND, Signer, matches
from golato_rx.values.jsontext import Json, dumps, loads, read_arguments
from golato_rx.values.messages import (
    AssistantMessage,
    Citation,
    Message,
    Part,
    ProviderToolCall,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    interrupted,
    not_approved,
    not_run,
)


class UIParams(TypedDict):
    """Keywords for `gx.observe`, `gx.stream` and `gx.generate`."""

    messages: list[Message]
    approvals: dict[str, bool] | None


def from_ui(ui_messages: object, secret: str | bytes | None = None) -> UIParams:
    """The `messages` and `approvals` parameters, from the list of messages that `useChat` posts.

    System messages are dropped. A call runs only if it ends the conversation in a batch that `ui_stream` signed with
    the same `secret`, and continuity is kept only if it is signed too. Data of the wrong shape is a `ParseError`.
    """
    signer = Signer(secret)
    turns: list[UserMessage | _Response] = []
    for item in expect(_as_json(ui_messages), list, "they"):
        role = expect(item, dict, "a message").get("role")
        if role == "user":
            if contents := read_contents(parts_in(item.get("parts"))):
                turns.append(UserMessage(contents))
        elif role == "assistant":
            responses = [_Response(parts, signer) for parts in _steps(parts_in(item.get("parts")))]
            turns += [each for each in responses if each.message.parts]
        elif role not in ("system", "developer"):
            raise malformed('"role" must be "user", "assistant" or "system"')

    messages: list[Message] = []
    for turn in turns:
        if isinstance(turn, UserMessage):
            messages.append(turn)
        elif turn is turns[-1] and turn.is_paused:
            return {"messages": [*messages, turn.message], "approvals": turn.approvals()}
        else:
            messages += [turn.message, ToolMessage(turn.results())] if turn.calls else [turn.message]
    return {"messages": messages, "approvals": None}


def _as_json(value: object) -> object:
    """A copy that has only JSON's types, bounded depth and well-formed text."""
    try:
        return loads(dumps(value))
    except (TypeError, ValueError, RecursionError):
        raise malformed("they are not JSON data, or are nested too deep") from None


def _steps(parts: list[Json]) -> Iterator[list[Json]]:
    starts = [position for position, part in enumerate(parts) if part["type"] == "step-start"]
    return (parts[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True))


class _Response:
    """One step of an assistant's UI message: a message of ours, and what became of its calls."""

    def __init__(self, ui_parts: list[Json], signer: Signer) -> None:
        self._signer = signer
        self.calls: list[tuple[ToolCall, Json]] = []
        parts: list[Part] = []
        sources: list[Citation] = []
        whole = None
        for ui in ui_parts:
            if ui["type"] in ("text", "reasoning"):
                parts.append(self._prose(ui))
            elif ui["type"] == "dynamic-tool" or ui["type"].startswith("tool-"):
                if string(ui, "state") != "input-streaming":
                    parts.append(call := self._call(ui))
                    self.calls += [(call, ui)] if isinstance(call, ToolCall) else []
            elif ui["type"] in ("source-url", "source-document"):
                sources.append(Citation(optional_string(ui, "url"), optional_string(ui, "title")))
            elif ui["type"] == "custom":
                whole = signer.unseal(ui.get("providerMetadata"), STEP_KIND) or whole
        whole = whole or AssistantMessage(stop_reason="tool_calls" if self.calls else "stop")
        self.message = replace(whole, parts=tuple(parts), sources=tuple(sources))

    def _prose(self, ui: Json) -> Part:
        text = string(ui, "text")
        if sealed := self._signer.unseal(ui.get("providerMetadata"), ui["type"], text):
            return sealed.parts[0]
        return Text(text) if ui["type"] == "text" else Thinking(text)

    def _call(self, ui: Json) -> Part:
        id, shown = string(ui, "toolCallId"), ui.get("input")
        name = string(ui, "toolName") if ui["type"] == "dynamic-tool" else ui["type"].removeprefix("tool-")
        call: ToolCall | ProviderToolCall
        if ui.get("providerExecuted") is True:
            output = ui["output"] if isinstance(ui.get("output"), str) else None
            call = ProviderToolCall(id, name, shown, output or None, optional_string(ui, "errorText"))
        elif isinstance(shown, dict):
            call = ToolCall(id, name, read_arguments(text := dumps(shown).decode()), text)
        else:
            call = ToolCall(id, name, None, shown if isinstance(shown, str) else "")
        sealed = self._signer.unseal(ui.get("callProviderMetadata"), call.type, id, name, shown)
        return sealed.parts[0] if sealed else call

    @property
    def is_paused(self) -> bool:
        states = {ui["state"] for _, ui in self.calls}
        return any(each.startswith("approval-") for each in states) and not any(map(_has_result, states))

    def approvals(self) -> dict[str, bool] | None:
        """`None` unless a decision bears the batch's signature: any dict lets the calls that need no approval run."""
        batch = self._signer.batch([call for call, _ in self.calls])
        decisions, is_signed = {}, False
        for call, ui in self.calls:
            if (decision := _decision(ui)) is not None:
                was_asked = matches(ui["approval"].get("id"), self._signer.approval_id(batch, call.id, automatic=False))
                is_signed |= was_asked
                if was_asked or not decision:
                    decisions[call.id] = decision
        return decisions if is_signed else None

    def results(self) -> tuple[ToolResult, ...]:
        never_began = any(ui["state"] == "approval-requested" for _, ui in self.calls) and self.is_paused
        return tuple([_result(call, ui, never_began) for call, ui in self.calls])


def _has_result(state: str) -> bool:
    return state.startswith("output-")


def _decision(ui: Json) -> bool | None:
    approval = ui.get("approval") if ui["state"] == "approval-responded" else None
    approved = approval.get("approved") if isinstance(approval, dict) else None
    return approved if isinstance(approved, bool) else None


def _result(call: ToolCall, ui: Json, never_began: bool) -> ToolResult:
    if ui["state"] == "output-available" and not ui.get("preliminary"):
        return ToolResult(call.id, call.name, read_output(ui.get("output")))
    if ui["state"] == "output-error":
        return ToolResult(call.id, call.name, string(ui, "errorText"), is_error=True)
    if ui["state"] == "output-denied" or _decision(ui) is False:
        return not_approved(call)
    # The client stopped listening, and cannot know how far the call got.
    return not_run(call) if never_began else interrupted(call.id, call.name)
