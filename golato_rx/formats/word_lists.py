"""The numbers and bullets of Word's lists. Word counts them as it draws a page, so they are not in the file's text."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

_ROMAN = [(1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl")]
_ROMAN += [(10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")]
_LARGEST_IN_LETTERS = 4_000
_STYLE_DEPTH = 20


def setting(parent: Element | None, path: str) -> str | None:
    """Give the value of one of Word's settings, which is the attribute `val` of an element."""
    element = None if parent is None else parent.find(path)
    return None if element is None else element.get("val")


class ListNumbers:
    """Counts the paragraphs of each list, which must be given in the document's order."""

    def __init__(self, numbering: Element, styles: Element | None) -> None:
        self._lists = {each.get("numId"): each for each in numbering.findall("num")}
        self._designs = {each.get("abstractNumId"): each for each in numbering.findall("abstractNum")}
        self._styles = {} if styles is None else {each.get("styleId"): each for each in styles.findall("style")}
        self._counts: defaultdict[Element, dict[int, int]] = defaultdict(dict)  # Lists of one design count on.
        self._begun: set[tuple[Element, int]] = set()

    def next_label(self, paragraph: Element) -> str:
        """Give what stands before the paragraph, such as "2.1 ", or nothing if it is in no list."""
        own_list = self._lists.get(self._list_setting(paragraph, "numId"))
        design = self._design_of(own_list)
        if own_list is None or design is None:
            return ""

        def level_at(depth: int) -> Element | None:
            changed = own_list.find(f"lvlOverride[@ilvl='{depth}']/lvl")
            return design.find(f"lvl[@ilvl='{depth}']") if changed is None else changed

        def start_at(depth: int) -> int:
            return int(setting(level_at(depth), "start") or 0)

        depth, counts = int(self._list_setting(paragraph, "ilvl") or 0), self._counts[design]
        restart = setting(own_list, f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart is not None and (own_list, depth) not in self._begun:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts[depth] + 1 if depth in counts else start_at(depth)
        self._begun.add((own_list, depth))
        for deeper in [each for each in counts if each > depth and setting(level_at(each), "lvlRestart") != "0"]:
            del counts[deeper]
        level = level_at(depth)
        if level is None or setting(level, "numFmt") == "bullet":
            return "" if level is None else "\u2022 "

        def number(found: re.Match[str]) -> str:
            outer = int(found[1]) - 1
            kind = "decimal" if level.find("isLgl") is not None else setting(level_at(outer), "numFmt")
            return _written(counts.setdefault(outer, start_at(outer)), kind or "decimal")

        label = re.sub(r"%([1-9])", number, setting(level, "lvlText") or "")
        return label and f"{label} "

    def _design_of(self, own_list: Element | None) -> Element | None:
        design = self._designs.get(setting(own_list, "abstractNumId"))
        if (style := setting(design, "numStyleLink")) is not None:  # The design is that of a list style.
            linked = self._lists.get(setting(self._styles.get(style), "pPr/numPr/numId"))
            return self._designs.get(setting(linked, "abstractNumId"))
        return design

    def _list_setting(self, paragraph: Element, name: str) -> str | None:
        """Look in the paragraph, then in its style, and then in the styles that that is based on."""
        holder: Element | None = paragraph
        for _ in range(_STYLE_DEPTH):
            if (value := setting(holder, f"pPr/numPr/{name}")) is not None or holder is None:
                return value
            parent = setting(holder, "pPr/pStyle" if holder is paragraph else "basedOn")
            holder = None if parent is None else self._styles.get(parent)
        return None


def _written(number: int, kind: str) -> str:
    if kind == "none":
        return ""
    if not (kind.endswith(("Letter", "Roman")) and 0 < number < _LARGEST_IN_LETTERS):
        return f"{number:02}" if kind == "decimalZero" else str(number)
    text = ""
    if kind.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    else:
        for worth, letters in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if kind.startswith("upper") else text
