"""The one scanner that finds JSON in a model's text, as it arrives, in linear time.

It matches brackets and skips strings; whether a value is valid is for pydantic to say. So a broken value is skipped
whole, and nothing inside it is mistaken for an answer.
"""

import re
from dataclasses import dataclass
from io import SEEK_END, StringIO

# What follows a bracket tells JSON, even broken JSON, from prose such as "{name}" or "[see above]".
_IN_PROSE = re.compile(
    r"""(?P<value>\{\s{0,200}+(?:["'}/\s]|\w{1,64}+\s?:)|\[\s{0,200}+(?:["'\[\]{/\d\s-]|true|false|null))
    |(?P<think><(?:think(?:ing)?|thought)>)
    |(?P<think_end></(?:think(?:ing)?|thought)>)
    |(?P<undecided>(?:\{\s{0,200}+(?:\w{1,64}+\s?)?|\[\s{0,200}+[a-z]{0,4}|</?[a-z]{0,8})\Z)""",
    re.VERBOSE,
)
_IN_THINK = re.compile(r"(</(?:think(?:ing)?|thought)>)|</?[a-z]{0,8}\Z")
_REST_OF_STRING = r'(?:[^"\\]++|\\.)*+(")?'
_IN_STRING = re.compile(_REST_OF_STRING, re.DOTALL)
_IN_VALUE = re.compile(r'[\[\]{},)]|`|"' + _REST_OF_STRING, re.DOTALL)
_LINE_START = re.compile(r"\A\ufeff?\s*\Z|```\w*\s*\Z")
_LINE_MEMORY = 40


@dataclass(slots=True)
class Found:
    """A top-level array or object. `end` is `None` while it is open, and `is_cut` says that it never closed."""

    start: int
    starts_line: bool
    end: int | None = None
    is_cut: bool = False
    is_void: bool = False  # It turned out to be inside a think block.


Mark = tuple[str, int, int, Found]
"""A bracket or comma, its position, the depth (from 1) of the container that it belongs to, and the value."""


class Scanner:
    def __init__(self) -> None:
        self.found: list[Found] = []
        self.in_think = False
        self.answer_start = 0  # Where the last think block ended.
        self._text = StringIO()
        self._length = 0
        self._carry = ""
        self._line = ""
        self._depth = 0
        self._in_string = False

    def read(self, start: int, end: int | None = None) -> str:
        self._text.seek(start)
        text = self._text.read(-1 if end is None else end - start)
        self._text.seek(0, SEEK_END)
        return text

    def feed(self, delta: str) -> list[Mark]:
        """Scan more text. The result is the same wherever the text is split."""
        offset = self._length - len(self._carry)
        self._length += self._text.write(delta)
        text, self._carry = self._carry + delta, ""
        marks: list[Mark] = []
        at = 0
        while at < len(text):
            if self._depth:
                at = self._scan_value(text, at, offset, marks)
            elif self.in_think:
                at = self._scan_think(text, at, offset)
            else:
                at = self._scan_prose(text, at, offset)
                if self._depth:
                    marks.append((text[at - 1], offset + at - 1, 1, self.found[-1]))
        return marks

    def close(self) -> None:
        """Mark the end of the text, so that a value that is still open counts as cut."""
        if not self._depth and not self.in_think and self._carry[:1] in ("{", "[") and _LINE_START.search(self._line):
            self.found.append(Found(self._length - len(self._carry), True))
        if self.found and self.found[-1].end is None:
            self._end_value(self._length, is_cut=True)

    def _scan_prose(self, text: str, at: int, offset: int) -> int:
        match = _IN_PROSE.search(text, at)
        stop = match.start() if match else len(text)
        _, newline, tail = text[at:stop].rpartition("\n")
        self._line = (tail if newline else self._line + tail).lstrip()
        if len(self._line) > _LINE_MEMORY:
            self._line = "…" + self._line[-_LINE_MEMORY:]
        if match is None or match.lastgroup == "undecided":
            self._carry = text[stop:]
            return len(text)
        if match.lastgroup == "value":
            self.found.append(Found(offset + stop, bool(_LINE_START.search(self._line))))
            self._depth = 1
            return stop + 1
        if match.lastgroup == "think":
            self.in_think = True
        else:
            # Some templates put the opening tag in the prompt, so all before a lone closing tag was thinking.
            for found in self.found:
                found.is_void = True
            self.found = []
            self._end_think(offset + match.end())
        return match.end()

    def _scan_think(self, text: str, at: int, offset: int) -> int:
        match = _IN_THINK.search(text, at)
        if match and match[1]:
            self._end_think(offset + match.end())
            return match.end()
        self._carry = match[0] if match else ""
        return len(text)

    def _end_think(self, position: int) -> None:
        self.in_think, self.answer_start, self._line = False, position, ""

    def _scan_value(self, text: str, at: int, offset: int, marks: list[Mark]) -> int:
        if self._in_string and (rest := _IN_STRING.match(text, at)):
            if not rest[1]:
                return self._suspend_string(text, rest.end())
            self._in_string, at = False, rest.end()
        found = self.found[-1]
        for match in _IN_VALUE.finditer(text, at):
            start = match.start()
            token = text[start]
            if token == '"':
                if not match[1]:
                    return self._suspend_string(text, match.end())
            elif token == ",":
                marks.append((token, offset + start, self._depth, found))
            elif token in "[{":
                self._depth += 1
                marks.append((token, offset + start, self._depth, found))
            elif token in "]}":
                marks.append((token, offset + start, self._depth, found))
                self._depth -= 1
                if not self._depth:
                    self._end_value(offset + start + 1)
                    return start + 1
            elif token == "`" or (self._depth == 1 and not found.starts_line and self._is_interval(found)):
                self._end_value(offset + start, is_cut=token == "`")
                return start
        return len(text)

    def _is_interval(self, found: Found) -> bool:
        """Recognise prose such as "[0, 1)", which would otherwise swallow the answer after it."""
        return self.read(found.start, found.start + 1) == "["

    def _suspend_string(self, text: str, end: int) -> int:
        self._in_string, self._carry = True, text[end:]  # What is carried over is at most a backslash.
        return len(text)

    def _end_value(self, end: int, is_cut: bool = False) -> None:
        self.found[-1].end, self.found[-1].is_cut = end, is_cut
        self._depth, self._line = 0, "…"
