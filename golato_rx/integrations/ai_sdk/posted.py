"""Reads the messages that the client posts. Nothing in them is trusted."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from golato_rx.integrations.ai_sdk.claims import claim
from golato_rx.integrations.ai_sdk.content import read_contents, read_output
from golato_rx.integrations.ai_sdk.fields import as_json, expect, malformed, optional_string, parts_in, string
from golato_rx.integrations.ai_sdk.signing import STEP_KIND, StepSigner
from golato_rx.runs.params import ChatMessages
from golato_rx.values.decisions import Answer, Approval, Deny
from golato_rx.values.jsontext import Json, dumps, read_arguments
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
    not_offered,
    not_run,
)

_REPEAT_PREFIX = "repeat_"


class UIParams(TypedDict):
    """The keywords that `from_ui` gives, for `gx.observe`, `gx.stream` and `gx.generate`."""

    messages: list[Message]
    approvals: dict[str, Approval] | None


class PostedDecision(NamedTuple):
    """A decision or an output that the client gave on one tool part.

    `made_for` begins with the id of the response that the client had before it, since call ids can repeat.
    """

    call_id: str
    made_for: str
    decision: Approval


def from_ui(ui_messages: object, secret: str | bytes | None = None) -> UIParams:
    """Make the `messages` and `approvals` parameters from the list of messages that `useChat` posts.

    System messages and refused prompts are dropped. A call runs only if it ends the conversation in a batch that
    `ui_stream` signed with the same `secret`, and once in this process. Continuity is kept only if it is signed too.
    Data of the wrong shape is a `ParseError`.
    """
    signer = StepSigner(secret)
    turns: list[UserMessage | _PostedStep] = []
    items = [expect(each, dict, "a message") for each in expect(as_json(ui_messages), list, "they")]
    for item, following in zip_longest(items, items[1:]):
        role = item.get("role")
        if role == "user":
            # `to_ui` marks a refused prompt itself. A stream can only mark the answer.
            is_refused = _is_refused(item) or (following and following.get("role") != "user" and _is_refused(following))
            if (contents := read_contents(parts_in(item.get("parts")))) and not is_refused:
                turns.append(UserMessage(contents))
        elif role == "assistant":
            responses = [_PostedStep(parts, signer) for parts in _steps(parts_in(item.get("parts")))]
            turns += [each for each in responses if each.message.parts or each.steering]
        elif role not in ("system", "developer"):
            raise malformed('"role" must be "user", "assistant" or "system"')

    messages = ChatMessages()
    for turn in turns:
        if isinstance(turn, UserMessage):
            messages.append(turn)
        elif turn is turns[-1] and turn.is_paused:
            batch, approvals = turn.resumed()
            return {"messages": ChatMessages([*messages, *batch, *turn.steering]), "approvals": approvals}
        else:
            messages += [turn.message] if turn.message.parts else []
            messages += [ToolMessage(turn.results()), *turn.steering] if turn.calls else turn.steering
    return {"messages": messages, "approvals": None}


def read_post(body: object) -> tuple[Literal["send", "edit", "regenerate", "decide"], Json]:
    """Give what a post to a stored chat asks for, and its message: the one that `messageId` names, or else the last."""
    fields = expect(body, dict, "the body")
    messages = expect(fields["messages"], list, '"messages"') if "messages" in fields else [fields.get("message")]
    if not messages:
        raise malformed("there are none")
    id = optional_string(fields, "messageId")
    named = [each for each in messages if id and isinstance(each, dict) and each.get("id") == id]
    if fields.get("trigger") == "regenerate-message":
        return "regenerate", expect(as_json(messages[-1]), dict, "a message")
    message = expect(as_json((named or messages)[-1]), dict, "a message")
    if message.get("role") == "assistant":
        return "decide", message
    if id and not named:
        raise malformed('"messageId" must be the id of a posted message')
    return "edit" if id else "send", message


def prompt_in(message: Json) -> UserMessage:
    if message.get("role") != "user" or not (contents := read_contents(parts_in(message.get("parts")))):
        raise malformed("the last one must be the user's, and have text or a file")
    return UserMessage(contents)


def decisions_in(parts: list[Json]) -> list[PostedDecision]:
    """Give the decisions in an assistant's parts, and the outputs of the calls that no later response has read."""
    decided = [(ui, decision) for ui in parts if (decision := _decision(ui)) is not None]
    found = [PostedDecision(string(ui, "toolCallId"), string(ui["approval"], "id"), each) for ui, each in decided]
    calls: dict[str, PostedDecision] = {}
    for step in _steps(parts):
        shown = [ui for ui in step if ui["type"] in ("text", "reasoning") or "toolCallId" in ui]
        if not all(_is_inner(ui) or (isinstance(id := ui.get("toolCallId"), str) and id in calls) for ui in shown):
            calls = {}
        for ui in shown:
            if (answer := _answer(ui)) is not None:
                made_for = optional_string(_about(ui), "responseId") or ""
                calls.setdefault(id := string(ui, "toolCallId"), PostedDecision(id, made_for, answer))
    return [*found, *calls.values()]


def _answer(ui: Json) -> Answer | None:
    if ui.get("state") == "output-error":
        return Answer(ToolResult("", "", string(ui, "errorText"), is_error=True))
    if ui.get("state") == "output-available" and not ui.get("preliminary"):
        return Answer(ToolResult("", "", read_output(ui.get("output"))))
    return None


def _about(ui: Json) -> Json:
    return about if isinstance(about := ui.get("toolMetadata"), dict) else {}


def _is_inner(ui: Json) -> bool:
    return "parentCallId" in _about(ui)


def is_repeat(message: ToolMessage) -> bool:
    """Whether `from_ui` made these results, for decisions that it had read before. The client lacks them."""
    return message.id.startswith(_REPEAT_PREFIX)


