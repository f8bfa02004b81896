"""The zip of XML parts that a Word file and a workbook both are."""

import contextlib
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NoReturn
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from golato_rx.values.errors import OptionsError

LARGEST_FILE, LARGEST_UNPACKED = 500_000_000, 1_000_000_000
LARGEST_TREE = 100_000_000  # A part that is read whole takes about ten times its bytes in memory.

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
_BAD_XML = (ElementTree.ParseError, expat.ExpatError, LookupError, ValueError, ArithmeticError)


class OfficeFile:
    """An open Word file or workbook. Its parts are found through their relationships, since their names may vary."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self._entries = {each.filename.replace("\\", "/").lower(): each for each in archive.infolist()}

    def entry(self, part: str) -> zipfile.ZipInfo:
        if part.lower() not in self._entries:
            raise zipfile.BadZipFile(f"its part {part} is missing")
        return self._entries[part.lower()]

    def open(self, part: str) -> IO[bytes]:
        return self.archive.open(self.entry(part))

    def read(self, part: str) -> bytes:
        if (size := self.entry(part).file_size) > LARGEST_TREE:
            raise OptionsError(f"its part {part} has {size:,} bytes unpacked, and the limit is {LARGEST_TREE:,}")
        return self.archive.read(self.entry(part))

    def tree(self, part: str) -> Element:
        """Parse a part whole. Names lose their namespaces, so that Strict Open XML reads as the usual kind does."""
        root = ElementTree.fromstring(self.read(part), ElementTree.XMLParser(target=_TreeBuilder()))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.attrib:
                element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        return root

    def related(self, part: str, kind: str) -> dict[str, str]:
        """Give the parts of one kind, such as "styles", that `part` refers to, by id. The file's root is ""."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        found = {}
        for each in self.tree(listing) if listing.lower() in self._entries else ():
            if each.get("Type", "").endswith(f"/{kind}") and each.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, each.attrib["Target"].replace("\\", "/")))[1:]
                found[each.attrib["Id"]] = target if target.lower() in self._entries else unquote(target)
        return found

    def optional_part(self, part: str, kind: str) -> str | None:
        return next((each for each in self.related(part, kind).values() if each.lower() in self._entries), None)


class _TreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> NoReturn:
        refuse_doctype()


def refuse_doctype(*_: object) -> NoReturn:
    raise OptionsError("its XML declares a document type, which the format forbids")


@contextlib.contextmanager
def open_office(path: Path, kind: str) -> Iterator[OfficeFile]:
    """Open a file within the limits. Damage that the block meets is an `OptionsError` that says it is no `kind`."""
    if (size := path.stat().st_size) > LARGEST_FILE:
        raise OptionsError(f"it has {size:,} bytes, and the limit is {LARGEST_FILE:,}")
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise OptionsError(
                f"it is encrypted with a password, or is in an older format such as .doc or .xls: save it as {kind} "
                "with no password"
            )
        try:
            with zipfile.ZipFile(file) as archive:
                # zipfile never unpacks more than an entry states.
                if (size := sum(each.file_size for each in archive.infolist())) > LARGEST_UNPACKED:
                    raise OptionsError(f"it has {size:,} bytes unpacked, and the limit is {LARGEST_UNPACKED:,}")
                yield OfficeFile(archive)
        except OptionsError:
            raise
        except (*_DAMAGE, *_BAD_XML) as error:
            raise OptionsError(f"it is not {kind}, or is damaged ({error})") from None
