"""The findings of overlapping chunks as one sequence, in the document's order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from golato_rx.extraction.documents.chunks import Chunk
from golato_rx.formats.document import Document
from golato_rx.structured.quote import Quote, quotes_in
from golato_rx.structured.source import Source, SourceIndex, folded
from golato_rx.values.plain import plain
from golato_rx.values.records import Record, Rejected

Item = Record[Any] | Rejected

_QUOTE_KEYS = {each.name for each in fields(Quote)}


@dataclass(slots=True, eq=False)
class _Finding:
    """An item with its place. `spans` are those of its quotes, in order, and it has none if it has no quote."""

    item: Item
    spans: tuple[tuple[int, int], ...]
    start: int
    end: int
    is_at_edge: bool  # The chunk may have shown only a part of it.

    def is_part_of(self, others: "list[_Finding]") -> bool:
        return self.is_at_edge and any(
            each.start <= self.start and self.end <= each.end and each.end - each.start > self.end - self.start
            for each in others
        )

    def differs_only_in_length(self, other: "_Finding") -> bool:
        """Whether both quote the same places at different lengths, and agree in all else."""
        if not self.spans or len(self.spans) != len(other.spans):
            return False
        for (start, end), (other_start, other_end) in zip(self.spans, other.spans, strict=True):
            if 2 * (min(end, other_end) - max(start, other_start)) <= min(end - start, other_end - other_start):
                return False
        return _without_quotes(plain(_value_of(self), str)) == _without_quotes(plain(_value_of(other), str))


class Merger:
    """Takes each chunk's findings, and holds one back until no later chunk can have one that comes before it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._held: list[_Finding] = []
        self._recent: list[_Finding] = []  # The findings that reach into the next chunk, held or not.
        self._unquoted: list[object] = []  # The values with no quote in the last chunk, which ended at `_last_end`.
        self._last_end = 0
        self._count = 0

    def add(self, chunk: Chunk, items: Iterable[Item]) -> None:
        found = self._without_unquoted_repeats(chunk, self._placed(chunk, items))
        unseen, unmatched = self._unseen(found)
        new = [each for each in self._without_other_lengths(unseen, unmatched) if not each.is_part_of(self._recent)]
        seen_again = {each.spans for each in found}
        self._held = [each for each in self._held if each.spans in seen_again or not each.is_part_of(new)] + new
        self._recent += [each for each in new if each.spans]

    def take_before(self, position: int) -> list[Item]:
        """Remove and give the findings that start before `position`, which is where the next chunk starts."""
        ready = sorted((each for each in self._held if each.start < position), key=lambda each: each.start)
        self._held = [each for each in self._held if each.start >= position]
        self._recent = [each for each in self._recent if each.end > position]
        self._count += len(ready)
        return [replace(each.item, index=index) for index, each in enumerate(ready, self._count - len(ready))]

    def _placed(self, chunk: Chunk, items: Iterable[Item]) -> list[_Finding]:
        edges = self._edges_of(chunk)
        found, start = [], chunk.start
        for item in items:
            quotes = quotes_in(item.value) if isinstance(item, Record) else ()
            spans = tuple(sorted((quote.start, quote.end) for quote in quotes))
            start = spans[0][0] if spans else start  # With no quote, it follows what the model wrote before it.
            end = max((end for _, end in spans), default=start)
            found.append(_Finding(item, spans, start, end, bool(spans) and not edges.isdisjoint((start, end))))
        return found

    def _edges_of(self, chunk: Chunk) -> set[int]:
        """Give where a chunk's words begin and end, with and without a header or a footer that stands there."""
        text = body = self._document.text[chunk.start : chunk.end]
        for start, end in self._document.margins_in(*chunk):
            body = body[: start - chunk.start] + " " * (end - start) + body[end - chunk.start :]
        edges = {
            at for each in (text, body) for at in (chunk.end - len(each.lstrip()), chunk.start + len(each.rstrip()))
        }
        return edges - {0, len(self._document.text)}

    def _without_other_lengths(self, found: list[_Finding], earlier: list[_Finding]) -> list[_Finding]:
        """Drop each finding that an earlier chunk quoted at another length. The longer wins, if both are still held."""
        kept = []
        for each in found:
            twin = next((other for other in earlier if each.differs_only_in_length(other)), None)
            if twin is None:
                kept.append(each)
                continue
            earlier.remove(twin)
            if twin in self._held and each.end - each.start > twin.end - twin.start:
                self._held.remove(twin)
                self._recent.remove(twin)
                kept.append(each)
        return kept

    def _without_unquoted_repeats(self, chunk: Chunk, found: list[_Finding]) -> list[_Finding]:
        """Drop a finding with no quote that equals an earlier one, as often as its words stand in the overlap."""
        earlier, shared = self._unquoted, self._last_end
        self._unquoted, self._last_end = [], chunk.end
        source = SourceIndex(Source(self._document, (chunk,)))
        kept: list[_Finding] = []
        repeats: list[object] = []
        for each in found:
            if not each.spans and isinstance(each.item, Record):
                self._unquoted.append(value := each.item.value)
                if value in earlier and repeats.count(value) < _times_before(shared, value, source):
                    earlier.remove(value)
                    repeats.append(value)
                    continue
            kept.append(each)
        return kept

    def _unseen(self, found: list[_Finding]) -> tuple[list[_Finding], list[_Finding]]:
        """Pair findings with earlier ones that have their spans, equal ones first. Give what is left of each kind."""
        earlier: defaultdict[object, list[_Finding]] = defaultdict(list)
        for each in self._recent:
            earlier[each.spans].append(each)
        unequal = []
        for each in found:
            twin = next((other for other in earlier[each.spans] if _value_of(other) == _value_of(each)), None)
            unequal.append(each) if twin is None else earlier[each.spans].remove(twin)
        unseen = []
        for each in unequal:
            earlier[each.spans].pop() if earlier[each.spans] else unseen.append(each)
        return unseen, [each for rest in earlier.values() for each in rest]


def _value_of(finding: _Finding) -> object:
    return finding.item.value if isinstance(finding.item, Record) else finding.item


def _without_quotes(data: object) -> object:
    if isinstance(data, dict):
        return None if data.keys() == _QUOTE_KEYS else {name: _without_quotes(each) for name, each in data.items()}
    return [*map(_without_quotes, data)] if isinstance(data, list) else data


def _times_before(end: int, value: object, source: SourceIndex) -> int:
    """Count how often all of the value's texts and numbers that the source holds stand before `end`."""
    places = (source.spans(key) for each in _scalars(plain(value, str)) if (key := folded(each)))
    return min((sum(stop <= end for _, stop in spans) for spans in places if spans), default=0)


def _scalars(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _scalars(each)
    elif type(data) in (str, int, float):
        yield str(data).removesuffix(".0")
