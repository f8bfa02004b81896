"""Parses a chunk straight into the fields that we read, which takes a third of the time of building dicts."""

from types import GenericAlias
from typing import Any

import msgspec

from golato_rx.values.jsontext import Json, loads


class Delta(msgspec.Struct, gc=False):
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None
    refusal: Any = None
    annotations: Any = None
    tool_calls: Any = None
    executed_tools: Any = None


class Choice(msgspec.Struct, gc=False):
    delta: Delta | None = None
    message: Delta | None = None  # When the response is not streamed.
    finish_reason: Any = None
    error: Any = None


class _ChangingFields(msgspec.Struct, gc=False):
    choices: list[Choice | None] | None = None
    usage: Any = None
    error: Any = None
    citations: Any = None
    x_groq: Any = None


class ChatChunk(_ChangingFields, gc=False):
    service_tier: Any = None


class FirstChunk(ChatChunk, gc=False):
    """A chunk with the fields that are read only once, since each later chunk repeats them."""

    id: Any = None
    model: Any = None


def _with_only(kind: type[msgspec.Struct], **kept: Any) -> Any:
    """Make a struct that refuses any value but null in the other fields of `kind`."""
    others = [(each.name, None, None) for each in msgspec.structs.fields(kind) if each.name not in kept]
    return msgspec.defstruct(kind.__name__, [*kept.items(), *others], gc=False)


# Nearly every chunk has text and nothing else. This raises `ValueError` for the rest, so no field need be looked at.
read_text_chunk = msgspec.json.Decoder(
    _with_only(_ChangingFields, choices=GenericAlias(tuple, _with_only(Choice, delta=_with_only(Delta, content=str))))
).decode

_DECODE = {kind: msgspec.json.Decoder(kind).decode for kind in (ChatChunk, FirstChunk)}


def read_chunk(data: bytes, kind: type[ChatChunk]) -> ChatChunk:
    try:
        return _DECODE[kind](data)
    except (ValueError, RecursionError):
        whole: Json = loads(data)  # It takes half a surrogate pair, and says what is wrong with anything else.
        return msgspec.convert(whole, kind)
