"""Converts between our text and files and UI parts, for what a user sends and for tool results."""

import base64
import contextlib
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from golato_rx.integrations.ai_sdk.fields import malformed, optional_string, parts_in, string
from golato_rx.values.errors import ParseError
from golato_rx.values.files import File
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import Content, ToolResult
from golato_rx.wires.shared.encoding import present
from golato_rx.wires.shared.inline import url_of


def read_contents(parts: list[Json]) -> tuple[Content, ...]:
    """Read the text and file parts. Parts of other types say nothing to a model, and are left out."""
    wanted = [part for part in parts if part["type"] in ("text", "file")]
    return tuple([string(part, "text") if part["type"] == "text" else _read_file(part) for part in wanted])


def _read_file(part: Json) -> File:
    url, name = string(part, "url"), optional_string(part, "filename")
    media_type = string(part, "mediaType") or "application/octet-stream"  # Browsers leave an unknown type blank.
    if "/" not in media_type:
        raise malformed('"mediaType" must be a media type such as "image/png"')
    scheme, _, rest = url.partition(":")
    if scheme.lower() in ("http", "https") and rest.startswith("//"):
        return File(media_type, url=url, name=name)
    # Other schemes, such as file: and gs:, would have the provider read with the server's rights.
    head, comma, payload = rest.partition(",")
    if scheme.lower() != "data" or not comma:
        raise malformed('the "url" of a file must be a data:, http: or https: URL')
    data = unquote_to_bytes(payload)
    try:
        data = base64.b64decode(data, validate=True) if head.lower().endswith(";base64") else data
    except ValueError:
        raise malformed('the "url" of a file holds broken base64') from None
    return File.from_bytes(data, media_type, name)


def output_of(result: ToolResult) -> str | list[Json]:
    return result.content if isinstance(result.content, str) else ui_parts(result.content)


def ui_parts(contents: Iterable[Content]) -> list[Json]:
    return [_part(each) for each in contents]


def _part(content: Content) -> Json:
    if isinstance(content, str):
        return {"type": "text", "text": content}
    if content.ref is not None:  # A reference is the server's own, and a client could change it.
        return {"type": "text", "text": f"[file: {content.name or content.media_type}]"}
    url = str(url_of(content))
    return present({"type": "file", "mediaType": content.media_type, "url": url, "filename": content.name})


def read_output(output: object) -> str | tuple[Content, ...]:
    """Read what `output_of` gave. Any other value, as from a tool that runs in the browser, becomes JSON text."""
    if isinstance(output, str):
        return output
    with contextlib.suppress(ParseError):
        parts = parts_in(output)
        if parts and len(contents := read_contents(parts)) == len(parts):
            return contents
    return dumps(output).decode()
