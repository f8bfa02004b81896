"""Finding the headers and footers of a PDF's pages, which nothing but their repetition marks."""

import itertools
import re
from collections.abc import Hashable, Sequence

_LINES_AT_AN_EDGE = 8
_NEAR_PAGES = 2  # Left and right pages often have headers of their own.
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_NUMBER = re.compile(r"\d{1,12}")
_PAGE_NUMBER = re.compile(r"\W*(?:page )?(?:\d{1,5}|(?=[ivx])x{0,3}(?:i[xv]|v?i{0,3}))\W*", re.IGNORECASE)
_LONGEST_LINE = 400


def margins_of(pages: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Give, for each page, the start and end of its first and last lines that a page nearby has too.

    A page's text comes in the order in which it was drawn, so a footer may stand first, or a header last.
    """
    edges = [_edge_lines(page, number) for number, page in enumerate(pages)]
    forms = [{form for edge in both for _, own in edge for form in own} for both in edges]
    margins = []
    for number, both in enumerate(edges):
        near = set().union(*forms[max(number - _NEAR_PAGES, 0) : number], *forms[number + 1 : number + 1 + _NEAR_PAGES])
        spans: set[tuple[int, int]] = set()
        for edge in both:
            spans.update(span for span, _ in itertools.takewhile(lambda line: line[1] & near, edge))  # noqa: B023
        margins.append(sorted(spans))
    return margins


def _edge_lines(page: str, number: int) -> list[list[tuple[tuple[int, int], set[Hashable]]]]:
    """Give the lines from the top down and those from the bottom up, each as its span and its forms."""
    lines = list(_LINE.finditer(page))
    return [
        [(line.span(), _forms(line[0], number)) for line in edge[:_LINES_AT_AN_EDGE]] for edge in (lines, lines[::-1])
    ]


def _forms(line: str, page: int) -> set[Hashable]:
    """Two lines are the same if they share a form: they are equal, or differ by a number that follows the page's."""
    line = " ".join(line.split())
    if _PAGE_NUMBER.fullmatch(line):
        return {"a page number"}
    numbers = _NUMBER.finditer(line) if len(line) <= _LONGEST_LINE else ()
    return {line, *((line[: each.start()], int(each[0]) - page, line[each.end() :]) for each in numbers)}