def _is_refused(item: Json) -> bool:
    return isinstance(metadata := item.get("metadata"), dict) and metadata.get("refused") is True


def _steps(parts: list[Json]) -> Iterator[list[Json]]:
    starts = [position for position, part in enumerate(parts) if part["type"] == "step-start"]
    return (parts[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True))


class _PostedStep:
    """One step of an assistant's UI message: its response, what became of its calls, and the steering after it."""

    def __init__(self, ui_parts: list[Json], signer: StepSigner) -> None:
        self._signer = signer
        self.calls: list[tuple[ToolCall, Json]] = []
        self.steering: list[UserMessage] = []
        self._model = ""
        parts: list[Part] = []
        sources: list[Citation] = []
        whole = None
        for ui in ui_parts:
            if ui["type"] in ("text", "reasoning"):
                parts.append(self._prose(ui))
            elif ui["type"] == "dynamic-tool" or ui["type"].startswith("tool-"):
                if string(ui, "state") != "input-streaming" and not _is_inner(ui):
                    parts.append(call := self._call(ui))
                    self.calls += [(call, ui)] if isinstance(call, ToolCall) else []
            elif ui["type"] in ("source-url", "source-document"):
                sources.append(Citation(optional_string(ui, "url"), optional_string(ui, "title")))
            elif ui["type"] == "steering-message" and (contents := read_contents(parts_in(ui.get("parts")))):
                self.steering += [] if _is_refused(ui) else [UserMessage(contents)]
            elif ui["type"] == "custom":
                whole = signer.unseal(ui.get("providerMetadata"), STEP_KIND) or whole
        whole = whole or AssistantMessage(stop_reason="tool_calls" if self.calls else "stop", model=self._model)
        self.message = replace(whole, parts=tuple(parts), sources=tuple(sources))

    def _prose(self, ui: Json) -> Part:
        text = string(ui, "text")
        plain = Text(text) if ui["type"] == "text" else Thinking(text)
        return self._unseal(ui.get("providerMetadata"), ui["type"], text) or plain

    def _unseal(self, metadata: object, *shown: object) -> Part | None:
        sealed = self._signer.unseal(metadata, *shown)
        self._model = (sealed and sealed.model) or self._model
        return sealed.parts[0] if sealed else None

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
        metadata = ui.get("callProviderMetadata") or ui.get("resultProviderMetadata")
        return self._unseal(metadata, call.type, id, name, shown) or call

    @property
    def is_paused(self) -> bool:
        states = {ui["state"] for call, ui in self.calls if call.offered}
        return any(each.startswith("approval-") for each in states) and not any(map(_has_result, states))

    def resumed(self) -> tuple[list[Message], dict[str, Approval] | None]:
        """Give the messages of this paused step, and the `approvals` that resume it.

        Those are `None` unless a decision bears the batch's signature, since any dict lets the other calls run.
        """
        batch = self._signer.batch([call for call, _ in self.calls])
        decisions: dict[str, Approval] = {}
        response_id, is_decided = None, False
        for call, ui in self.calls:
            signed = self._signer.signed_response(_approval(ui).get("id"), batch, call.id, automatic=False)
            is_signed = signed is not None
            response_id = signed if is_signed else response_id
            if (decision := _decision(ui)) is not None and (is_signed or decision is not True):
                decisions[call.id] = decision
                is_decided |= is_signed
        if response_id is None:
            # The client may have made these calls up. Marked so, they can never be signed by `to_ui` either.
            parts = [
                replace(each, offered=False) if isinstance(each, ToolCall) else each for each in self.message.parts
            ]
            return [replace(self.message, parts=tuple(parts))], None
        response = replace(self.message, id=response_id)
        if not is_decided:
            return [response], None
        denied = {id for id, decision in decisions.items() if decision is not True}
        if (allowed_before := claim(response_id, response.tool_calls, denied)) is None:
            return [response], decisions
        results = [_repeated_result(call, ui, call.id in allowed_before) for call, ui in self.calls]
        return [response, ToolMessage(tuple(results), _REPEAT_PREFIX + response_id)], None

    def results(self) -> tuple[ToolResult, ...]:
        never_began = any(ui["state"] == "approval-requested" for _, ui in self.calls) and self.is_paused
        return tuple([_result(call, ui, never_began) for call, ui in self.calls])


def _has_result(state: str) -> bool:
    return state.startswith("output-")


def _approval(ui: Json) -> Json:
    return approval if isinstance(approval := ui.get("approval"), dict) else {}


def _reason(ui: Json) -> str:
    return optional_string(_approval(ui), "reason") or ""


def _decision(ui: Json) -> Approval | None:
    approved = _approval(ui).get("approved") if ui.get("state") == "approval-responded" else None
    if approved is False and (reason := _reason(ui)):
        return Deny(reason)
    return approved if isinstance(approved, bool) else None


def _repeated_result(call: ToolCall, ui: Json, was_allowed: bool) -> ToolResult:
    if not call.offered:
        return not_offered(call)
    return interrupted(call.id, call.name) if was_allowed else not_approved(call, _reason(ui))


def _result(call: ToolCall, ui: Json, never_began: bool) -> ToolResult:
    if ui["state"] == "output-available" and not ui.get("preliminary"):
        return ToolResult(call.id, call.name, read_output(ui.get("output")))
    if ui["state"] == "output-error":
        return ToolResult(call.id, call.name, string(ui, "errorText"), is_error=True)
    if ui["state"] == "output-denied" or _decision(ui) not in (True, None):
        return not_approved(call, _reason(ui))
    # The client stopped listening, and cannot know how far the call got.
    return not_run(call) if never_began else interrupted(call.id, call.name)
