"""Puts chunks together into a UI message, as the client does."""

import json

from golato_rx.integrations.ai_sdk.frames import DONE
from golato_rx.values.jsontext import Json


def message_of(frames: list[str]) -> Json:
    """Give the UI message of these frames. Unlike the client, it keeps an `error` or an `abort` in its `metadata`."""
    chunks = [json.loads(each.removeprefix("data: ")) for each in frames if each != DONE]
    parts = _Parts()
    message = {"id": chunks[0]["messageId"], "role": "assistant", "parts": parts.all}
    for chunk in chunks:
        if chunk["type"] in ("error", "abort"):
            ending = {"error": chunk["errorText"]} if "errorText" in chunk else {"aborted": True}
            message["metadata"] = message.get("metadata", {}) | ending
        elif chunk["type"] == "message-metadata":
            message["metadata"] = message.get("metadata", {}) | chunk["messageMetadata"]
        else:
            parts.add(chunk.pop("type"), chunk)
    for part, deltas in parts.blocks.values():
        part["text"] = "".join(deltas)
    for part in parts.all:
        if part.get("state") == "input-available":  # The client's schema lets no call that waits again keep this.
            part.pop("approval", None)
    return message


class _Parts:
    def __init__(self) -> None:
        self.all: list[Json] = []
        self.blocks: dict[str, tuple[Json, list[str]]] = {}  # It has each part whose text streams, with its deltas.
        self._tools: dict[str, Json] = {}  # It has the tool parts, by call id and by approval id.
        self._in_step: set[str] = set()  # These are the call ids of the last step.
        self._nested: dict[str, Json] = {}
        self._step_begins = 0

    def add(self, kind: str, chunk: Json) -> None:
        match kind:
            case "text-delta" | "reasoning-delta":
                self.blocks[chunk["id"]][1].append(chunk["delta"])
            case "text-start" | "reasoning-start":
                self.all.append({"type": kind.removesuffix("-start"), "text": "", "state": "streaming"})
                self.blocks[chunk["id"]] = self.all[-1], []
            case "text-end" | "reasoning-end":
                self.blocks[chunk.pop("id")][0].update(chunk, state="done")
            case "start-step":
                self.all.append({"type": "step-start"})
                self._step_begins, self._in_step = len(self.all), set()
            case "reset-step":
                for part in self.all[self._step_begins :]:
                    self._nested.pop(part.get("id", ""), None)
                self.all[self._step_begins :], self._in_step = [], set()
            case "data-nested":
                if chunk["id"] not in self._nested:
                    self.all.append(self._nested.setdefault(chunk["id"], {}))
                self._nested[chunk["id"]].update(chunk, type=kind)
                self.blocks[chunk["id"]] = chunk["data"], [chunk["data"]["text"]]
            case "data-nested-delta":
                self.blocks[chunk["data"]["id"]][1].append(chunk["data"]["delta"])
            case "source-url" | "source-document" | "custom" | "steering-message":
                self.all.append({"type": kind} | chunk)
            case "tool-input-start" | "tool-input-available" | "tool-input-error":
                self._add_input(kind.removeprefix("tool-"), chunk)
            case "tool-approval-request":
                part = self._tools[chunk["approvalId"]] = self._tools[chunk.pop("toolCallId")]
                part.update(state="approval-requested", approval={"id": chunk.pop("approvalId")} | chunk)
            case "tool-approval-response":
                part = self._tools[chunk.pop("approvalId")]
                part.update(state="approval-responded", approval=part["approval"] | chunk)
            case "tool-output-available" | "tool-output-error" | "tool-output-denied":
                part = self._tools[chunk["toolCallId"]]
                if part["state"] == "approval-requested":  # The client's schema lets no output keep an open question.
                    del part["approval"]
                part.update(chunk, state=kind.removeprefix("tool-"))

    def _add_input(self, kind: str, chunk: Json) -> None:
        name, id = chunk.pop("toolName"), chunk["toolCallId"]
        if id not in self._in_step:
            self._in_step.add(id)
            self._tools[id] = {}
            self.all.append(self._tools[id])
        state = {"input-start": "input-streaming", "input-error": "output-error"}.get(kind, kind)
        if seal := chunk.pop("providerMetadata", None):
            chunk["resultProviderMetadata" if state == "output-error" else "callProviderMetadata"] = seal
        self._tools[id].update(chunk, type=f"tool-{name}", state=state)
