"""Reads the events of an Anthropic Messages response."""

from dataclasses import dataclass, field
from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.errors import InvalidStreamEvent, ServerError, ToolError
from golato_rx.values.jsontext import Json, dumps, read_arguments
from golato_rx.values.messages import StopReason
from golato_rx.values.usage import Usage
from golato_rx.wires.shared.cost import reported_cost, tier
from golato_rx.wires.shared.decoding import Decoder, citation, count
from golato_rx.wires.shared.encoding import present
from golato_rx.wires.shared.failures import provider_error

_STOP_REASONS: dict[str, StopReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "pause_turn": "pause",
}
_PORTABLE_NAMES = {"bash_code_execution": "code_execution", "text_editor_code_execution": "code_execution"}
_TIER_FIELDS = ("service_tier", "speed", "inference_geo")
_OPAQUE_BLOCKS = ("redacted_thinking", "compaction")


@dataclass(slots=True)
class _Block:
    """A content block that has begun and not yet ended."""

    start: Json
    call_id: str | None = None
    pieces: list[str] = field(default_factory=list)  # A server tool's input, a signature or a compaction.
    citations: list[Json] = field(default_factory=list)
    has_input: bool = False


class AnthropicDecoder(Decoder):
    """Reads the events of a stream, or one whole message."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._blocks: dict[Any, _Block] = {}
        self._uses: dict[str, tuple[int, Json]] = {}  # Each server tool's position among the parts, and its block.
        self._results = 0
        self._usage: Json = {}
        self._own: Json = {}

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            if delta["type"] == "text_delta":
                self.reply.text(delta["text"])
            else:
                self._delta(self._blocks[event["index"]], delta)
        elif kind == "content_block_start":
            self._blocks[event["index"]] = self._begin_block(event["content_block"])
        elif kind == "content_block_stop":
            if block := self._blocks.pop(event["index"], None):
                self._end_block(block)
        elif kind == "message_start":
            self._begin_message(event["message"])
        elif kind == "message_delta":
            self._update(event.get("delta") or {}, event.get("usage"))
        elif kind == "message_stop":
            self.stop_reason, self.is_over = self.stop_reason or "stop", True
        elif kind == "message":  # The whole body, when it is not streamed.
            self._begin_message(event)
        elif kind == "error" or (kind is None and event.get("error")):
            raise provider_error(event)

    def _begin_message(self, message: Json) -> None:
        if self.reply.part_count:
            raise InvalidStreamEvent("a second message began in the middle of the first", retryable=True)
        self.reply.identify(message.get("id"), message.get("model"))
        for start in message.get("content") or ():
            self._end_block(self._begin_block(start))
        self._update(message, message.get("usage"))

    def _update(self, facts: Json, usage: Json | None) -> None:
        if usage:
            # Counts are running totals, and a later event may leave out or zero those that it does not know.
            self._usage |= {name: value for name, value in usage.items() if _says_something(value)}
            self.reply.usage(_usage(self._usage), reported_cost(usage))
        if container := facts.get("container"):
            self._keep(container=container["id"])
        if (reason := facts.get("stop_reason")) == "schema_enforcement_failed":
            raise ServerError("the provider could not make the response fit the schema", code=reason)
        if reason:
            self.stop_reason = _STOP_REASONS.get(reason, "stop")
        if self.stop_reason == "pause":
            self._keep(paused=True)  # Even a message of plain text must show who can go on with it.

    def _keep(self, **facts: object) -> None:
        self._own |= facts
        self.reply.message_continuity(self._own)

    def _begin_block(self, start: Json) -> _Block:
        block, kind, reply = _Block(start), start["type"], self.reply
        if kind == "text":
            reply.text(start.get("text") or "")
            for source in start.get("citations") or ():
                self._cite(block, source)
        elif kind == "thinking":
            reply.thinking(start.get("thinking") or "")
            block.pieces.append(start.get("signature") or "")
        elif kind == "tool_use":
            block.call_id = reply.begin_call(start.get("id"), start["name"])
        elif kind.endswith("_tool_use"):
            self._begin_use(start["id"], start["name"], start)
        elif kind.endswith("_tool_result"):
            self._result(start)
        return block

    def _delta(self, block: _Block, delta: Json) -> None:
        kind = delta["type"]
        if kind == "thinking_delta":
            self.reply.thinking(delta["thinking"])
        elif kind == "input_json_delta" and block.call_id:
            block.has_input |= bool(delta["partial_json"])
            self.reply.call_arguments(block.call_id, delta["partial_json"])
        elif kind == "citations_delta":
            self._cite(block, delta["citation"])
        elif field := {
            "input_json_delta": "partial_json",
            "signature_delta": "signature",
            "compaction_delta": "content",
        }.get(kind):
            block.pieces.append(delta[field] or "")

    def _cite(self, block: _Block, source: Json) -> None:
        block.citations.append({name: value for name, value in source.items() if name != "file_id"})
        title = source.get("title") or source.get("document_title")
        self.reply.cite(citation(source.get("url"), title, source.get("cited_text")))

    def _end_block(self, block: _Block) -> None:
        start, kind, reply, joined = block.start, block.start["type"], self.reply, "".join(block.pieces)
        if block.call_id:
            whole = None if block.has_input else dumps(start.get("input") or {}).decode()
            return reply.end_call(block.call_id, whole, present({"caller": start.get("caller")}) or None)
        if kind.endswith("_tool_use"):
            use = start | {"input": read_arguments(joined) if joined else start.get("input") or {}}
            self._uses[start["id"]] = self._uses[start["id"]][0], use
            return reply.provider_tool_input(
                start["id"], use["input"], None if use["input"] is None else {"block": use}
            )
        if kind == "thinking" and joined:
            reply.thinking_continuity({"signature": joined})
        elif kind in _OPAQUE_BLOCKS:
            reply.thinking_continuity({"block": start | {"content": joined} if joined else start})
        elif block.citations:
            reply.text_continuity({"citations": block.citations})
        return reply.end_part()

    def _begin_use(self, id: str, name: str, block: Json) -> None:
        self.reply.begin_provider_tool(id, _PORTABLE_NAMES.get(name, name))
        self._uses[id] = self.reply.part_count, block

    def _result(self, result: Json) -> None:
        id, content = result["tool_use_id"], result.get("content")
        if id not in self._uses:  # It was begun in the response before this one.
            self._begin_use(id, result["type"].removesuffix("_tool_result"), {})
        position, use = self._uses[id]
        self._results += 1
        own = present(
            {"block": use, "result": result, "parts_later": self.reply.part_count - position, "order": self._results}
        )
        fields = content if isinstance(content, dict) else {}
        code = fields.get("error_code") or ("failed" if result.get("is_error") else None)
        error = ToolError(str(fields.get("error_message") or code), type=str(code)) if code else None
        self.reply.end_provider_tool(id, fields.get("stdout"), error, own)

    def close(self) -> None:
        if self.stop_reason is not None:
            for block in self._blocks.values():
                self._end_block(block)
        super().close()


def _says_something(value: object) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value)


def _usage(usage: Json) -> Usage:
    """Read a `usage` object. A compaction is billed, but left out of the counts at the top."""
    compactions = [each for each in usage.get("iterations") or () if each.get("type") == "compaction"]
    total = sum(map(_counts, compactions), _counts(usage))
    tiers = [each for kind in _TIER_FIELDS for each in tier(kind, usage.get(kind), total.input_tokens)]
    return total + Usage(extras=tuple(tiers)) if tiers else total


def _counts(usage: Json) -> Usage:
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    thinking = count(usage.get("output_tokens_details"), "thinking_tokens")
    for_an_hour = count(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
    searches = count(usage.get("server_tool_use"), "web_search_requests")
    extras = (("cache_write_1h_tokens", for_an_hour), ("web_searches", searches)) if for_an_hour or searches else ()
    prompt = count(usage, "input_tokens") + cached + written
    return Usage(prompt, count(usage, "output_tokens"), cached, written, thinking, extras)
