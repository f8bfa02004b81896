"""The elements of an answer's list, each as soon as it closes."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from golato_rx.structured.answer import choose
from golato_rx.structured.checker import Checker, as_json
from golato_rx.structured.impostors import is_schema_or_call
from golato_rx.structured.prose import UNCLOSED_THINK, candidates
from golato_rx.structured.scanner import Found, Mark, Scanner
from golato_rx.values.errors import ParseError
from golato_rx.values.jsontext import loads
from golato_rx.values.records import Record, Rejected, Retracted

Item = Record[Any] | Rejected | Retracted

_KEY = re.compile(r'\s*("(?:[^"\\]|\\.)*+")\s*:\s*')


class Elements:
    """Streams the first list that counts. If the text turns out to hold others, `close` settles it as `parse` would."""

    def __init__(self, element: Checker, at: str | None) -> None:
        self._element = element
        self._at = at
        self._scanner = Scanner()
        self._owner: Found | None = None  # The top-level value that holds the list.
        self._depth = 0  # The depth of the list while it is open, or else 0.
        self._cursor = 0  # Where the next element, or the next top-level field, starts.
        self._index = 0
        self._is_taken = False  # The element at the cursor has been emitted, and its comma has not come yet.
        self._all_valid = True
        self._quoted: Counter[str] = Counter()

    def feed(self, delta: str) -> Iterator[Item]:
        scanner = self._scanner
        marks = scanner.feed(delta)
        if self._owner and self._owner.is_void:
            yield Retracted()
            self._owner, self._depth, self._index, self._is_taken, self._all_valid = None, 0, 0, False, True
            self._quoted.clear()
        for mark in marks:
            if self._owner is None:
                self._look_for_list(mark)
            elif self._depth and mark[3] is self._owner and (item := self._within_list(mark)):
                yield item

    def _look_for_list(self, mark: Mark) -> None:
        token, position, depth, found = mark
        if found.is_void or not found.starts_line:
            return
        if token == "[" and (self._at is None or depth == 1 or (depth == 2 and self._key_before(position) == self._at)):
            self._owner, self._depth, self._cursor = found, depth, position + 1
        elif depth == 1:
            self._cursor = position + 1

    def _key_before(self, position: int) -> object:
        key = _KEY.fullmatch(self._scanner.read(self._cursor, position))
        self._cursor = position
        try:
            return key and loads(key[1])
        except ValueError:
            return None

    def _within_list(self, mark: Mark) -> Record[Any] | Rejected | None:
        token, position, depth, _ = mark
        if depth == self._depth + 1 and token in "]}":  # An object or a list is whole without waiting for a comma.
            raw, self._cursor = self._scanner.read(self._cursor, position + 1), position + 1
            lacks_comma, self._is_taken = self._is_taken, True
            return self._reject(raw, "no comma comes before this element") if lacks_comma else self._take(raw)
        if depth != self._depth:
            return None
        raw, self._cursor = self._scanner.read(self._cursor, position).strip(), position + 1
        was_taken, self._is_taken = self._is_taken, False
        if token != ",":
            self._depth = 0
        if token == "}":
            return self._reject(raw, "the list is closed by a brace")
        if was_taken:
            return self._reject(raw, "this is no element") if raw else None
        return None if token == "]" and not raw else self._take(raw)

    def _take(self, raw: str) -> Record[Any] | Rejected:
        try:
            value = self._element.value(as_json(raw), self._quoted).value
        except ParseError as error:
            return self._reject(raw, error)
        self._index += 1
        return Record(self._index - 1, value)

    def _reject(self, raw: str, why: str | ParseError) -> Rejected:
        self._index += 1
        self._all_valid = False
        return Rejected(self._index - 1, raw.strip(), ParseError(why) if isinstance(why, str) else why)

    def cut(self) -> Iterator[Item]:
        """Yield the rejection that ends a list which never closed."""
        if self._owner and self._depth:
            self._depth = 0
            raw = self._scanner.read(self._cursor, self._owner.end)
            yield self._reject(raw, "the answer was cut off before its list closed")

    def close(self) -> Iterator[Item]:
        scanner = self._scanner
        scanner.close()
        yield from self.cut()
        if (owner := self._owner) is None:
            field = "list" if self._at is None else f"list named {self._at!r}"
            raise ParseError(UNCLOSED_THINK if scanner.in_think else f"the answer holds no {field} that starts a line")
        is_candidate = any(each is owner for each in candidates(scanner)) and not self._is_in_impostor(owner)
        yield from self._check_frame(owner)
        if is_candidate and len(scanner.found) == 1 and not scanner.in_think:
            return
        try:
            found, values = choose(scanner, self._read_whole)
        except ParseError:
            if is_candidate and not self._all_valid:
                return  # The rejections already say that this is no whole answer.
            yield Retracted()
            raise
        is_shown = is_candidate and self._all_valid and values == self._read_whole(scanner.read(owner.start, owner.end))
        if not is_shown and (found.starts_line or not is_candidate):
            yield Retracted()
            yield from (Record(index, value) for index, value in enumerate(values))

    def _is_in_impostor(self, owner: Found) -> bool:
        """Whether the list is no answer, but a part of an echoed schema, of a tool call or of one lone element."""
        if self._at is not None or self._scanner.read(owner.start, owner.start + 1) != "{":
            return False
        try:
            data = as_json(self._scanner.read(owner.start, owner.end)).data
        except ParseError:
            return False
        is_element = any(data.keys() <= each.fields.keys() for each in self._element.output.shape.options)
        return is_schema_or_call(data) or (is_element and len(data) > 1 and not self._index)

    def _check_frame(self, owner: Found) -> Iterator[Item]:
        """Reject a whole list if the object around it is cut or broken."""
        if self._all_valid and self._scanner.read(owner.start, owner.start + 1) == "{":
            try:
                as_json(self._scanner.read(owner.start, owner.end))
            except ParseError as error:
                rest = self._scanner.read(self._cursor, owner.end)
                yield self._reject(rest, f"the object around the list is cut off or broken: {error}")

    def _read_whole(self, raw: str) -> list[Any]:
        other = Elements(self._element, self._at)
        items = [*other.feed(raw), *other.cut()]
        if other._owner and other._is_in_impostor(other._owner):
            raise ParseError("the answer is a schema, a tool call or one element, and not the list asked for")
        if other._owner is None or any(other._check_frame(other._owner)) or not other._all_valid:
            raise ParseError("the answer holds a list that is invalid or was cut off")
        return [item.value for item in items if isinstance(item, Record)]
