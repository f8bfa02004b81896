"""Cutting a pack's answer into one for each row, which holds nothing of the others."""

import json
import re
from typing import Any, NamedTuple

from golato_rx.extraction.packing.prompt import ids_for
from golato_rx.extraction.replay import is_finished
from golato_rx.structured.answer import choose
from golato_rx.structured.scanner import Scanner
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import well_formed
from golato_rx.values.logprobs import Logprobs
from golato_rx.values.messages import AssistantMessage, Text
from golato_rx.values.results import Ok, Result
from golato_rx.values.usage import Usage

_KEY = re.compile(r'\s*"([^"\\]*)"\s*:\s*')
_AFTER_VALUE = re.compile(r"\s*(?:,|(?=\}))")
_decode = json.JSONDecoder(strict=False).raw_decode


class RowAnswer(NamedTuple):
    """One row's answer: its `data`, and its JSON `text`, which begins at `start` in the pack's."""

    start: int
    text: str
    data: Any


def answers_in(result: Result[Any], count: int) -> list[RowAnswer] | None:
    """Give the rows' answers in their order, or `None` unless the answer is whole and has just those ids, once each.

    With an id too few or too many, the model may have miscounted, and then any answer could be its neighbour's.
    """
    if not (isinstance(result, Ok) and is_finished(result)):
        return None
    scanner = Scanner()
    scanner.feed(result.final.text)
    scanner.close()
    ids = ids_for(count)
    try:
        found, by_id = choose(scanner, lambda text: _members(text, set(ids)))
    except ParseError:
        return None
    return [RowAnswer(found.start + by_id[id].start, *by_id[id][1:]) for id in ids]


def _members(text: str, ids: set[str]) -> dict[str, RowAnswer]:
    """Read an object's members one by one, since a JSON parser would keep only the last of a repeated id."""
    members, at = {}, 1
    while key := _KEY.match(text, at):
        try:
            data, end = _decode(text, key.end())
        except (ValueError, RecursionError):
            break
        if key[1] in members or not (after := _AFTER_VALUE.match(text, end)):
            break
        members[key[1]], at = RowAnswer(key.end(), text[key.end() : end], data), after.end()
    if text[0] != "{" or text[at:].strip() != "}" or members.keys() != ids:
        raise ParseError("the answer does not have each row's id once")
    return members


def row_message(
    pack: AssistantMessage, answer: RowAnswer, is_text: bool, usage: Usage | None, first_usage: Usage | None
) -> AssistantMessage:
    """Make the response that a row would have had alone. With `is_text`, its answer is plain text, and not JSON."""
    if is_text and not isinstance(answer.data, str):
        raise ParseError("the answer is not text")
    text = well_formed(answer.data) if is_text else answer.text
    logprobs = pack.logprobs and pack.logprobs.part(pack.text, answer.start, answer.start + len(answer.text))
    if logprobs and is_text:  # Its tokens spell the text with JSON's escapes, so they count as one.
        logprobs = Logprobs.of(text, [text.encode()], [sum(logprobs.values)])
    return AssistantMessage(
        (Text(text),),
        model=pack.model,
        usage=usage,
        response_model=pack.response_model,
        time=pack.time,
        logprobs=logprobs,
        first_usage=first_usage,
    )
