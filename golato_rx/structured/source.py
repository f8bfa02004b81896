"""Looking a quote up in a text."""

import bisect
import functools
import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from golato_rx.formats.document import Document
from golato_rx.structured.boundaries import Boundaries, Span
from golato_rx.structured.folding import folded, folded_characters

__all__ = ["Source", "SourceIndex", "folded"]

_LEAD = 10  # A quote's first characters, by which the places to try are found.
_DIGITS = re.compile(r"\d+")


class Source(NamedTuple):
    """A text that an answer may quote. Only the spans `within` count, if given. `shift` is added to each offset."""

    document: Document
    within: tuple[Span, ...] | None = None
    shift: int = 0


class SourceIndex:
    """Finds quotes in one source, and remembers where they were."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._spans: dict[str, list[Span]] = {}
        self._by_numbers: dict[str, dict[tuple[str, ...], list[Span]]] = {}

    @functools.cached_property
    def _passages(self) -> "list[_Passage]":
        document, within, _ = self.source
        return [_Passage(document, *span) for span in ([(0, len(document.text))] if within is None else within)]

    def spans(self, key: str) -> list[Span]:
        """Give the places of a `folded` quote in the document, in order. If some are better, only those count."""
        if key not in self._spans:
            matches = [match for passage in self._passages for match in passage.matches(key)]
            best = min((match.flaws for match in matches), default=0)
            kept = [match for match in matches if match.flaws == best]
            self._spans[key] = [match.span for match in sorted(kept, key=lambda match: match.is_in_margin)]
        return self._spans[key]

    def closest_spans(self, key: str, written: str) -> list[Span]:
        """Give those `spans` whose numbers are as `written`, if any are. Folding makes "25" of the cells "2 5" too."""
        if key not in self._by_numbers:
            groups = self._by_numbers[key] = defaultdict(list)
            for start, end in self.spans(key):
                groups[tuple(_DIGITS.findall(self.source.document.text, start, end))].append((start, end))
        return self._by_numbers[key].get(tuple(_DIGITS.findall(written))) or self.spans(key)


class _Match(NamedTuple):
    span: Span
    flaws: int  # 1 if it parts a letter from a digit, and 2 if it had to be widened.
    is_in_margin: bool  # A name that stands in each page's header is first meant where the body has it.


class _Passage:
    """One stretch of a document. The search runs on its folded text, and `_begins` maps offsets into that."""

    def __init__(self, document: Document, start: int, end: int) -> None:
        self._start = start
        self._margins = [(first - start, last - start) for first, last in document.margins_in(start, end)]
        text = document.text[start:end]
        pieces = folded_characters(text)
        self._folded = "".join(pieces)
        self._begins = begins = array("q", itertools.accumulate(map(len, pieces), initial=0))
        self._boundaries = Boundaries(text, self._margins)
        self._skips: dict[int, list[int]] = {}  # From where something optional begins to where it ends.
        for first, last in self._boundaries.optional():
            if begins[first] < begins[last]:
                self._skips.setdefault(begins[first], []).append(begins[last])
        self._skip_starts = sorted(self._skips)

    def matches(self, key: str) -> Iterator[_Match]:
        begins, boundaries, taken = self._begins, self._boundaries, 0
        for at in self._starts(key):
            if at < taken or (stop := self._end_of(key, at)) is None:
                continue
            start, end = bisect.bisect_right(begins, at) - 1, bisect.bisect_left(begins, stop)
            if begins[start] == at and begins[end] == stop and boundaries.allows(start) and boundaries.allows(end):
                taken, span = stop, boundaries.around_spaced_numbers((start, end))
                flaws = (
                    2 if span != (start, end) else int(not (boundaries.is_clear(start) and boundaries.is_clear(end)))
                )
                last = bisect.bisect_right(self._margins, start, key=lambda margin: margin[0]) - 1
                is_in_margin = last >= 0 and end <= self._margins[last][1]
                yield _Match((self._start + span[0], self._start + span[1]), flaws, is_in_margin)

    def _starts(self, key: str) -> list[int]:
        """Give where the quote may begin: at its lead, or at a shorter start of it that something optional follows."""
        lead, starts, at = key[:_LEAD] if self._skips else key, set(), -1
        while (at := self._folded.find(lead, at + 1)) >= 0:
            starts.add(at)
        for length in range(1, min(len(key), _LEAD)) if self._skips else ():
            starts.update(self._before_skips.get(key[:length], ()))
        return sorted(starts)

    @functools.cached_property
    def _before_skips(self) -> dict[str, list[int]]:
        starts = defaultdict(list)
        for skip in self._skip_starts:
            for at in range(max(skip - _LEAD + 1, 0), skip):
                starts[self._folded[at:skip]].append(at)
        return starts

    def _end_of(self, key: str, start: int) -> int | None:
        """Match the quote from `start`, and at each optional stretch try both keeping it and leaving it out."""
        text, untried, tried = self._folded, [(start, 0)], set()
        while untried:
            at, done = state = untried.pop()
            if state in tried:
                continue
            tried.add(state)
            if done:
                untried += [(after, done) for after in self._skips.get(at, ())]
            following = bisect.bisect_right(self._skip_starts, at)
            room = self._skip_starts[following] - at if following < len(self._skip_starts) else len(key)
            if text.startswith(piece := key[done : done + room], at):
                if done + len(piece) == len(key):
                    return at + len(piece)
                untried.append((at + room, done + room))
        return None
