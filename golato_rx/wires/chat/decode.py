"""Reads Chat Completions chunks, as OpenAI and the servers that imitate it send them."""

from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.errors import ServerError
from golato_rx.values.jsontext import Json, loads
from golato_rx.values.messages import StopReason
from golato_rx.values.usage import Usage
from golato_rx.wires.chat.calls import Calls
from golato_rx.wires.chat.chunk import ChatChunk, Delta, FirstChunk, read_chunk, read_text_chunk
from golato_rx.wires.chat.executed_tools import ExecutedTools
from golato_rx.wires.chat.logprobs import tokens_in
from golato_rx.wires.shared.cost import reported_cost, tier
from golato_rx.wires.shared.decoding import Decoder, annotation, citation, count
from golato_rx.wires.shared.failures import provider_error
from golato_rx.wires.shared.think_tags import ThinkTags

_STOP_REASONS: dict[str, StopReason] = {
    **dict.fromkeys(
        ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"
    ),
    **dict.fromkeys(("content_filter", "sensitive", "safety", "refusal", "recitation"), "content_filter"),
}
_FAILURES = {"error", "abort", "network_error", "insufficient_system_resource", "malformed_function_call"}
_CACHED_TOKENS = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")  # DeepSeek, Kimi, Mistral.
_REPLAY_IN = {field: {"field": field} for field in ("reasoning_content", "reasoning", "content")}


