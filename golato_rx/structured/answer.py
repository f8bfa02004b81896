"""Choosing the one answer among the JSON values in a text. It never guesses."""

import contextlib
import re
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import ValidationError

from golato_rx.structured.output import Output
from golato_rx.structured.scanner import Found, Scanner
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import dumps, loads, without_half_pairs
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.schema import describe_faults

T = TypeVar("T")

_LEADING_THINK = re.compile(r"\s*<(think(?:ing)?)>.*?(?:(</\1>)\s*|\Z)", re.DOTALL)
_FENCED = re.compile(r"```(?:\w*[^\S\n]*\n)?(.*)```", re.DOTALL)
_WRAPPER = re.compile(r'\{\s*+"(?:[^"\\]|\\.)*+"\s*+:(.*)\}', re.DOTALL)
_FOOTNOTE = re.compile(r"\[[\d\s,]*\]")
_KEY = re.compile(r"""["'{,\s](\w{1,64}+)["']?\s?:""")
_UNFINISHED = {
    "length": "the answer was cut off at the output limit",
    "content_filter": "the provider filtered or refused the answer",
    "tool_calls": "the run ended on tool calls, before any answer",
    "pause": "the run ended on a pause, before the answer was finished",
}
UNCLOSED_THINK = "the answer was cut off inside a think block"


def read_answer(message: AssistantMessage, output: Output) -> Any:
    if message.stop_reason == "stop":
        return _read_text(message.text, output)
    if message.stop_reason == "tool_calls" and message.text.strip():  # The answer may stand beside the calls.
        with contextlib.suppress(ParseError):
            return _read_text(message.text, output)
    raise ParseError(_UNFINISHED.get(message.stop_reason, "the response was interrupted"))


def _read_text(text: str, output: Output) -> Any:
    if output.type is str:
        return _without_thinking(text)
    try:
        return validate(text.strip(), output)  # Native structured output needs no search.
    except ParseError:
        pass
    scanner = Scanner()
    scanner.feed(text)
    scanner.close()
    if output.is_wrapped and not output.is_list and not scanner.in_think:
        try:
            return _scalar(scanner.read(scanner.answer_start).strip(), output, may_be_a_word=not scanner.found)
        except ParseError:
            pass
    return choose(scanner, scanner.found, lambda raw: validate(raw, output))[1]


def validate(raw: str, output: Output) -> Any:
    if output.is_wrapped and (wrapper := _WRAPPER.fullmatch(raw)):
        try:
            if output.is_wrapper(loads(raw)):
                return validate_json(wrapper[1], output)
        except ValueError:
            pass
        except ParseError:
            with contextlib.suppress(ParseError):  # It may be no wrapper, but an object with one such field.
                return validate_json(raw, output)
            raise
    return validate_json(raw, output)


def validate_json(raw: str, output: Output) -> Any:
    try:
        if "NaN" in raw or "Infinity" in raw:
            loads(raw)  # Outside a string these are no JSON, though pydantic takes them.
        return output.adapter.validate_json(without_half_pairs(raw))
    except ValidationError as error:
        what = "not valid JSON" if error.errors(include_input=False)[0]["type"] == "json_invalid" else "invalid"
        raise ParseError(f"the answer is {what}: {describe_faults(error)}") from None
    except ValueError as error:
        raise ParseError(f"the answer is not valid JSON: {error}") from None


def choose(scanner: Scanner, found: list[Found], read: Callable[[str], T]) -> tuple[Found, T]:
    """The one value that `read` accepts, or a `ParseError` that says why there is none."""
    if scanner.in_think:
        raise ParseError(UNCLOSED_THINK)
    raws = [(each, scanner.read(each.start, each.end)) for each in found]
    if any(each.starts_line for each in found):
        raws = [(each, raw) for each, raw in raws if each.starts_line or not _FOOTNOTE.fullmatch(raw)]
    if not raws:
        raise ParseError("the answer holds no JSON of the type asked for")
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
        if other[0] != answer[0] or _FOOTNOTE.fullmatch(other):
            return False
        return not keys or not keys.isdisjoint(_KEY.findall(other))

    return alike


def _without_thinking(text: str) -> str:
    think = _LEADING_THINK.match(text)
    if think and not think[2]:
        raise ParseError(UNCLOSED_THINK)
    return text[think.end() :] if think else text


def _scalar(text: str, output: Output, may_be_a_word: bool) -> Any:
    """A number, a label or the like that is the whole answer, with or without a fence or quotes."""
    fenced = _FENCED.fullmatch(text)
    text = fenced[1].strip() if fenced else text
    try:
        return validate(text, output)
    except ParseError:
        if not (may_be_a_word and output.is_label):
            raise
        return validate_json(dumps(text).decode(), output)
