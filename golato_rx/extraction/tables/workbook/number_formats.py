"""What a cell's number means under its format: a date, a time, a code such as 007, or an amount with a unit."""

import functools
import itertools
import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from golato_rx.extraction.tables.files.text import FloatWithUnit, IntWithUnit
from golato_rx.extraction.tables.workbook.cells import EPOCH_1900

Meaning: TypeAlias = Callable[[float], Any]

# A workbook names these formats by number alone. Only their kind matters here, and not their exact look.
BUILT_IN = (
    {5: '"$"#,##0', 6: '"$"#,##0', 7: '"$"#,##0.00', 8: '"$"#,##0.00', 42: '"$"#,##0', 44: '"$"#,##0.00'}
    | {9: "0%", 10: "0.00%", 67: "0%", 68: "0.00%", 46: "[h]:mm:ss", 79: "[h]:mm:ss"}
    | dict.fromkeys([*range(14, 18), *range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 81], "yyyy-mm-dd")
    | dict.fromkeys([*range(18, 23), 32, 33, 45, 47, 75, 76, 77, 78, 80], "h:mm:ss")
)

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]?|[\\_*].?|General|E[-+]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_DIGITS = ("0", "#", "?")
_DAY_IN_MILLISECONDS = 86_400_000


def meaning_of(code: str, epoch: datetime) -> Meaning | None:
    """Give the function that interprets numbers of this format, or `None` if it adds nothing to them."""
    groups: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        groups.append([]) if token == ";" else groups[-1].append(token)
    first = "".join(token for token in groups[0] if len(token) == 1).lower()
    if any(re.fullmatch(r"\[(h+|m+|s+)\]", token.lower()) for token in groups[0]):
        return _duration
    if re.search("[dmyhs]", first) and not re.search("[0#?]", re.sub(r"s\.0+", "", first)):
        return functools.partial(_moment, epoch, "h" in first)
    if re.fullmatch("00+", code):
        return lambda value: str(value).zfill(len(code)) if type(value) is int else value
    sections = [_Section(tokens) for tokens in groups[:3]]
    return functools.partial(_with_unit, sections) if any(each.adds_meaning for each in sections) else None


def _duration(days: float) -> timedelta | float:
    return timedelta(milliseconds=round(days * _DAY_IN_MILLISECONDS)) if abs(days) < timedelta.max.days else days


def _moment(epoch: datetime, shows_hours: bool, days: float) -> Any:
    try:
        since = timedelta(days) if type(days) is int else timedelta(milliseconds=round(days * _DAY_IN_MILLISECONDS))
        if days >= 0 and not since.days:
            return (epoch + since).time()
        moment = epoch + since
        if 0 < days < 60 and epoch == EPOCH_1900:  # Excel counts a 29 February 1900.
            moment += timedelta(1)
    except (OverflowError, ValueError):
        return days
    return moment if shows_hours or since.seconds or since.microseconds else moment.date()


class _Section:
    """One part of a format, for the numbers of one sign or those that meet a condition."""

    def __init__(self, tokens: list[str]) -> None:
        self.condition = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        places = [place for place, token in enumerate(tokens) if token in _DIGITS or token.lower() == "general"]
        self.shows_number = bool(places)
        start, end = (places[0], places[-1] + 1) if places else (0, 0)
        start -= tokens[start - 1 : start] == ["."]
        thousands = len(list(itertools.takewhile(lambda token: token in (",", "."), tokens[end:])))
        self._body, self._scale = tokens[start:end], 2 * tokens.count("%") - 3 * tokens[end:][:thousands].count(",")
        before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end + thousands :]))
        self._is_mask = "." not in self._body and "/" not in self._body and any(map(_is_text, self._body))
        if self._is_mask:
            self._before, self._after = before, after
        else:  # Brackets and a minus only mark a negative amount, and the number brings its own sign.
            self._before, self._after = re.sub(r"[-(]", "", before).lstrip(), re.sub(r"[-)] *$", "", after).rstrip()
            self._after += ")" * (self._after.count("(") - self._after.count(")"))
        self.adds_meaning = self.shows_number and bool(self._is_mask or self._before or self._after)

    def is_for(self, value: float) -> bool:
        assert self.condition
        return bool(_COMPARE.get(self.condition[1], operator.ne)(value, float(self.condition[2])))

    def shown(self, value: float) -> str:
        """Write the number with its unit. It keeps all its digits, although the sheet may show it rounded."""
        number = Decimal(f"{abs(value):.15g}").scaleb(self._scale).normalize()
        if self._is_mask and number == number.to_integral_value():
            digits = self._masked(format(number, "f"))
        else:
            stated = "".join(self._body).partition(".")[2]
            places = max(len(stated) - len(stated.lstrip("0")), len(format(number, "f").partition(".")[2]))
            digits = format(number, f"{',' if ',' in self._body else ''}.{places}f")
        return f"{'-' if value < 0 else ''}{self._before}{digits}{self._after}"

    def _masked(self, digits: str) -> str:
        """Fill a pattern such as that of a telephone number, from the right."""
        text = ""
        for token in reversed(self._body):
            if token in _DIGITS:
                text, digits = (digits[-1:] or "0" * (token == "0")) + text, digits[:-1]
            else:
                text = _literal(token) + text
        return digits + text


def _with_unit(sections: list[_Section], value: float) -> Any:
    if sections[0].condition:
        section = next((each for each in sections if not each.condition or each.is_for(value)), sections[-1])
    else:
        section = sections[
            min(1 if value < 0 else 0 if value else 2, len(sections) - 1) if value or sections[2:] else 0
        ]
    section = section if section.shows_number else sections[0]
    if not section.adds_meaning:
        return value
    number = IntWithUnit(value) if isinstance(value, int) else FloatWithUnit(value)
    number.shown = section.shown(value)
    return number


def _is_text(token: str) -> bool:
    return token not in (*_DIGITS, ",") and token.lower() not in ("general", "e+", "e-") and bool(_literal(token))


def _literal(token: str) -> str:
    """Give the text that a token shows. Colours, conditions and padding show none."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*@":
        return ""
    return token.strip('"') if token[0] == '"' else token.removeprefix("\\")
