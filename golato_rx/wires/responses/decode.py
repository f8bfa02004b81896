"""Reads the events of a Responses stream. Deltas are for display, and each item's `done` event has its true content."""

from collections import Counter
from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.errors import ServerError, ToolError
from golato_rx.values.jsontext import WRONG_SHAPE, Json, dumps
from golato_rx.values.messages import COMMENTARY
from golato_rx.values.usage import Usage
from golato_rx.wires.shared.cost import reported_cost, tier
from golato_rx.wires.shared.decoding import Decoder, annotation, count
from golato_rx.wires.shared.encoding import present
from golato_rx.wires.shared.failures import provider_error

_PORTABLE_NAMES = {"code_interpreter": "code_execution"}
_INPUT_FIELDS = ("action", "arguments", "input", "queries", "code", "operation", "revised_prompt", "prompt")
# The items that have a fee, each with its name among the `extras` of a `Usage`.
_FEES = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


class ResponsesDecoder(Decoder):
    """Reads the events of a stream, or one whole response.

    It knows items by `output_index`, since some proxies change an item's id between its events. Some servers hold every
    `done` event back to the end, when the part that it describes has long been closed.
    """

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._open: dict[Any, str] = {}  # The id in the reply of each open call and provider tool.
        self._ended: set[Any] = set()
        self._ended_count = 0
        self._starts: dict[Any, int] = {}  # How many parts came before each item.
        self._streamed: set[tuple[Any, str]] = set()
        self._writer: tuple[Any, str] | None = None  # The item whose part is open.
        self._split: set[tuple[Any, str]] = set()  # Items whose part was closed before they had ended.
        self._messages: dict[tuple[Any, str], Json] = {}  # Each message's continuity, as known at its start.
        self._late_reasoning: list[Json] = []
        self._is_refusal = False
        self._created_at: object = None
        self._asides: set[Any] = set()  # The messages that are written as thinking.
        self._kinds: list[str] = []  # The type of each provider tool's item.
        self._tokens: list[Json] | None = [] if reply.request.options.logprobs else None  # Those of the open message.

    def feed(self, event: Json) -> None:
        kind, index, reply = event.get("type"), event.get("output_index"), self.reply
        if kind == "response.output_text.delta":
            if self._writer != (index, "message"):
                self._stream(index, "message", "text")
            (reply.summary if index in self._asides else reply.text)(event["delta"])
            if self._tokens is not None:
                self._tokens += event.get("logprobs") or ()
        elif kind == "response.function_call_arguments.delta":
            if id := self._open.get(event.get("item_id") if index is None else index):
                reply.call_arguments(id, event["delta"])
        elif kind == "response.reasoning_summary_text.delta":
            self._stream(index, "reasoning", "summary")
            reply.summary(event["delta"])
        elif kind in ("response.reasoning_text.delta", "response.reasoning.delta"):
            self._stream(index, "reasoning", "raw")
            reply.thinking(event["delta"])
        elif kind == "response.refusal.delta":
            self._is_refusal = True
            self._stream(index, "message", "text")
            reply.text(event["delta"])
        elif kind == "response.output_text.annotation.added":
            self._streamed.add((index, "citations"))
            self._cite(index, [event["annotation"]])
        elif kind == "response.output_item.added":
            self._begin_item(index, event["item"])
        elif kind == "response.output_item.done":
            self._end_item(index, event["item"])
        elif kind == "response.created":
            reply.identify(event["response"].get("id"), event["response"].get("model"))
            self._created_at = event["response"].get("created_at")
        elif kind in _ENDINGS:
            self._end(event["response"], kind.removeprefix("response."))
        elif event.get("object") == "response":  # The whole body, when it is not streamed.
            self._end(event, event.get("status"))
        elif kind == "error" or (kind is None and event.get("error")):
            raise provider_error(event)

    def _stream(self, index: Any, kind: str, content: str) -> None:
        self._streamed.add((index, content))
        self._hand_over((index, kind))

    def _hand_over(self, writer: tuple[Any, str] | None) -> None:
        """End the open part if it belongs to another item than `writer`, which writes the next."""
        if self._writer and self._writer != writer:
            if own := self._messages.pop(self._writer, None):
                self._keep_with_message(self._writer[0], own)
            self._split.add(self._writer)
            self.reply.end_part()
        self._writer = writer

    def _keep_with_message(self, index: Any, own: Json) -> None:
        (self.reply.thinking_continuity if index in self._asides else self.reply.text_continuity)(own)

    def _end_part(self, final: str | None = None) -> None:
        self.reply.end_part(final)
        self._writer = None

    def _cite(self, index: Any, notes: list[Json]) -> None:
        if self._writer == (index, "message") and index not in self._asides:
            for note in notes:
                self.reply.cite(annotation(note))
        else:
            self.reply.sources(map(annotation, notes))

    def _begin_item(self, index: Any, item: Json) -> None:
        key, kind = _key(index, item), item["type"]
        self._ended.discard(key)  # Some proxies give every item the same index.
        self._starts[key] = self.reply.part_count
        if kind == "message":
            self._messages[index, kind] = _text_continuity(item)
            # Whatever reads a typed answer as it streams would take the commentary for it.
            is_aside = item.get("phase") == COMMENTARY and self.reply.request.output is not None
            (self._asides.add if is_aside else self._asides.discard)(index)
        if kind in ("message", "reasoning", "compaction"):
            return
        self._hand_over(None)
        if kind == "function_call":
            self._open[key] = self.reply.begin_call(item.get("call_id"), item["name"])
        else:
            self._kinds.append(kind)
            id = self._open[key] = item.get("id") or f"item_{index}"
            name: str = item.get("name") or kind.removesuffix("_call")
            self.reply.begin_provider_tool(id, _PORTABLE_NAMES.get(name, name))

    def _end_item(self, index: Any, item: Json) -> None:
        key, kind = _key(index, item), item["type"]
        if key in self._ended:
            return
        if key not in self._starts:
            self._begin_item(index, item)
        self._ended.add(key)
        self._ended_count += 1
        if kind == "message":
            self._end_message(index, item)
        elif kind in ("reasoning", "compaction"):
            self._end_reasoning(index, item)
        elif kind == "function_call":
            arguments = item.get("arguments") or ""
            own = present({name: item.get(name) for name in ("id", "caller", "namespace")})
            self.reply.end_call(
                self._open.pop(key), arguments if isinstance(arguments, str) else dumps(arguments).decode(), own
            )
        else:
            self._end_provider_tool(self._open.pop(key), item)

    def _end_message(self, index: Any, item: Json) -> None:
        contents, writer = item.get("content") or (), (index, "message")
        self._is_refusal |= any(each.get("type") == "refusal" for each in contents)
        text = "".join(each.get("text") or each.get("refusal") or "" for each in contents)
        if text and (index, "text") not in self._streamed:
            self._hand_over(writer)
            (self.reply.summary if index in self._asides else self.reply.text)(text)
        if self._tokens is not None:
            whole = [token for each in contents for token in each.get("logprobs") or ()]  # Deltas lack the bytes.
            self.reply.logprobs(_tokens(whole or self._tokens))
            self._tokens.clear()
        if (index, "citations") not in self._streamed:
            self._cite(index, [note for each in contents for note in each.get("annotations") or ()])
        if self._writer == writer:
            self._keep_with_message(index, _text_continuity(item))
            self._end_part(None if writer in self._split or index in self._asides else text)
        self._streamed -= {(index, "text"), (index, "citations")}  # Without numbers, the next message has this index.

    def _end_reasoning(self, index: Any, item: Json) -> None:
        writer, start = (index, "reasoning"), self._starts[_key(index, item)]
        own = None
        if item.get("encrypted_content") or item.get("content"):  # A provider that stores nothing needs one of them.
            fields = ("type", "id", "summary", "content", "encrypted_content")
            own = {"item": {name: item[name] for name in fields if item.get(name)}}
            if item["type"] == "reasoning":
                own["item"].setdefault("summary", [])
        if self._writer != writer and self.reply.part_count > start:
            self._late_reasoning += [{**own, "before": start}] if own else []
            return
        self._hand_over(writer)
        if (index, "summary") not in self._streamed:
            self.reply.summary("".join(each["text"] for each in item.get("summary") or ()))
        if (index, "raw") not in self._streamed:
            self.reply.thinking("".join(each["text"] for each in item.get("content") or ()))
        if own:
            self.reply.thinking_continuity(own)
        self._end_part()

    def _end_provider_tool(self, id: str, item: Json) -> None:
        if field := next((name for name in _INPUT_FIELDS if item.get(name)), None):
            value = item[field]
            if field == "action" and isinstance(value, dict):
                value = {name: each for name, each in value.items() if name != "sources"}
            self.reply.provider_tool_input(id, value if isinstance(value, dict) else {field: value})
        logs = "".join(each.get("logs") or "" for each in item.get("outputs") or ())
        output = logs or (item["output"] if isinstance(item.get("output"), str) else None)
        has_failed = item.get("status") == "failed" or item.get("error")
        error = ToolError(str(item.get("error") or "the tool failed"), type="failed") if has_failed else None
        age = {"created_at": self._created_at} if item["type"] == "code_interpreter_call" else {}
        self.reply.end_provider_tool(id, output, error, {"item": item, **age})

    def _end(self, response: Json, status: object) -> None:
        self.reply.identify(response.get("id"), response.get("model"))
        self._created_at = response.get("created_at")
        if usage := response.get("usage"):
            self.reply.usage(_usage(response, self._kinds), reported_cost(usage))
        status = response.get("status") if response.get("status") in ("failed", "incomplete") else status
        if response.get("error"):
            raise provider_error({"error": response["error"]})
        if status not in ("completed", "incomplete"):
            raise ServerError(f"the response ended with the status {status!r}")
        # The final list may be empty or renumbered, so it only supplies items beyond those that have ended.
        is_unnumbered = any(index is None for index, _ in self._streamed)
        for index, item in list(enumerate(response.get("output") or ()))[self._ended_count :]:
            self._end_item(None if is_unnumbered else index, item)
        for own in self._late_reasoning:
            self._end_part()
            self.reply.thinking_continuity(own)
        self.is_over = True
        if status == "incomplete":
            is_filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
            self.stop_reason = "content_filter" if is_filtered else "length"
        else:
            self.stop_reason = "content_filter" if self._is_refusal else "stop"


