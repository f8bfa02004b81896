"""Reads the chunks of a Gemini generateContent response."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from golato_rx.state.reply import Reply
from golato_rx.values.errors import BadRequest, InvalidStreamEvent, ServerError, ToolError
from golato_rx.values.jsontext import WRONG_SHAPE, Json
from golato_rx.values.messages import StopReason, new_id
from golato_rx.values.usage import Extras, Usage
from golato_rx.wires.gemini.arguments import Arguments
from golato_rx.wires.gemini.names import own_name
from golato_rx.wires.shared.cost import tier
from golato_rx.wires.shared.decoding import Decoder, citation, count
from golato_rx.wires.shared.failures import provider_error

_FILTERED = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR "
    "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
)
_STOP_REASONS: dict[str, StopReason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    **dict.fromkeys(_FILTERED.split(), "content_filter"),
}
# The tokens that can cost more than text: the list that counts them, their modality, and their name in a `Usage`.
_MEDIA = (
    ("promptTokensDetails", "AUDIO", "input_audio_tokens"),
    ("cacheTokensDetails", "AUDIO", "cache_audio_read_tokens"),
    ("candidatesTokensDetails", "AUDIO", "output_audio_tokens"),
    ("candidatesTokensDetails", "IMAGE", "output_image_tokens"),
)
_REFUSED = ("MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED")


@dataclass(slots=True)
class _Call:
    id: str
    own: Json | None
    arguments: Arguments = field(default_factory=Arguments)


class GeminiDecoder(Decoder):
    """Reads the chunks of a stream, or one whole response, and any continuations of it."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._call: _Call | None = None
        self._provider_calls: dict[str, tuple[str, Json]] = {}
        self._has_searched = False
        self._counts: Json | None = None  # The newest `usageMetadata`.
        self._report_at = 0
        self._usage = self._earlier_usage = Usage()
        self._token: object = None
        self._last_token: object = None
        self._continues = False
        self._model: str | None = None  # It is set by the first chunk.
        self._tier: object = None
        self._queries: set[str] = set()

    def headers(self, headers: Mapping[str, str]) -> None:
        super().headers(headers)
        self._tier = headers.get("x-gemini-service-tier")

    def feed(self, event: Json) -> None:
        if event.get("error"):
            raise provider_error(event)
        if self._model is None:
            self._model = str(event.get("modelVersion"))
            self.reply.identify(event.get("responseId"), event.get("modelVersion"))
        if counts := event.get("usageMetadata"):
            self._counts = counts
            if count(counts, "candidatesTokenCount") >= self._report_at:
                self.report_usage()
        if candidates := event.get("candidates"):
            candidate = candidates[0]
            for part in (candidate.get("content") or {}).get("parts") or ():
                if len(part) == 1 and "text" in part:
                    self.reply.text(part["text"])
                else:
                    self._part(part)
            if not candidate.keys() <= {"content", "index"}:
                self._facts(candidate)
        elif (event.get("promptFeedback") or {}).get("blockReason"):
            self.stop_reason = "content_filter"

    def report_usage(self) -> None:
        """Report the newest counts. An event for each chunk's would double its cost, so they must grow by a tenth."""
        counts = self._counts
        written, thoughts = count(counts, "candidatesTokenCount"), count(counts, "thoughtsTokenCount")
        prompt = count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount")
        output, self._report_at = written + thoughts, written + written // 10
        if counts and (prompt or output):
            cached = count(counts, "cachedContentTokenCount")
            usage = Usage(prompt, output, cached, 0, thoughts, self._extras(counts, prompt))
            self._usage = self._earlier_usage + usage if self._last_token else usage
            self.reply.usage(self._usage)

    def _extras(self, counts: Json, prompt: int) -> Extras:
        extras = tier("service_tier", counts.get("serviceTier") or self._tier, prompt)
        extras += tier("traffic_type", counts.get("trafficType"), prompt)
        for details, modality, name in _MEDIA:
            for each in counts.get(details) or ():
                extras += ((name, count(each, "tokenCount")),) if each.get("modality") == modality else ()
        if self._queries:  # From Gemini 3 each query has a fee, and before that each prompt that searched.
            is_older = (self._model or "").startswith(("gemini-1.", "gemini-2."))
            extras += (("web_searches", 1 if is_older else len(self._queries)),)
        return extras

    def _part(self, part: Json) -> None:
        own = {"thoughtSignature": part["thoughtSignature"]} if part.get("thoughtSignature") else None
        reply = self.reply
        if "functionCall" in part:
            self._function_call(part["functionCall"], own)
        elif use := part.get("executableCode") or part.get("toolCall"):
            self._begin_provider_tool(use, part)
        elif result := part.get("codeExecutionResult") or part.get("toolResponse"):
            self._end_provider_tool(result, part)
        elif "inlineData" in part:  # A picture that the model or its code made.
            reply.begin_provider_tool(id := new_id("file"), "file")
            reply.end_provider_tool(id, continuity={"parts": [part]})
        else:
            if own:
                reply.end_part()  # A signed part is never merged with another.
            (reply.summary if part.get("thought") else reply.text)(part.get("text") or "")
            if own:
                (reply.thinking_continuity if part.get("thought") else reply.text_continuity)(own)
                reply.end_part()

    def _function_call(self, piece: Json, own: Json | None) -> None:
        if piece.get("name"):
            self._end_call()
            self._call = _Call(self.reply.begin_call(piece.get("id"), own_name(piece["name"])), own)
        if (call := self._call) is None:
            return
        call.own = call.own or own
        call.arguments.value.update(piece.get("args") or {})
        for argument in piece.get("partialArgs") or ():
            call.arguments.add(argument)
        if not piece.get("willContinue"):
            self._end_call()

    def _end_call(self) -> None:
        call, self._call = self._call, None
        if call is not None:
            self.reply.call_arguments(call.id, call.arguments.text())
            self.reply.end_call(call.id, continuity=call.own)

    def _begin_provider_tool(self, use: Json, part: Json) -> None:
        kind = use.get("toolType") or "code_execution"
        name = "web_search" if "SEARCH" in kind and "FILE" not in kind else kind.lower()
        if name == "web_search":
            self._has_searched = True
            self._queries.update(map(str, (use.get("args") or {}).get("queries") or ()))
        id = use.get("id") or new_id("tool")
        self._provider_calls[use.get("id") or ""] = id, part
        self.reply.begin_provider_tool(id, name)
        self.reply.provider_tool_input(id, use.get("args") if "toolCall" in part else {"code": use.get("code")})

    def _end_provider_tool(self, result: Json, part: Json) -> None:
        if begun := self._provider_calls.pop(result.get("id") or "", None):
            outcome, output = result.get("outcome", "OUTCOME_OK"), result.get("output")
            error = None if outcome == "OUTCOME_OK" else ToolError(output or outcome, type=outcome.lower())
            self.reply.end_provider_tool(begun[0], output, error, {"parts": [begun[1], part]})

    def _facts(self, candidate: Json) -> None:
        self._token = candidate.get("continuationToken") or self._token
        grounding = candidate.get("groundingMetadata") or {}
        queries = grounding.get("webSearchQueries") or ()
        self._queries.update(map(str, filter(None, queries)))
        if chosen := (candidate.get("logprobsResult") or {}).get("chosenCandidates"):
            with contextlib.suppress(*WRONG_SHAPE):  # Gemini leaves out a field that is blank or zero.
                tokens = [(each.get("token", "").encode(), float(each.get("logProbability", 0))) for each in chosen]
                self.reply.logprobs(tokens)
        if queries and not self._has_searched:
            # Used alone, search leaves no parts, only this metadata.
            self._has_searched = True
            self.reply.begin_provider_tool(id := new_id("search"), "web_search")
            self.reply.provider_tool_input(id, {"queries": queries})
            self.reply.end_provider_tool(id)
        sources = [each for chunk in grounding.get("groundingChunks") or () for each in chunk.values()]
        recited = candidate.get("citationMetadata") or {}
        sources += recited.get("citationSources") or recited.get("citations") or ()
        self.reply.sources(citation(each.get("uri"), each.get("title")) for each in sources)

        reason = candidate.get("finishReason")
        if reason:
            self.report_usage()
        if reason == "CONTINUATION":
            self._continues = True
        elif reason in _STOP_REASONS:
            self.stop_reason = _STOP_REASONS[reason]
        elif reason and reason != "FINISH_REASON_UNSPECIFIED":
            message = f"the response ended with {reason}. {candidate.get('finishMessage') or ''}".strip()
            raise (BadRequest if reason in _REFUSED else ServerError)(message, code=str(reason))

    def resume(self) -> Json | None:
        if not self._continues:
            return None
        self.report_usage()
        if self._token == self._last_token:
            raise InvalidStreamEvent("the provider asked to continue but gave no new token")
        self._continues, self._last_token, self._earlier_usage, self._report_at = False, self._token, self._usage, 0
        self._counts, self._queries = None, set()
        return {"continuationToken": self._token}

    def close(self) -> None:
        self.report_usage()
        if self.stop_reason is not None:
            self._end_call()
        super().close()
