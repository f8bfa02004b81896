"""How sure a model was of its answer, read from the probabilities of its tokens."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from golato_rx.structured.output import WRAPPER_KEY
from golato_rx.structured.prose import candidates
from golato_rx.structured.scanner import Scanner
from golato_rx.values.checks import require
from golato_rx.values.jsontext import loads
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.results import Err, Ok, Result

# Strings are matched whole, so that the punctuation inside them is passed over.
_STRING_OR_PUNCTUATION = re.compile(rb""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[\[\]{},:]""", re.DOTALL)
Span = tuple[int, int]  # The start and the end of some bytes of the answer.


@dataclass(frozen=True, slots=True)
class Confidence:
    """How probable a model found its own answer. `fields` has each top-level field, and `overall` is their product.

    Use it to rank answers: it is not the chance that one is right. An answer that is no object has only `overall`.
    """

    overall: float
    fields: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)


def confidence(result: Result[Any] | AssistantMessage, /) -> Confidence | None:
    """Give how sure the model was of a result or a message. The request must have had `Options(logprobs=True)`.

    It gives `None` for a failed run, or if the probabilities are missing or belong to another text. For the winner of a
    `vote`, every figure is the share of the models that gave that answer.
    """
    if isinstance(result, Ok):
        message, answer = result.final, result.response
    elif isinstance(result, AssistantMessage):
        message = answer = result
    else:
        require(isinstance(result, Err), "what confidence is given", "a result or a response", result)
        return None
    logprobs, share = message.logprobs, message.vote_share
    if share is not None:
        return Confidence(share, dict.fromkeys(_spans(message.text, answer)[1], share))
    if logprobs is None or not logprobs.fits(text := message.text):
        return None
    whole, spans = _spans(text, answer)
    fields = {name: logprobs.probability(*span) for name, span in spans.items()}
    return Confidence(math.prod(fields.values()) if fields else logprobs.probability(*whole), fields)


def _spans(text: str, answer: object) -> tuple[Span, dict[str, Span]]:
    """Find the answer and the value of each of its fields. The wrapper of a type that is no object is left out."""
    data = text.encode(errors="replace")
    whole, fields = _written_spans(text, data, answer)
    names = _field_names(answer)
    if fields.keys() != {WRAPPER_KEY} or WRAPPER_KEY in names or isinstance(answer, AssistantMessage):
        return whole, fields
    inner = fields[WRAPPER_KEY]
    if data.startswith(b"{", inner[0]):  # As for `Person | None`.
        return inner, _fields(data, inner[0])[0]
    return (whole, fields) if names - {"root"} else (inner, {})  # An object's one field may have this alias.


def _written_spans(text: str, data: bytes, answer: object) -> tuple[Span, dict[str, Span]]:
    """Find the answer's JSON amid any fence or prose, and the value of each of its fields."""
    whole = _stripped(data, 0, len(data))
    if isinstance(answer, str) and answer.strip() == text.strip():  # Free text, whatever brackets it holds.
        return whole, {}
    if data.startswith(b"{", whole[0]):
        fields, end = _fields(data, whole[0])
        if end == whole[1]:
            return whole, fields
    found = [(span, _fields(data, span[0])[0]) for span in _json_values(text)]
    if not found:
        return whole, {}
    names = _field_names(answer)  # Of several values, the answer is the one that has its fields, or else the longest.
    return max(found, key=lambda each: (len(names & each[1].keys()), each[0][1] - each[0][0]))


def _json_values(text: str) -> Iterator[Span]:
    scanner = Scanner()
    scanner.feed(text)
    scanner.close()
    characters = size = 0
    for found in candidates(scanner):
        start = size + len(text[characters : found.start].encode(errors="replace"))
        characters, size = found.end or 0, start + len(text[found.start : found.end].encode(errors="replace"))
        if not found.is_cut:
            yield start, size


def _fields(data: bytes, start: int) -> tuple[dict[str, Span], int]:
    """Give the span of each value of the object at `start`, and the object's end. An array has no fields."""
    fields: dict[str, Span] = {}
    depth, key_at, colon_at = 0, start + 1, 0
    for match in _STRING_OR_PUNCTUATION.finditer(data, start):
        mark, at = match[0], match.start()
        if mark in (b"{", b"["):
            depth += 1
        elif depth > 1:
            depth -= mark in (b"}", b"]")
        elif mark == b":":
            colon_at = colon_at or at
        elif mark in (b",", b"}", b"]"):
            if colon_at:
                fields[_key(data[key_at:colon_at].strip())] = _stripped(data, colon_at + 1, at)
            if mark != b",":
                return fields, at + 1
            key_at, colon_at = at + 1, 0
    return {}, start


def _key(written: bytes) -> str:
    if b"\\" in written:
        try:
            return str(loads(written))
        except ValueError:
            pass
    return (written[1:-1] if written[:1] in b"\"'" else written).decode()


def _stripped(data: bytes, start: int, end: int) -> Span:
    piece = data[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())


def _field_names(answer: object) -> set[object]:
    if isinstance(answer, AssistantMessage):
        return set()
    if dataclasses.is_dataclass(answer):
        return {each.name for each in dataclasses.fields(answer)}
    return set(answer if isinstance(answer, Mapping) else getattr(type(answer), "model_fields", ()))
