"""A text in which quotes are looked up, whatever their case, spacing and style of quotation marks and dashes."""

import bisect
import functools
import itertools
import re
import unicodedata
from array import array

_ALIKE = str.maketrans(
    dict.fromkeys("'`\u2018\u2019\u201a\u201b\u2032\u02bc\u2039\u203a“”„‟«»「」", '"') | {"\u2212": "-", "\u0131": "i"}
)
_DASH_RUN = re.compile(r"-{2,}")
_NUMBER = re.compile(
    r"""(?=\d) (?:
        (?<![\d.,]) (?: \d{1,3} (?:,\d{3})+ (?:\.\d+)? | \d+ (?:\.\d{3})* ,\d+ | \d{1,3} (?:\.\d{3}){2,} )
        (?! \.?\d | ,\S )  # With another comma beside them, these are cells of a row.
        | (?<![\d.]) \d+ \.\d+ (?! \.?\d )  # With another point, it is a date or a version.
        | \d{2,}
    )""",
    re.VERBOSE,
)
_ZERO_CENTS = re.compile(r"[.,]00?$")

Span = tuple[int, int]


class Source:
    """`start` is where the text begins in the document that it is part of."""

    def __init__(self, text: str, start: int = 0) -> None:
        self.text = text
        self.start = start
        self._spans: dict[str, list[Span]] = {}

    @functools.cached_property
    def _index(self) -> "tuple[str, array[int]]":
        """The folded text, and where in it each character of the text begins."""
        pieces = _pieces(self.text)
        return "".join(pieces), array("q", itertools.accumulate(map(len, pieces), initial=0))

    @functools.cached_property
    def _splits_number(self) -> bytearray:
        """For each offset. A text that says 1,500 says neither 500 nor 1, but one that says 1,500.00 says 1,500."""
        splits = bytearray(len(self.text) + 1)
        for number in _NUMBER.finditer(self.text):
            splits[number.start() + 1 : number.end()] = b"\1" * (len(number[0]) - 1)
            if cents := _ZERO_CENTS.search(number[0]):
                splits[number.start() + cents.start()] = 0
        return splits

    def spans(self, key: str) -> list[Span]:
        """Where a `folded` quote stands, in order. If it stands as whole words anywhere, only those places count."""
        if key not in self._spans:
            self._spans[key] = self._search(key, whole_words=True) or self._search(key, whole_words=False)
        return self._spans[key]

    def _search(self, key: str, whole_words: bool) -> list[Span]:
        haystack, begins = self._index
        spans, at = [], 0
        while (at := haystack.find(key, at)) >= 0:
            start, end = bisect.bisect_right(begins, at) - 1, bisect.bisect_left(begins, at + len(key))
            is_aligned = begins[start] == at and begins[end] == at + len(key) and not self._is_accent(end)
            splits_word = whole_words and (self._splits_word(start) or self._splits_word(end))
            if is_aligned and not (splits_word or self._splits_number[start] or self._splits_number[end]):
                spans.append((start, end))
                at += len(key)
            else:
                at += 1
        return spans

    def _is_accent(self, at: int) -> bool:
        return "\u0300" <= self.text[at : at + 1] <= "\u036f"

    def _splits_word(self, at: int) -> bool:
        """Scripts with no case, such as Chinese, often have no spaces either, so a word may end anywhere."""
        sides = self.text[at - 1 : at + 1] if at else ""
        return len(sides) == 2 and all(each.isdigit() or each.lower() != each.upper() for each in sides)


def folded(text: str) -> str:
    return "".join(_pieces(text))


def _pieces(text: str) -> list[str]:
    pieces = list(map(_fold, text))
    for run in _DASH_RUN.finditer(text):  # "--" is a typed dash.
        pieces[run.start() + 1 : run.end()] = [""] * (len(run[0]) - 1)
    return pieces


@functools.lru_cache(1 << 14)
def _fold(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cf":  # Such as a soft hyphen, which nobody sees.
        return ""
    if category == "Pd":
        return "-"
    form = character if category == "No" else unicodedata.normalize("NFKD", character)  # 10² is not 102.
    return "".join(form.casefold().translate(_ALIKE).split())