class ChatDecoder(Decoder):
    """Reads the chunks of a stream, or one whole body."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._text = ThinkTags(reply)
        self._calls: Calls | None = None
        self._executed: ExecutedTools | None = None
        self._details: list[dict[str, Any]] = []
        self._kind: type[ChatChunk] = FirstChunk
        self._wants_logprobs = reply.request.options.logprobs
        # Whether the next chunk is tried as plain text. It is `None` until the first text has come.
        self._expects_text: bool | None = False if self._wants_logprobs else None
        self._tier: object = None
        self._searches = False
        self._is_refusal = False
        self._cited: object = None

    def read(self, data: bytes) -> None:
        if self._expects_text:
            try:
                text = read_text_chunk(data).choices[0].delta.content
            except (ValueError, RecursionError):
                self._expects_text = False  # It stays off, since a failed try is costly.
            else:
                return self._text.write(text)
        return self._read_any(data)

    def _read_any(self, data: bytes) -> None:
        chunk = read_chunk(data, self._kind)
        choice = chunk.choices[0] if chunk.choices else None
        self._tier = chunk.service_tier or self._tier
        if type(chunk) is FirstChunk:
            self.reply.identify(chunk.id, chunk.model)
            self._kind = ChatChunk if choice and chunk.id and chunk.model else FirstChunk
            self._searches = "-search" in str(chunk.model)  # OpenAI's search models have a fee for each request.
        delta = choice and (choice.delta or choice.message)
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.get("usage")):
            searches = self._searches or bool(self._executed or (delta and delta.executed_tools))  # So have Groq's.
            self.reply.usage(_usage(usage, self._tier, searches), reported_cost(usage))
        if choice and delta:
            self._delta(delta, choice.delta is None)
        if self._wants_logprobs:
            self.reply.logprobs(tokens_in(data))
        if chunk.error or (choice.error if choice else not usage or chunk.choices is None):
            _raise_any_error(loads(data))
        if chunk.citations and chunk.citations != self._cited:  # Perplexity repeats them in each chunk.
            self._cited = chunk.citations
            self.reply.sources(map(citation, chunk.citations))
        if choice is not None and (choice.finish_reason or (choice.delta is None and choice.message)):
            self._finish((choice.finish_reason or "stop").lower())

    def _delta(self, delta: Delta, is_whole: bool) -> None:
        if thought := delta.reasoning_content or delta.reasoning:
            self.reply.thinking(thought, _REPLAY_IN["reasoning_content" if delta.reasoning_content else "reasoning"])
        if delta.reasoning_details:
            for detail in delta.reasoning_details:
                if not thought:
                    self.reply.thinking(detail.get("text") or "")
                    self.reply.summary(detail.get("summary") or "")
                self._add_detail(detail)
        if content := delta.content:
            if self._details:
                self._keep_details()
            if type(content) is list:
                self._content_parts(content)
            else:
                self._text.write(content)
                if self._expects_text is None and self._kind is ChatChunk:
                    self._expects_text = True
        if delta.refusal:
            self._is_refusal = True
            self.reply.text(delta.refusal)
        if delta.annotations:
            for note in delta.annotations:
                if note.get("type") == "url_citation":
                    self.reply.cite(annotation(note.get("url_citation") or note))
        if delta.executed_tools:
            self._executed = self._executed or ExecutedTools(self.reply)
            for tool in delta.executed_tools:
                self._executed.add(tool, is_whole)
        if delta.tool_calls:
            self._text.flush()
            if self._details:
                self._keep_details()
            self._calls = self._calls or Calls(self.reply)
            for position, fragment in enumerate(delta.tool_calls):
                self._calls.add(fragment | {"index": position} if is_whole else fragment)

    def _add_detail(self, detail: Json) -> None:
        """Add a piece to its block of reasoning. OpenRouter streams each block in pieces, and wants it back whole."""
        key = next((key for key in ("text", "summary") if detail.get("type") == f"reasoning.{key}"), None)
        last = self._details[-1] if self._details else {}
        same_block = (
            key and all(last.get(each) == detail.get(each) for each in ("type", "index")) and not last.get("signature")
        )
        if not same_block:
            last = {key: []} if key else {}
            self._details.append(last)
        last |= {name: value for name, value in detail.items() if name != key and (value or name not in last)}
        if key:
            last[key].append(detail.get(key) or "")

    def _keep_details(self) -> None:
        details, self._details = self._details, []
        for detail in details:
            if (key := str(detail.get("type")).removeprefix("reasoning.")) in ("text", "summary"):
                detail[key] = "".join(detail[key])
        if details:
            self.reply.thinking_continuity({"details": details})
            self.reply.end_part()  # Or later details would take the place of these.

    def _content_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "text":
                self._text.write(part["text"])
            elif part.get("type") == "thinking":
                thought = part["thinking"]
                text = thought if isinstance(thought, str) else "".join(each.get("text", "") for each in thought)
                self.reply.thinking(text, _REPLAY_IN["content"])

    def _finish(self, reason: str) -> None:
        if reason in _FAILURES:
            raise ServerError(f"the provider ended the response with finish_reason {reason!r}", code=reason)
        if self.stop_reason in (None, "stop"):  # A later "stop" does not undo a cut.
            self.stop_reason = _STOP_REASONS.get(reason, "stop")

    def done(self) -> None:
        super().done()
        self._finish("stop")

    def close(self) -> None:
        self._text.flush()
        if self.stop_reason is not None:
            self._keep_details()
            if self._calls:
                self._calls.close()
            self.reply.finish("content_filter" if self._is_refusal else self.stop_reason)


def _raise_any_error(event: Json) -> None:
    choice = (event.get("choices") or [None])[0] or {}
    if choice.get("error"):
        raise provider_error(choice)
    is_bare_error = "choices" not in event and (event.get("detail") or (event.get("code") and event.get("message")))
    if event.get("error") or event.get("object") == "error" or is_bare_error:
        raise provider_error(event)


def _usage(usage: Json, service_tier: object, searches: int) -> Usage:
    prompt, output = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    details = usage.get("prompt_tokens_details") or usage.get("prompt_token_details")  # Mistral has had both.
    output_details = usage.get("completion_tokens_details")
    reasoning = count(output_details, "reasoning_tokens") or count(usage, "reasoning_tokens")
    # xAI and Gemini leave reasoning out of `completion_tokens`, which the total gives away.
    output = max(output, count(usage, "total_tokens") - prompt)
    cached = count(details, "cached_tokens")
    if not cached and not usage.keys().isdisjoint(_CACHED_TOKENS):
        cached = max([count(usage, name) for name in _CACHED_TOKENS])
    extras = tier("service_tier", service_tier, prompt)
    heard, spoken = count(details, "audio_tokens"), count(output_details, "audio_tokens")
    if searches or heard or spoken:
        extras += ("web_searches", searches), ("input_audio_tokens", heard), ("output_audio_tokens", spoken)
    return Usage(prompt, output, cached, count(details, "cache_write_tokens"), reasoning, extras)
