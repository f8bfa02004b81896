"""Edits to the XML around a sheet's cells, so that its filter, its Excel table and its columns take in new ones.

Each edit changes only the bytes that it must. Parsing a part and writing it out again would lose what we do not know.
"""

import itertools
import re
from collections.abc import Callable, Collection
from html import escape

from golato_rx.extraction.tables.workbook.cells import Range, column_letters, escaped

_ANY_PREFIX = r"(?:[\w.-]+:)?"
_ATTRIBUTES = r"""(?:[^>"']|"[^"]*"|'[^']*')*?"""
_DATE_WIDTH = "11"


def element(name: str) -> re.Pattern[str]:
    """Match a start tag. Its groups are the name's prefix, and the slash of an element that is empty."""
    return re.compile(rf"<({_ANY_PREFIX})(?:{name})(?=[\s/>]){_ATTRIBUTES}(/?)>")


def attribute(tag: str, name: str) -> str | None:
    found = re.search(rf"""\s{name}\s*=\s*(["'])(.*?)\1""", tag)
    return found[2] if found else None


def with_attribute(tag: str, name: str, value: object) -> str:
    """Set an attribute of a start tag, or remove it if the value is `None`."""
    text = "" if value is None else f' {name}="{escape(str(value))}"'
    changed, count = re.subn(rf"""\s{name}\s*=\s*(["']).*?\1""", lambda _: text, tag, count=1)
    return changed if count else re.sub(r"\s*(/?>)\Z", lambda end: text + end[1], tag)


def with_wider_ranges(xml: str, names: str, new: Range) -> str:
    """Stretch the `ref` of each element of these names over the new columns, if it shares rows with them."""

    def widened(tag: re.Match[str]) -> str:
        cells = Range.parse(reference) if (reference := attribute(tag[0], "ref")) else None
        if cells is None or cells.right >= new.right or not cells._replace(right=new.right).meets(new):
            return tag[0]
        return with_attribute(tag[0], "ref", cells._replace(right=new.right))

    return element(names).sub(widened, xml)


def with_wider_filter_name(workbook: str, position: int, new: Range) -> str:
    """Stretch the hidden name under which a workbook also keeps the range of a sheet's filter."""

    def widened(found: re.Match[str]) -> str:
        is_filter = attribute(found[0], "name") in ("_xlnm._FilterDatabase", "_FilterDatabase")
        if not is_filter or attribute(found[0], "localSheetId") != str(position):
            return found[0]
        cells = Range.parse(found["range"])
        if cells.right >= new.right or not cells._replace(right=new.right).meets(new):
            return found[0]
        reference = f"${column_letters(cells.left)}${cells.top}:${column_letters(new.right)}${cells.bottom}"
        return found[0].removesuffix(found["range"]) + reference

    cell = r"\$[A-Z]{1,3}\$\d+"
    return re.sub(rf"{element('definedName').pattern}[^<,]*!(?P<range>{cell}(?::{cell})?)(?=<)", widened, workbook)


def with_table_columns(table: str, names: list[str], new: Range) -> str:
    """Add columns to an Excel table, and stretch its ranges over them."""
    ids = [int(attribute(each[0], "id") or 0) for each in element("tableColumn").finditer(table)]

    def added(prefix: str) -> str:
        spelled = (escaped(name).replace("\n", "_x000a_").replace("\t", "_x0009_") for name in names)
        return "".join(f'<{prefix}tableColumn id="{n}" name="{name}"/>' for n, name in enumerate(spelled, max(ids) + 1))

    table = _with_children(table, "tableColumns", len(ids) + len(names), added)
    return with_wider_ranges(table, "table|autoFilter|sortState", new)


def with_date_style(styles: str, count: int) -> str:
    """Add a style that shows a date, after the `count` that there are."""
    style = 'xf numFmtId="14" fontId="0" fillId="0" borderId="0" applyNumberFormat="1"'
    return _with_children(styles, "cellXfs", count + 1, lambda prefix: f"<{prefix}{style}/>")


def _with_children(xml: str, name: str, count: int, children: Callable[[str], str]) -> str:
    xml = element(name).sub(lambda tag: with_attribute(tag[0], "count", count), xml, count=1)
    return re.sub(rf"</({_ANY_PREFIX}){name}\s*>", lambda end: children(end[1]) + end[0], xml, count=1)


def with_visible_columns(head: str, prefix: str, new: Range, dates: Collection[int]) -> str:
    """Unhide the new columns, and make room in those with dates, which a narrow column shows as ###.

    `head` is the sheet's XML before its rows. Other widths stay, since a chart may be anchored in those columns.
    """
    tags = [each[0].removesuffix("/>").removesuffix(">") + "/>" for each in element("col").finditer(head)]
    spans = {(int(attribute(tag, "min") or 1), int(attribute(tag, "max") or 1)): tag for tag in tags}
    changed = {}
    for column in range(new.left, new.right + 1):
        tag = next((tag for (first, last), tag in spans.items() if first <= column <= last), f"<{prefix}col/>")
        is_narrow = float(attribute(tag, "width") or 0) < (float(_DATE_WIDTH) if column in dates else 1)
        if attribute(tag, "hidden") in ("1", "true") or (column in dates and is_narrow):
            tag = with_attribute(tag, "hidden", None)
            changed[column] = (
                with_attribute(with_attribute(tag, "width", _DATE_WIDTH), "customWidth", 1) if is_narrow else tag
            )
    if not changed:
        return head
    pieces = {(column, column): tag for column, tag in changed.items()}
    for (first, last), tag in spans.items():
        cuts = [first - 1, *(column for column in changed if first <= column <= last), last + 1]
        pieces |= {(left + 1, right - 1): tag for left, right in itertools.pairwise(cuts) if left + 1 < right}
    inside = "".join(
        with_attribute(with_attribute(pieces[span], "min", span[0]), "max", span[1]) for span in sorted(pieces)
    )
    # The list of columns comes last before the rows.
    return re.sub(rf"<{prefix}cols[\s/>].*", "", head, flags=re.DOTALL) + f"<{prefix}cols>{inside}</{prefix}cols>"
