"""How likely the model found each token of its answer."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from zlib import crc32

from golato_rx.values.short_repr import ShortRepr

_LOWEST = -9999.0  # OpenAI's value for a token that is very unlikely. JSON has no infinity.


@dataclass(frozen=True, slots=True, repr=False)
class Logprobs(ShortRepr):
    """The natural logarithm of the probability of each token of a text. `gx.confidence` reads them for you.

    `ends` says where each token ends in the text's UTF-8 bytes. The tokens' own text is not kept, so that nothing
    that a flow removes from an answer survives here. `checksum` tells whether a text is still the one that they spell.
    """

    values: tuple[float, ...]
    ends: tuple[int, ...]
    checksum: int

    @staticmethod
    def of(text: str, tokens: Sequence[bytes], values: Sequence[float]) -> Logprobs | None:
        """Find `text` in the tokens, and pass over those around it. It gives `None` if they do not spell it."""
        data, bounds = _utf8(text), [0, *accumulate(map(len, tokens))]
        start = _find(data, b"".join(tokens), bounds) if data else -1
        if start < 0 or math.isnan(sum(values)):
            return None
        return _clipped(values, bounds[1:], start, data)

    def fits(self, text: str) -> bool:
        """Tell whether these are the tokens of `text`. They are not once it has been edited."""
        return crc32(_utf8(text)) == self.checksum

    def tokens(self, text: str) -> list[tuple[bytes, float]]:
        """List each token of `text` with its logarithm, or none if they do not fit it. A character can span tokens."""
        data = _utf8(text)
        pieces = [data[start:end] for start, end in pairwise((0, *self.ends))]
        return list(zip(pieces, self.values, strict=True)) if self.fits(text) else []

    def part(self, text: str, start: int, end: int) -> Logprobs | None:
        """Give the probabilities of `text[start:end]` as a text of its own."""
        if not (self.fits(text) and (data := _utf8(text[start:end]))):
            return None
        return _clipped(self.values, self.ends, len(_utf8(text[:start])), data)

    def probability(self, start: int, end: int) -> float:
        """Multiply the probabilities of the tokens that overlap these bytes of the text."""
        return math.exp(sum(self.values[_overlapping(self.ends, start, end)]))


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _find(data: bytes, spelled: bytes, bounds: list[int]) -> int:
    """Find the last `data`, since thinking can hold a draft of it. One inside a marker such as `<end>` comes second."""
    at = last = spelled.rfind(data)
    while at > 0 and bounds[bisect_left(bounds, end := at + len(data))] != end and spelled[end : end + 1].strip():
        at = spelled.rfind(data, 0, at)
    return last if at < 0 else at


def _overlapping(ends: Sequence[int], start: int, end: int) -> slice:
    return slice(bisect_right(ends, start), bisect_left(ends, end) + 1)


def _clipped(values: Sequence[float], ends: Sequence[int], start: int, data: bytes) -> Logprobs:
    """Keep the tokens that overlap `data`, which begins at the byte `start`."""
    kept = _overlapping(ends, start, start + len(data))
    values, ends = values[kept], ends[kept]
    if min(values) < _LOWEST or max(values) > 0:
        values = [min(max(each, _LOWEST), 0) for each in values]
    inner = [each - start for each in ends[:-1]] if start else ends[:-1]
    return Logprobs(tuple(map(float, values)), (*inner, len(data)), crc32(data))
