"""Where in a text a quote may start and end, and what it may leave out."""

import functools
import re
import unicodedata
from collections.abc import Sequence

Span = tuple[int, int]

_NUMBER = re.compile(
    r"""(?=[\d.]) (?:
        (?<![\d.,]) (?: \d{1,3} (?:,\d{2})* (?:,\d{3})+ (?:\.\d+)? | \d+ (?:\.\d{3})* ,\d+ | \d{1,3} (?:\.\d{3}){2,} )
        (?! \.?\d | ,\S )  # With another comma beside them, these are cells of a row.
        | (?<!\d) \d{1,3} (?: [\u00a0\u202f\u2009\u2007'\u2019\u02bc\u066c\uff0c_] \d{3} )+ (?: [.,\u066b]\d+ )? (?!\d)
        | (?<![\d.]) \d+ (?:\.\d+)? [eE][-+\u2212]?\d{1,3} (?!\w)
        | (?<![\d.]) \d+ [.\u066b\uff0e\u00b7] \d+ (?! \.?\d )  # With another point, it is a date or a version.
        | (?<![\w.)\]]) \.\d+ (?! \.?\d )
        | \d+ [\u00bc-\u00be\u2150-\u215e]
        | \d{2,}
    )""",
    re.VERBOSE,
)
_FRACTION = re.compile(r"(?<![\d/])\d{1,2}[/\u2044]\d{1,2}(?![\d/])")
_SPACED_NUMBER = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)")
_ZERO_CENTS = re.compile(r"[.,]00?$")
_CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20c0]"
# After a word or a number, as in "10-50" or "B-52", a dash is no sign.
_SIGN = re.compile(
    rf"(?:\u2212|(?<![^\W_])(?<![-%°)\]])(?<!\d{_CURRENCY})[-+±\u2010-\u2013\uff0d])"
    rf"[*_]{{0,3}}(?:[A-Z]{{0,2}}{_CURRENCY}\s?)?\.?(?=\d)"
)
_LINE_END_HYPHEN = re.compile(r"([-\u00ad\u2010])(?:(?<=[^\W\d_].)|(?<=[^\W\d_] .))[^\S\n]*\n\s*")
_EMPHASIS = re.compile(r"\*+|_+|~~|`+")
_SPACES = re.compile(r"\s*")
_NEGATION = re.compile(r"(?<=[^\W\d_]n)['\u2019]t\b", re.IGNORECASE)


class Boundaries:
    """What one text allows its quotes. `margins` are its headers and footers, in order."""

    def __init__(self, text: str, margins: Sequence[Span]) -> None:
        self._text = text
        self._margins = dict(margins)

    def optional(self) -> list[Span]:
        """Give what a quote may leave out: margins, hyphens at the ends of lines, and Markdown's marks of emphasis."""
        hyphens = [(at, at + 1) for at, resumes in self._broken_words if resumes]
        marks = [each.span() for each in _EMPHASIS.finditer(self._text) if self._is_emphasis(each)]
        return [*self._margins.items(), *hyphens, *marks]

    def allows(self, at: int) -> bool:
        """Whether a quote may start or end at this offset, which it may not inside a number or a word."""
        before, after = self._neighbours(at)
        is_accent = "\u0300" <= self._text[at : at + 1] <= "\u036f"
        return not (self._forbidden[at] or is_accent or (_has_case(before) and _has_case(after)))

    def is_clear(self, at: int) -> bool:
        """Whether the offset is not between a letter and a digit either, as it is in "50kg"."""
        return not all(each.isdigit() or _has_case(each) for each in self._neighbours(at))

    def around_spaced_numbers(self, span: Span) -> Span:
        """Widen a span that cuts a number such as "1 500". It may as well be two cells, so it is not refused."""
        start, end = span
        return self._spaced.get(start, span)[0], self._spaced.get(end, span)[1]

    @functools.cached_property
    def _spaced(self) -> dict[int, Span]:
        return {at: each.span() for each in _SPACED_NUMBER.finditer(self._text) for at in _offsets_inside(each)}

    @functools.cached_property
    def _forbidden(self) -> bytearray:
        """Mark the offsets inside a number, after its sign, and at the joints of "can't" and of a broken word."""
        text, forbidden = self._text, bytearray(len(self._text) + 1)
        for number in (*_NUMBER.finditer(text), *_FRACTION.finditer(text)):
            for at in _offsets_inside(number):
                forbidden[at] = True
        for sign in _SIGN.finditer(text):
            forbidden[sign.start() + 1 : sign.end() + 1] = b"\1" * len(sign[0])
        for negation in _NEGATION.finditer(text):
            forbidden[negation.start()] = forbidden[negation.start() + 1] = True
        for hyphen, resumes in self._broken_words:
            before = text[hyphen - 1]
            for at in resumes:  # "Oslo-" before "Bergen" is two words.
                if _has_case(before) and (text[at].islower() or (before + text[at : at + 2]).isupper()):
                    forbidden[hyphen] = forbidden[hyphen + 1] = forbidden[at] = True
        return forbidden

    @functools.cached_property
    def _broken_words(self) -> list[tuple[int, list[int]]]:
        """Give each hyphen at a line's end, and the letters with which its word may go on: next, or past margins."""
        broken = []
        for hyphen in _LINE_END_HYPHEN.finditer(self._text):
            places = [hyphen.end()]
            while places[-1] in self._margins and (gap := _SPACES.match(self._text, self._margins[places[-1]])):
                places.append(gap.end())
            broken.append((hyphen.start(), [at for at in places if self._text[at : at + 1].isalpha()]))
        return broken

    def _is_emphasis(self, marks: re.Match[str]) -> bool:
        """Marks are none between spaces, between digits as in "2*3", or inside a name as in "max_steps"."""
        start, end = marks.span()
        sides = (self._text[start - 1 : start] if start else " ") + (self._text[end : end + 1] or " ")
        return not (sides.isspace() or sides.isdigit() or (marks[0][0] == "_" and sides.isalnum()))

    def _neighbours(self, at: int) -> tuple[str, str]:
        """Give the characters that a reader sees on each side of an offset."""
        before = (each for each in reversed(self._text[max(at - 8, 0) : at]) if _is_seen(each))
        return next(before, ""), next(filter(_is_seen, self._text[at : at + 8]), "")


def _offsets_inside(number: re.Match[str]) -> list[int]:
    """A text that says 1,500 says neither 500 nor 1, but one that says 1,500.00 says 1,500."""
    cents = _ZERO_CENTS.search(number[0])
    return [at for at in range(number.start() + 1, number.end()) if not cents or at != number.start() + cents.start()]


def _has_case(character: str) -> bool:
    """Scripts with no case, such as Chinese, often have no spaces either, so a word may end anywhere."""
    return character.lower() != character.upper()


def _is_seen(character: str) -> bool:
    return character != "*" and (character == "\u200b" or unicodedata.category(character) not in ("Cf", "Mn"))