def _key(index: Any, item: Json) -> Any:
    if index is not None:
        return index
    return item.get("id") or item.get("call_id") or item["type"]


def _text_continuity(item: Json) -> Json:
    return present({"id": item.get("id"), "phase": item.get("phase")})


def _tokens(logprobs: list[Json]) -> list[tuple[bytes, float]]:
    try:
        return [(bytes(list(each.get("bytes") or each["token"].encode())), float(each["logprob"])) for each in logprobs]
    except WRONG_SHAPE:  # The answer is good without them.
        return []


def _usage(response: Json, streamed_kinds: list[str]) -> Usage:
    usage = response["usage"]
    details = usage.get("input_tokens_details")
    extras = tier("service_tier", response.get("service_tier"), count(usage, "input_tokens"))
    listed_kinds = [kind for item in response.get("output") or () if (kind := item.get("type")) in _FEES]
    if streamed_kinds or listed_kinds:
        uses = Counter(streamed_kinds) | Counter(listed_kinds)
        # Where the provider counts the searches, it leaves out the items that only open a page.
        if searches := count((response.get("tool_usage") or {}).get("web_search"), "num_requests"):
            uses["web_search_call"] = searches
        extras += tuple([(name, uses[kind]) for kind, name in _FEES.items()])
    return Usage(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(details, "cached_tokens"),
        count(details, "cache_write_tokens"),
        count(usage.get("output_tokens_details"), "reasoning_tokens"),
        extras,
    )
