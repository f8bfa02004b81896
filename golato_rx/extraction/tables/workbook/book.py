"""What a workbook holds besides its sheets' cells: the list of sheets, the shared strings and the number formats."""

import functools
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple
from xml.parsers import expat

from golato_rx.extraction.tables.workbook.cells import EPOCH_1900, EPOCH_1904, unescaped
from golato_rx.extraction.tables.workbook.number_formats import BUILT_IN, Meaning, meaning_of
from golato_rx.formats.office import OfficeFile, refuse_doctype
from golato_rx.values.errors import OptionsError

KIND = "an xlsx workbook"
_READ_BYTES = 1 << 16
_TRUE = ("1", "true")


class SheetEntry(NamedTuple):
    """A sheet of cells. `position` counts among all sheets, those that are only a chart too."""

    title: str
    part: str
    position: int
    is_visible: bool


class Book:
    """An open workbook. Its strings and formats are read when they are first needed."""

    def __init__(self, file: OfficeFile) -> None:
        part = file.optional_part("", "officeDocument")
        if part is None or not part.lower().endswith(".xml") or (root := file.tree(part)).tag != "workbook":
            raise OptionsError("it is a zip or an Office file, but holds no xlsx workbook")
        self.file, self.part = file, part
        self.styles_part = file.optional_part(part, "styles")
        self.epoch = (
            EPOCH_1904 if any(each.get("date1904") in _TRUE for each in root.iter("workbookPr")) else EPOCH_1900
        )
        self.recalculates = any(each.get("fullCalcOnLoad") in _TRUE for each in root.iter("calcPr"))
        parts = file.related(part, "worksheet")
        self.sheets = [
            SheetEntry(
                each.get("name", ""), parts[each.attrib["id"]], position, each.get("state", "visible") == "visible"
            )
            for position, each in enumerate(root.findall("sheets/sheet"))
            if each.get("id") in parts
        ]

    @functools.cached_property
    def meanings(self) -> dict[str | None, Meaning | None]:
        """For each style that cells can name, how its numbers are interpreted. A cell that names none has the first."""
        if self.styles_part is None:
            return {}
        styles = self.file.tree(self.styles_part)
        own = {int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in styles.findall("numFmts/numFmt")}
        codes = BUILT_IN | own
        meaning = functools.cache(lambda number: meaning_of(codes.get(number, "General"), self.epoch))
        found = [meaning(int(each.get("numFmtId") or 0)) for each in styles.findall("cellXfs//xf")]
        return {str(style): each for style, each in enumerate(found)} | ({None: found[0]} if found else {})

    @functools.cached_property
    def strings(self) -> list[str]:
        """The texts that cells refer to by number."""
        strings: list[str] = []
        pieces: list[str] = []
        runs: list[str] = []

        def end(name: str) -> None:
            name = name.rpartition(":")[2]
            if name == "t":
                runs.append("".join(pieces))
            elif name == "rPh" and runs:  # The run before it was the reading of some Japanese, and is not shown.
                runs.pop()
            elif name == "si":
                strings.append(unescaped("".join(runs)))
                runs.clear()

        if part := self.file.optional_part(self.part, "sharedStrings"):
            with self.file.open(part) as stream:
                for _ in feed(new_parser(lambda name, attributes: pieces.clear(), end, pieces.append), stream):
                    pass
        return strings


def new_parser(
    start: Callable[[str, dict[str, str]], None], end: Callable[[str], None], text: Callable[[str], None]
) -> expat.XMLParserType:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
    return parser


def feed(parser: expat.XMLParserType, stream: IO[bytes]) -> Iterator[None]:
    """Parse a stream a block at a time, and yield after each."""
    while block := stream.read(_READ_BYTES):
        parser.Parse(block)
        yield
    parser.Parse(b"", True)
    yield
