"""Reads Converse's events, and the whole body of an unstreamed response."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.errors import InvalidStreamEvent, ServerError, ToolError
from golato_rx.values.jsontext import Json, dumps, read_arguments
from golato_rx.values.messages import Citation, StopReason
from golato_rx.values.usage import Usage
from golato_rx.wires.bedrock.failures import REQUEST_ID, converse_error
from golato_rx.wires.bedrock.families import SYSTEM_TOOLS
from golato_rx.wires.shared.cost import tier
from golato_rx.wires.shared.decoding import Decoder, citation, count

_STOP_REASONS: dict[str, StopReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
_PORTABLE_NAMES = {own: portable for portable, own in SYSTEM_TOOLS.items()}


@dataclass(slots=True)
class _Block:
    """An open content block. Text and reasoning have no start event, so one begins with whatever names its index."""

    call_id: str | None = None
    server_call_id: str | None = None
    result: Json | None = None  # The start of a server tool's result.
    pieces: list[str] = field(default_factory=list)  # A server tool's input or output, or a signature.
    redacted: bytearray = field(default_factory=bytearray)
    citations: list[Citation] = field(default_factory=list)  # Those that came before their text.
    has_text: bool = False
    has_thinking: bool = False


class ConverseDecoder(Decoder):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._blocks: dict[Any, _Block] = {}
        self._request_id = ""
        self._has_usage = False
        self._searches = 0

    def headers(self, headers: Mapping[str, str]) -> None:
        super().headers(headers)
        self._request_id = headers.get(REQUEST_ID, "")
        self.reply.identify(self._request_id, None)

    def feed(self, event: Json) -> None:
        if (fields := event.get("contentBlockDelta")) is not None:
            block = self._blocks.get(index := fields.get("contentBlockIndex"))
            self._delta(block or self._blocks.setdefault(index, _Block()), fields["delta"])
        elif (fields := event.get("contentBlockStart")) is not None:
            self._blocks[fields.get("contentBlockIndex")] = self._begin(fields.get("start") or {})
        elif (fields := event.get("contentBlockStop")) is not None:
            self._end(self._blocks.pop(fields.get("contentBlockIndex"), _Block()))
        elif "messageStart" in event and self.reply.part_count:
            raise InvalidStreamEvent("a second message began in the middle of the first", retryable=True)
        elif (fields := event.get("messageStop") or event.get("metadata")) is not None:
            self._facts(fields)
        elif "exception" in event:
            name, body = event["exception"]
            raise converse_error(body, None, {"x-amzn-errortype": name, REQUEST_ID: self._request_id})
        elif "stopReason" in event:
            for content in ((event.get("output") or {}).get("message") or {}).get("content") or ():
                self._whole_block(content)
            self._facts(event)

    def _facts(self, facts: Json) -> None:
        if usage := facts.get("usage"):
            self._has_usage = True
            read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
            prompt = count(usage, "inputTokens") + read + written
            for_an_hour = [each for each in usage.get("cacheDetails") or () if each.get("ttl") == "1h"]
            extras = (
                *[("cache_write_1h_tokens", count(each, "inputTokens")) for each in for_an_hour],
                *tier("service_tier", (facts.get("serviceTier") or {}).get("type"), prompt),
                *tier("latency", (facts.get("performanceConfig") or {}).get("latency"), prompt),
                ("web_searches", self._searches),
            )
            self.reply.usage(Usage(prompt, count(usage, "outputTokens"), read, written, 0, extras))
        self.reply.identify(None, ((facts.get("trace") or {}).get("promptRouter") or {}).get("invokedModelId"))
        if reason := facts.get("stopReason"):
            if reason.startswith("malformed_"):
                raise ServerError(f"the response ended with {reason}", code=reason)
            self.stop_reason = _STOP_REASONS.get(reason, "stop")
        self.is_over = self._has_usage and self.stop_reason is not None

    def _begin(self, start: Json) -> _Block:
        if not (use := start.get("toolUse")):
            return _Block(result=start.get("toolResult"))
        if use.get("type") != "server_tool_use":
            return _Block(call_id=self.reply.begin_call(use.get("toolUseId"), use["name"]))
        self._searches += use["name"] == SYSTEM_TOOLS["web_search"]
        self.reply.begin_provider_tool(use["toolUseId"], _PORTABLE_NAMES.get(use["name"], use["name"]))
        return _Block(server_call_id=use["toolUseId"])

    def _delta(self, block: _Block, delta: Json) -> None:
        reply = self.reply
        if text := delta.get("text"):
            if not block.has_text:
                block.has_text = True
                reply.end_part()  # The last text stayed open for a citation in a block of its own, as Nova sends them.
                self._cite(block)
            reply.text(text)
        elif use := delta.get("toolUse"):
            if block.server_call_id:
                block.pieces.append(use["input"])
            else:
                reply.call_arguments(block.call_id or "", use["input"])
        elif reasoning := delta.get("reasoningContent"):
            block.has_thinking = True
            reply.thinking(reasoning.get("text") or "")
            block.pieces.append(reasoning.get("signature") or "")
            block.redacted += base64.b64decode(reasoning.get("redactedContent") or "")
        elif source := delta.get("citation"):
            block.citations.append(_citation(source))
            if block.has_text:
                self._cite(block)
        elif block.result is not None:
            block.pieces += (each.get("text") or dumps(each.get("json")).decode() for each in delta["toolResult"])

    def _cite(self, block: _Block) -> None:
        citations, block.citations = block.citations, []
        for each in citations:
            self.reply.cite(each)

    def _end(self, block: _Block) -> None:
        reply, joined = self.reply, "".join(block.pieces)
        self._cite(block)
        if block.call_id:
            reply.end_call(block.call_id)
        elif block.server_call_id:
            reply.provider_tool_input(block.server_call_id, read_arguments(joined))
        elif block.result is not None:
            has_failed = block.result.get("status") == "error"
            error = ToolError(joined or "the tool failed", type="failed") if has_failed else None
            reply.end_provider_tool(block.result["toolUseId"], joined or None, error)
        elif block.has_thinking:
            if block.redacted:
                reply.thinking_continuity({"redactedContent": base64.b64encode(block.redacted).decode()})
            elif joined:
                reply.thinking_continuity({"signature": joined})
            reply.end_part()

    def _whole_block(self, content: Json) -> None:
        """Read a block of an unstreamed response as the deltas that would have streamed it."""
        block = self._begin(content)
        if use := content.get("toolUse"):
            content = {"toolUse": {"input": dumps(use.get("input") or {}).decode()}}
        elif result := content.get("toolResult"):
            content = {"toolResult": result.get("content") or ()}
        elif reasoning := content.get("reasoningContent"):
            content = {"reasoningContent": reasoning.get("reasoningText") or reasoning}
        elif cited := content.get("citationsContent"):
            block.citations = [_citation(each) for each in cited.get("citations") or ()]
            content = {"text": "".join(each["text"] for each in cited.get("content") or ())}
        self._delta(block, content)
        self._end(block)

    def close(self) -> None:
        if self.stop_reason is not None:
            for block in self._blocks.values():
                self._end(block)
        super().close()


def _citation(source: Json) -> Citation:
    web = (source.get("location") or {}).get("web") or {}
    quoted = "".join(each.get("text") or "" for each in source.get("sourceContent") or ())
    return citation(web.get("url") or source.get("source"), source.get("title") or web.get("domain"), quoted or None)
