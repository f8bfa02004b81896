"""What stands around an answer and is no part of it: thinking, the brackets of prose, and tool calls as text."""

import re

from golato_rx.structured.scanner import Found, Scanner
from golato_rx.tools.leaks import CALL_MARK, names_called
from golato_rx.values.errors import ParseError

UNCLOSED_THINK = "the answer was cut off inside a think block"
LEAKED_CALL = "the answer is a tool call written as text, which is never run"

NUMBERS = re.compile(r"\[[\d\s,;\u2013-]*\]")
_MARK = re.compile(r"\[\s*\d*\s*\]|\{\s*\}")
_CITATIONS = re.compile(r"\[\d{1,3}(?:\s*[,;\u2013-]\s*\d{1,3})+\]")
_INTRODUCTION = re.compile(r"(?:(?P<colon>:)|[=`]|\w>|\b(?:is|are|was|were|be|so|thus|hence))[\s*]*\Z", re.IGNORECASE)
_CITING = re.compile(r"\b(?:sources?|references?|refs?|see|cf|cit\w+|(?:foot)?notes?)\b[^.!?]*\Z", re.IGNORECASE)
_WORDS_FOLLOW = re.compile(r"""[:.]?[ \t]*[\w(\["“*]*?[\w(\[]""")
_NEARBY = 80

_CODE = r"```.*?(?:```|\Z)|`[^`\n]*`"
_GAP = r"(?:\s*\n|\s*)"  # It leaves the first line of the answer its indentation.
_LEADING_THINK = re.compile(rf"\s*<(think(?:ing)?|thought)>.*?(?:(</\1>){_GAP}|\Z)", re.DOTALL)
_THINK_TAG = re.compile(rf"<(?<!`<)(/?)(?:think(?:ing)?|thought)>{_GAP}")
_CALL_OUTSIDE_CODE = re.compile(rf"({CALL_MARK})|{_CODE}", re.DOTALL)
_CALL_EDGE = re.compile(rf"(?<!`)({CALL_MARK})|</(?:\w+:)?(?:tool_\w+|function\w*|invoke|TOOLCALL)>|_end\|>|end\uff5c>")


def text_answer(text: str) -> str:
    """Give the answer to a prompt that asks for `str`, which is the text without its thinking."""
    if think := _LEADING_THINK.match(text):
        if not think[2]:
            raise ParseError(UNCLOSED_THINK)
        text = text[think.end() :]
    elif (tag := _THINK_TAG.search(text)) and tag[1] and text.count("```", 0, tag.start()) % 2 == 0:
        text = text[tag.end() :]  # Some templates put the opening tag in the prompt.
    if not text.strip():
        raise ParseError("the answer is empty")
    if holds_call(text):
        raise ParseError(LEAKED_CALL)
    return text


def holds_call(text: str) -> bool:
    """Whether the text ends in a call in a model's own markup."""
    if not ("<" in text or "[TOOL_" in text or "```tool_" in text or "to=" in text):
        return False  # This test is thirty times as fast as the search below.
    mark = next((each for each in _CALL_OUTSIDE_CODE.finditer(text) if each[1]), None)
    return bool(mark and names_called(text[mark.start() :]))


def candidates(scanner: Scanner) -> list[Found]:
    """Give the values of a closed scanner that may be the answer."""
    kept: list[Found] = []
    in_call, position = False, scanner.answer_start
    for found in scanner.found:
        for edge in _CALL_EDGE.finditer(scanner.read(position, max(position, found.start))):
            in_call = bool(edge[1])
        position = found.end or position
        if not in_call and (found.is_cut or not _is_prose(scanner, found)):
            kept.append(found)
    if not any(each.starts_line for each in kept):
        return kept
    return [each for each in kept if each.starts_line or not NUMBERS.fullmatch(scanner.read(each.start, each.end))]


def _is_prose(scanner: Scanner, found: Found) -> bool:
    """Whether the brackets are a footnote, a checkbox, a link or an index."""
    assert found.end is not None
    raw, after = scanner.read(found.start, found.end), scanner.read(found.end, found.end + _NEARBY)
    before = scanner.read(max(found.start - _NEARBY, 0), found.start).rpartition("\n")[2]
    if raw[0] == "[" and (
        after.startswith("(") or (not found.starts_line and re.search(r"[\w\]]\Z", before, re.ASCII))
    ):
        return True
    is_single = bool(_MARK.fullmatch(raw))
    if not (is_single or _CITATIONS.fullmatch(raw)):
        return False
    words_follow = is_single and bool(_WORDS_FOLLOW.match(after))
    if found.starts_line or not before.strip("* "):
        return words_follow
    introduction = _INTRODUCTION.search(before)
    return not introduction or bool(_CITING.search(before)) or (words_follow and bool(introduction["colon"]))
