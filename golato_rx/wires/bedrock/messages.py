"""Writes messages as Converse's content blocks."""

import re
from collections.abc import Iterable
from dataclasses import replace

from golato_rx.values.files import File
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import (
    AssistantMessage,
    Content,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from golato_rx.wires.bedrock.families import family_of
from golato_rx.wires.shared.attachments import inlined
from golato_rx.wires.shared.encoding import Target, error_marked, fit_id, fit_name, present
from golato_rx.wires.shared.inline import Inline

# Roles must alternate, and most models want results alone in their turn.
AFTER_RESULTS = {"role": "assistant", "content": [{"text": "Noted."}]}
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {  # From a media type to its block and its format.
    **{f"image/{each}": ("image", each) for each in ("png", "jpeg", "gif", "webp")},
    **{f"video/{each}": ("video", each) for each in ("mp4", "webm", "mpeg")},
    **{
        f"audio/{each}": ("audio", each) for each in ("mp3", "mpeg", "wav", "aac", "flac", "ogg", "opus", "mp4", "webm")
    },
    "video/quicktime": ("video", "mov"),
    "video/x-matroska": ("video", "mkv"),
    "audio/x-wav": ("audio", "wav"),
    "application/pdf": ("document", "pdf"),
    "application/msword": ("document", "doc"),
    "application/vnd.ms-excel": ("document", "xls"),
    f"{_OFFICE}.wordprocessingml.document": ("document", "docx"),
    f"{_OFFICE}.spreadsheetml.sheet": ("document", "xlsx"),
    # Text comes this far only as an address.
    "text/plain": ("document", "txt"),
    "text/markdown": ("document", "md"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
}


def encode_message(message: Message, target: Target) -> list[Json]:
    if isinstance(message, ToolMessage):
        return _results(message, target)
    if isinstance(message, UserMessage):
        return _user(_contents(message.parts, target))
    blocks = [block for part in message.parts if (block := _block(part, target.own(part)))]
    while blocks and "reasoningContent" in blocks[-1]:  # A turn cannot end on thinking, as one that was cut may.
        blocks.pop()
    if calls := [block for block in blocks if "toolUse" in block]:
        # Claude refuses text after or between calls, and Llama any beside them.
        left_out = ("toolUse",) if family_of(target.model).text_beside_calls else ("toolUse", "text")
        blocks = [*(block for block in blocks if block.keys().isdisjoint(left_out)), *calls]
    return [{"role": "assistant", "content": blocks}] if blocks else []


def with_calls_as_text(message: Message) -> Message:
    """Turn calls and results into text, for a request that offers no tool. Converse takes them only with tools."""
    if isinstance(message, ToolMessage):
        told = [(f"Result of the tool {each.name}:", *error_marked(each)) for each in message.results]
        return UserMessage(tuple(part for each in told for part in each))
    if not (isinstance(message, AssistantMessage) and message.tool_calls):
        return message
    parts = [
        Text(f"(I called the tool {part.name} with {part.raw_arguments})") if isinstance(part, ToolCall) else part
        for part in message.parts
    ]
    return replace(message, parts=tuple(parts))


def _user(blocks: list[Json]) -> list[Json]:
    """Make a user's turn. A document needs text beside it, and may not come last, where a cache point can follow."""
    if documents := [block for block in blocks if "document" in block]:
        if not any("text" in block for block in blocks):
            blocks = [*blocks, {"text": "See the attached."}]
        elif "document" in blocks[-1]:
            blocks = [*documents, *(block for block in blocks if "document" not in block)]
    return [{"role": "user", "content": blocks}] if blocks else []


def _contents(parts: Iterable[Content], target: Target) -> list[Json]:
    ready = (part for part in inlined(parts) if not isinstance(part, str) or part.strip())
    return [{"text": part} if isinstance(part, str) else _file(part, target) for part in ready]


def _file(file: File, target: Target) -> Json:
    kind, format = _FORMATS.get(file.media_type, (None, None))
    if kind is None or (kind in ("audio", "video") and family_of(target.model).is_claude):
        raise target.refuse(repr(file), "it takes PNG, JPEG, GIF, WebP, PDF, Word, Excel and text")
    if not (file.data or (file.url or "").startswith("s3://")):
        raise target.refuse(repr(file), "give the file's bytes, or an s3:// address")
    source = {"s3Location": {"uri": file.url}} if file.url else {"bytes": Inline(file)}
    name = None
    if kind == "document":
        stem = (file.name or "").rpartition(".")[0] or file.name or ""
        name = re.sub(r"[^A-Za-z0-9-]+", " ", stem)[:150].strip() or "document"
    return {kind: present({"name": name, "format": format, "source": source})}


def _results(message: ToolMessage, target: Target) -> list[Json]:
    family, results, afterwards = family_of(target.model), [], list[Json]()
    for result in message.results:
        id, has_status = fit_id(result.call_id, _ID), result.is_error and family.rich_results
        blocks = _contents(result.parts if has_status else error_marked(result), target)
        fits = ("text",) if result.is_error else ("text", *family.files_in_results)
        if files := [block for block in blocks if block.keys().isdisjoint(fits)]:
            afterwards += [{"text": f"Files from the call {id} to {result.name}:"}, *files]
        content = [block for block in blocks if not block.keys().isdisjoint(fits)]
        if not any("text" in block for block in content):  # It may be neither empty nor a document alone.
            content.insert(0, {"text": "See the attached." if blocks else "(nothing)"})
        fields = {"toolUseId": id, "content": content, "status": "error" if has_status else None}
        results.append({"toolResult": present(fields)})
    return [{"role": "user", "content": results}, *([AFTER_RESULTS, *_user(afterwards)] if afterwards else [])]


def _block(part: Part, own: Json) -> Json | None:
    if isinstance(part, Text):
        return {"text": part.text} if part.text.strip() else None
    if isinstance(part, ToolCall):
        return {
            "toolUse": {"toolUseId": fit_id(part.id, _ID), "name": fit_name(part.name), "input": part.arguments or {}}
        }
    if isinstance(part, Thinking) and "signature" in own:
        return {"reasoningContent": {"reasoningText": {"text": part.text, "signature": own["signature"]}}}
    if isinstance(part, Thinking) and "redactedContent" in own:
        return {"reasoningContent": {"redactedContent": own["redactedContent"]}}
    return None
