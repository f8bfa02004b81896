"""Turns what an MCP tool returned into what a model can read."""

import base64

from mcp import types

from golato_rx.values.files import File
from golato_rx.values.jsontext import dumps, loads
from golato_rx.values.messages import Content, ToolResult
from golato_rx.wires.shared.attachments import IMAGE_TYPES, PDF

# Any other file in a result would make a provider refuse the rest of the conversation.
_SENDABLE = frozenset({*IMAGE_TYPES, PDF})


def as_result(call_id: str, name: str, result: types.CallToolResult) -> ToolResult:
    parts = [_as_content(block) for block in result.content]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.structured_content is not None and not _is_repeated(result.structured_content, texts):
        parts.append(dumps(result.structured_content).decode())
    answer = ToolResult(call_id, name, tuple(parts), result.is_error)
    has_files = any(isinstance(part, File) for part in parts)
    return answer if has_files else ToolResult(call_id, name, answer.text, result.is_error)


def _is_repeated(data: object, texts: list[str]) -> bool:
    """Tell whether the texts say the same as `data`. The `mcp` server wraps what is no object, and splits a list."""
    values = [data]
    if isinstance(data, dict) and data.keys() == {"result"}:
        values.append(data["result"])
    readings = [items for value in values for items in ([value], value) if isinstance(items, list)]
    return any(items and len(items) == len(texts) and all(map(_says, texts, items)) for items in readings)


def _says(text: str, value: object) -> bool:
    try:
        return text == value or bool(loads(text) == value)
    except ValueError:
        return False


def _as_content(block: types.ContentBlock) -> Content:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _decoded(block.data, block.mime_type, block.type)
        case types.ResourceLink():
            return " ".join(filter(None, [f"Resource {block.name} at {block.uri}", block.description]))
        case types.EmbeddedResource(resource=resource):
            label = f"Resource {resource.uri}"
            if isinstance(resource, types.TextResourceContents):
                return f"{label}:\n{resource.text}"
            return _decoded(resource.blob, resource.mime_type, label)


def _decoded(encoded: str, media_type: str | None, label: str) -> Content:
    essence = (media_type or "").partition(";")[0].strip().lower()
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{label} left out: its data is not base64]"
    file = File.from_bytes(data, essence if "/" in essence else "application/octet-stream")
    if file.is_text:
        return f"{label}:\n{data.decode(errors='replace')}"
    return file if essence in _SENDABLE else f"[{label} left out: {len(data)} bytes of {file.media_type}]"
