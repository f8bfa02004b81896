"""Where in a text a quote may start and end, and what it may leave out."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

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
_ZERO_CENTS = re.compile(r"[.,]00?")
_CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20c0]"
# After a word or a number, as in "10-50" or "B-52", a dash is no sign.
_SIGN = re.compile(
    rf"(?:\u2212|(?<![^\W_])(?<![-%°)\]])(?<!\d{_CURRENCY})[-+±\u2010-\u2013\uff0d])"
    rf"[*_]{{0,3}}(?:[A-Z]{{0,2}}{_CURRENCY}\s?)?\.?(?=\d)"
)
_LINE_END_HYPHEN = re.compile(r"([-\u00ad\u2010])(?:(?<=[^\W\d_].)|(?<=[^\W\d_] .))[^\S\n]*\n\s*")
_EMPHASIS = re.compile(r"([*_~`])\1*(?<![^~]~)")
_DIGIT = re.compile(r"[\d\u00bc-\u00be\u2150-\u215e]")
_LONGEST_NUMBER, _LONGEST_SIGN = 48, 10
_SPACES = re.compile(r"\s*")
_NEGATION = re.compile(r"(?<=[^\W\d_]n)['\u2019]t\b", re.IGNORECASE)
_NEGATING_PREFIX = re.compile(r"(?<![^\W_])(?:non|un|anti)[-\u2010\u2011](?=[^\W\d_])", re.IGNORECASE)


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
        return not (self._is_in_word(at) or self._is_in_number(at))

    def is_clear(self, at: int) -> bool:
        """Whether the offset is not between a letter and a digit either, as it is in "50kg"."""
        return not all(each.isdigit() or _has_case(each) for each in self._neighbours(at))

    def around_spaced_numbers(self, span: Span) -> Span:
        """Widen a span that cuts a number such as "1 500". It may as well be two cells, so it is not refused."""
        first, last = (
            next((each.span() for each in self._around(_SPACED_NUMBER, at) if _splits(each, at)), span) for at in span
        )
        return first[0], last[1]

    def _is_in_word(self, at: int) -> bool:
        is_accent = "\u0300" <= self._text[at : at + 1] <= "\u036f"
        is_negated = any(_NEGATION.match(self._text, each) for each in (at - 1, at))  # "can" is not in "can't".
        # Other words with a hyphen are two, but "refundable" is not in "non-refundable".
        is_negated |= any(each.end() == at for each in _NEGATING_PREFIX.finditer(self._text, max(at - 5, 0), at + 1))
        return is_accent or is_negated or at in self._joints or all(map(_has_case, self._neighbours(at)))

    def _is_in_number(self, at: int) -> bool:
        """A number's sign counts as a part of it."""
        numbers = (*self._around(_NUMBER, at), *self._around(_FRACTION, at))
        signs = self._around(_SIGN, at)
        return any(_splits(each, at) for each in numbers) or any(each.start() < at <= each.end() for each in signs)

    def _around(self, number: re.Pattern[str], at: int) -> Iterable[re.Match[str]]:
        """Find the numbers near an offset. Searching the whole text would cost more than all else that a quote does."""
        if not _DIGIT.search(self._text, at, at + _LONGEST_SIGN):
            return ()
        return number.finditer(self._text, max(at - _LONGEST_NUMBER, 0), at + _LONGEST_NUMBER)

    @functools.cached_property
    def _joints(self) -> set[int]:
        """The offsets at which a word is broken over two lines."""
        text, joints = self._text, set()
        for hyphen, resumes in self._broken_words:
            before = text[hyphen - 1]
            for at in resumes:  # "Oslo-" before "Bergen" is two words.
                if _has_case(before) and (text[at].islower() or (before + text[at : at + 2]).isupper()):
                    joints |= {hyphen, hyphen + 1, at}
        return joints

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


def _splits(number: re.Match[str], at: int) -> bool:
    """Whether an offset is inside a number. 1,500 says neither 500 nor 1, but 1,500.00 says 1,500."""
    return number.start() < at < number.end() and not _ZERO_CENTS.fullmatch(number.string, at, number.end())


def _has_case(character: str) -> bool:
    """Scripts with no case, such as Chinese, often have no spaces either, so a word may end anywhere."""
    return character.lower() != character.upper()


def _is_seen(character: str) -> bool:
    return character != "*" and (character == "\u200b" or unicodedata.category(character) not in ("Cf", "Mn"))
