"""Makes the files of a message ready for an encoder."""

import base64
from collections.abc import Callable, Iterable
from dataclasses import replace
from urllib.parse import unquote_to_bytes

from golato_rx.structured.instruct import fenced
from golato_rx.values.errors import UnsupportedRequest
from golato_rx.values.files import File, is_utf16
from golato_rx.values.messages import Content, Message, ToolMessage, UserMessage

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"


def inlined(parts: Iterable[Content]) -> list[Content]:
    """Turn each text file into fenced text, and give the others their true media types. A deferred file is refused."""
    return [part if isinstance(part, str) else _ready(part) for part in parts]


def with_notes(message: Message, check: Callable[[File], object]) -> Message:
    """Replace each file for which `check` raises `UnsupportedRequest` by a note that names it."""

    def noted(part: Content) -> Content:
        if isinstance(part, str) or part.ref is not None:  # A missing resolver is the program's fault, not the file's.
            return part
        try:
            check(part)
        except UnsupportedRequest:
            return f"[A file that you cannot read was left out: {part.name or 'unnamed'}, {part.true_type}]"
        return part

    if isinstance(message, ToolMessage):
        results = [replace(each, content=tuple(map(noted, each.parts))) for each in message.results]
        return replace(message, results=tuple(results))
    return UserMessage(tuple(map(noted, message.parts))) if isinstance(message, UserMessage) else message


def pdf_name(file: File) -> str:
    """Give a PDF a name that ends in `.pdf`, since OpenAI goes by the extension."""
    name = file.name or "file"
    return name if name.lower().endswith(".pdf") else f"{name}.pdf"


def _ready(file: File) -> Content:
    if file.ref is not None:
        raise UnsupportedRequest(f"{file!r} is deferred: give a file_resolver")
    if file.url and file.url.startswith("data:"):  # Anthropic and Gemini would try to fetch it.
        file = File(file.media_type, data=_payload(file.url))
    charset = file.media_type.lower().partition("charset=")[2].partition(";")[0].strip('" ')
    file = replace(file, media_type=file.true_type)
    if file.data is None or not file.is_text:
        return file
    try:
        return fenced(file.data.decode(charset or ("utf-16" if is_utf16(file.data) else "utf-8-sig")), file.name)
    except (ValueError, LookupError) as error:
        fix = 'save it as UTF-8, or give a media type such as "text/plain; charset=windows-1252"'
        raise UnsupportedRequest(f"cannot read {file!r} as text ({error}): {fix}") from None


def _payload(url: str) -> bytes:
    head, _, text = url.partition(",")
    try:
        return base64.b64decode(unquote_to_bytes(text)) if head.endswith(";base64") else unquote_to_bytes(text)
    except ValueError as error:
        raise UnsupportedRequest(f"a data URL is broken: {error}") from None
