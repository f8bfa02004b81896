"""The text of a file, with what is known of its pages."""

import bisect
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from golato_rx.formats.text import encoding_of, lines_of
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.files import File
from golato_rx.values.jsontext import well_formed
from golato_rx.values.quick_init import quick_init
from golato_rx.values.short_repr import ShortRepr

LARGEST_FILE = 500_000_000
_START_BYTES = 1024  # A PDF's header may stand anywhere in so many.
_PDF_START = re.compile(rb"\s*%PDF-")
_OFFICE_STARTS = (b"PK\x03\x04", b"PK\x05\x06", b"\xd0\xcf\x11\xe0")
_PAGES_NAMED = 10
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".heic")
_NEVER_TEXT = {".pdf": "a PDF", ".docx": "a Word file"} | dict.fromkeys(_PICTURE_SUFFIXES, "a picture")
_UNKNOWN = "application/octet-stream"


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Document(ShortRepr):
    """The text of a PDF, a Word file or a text file. It goes wherever text does, and gives each `Quote` its page.

    `page_starts` has the offset at which each page of a PDF begins. `margins` has the start and end of each line that
    a quote may pass over, such as a repeated header or footer.
    """

    text: str
    name: str | None = None
    page_starts: tuple[int, ...] = field(default=(), kw_only=True, repr=False)
    margins: tuple[tuple[int, int], ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        require(isinstance(self.text, str), "a Document's text", "text (use Document.from_path for a file)", self.text)

    def __str__(self) -> str:
        return self.text

    @staticmethod
    def from_path(path: str | os.PathLike[str], *, skip_scans: bool = False, encoding: str | None = None) -> "Document":
        """Read a file now. This blocks, so in async code call it through `asyncio.to_thread`.

        A page that is only a picture is refused, unless `skip_scans` is set. `encoding` is that of a text file, by
        default UTF-8. A file that cannot be read is an `OptionsError`. PDFs need the extra `documents`.
        """
        require(isinstance(path, str | os.PathLike), "path", "a path", path)
        document, scans = _read(Path(path).expanduser(), encoding)
        if scans and not skip_scans:
            raise _only_pictures(path, document, scans)
        return document

    def page_at(self, offset: int) -> int | None:
        """Give the page, from 1, on which the character at `offset` stands. Only PDFs have pages."""
        require(isinstance(offset, int) and 0 <= offset <= len(self.text), "offset", "a place in the text", offset)
        return bisect.bisect_right(self.page_starts, offset) or None

    def margins_in(self, start: int, end: int) -> list[tuple[int, int]]:
        """Give the margins that reach into `text[start:end]`, cut to it."""
        first = bisect.bisect_right(self.margins, start, key=lambda margin: margin[1])
        last = bisect.bisect_left(self.margins, end, key=lambda margin: margin[0])
        return [(max(each[0], start), min(each[1], end)) for each in self.margins[first:last]]


def document_or_file(path: Path, encoding: str | None) -> Document | File:
    """Read a file in the form that shows a model all of it: a picture or a PDF with a scanned page stays a `File`."""
    try:
        if (kind := File(_UNKNOWN, _start_of(path)).true_type).startswith("image/"):
            return File.from_path(path, kind)
        document, scans = _read(path, encoding)
        if scans and document.page_starts:
            return File.from_path(path, "application/pdf")
    except OSError as error:
        raise _unreadable(path, error) from None
    if scans:
        raise _only_pictures(path, document, scans)
    if not document.text.strip():
        raise _unreadable(path, "it has no text")
    return document


def _start_of(path: Path) -> bytes:
    if (size := path.stat().st_size) > LARGEST_FILE:
        raise _unreadable(path, f"it has {size:,} bytes, and the limit is {LARGEST_FILE:,}")
    if not path.is_file():
        raise _unreadable(path, "it is a folder or a device, and no file")
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _read(path: Path, encoding: str | None) -> tuple[Document, list[int]]:
    """Give the document, and the numbers of its pages that are only pictures."""
    try:
        start = _start_of(path)
    except OSError as error:
        raise _unreadable(path, error) from None
    name, suffix = well_formed(path.name), path.suffix.lower()
    try:
        if _PDF_START.match(start) or (suffix == ".pdf" and b"%PDF-" in start):
            from golato_rx.formats.pdf import read_pdf

            pdf = read_pdf(path)
            return Document(pdf.text, name, page_starts=pdf.page_starts, margins=pdf.margins), pdf.scans
        if start.startswith(_OFFICE_STARTS):
            from golato_rx.formats.word import read_word

            text, has_pictures = read_word(path)
            return Document(text, name), [1] if has_pictures and not text.strip() else []
        _check_is_text(path, start, encoding)
        return Document("".join(lines_of(path, encoding)), name), []
    except (OptionsError, OSError) as error:
        raise _unreadable(path, error) from None


def _check_is_text(path: Path, start: bytes, encoding: str | None) -> None:
    kind = File(_UNKNOWN, start).true_type
    if kind.startswith("image/"):
        raise OptionsError("it is a picture, which has no text: attach it as a gx.File")
    if expected := _NEVER_TEXT.get(path.suffix.lower()):
        raise OptionsError(
            f"it is damaged or is not {expected}: it begins with {start[:20]!r}" if start else "it is empty"
        )
    if start.startswith(b"{\\rtf"):
        raise OptionsError("it is in Rich Text Format: save it as .docx or as a PDF")
    if kind == _UNKNOWN and not encoding_of(path, encoding).startswith(("utf-16", "utf-32")):
        raise OptionsError("it is not a PDF, a Word file or text")


def _unreadable(path: object, cause: Exception | str) -> OptionsError:
    return OptionsError(well_formed(f"{path} cannot be read: {getattr(cause, 'strerror', None) or cause}"))


def _only_pictures(path: object, document: Document, pages: list[int]) -> OptionsError:
    if not document.page_starts:
        return _unreadable(path, "it has only pictures. Save it as a PDF, and attach that as a gx.File")
    more = f" and {len(pages) - _PAGES_NAMED} more" if len(pages) > _PAGES_NAMED else ""
    numbers = ", ".join(map(str, pages[:_PAGES_NAMED])) + more
    which = f"page {numbers} is only a picture" if len(pages) == 1 else f"pages {numbers} are only pictures"
    return _unreadable(
        path,
        f"{which}, with no text that can be read. Attach it as a gx.File, so that the model sees each page, "
        "or give skip_scans=True to read the rest",
    )
