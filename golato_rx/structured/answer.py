"""Choosing the one answer among the JSON values in a text. It never guesses."""

import contextlib
import re
from collections.abc import Callable
from typing import Any, TypeVar

from golato_rx.structured.checker import Checked, Checker, WrittenValue, as_json
from golato_rx.structured.prose import LEAKED_CALL, NUMBERS, UNCLOSED_THINK, candidates, holds_call, text_answer
from golato_rx.structured.scanner import Found, Scanner
from golato_rx.tools.shape import Shape
from golato_rx.tools.tidy import words_meant
from golato_rx.tools.untidy import spellings
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import dumps
from golato_rx.values.messages import AssistantMessage

T = TypeVar("T")

_FENCED = re.compile(r"```(?:\w*[^\S\n]*\n)?(.*)```", re.DOTALL)
_KEY = re.compile(r"""["'{,\s](\w{1,64}+)["']?\s?:""")
_UNFINISHED = {
    "length": "the answer was cut off at the output limit",
    "content_filter": "the provider filtered or refused the answer",
    "tool_calls": "the run ended on tool calls, before any answer",
    "pause": "the run ended on a pause, before the answer was finished",
}
_LEAD_IN = re.compile(r"(?:\*\*)?(?:the )?(?:final )?(?:answer|label)(?: is:?|:|\*\*:)(?:\*\*)?\s", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(?:[\[{"\d-]|true|false|null)')
_NO_JSON = "the answer holds no JSON of the type asked for"
_LABELS_SHOWN = 30


def read_answer(message: AssistantMessage, checker: Checker) -> Any:
    if message.stop_reason == "stop":
        return read_text(message.text, checker).value
    if message.stop_reason == "tool_calls":  # The answer may stand beside the calls.
        with contextlib.suppress(ParseError):
            return read_text(message.text, checker).value
    raise ParseError(_UNFINISHED.get(message.stop_reason, "the response was interrupted"))


def read_text(text: str, checker: Checker) -> Checked:
    output = checker.output
    if output.type is str:
        return Checked(answer := text_answer(text), answer)
    if (whole := _as_one_value(text)) and isinstance(whole.data, dict | list):
        return checker.answer(whole)  # Native structured output needs no search.
    scanner = Scanner()
    scanner.feed(text)
    scanner.close()
    bare = text.strip() if whole else _unfenced(scanner.read(scanner.answer_start))
    if whole or not (scanner.in_think or (scanner.found and not output.is_wrapped)):
        if not bare:
            raise ParseError("the answer is empty, and holds no JSON")
        try:
            return _read_bare(bare, checker)
        except ParseError:
            if whole or not (scanner.found or holds_call(text)):
                raise
    return choose(scanner, lambda raw: checker.answer(as_json(raw)))[1]


def _as_one_value(text: str) -> WrittenValue | None:
    try:
        return as_json(text.strip()) if _JSON_START.match(text) else None
    except ParseError:
        return None


def _unfenced(text: str) -> str:
    text = text.removeprefix("\ufeff").strip()
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text


def _read_bare(text: str, checker: Checker) -> Checked:
    """Read a number, a label or the like that is the whole answer."""
    shape = checker.output.shape
    fault = None
    if (written := _as_one_value(text)) and not isinstance(written.data, dict | list):
        try:
            return checker.value(written)
        except ParseError as error:
            fault = error
    meant = [] if fault and text[0] == '"' else _words(text, checker)
    if len(meant) > 1:
        raise ParseError(f"the answer is ambiguous: it can be read as {' or '.join(sorted(map(repr, meant)))}")
    if not meant:
        raise fault or ParseError(_what_was_wanted(shape))
    return checker.value(WrittenValue(dumps(meant[0]).decode(), meant[0]))


def _words(text: str, checker: Checker) -> list[Any]:
    shape = checker.output.shape
    if str not in shape.free_types:
        lead_in = _LEAD_IN.match(text)
        return words_meant(text, shape) or (words_meant(text[lead_in.end() :], shape) if lead_in else [])
    # Where any text will do, a refusal would pass for the answer. A date or an address can be told from one.
    is_told = not checker.output.check_data and all(each.has_format for each in shape.options if str in each.types)
    word = list(spellings(text))[-1]
    return [word] if is_told and len(word.split()) == 1 else []


def _what_was_wanted(shape: Shape) -> str:
    labels = [each for option in shape.options for each in option.labels] + [True, False] * (bool in shape.free_types)
    if labels and shape.free_types <= {bool, type(None)}:
        more = ", or another of its labels" if len(labels) > _LABELS_SHOWN else ""
        return f"the answer must be just one of {dumps(labels[:_LABELS_SHOWN]).decode()}{more}"
    return f"{_NO_JSON}, and is not just a number" if int in shape.free_types else _NO_JSON


def choose(scanner: Scanner, read: Callable[[str], T]) -> tuple[Found, T]:
    """Give the one value that `read` accepts, or raise a `ParseError` that says why there is none."""
    if scanner.in_think:
        raise ParseError(UNCLOSED_THINK)
    raws = [(each, scanner.read(each.start, each.end)) for each in candidates(scanner)]
    if not raws:
        raise ParseError(LEAKED_CALL if holds_call(scanner.read(scanner.answer_start)) else _NO_JSON)
    if raws[-1][0].is_cut:
        raise ParseError("the answer was cut off before its JSON closed")

    chosen: tuple[Found, T] | None = None
    is_rival: Callable[[str], bool] = lambda raw: False  # noqa: E731
    fault, fault_length = ParseError(), -1
    for each, raw in raws:
        try:
            value = read(raw)
        except ParseError as error:
            if is_rival(raw):
                raise  # What came before was an example or a draft, and this was meant as the answer.
            if len(raw) >= fault_length:
                fault, fault_length = error, len(raw)
            continue
        if chosen is None:
            chosen, is_rival = (each, value), _looks_like(raw)
        elif value != chosen[1]:
            raise ParseError("the answer is ambiguous: it holds two different valid values")
    if chosen is None:
        raise fault
    return chosen


def _looks_like(answer: str) -> Callable[[str], bool]:
    keys = set(_KEY.findall(answer))

    def alike(other: str) -> bool:
        if other[0] != answer[0] or NUMBERS.fullmatch(other):
            return False
        return not keys or not keys.isdisjoint(_KEY.findall(other))

    return alike
