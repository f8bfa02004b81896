"""The text of a Word file, as it reads with its tracked changes accepted."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from golato_rx.formats.office import open_office
from golato_rx.formats.word_lists import ListNumbers, setting
from golato_rx.values.errors import OptionsError

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, settings, and the second copy of a text box that older programs read.
_LEFT_OUT = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback", "rt"}
_BOXES = {True: "\u2612", False: "\u2610"}
_SYMBOLS = {"F0FE": "\u2612", "F0FD": "\u2612", "F078": "\u2612", "F0A8": "\u2610", "F06F": "\u2610", "F0FC": "\u2713"}
_ON = ("1", "true", "on")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# What stands before a part of an equation. With nothing there, a half would read as 12.
_OPERATORS = {"num": "", "den": "/", "sup": "^", "sub": "_", "rad": "√"}


def read_word(path: Path) -> tuple[str, bool]:
    """Give the text of the headers, the body, the notes and the footers, and whether the body has pictures."""
    with open_office(path, "a Word file (.docx)") as file:
        main = file.optional_part("", "officeDocument")
        if main is None or (root := file.tree(main)).tag != "document":
            raise OptionsError("it is a zip or an Office file, but holds no Word document")
        if root.find(".//altChunk") is not None:
            raise OptionsError("it embeds another file as a part of its text: open it in Word and save it again")
        numbering, styles = (file.optional_part(main, kind) for kind in ("numbering", "styles"))
        reader = _Reader(
            ListNumbers(file.tree(numbering), file.tree(styles) if styles else None) if numbering else None
        )

        def texts_of(kind: str) -> list[str]:
            return list(dict.fromkeys(reader.text(file.tree(part)) for part in file.related(main, kind).values()))

        parts = [
            *texts_of("header"),
            reader.text(root),
            *texts_of("footnotes"),
            *texts_of("endnotes"),
            *texts_of("footer"),
        ]
    has_pictures = any(each.tag in ("blip", "imagedata") for each in root.iter())
    return "\n\n".join(part.strip("\n") for part in parts if part.strip()), has_pictures


class _Reader:
    """Turns Word's XML into text: a line for each paragraph or row of a table, and a tab between cells."""

    def __init__(self, numbers: ListNumbers | None) -> None:
        self._numbers = numbers

    def text(self, parent: Element) -> str:
        return "".join(self._pieces(parent))

    def _pieces(self, parent: Element) -> Iterator[str]:
        for element in parent:
            match element.tag:
                case "t":
                    yield element.text or ""
                case "p":
                    yield self._paragraph(element)
                case "r" if element.find("t") is not None and setting(element, "rPr/vertAlign") == "superscript":
                    yield self.text(element).translate(_RAISED)  # Or else 10² would read as 102.
                case "tr":
                    if element.find("trPr/del") is None:
                        yield _tabs(element, "trPr/gridBefore", 0) + self.text(element).removesuffix("\t") + "\n"
                case "tc":
                    yield " ".join(self.text(element).strip().split("\n")) + _tabs(element, "tcPr/gridSpan", 1)
                case tag if tag in _OPERATORS:
                    if part := self.text(element):
                        yield f"{_OPERATORS[tag]}({part})"
                case "txbxContent":
                    yield "\n" + self.text(element)
                case "ffData":
                    yield _form_value(element)
                case "sym":
                    yield _SYMBOLS.get(element.get("char", "").upper(), "")
                case "footnoteReference" | "endnoteReference":
                    yield _note_mark(element)
                case "footnote" | "endnote":
                    if element.get("type", "normal") == "normal":
                        yield _note_mark(element) + self.text(element)
                case tag if tag in _CHARACTERS:
                    yield _CHARACTERS[tag]
                case tag if tag not in _LEFT_OUT:
                    yield from self._pieces(element)

    def _paragraph(self, paragraph: Element) -> str:
        if paragraph.find("pPr/rPr/del") is not None or paragraph.find("pPr/rPr/moveFrom") is not None:
            return self.text(paragraph)  # Its end is deleted, so what is left of it joins the next.
        label = self._numbers.next_label(paragraph) if self._numbers else ""
        return f"{label}{self.text(paragraph)}\n"


def _tabs(parent: Element, path: str, least: int) -> str:
    """Give a tab for each column that a merged cell or a gap covers, so that later cells stay under their headings."""
    stated = setting(parent, path) or ""
    return "\t" * max(int(stated) if stated.isdecimal() and len(stated) <= 2 else 0, least)


def _note_mark(element: Element) -> str:
    return f"[{'endnote ' if element.tag.startswith('end') else ''}{element.get('id')}]"


def _form_value(field: Element) -> str:
    """Give the state of an old-style check box or drop-down list, which is in its settings and not in the text."""
    if (box := field.find("checkBox")) is not None:
        states = [each.get("val", "1") for name in ("checked", "default") for each in box.findall(name)]
        return _BOXES[bool(states) and states[0] in _ON]
    entries = [each.get("val", "") for each in field.findall("ddList/listEntry")]
    chosen = int(setting(field, "ddList/result") or setting(field, "ddList/default") or 0)
    return entries[chosen] if 0 <= chosen < len(entries) else ""
