"""The text of a PDF, through pypdf, with its form values and its pages that are only pictures."""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from golato_rx.formats.margins import margins_of
from golato_rx.values.errors import OptionsError
from golato_rx.values.extras import how_to_install, needs_extra
from golato_rx.values.jsontext import well_formed

with needs_extra("documents"):
    import pypdf

MOST_PAGES = 20_000
LARGEST_PAGE, LARGEST_CONTENT = 30_000_000, 1_000_000_000  # Bytes of drawing instructions, once unpacked.

_UNMAPPED = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")  # What a font with no letters gives.
_LONGEST_STAMP = 60  # Scanners write so many characters on a page, such as their own name.
_STROKES_OF_A_DRAWING = 100  # A blank page has a few, for its rules.
_STROKES = {b"l", b"c", b"v", b"y", b"re"}
_LONGEST_EMPTY_STREAM = 32
_PARTS_OF_A_FIELD = 32
_HIDDEN = 2  # An annotation's flag.


class Pdf(NamedTuple):
    """What a `Document` is made from. `scans` has the numbers, from 1, of the pages that are only pictures."""

    text: str
    page_starts: tuple[int, ...]
    margins: tuple[tuple[int, int], ...]
    scans: list[int]


def read_pdf(path: Path) -> Pdf:
    try:
        with path.open("rb") as file:
            return _read(_pages_of(pypdf.PdfReader(file)))
    except (OptionsError, MemoryError):
        raise
    except pypdf.errors.LimitReachedError as error:
        raise OptionsError(f"a part of it is past the limit on its unpacked size ({error})") from None
    except pypdf.errors.DependencyError as error:
        advice = how_to_install("documents")
        raise OptionsError(f"it needs the extra golato_rx[documents] ({error}). {advice}") from None
    except Exception as error:  # pypdf meets a damaged file with errors of every kind.
        raise OptionsError(f"it is a damaged PDF ({type(error).__name__}: {error})") from None


def _pages_of(reader: Any) -> list[Any]:
    if reader.is_encrypted and not reader.decrypt(""):  # One that only forbids printing opens with no password.
        raise OptionsError("it is encrypted: save a copy with no password")
    if _get(reader.root_object, "/NeedsRendering") == pypdf.generic.BooleanObject(True):
        raise OptionsError("it is an XFA form, whose pages only Adobe Reader can draw: print it to a PDF from there")
    stated = _get(_get(reader.root_object, "/Pages"), "/Count")
    count = stated if isinstance(stated, int) and stated > MOST_PAGES else len(reader.pages)
    if count > MOST_PAGES:
        raise OptionsError(f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
    if not count:
        raise OptionsError("it is a damaged PDF, with no pages")
    pages, total = list(reader.pages), 0
    for number, page in enumerate(pages, 1):
        total += (size := _content_size(page, number))
        if size > LARGEST_PAGE or total > LARGEST_CONTENT:
            raise OptionsError(
                f"page {number} takes it past the limit on its unpacked size, which is {LARGEST_PAGE:,} bytes for a "
                f"page and {LARGEST_CONTENT:,} in all"
            )
    return pages


def _content_size(page: Any, number: int) -> int:
    """Give the bytes of a page's content. pypdf reads one whose content is lost as blank, so that is refused here."""
    content = _get(page, "/Contents")
    parts = [each.get_object() for each in content] if isinstance(content, list) else [content]
    streams = [each for each in parts if isinstance(each, pypdf.generic.StreamObject)]
    is_missing = len(streams) < len(parts) and isinstance(page.get("/Contents"), pypdf.generic.IndirectObject | list)
    if is_missing or any(map(_is_garbled, streams)):
        raise OptionsError(f"it is a damaged PDF: the content of page {number} is missing or garbled")
    return sum(len(each.get_data()) for each in streams)


def _is_garbled(stream: Any) -> bool:
    """Whether a stream unpacks to nothing or only in part. A wrong checksum alone is common, and does no harm."""
    stream.write_to_stream(written := io.BytesIO())
    packed = written.getvalue().partition(b"\nstream\n")[2].removesuffix(b"\nendstream")
    if not stream.get_data():
        return len(packed) > _LONGEST_EMPTY_STREAM
    if _get(stream, "/Filter") in ("/FlateDecode", ["/FlateDecode"]):
        try:
            zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed.lstrip()[2:], LARGEST_PAGE)
        except zlib.error:
            return True
    return False


def _read(pages: list[Any]) -> Pdf:
    texts = [_text_of(page) for page in pages]
    page_margins = margins_of(texts)
    lengths = [len("".join(text.split())) for text in texts]
    all_are_stamped = all(
        length <= _LONGEST_STAMP and _pictures_on(page)[0] > 0.8 for page, length in zip(pages, lengths, strict=True)
    )
    lines: list[str] = []
    starts, margins, scans, offset = [], [], [], 0
    for number, (page, text, spans) in enumerate(zip(pages, texts, page_margins, strict=True), 1):
        if all_are_stamped or _is_only_a_picture(page, text, spans):
            scans.append(number)
        starts.append(offset)
        margins += [(offset + start, offset + end) for start, end in spans]
        lines.append(text)
        offset += len(text) + 1
        for value in dict.fromkeys(_form_values(page)):
            margins.append((offset, offset + len(value)))  # It does not interrupt a sentence that the page's end cut.
            lines.append(value)
            offset += len(value) + 1
    return Pdf("\n".join(lines), tuple(starts), tuple(margins), scans)


def _text_of(page: Any) -> str:
    text = well_formed(page.extract_text()).strip("\n")
    is_unreadable = len(_UNMAPPED.findall(text)) > len("".join(text.split())) / 2
    return "\ufffd" if is_unreadable else text.replace("\0", "")


def _is_only_a_picture(page: Any, text: str, margins: list[tuple[int, int]]) -> bool:
    if text == "\ufffd":
        return True
    in_margins = sum(len("".join(text[start:end].split())) for start, end in margins)
    if in_margins < len("".join(text.split())):
        return False
    covered, strokes = _pictures_on(page)
    if not in_margins:
        return covered > 0 or strokes > _STROKES_OF_A_DRAWING
    return covered > 0.25 and in_margins <= 4 * _LONGEST_STAMP  # A small picture beside a header is its logo.


def _pictures_on(page: Any) -> tuple[float, int]:
    """Give the share of the page that its pictures cover, and how many lines and curves it draws."""
    area, strokes = 0.0, 0
    unread = [(page.get_contents(), _get(page, "/Resources"), 1.0)]
    seen: set[int] = set()
    while unread:
        content, resources, scale = unread.pop()
        saved = []
        for operands, operator in () if content is None else content.operations:
            strokes += operator in _STROKES
            if operator == b"q":
                saved.append(scale)
            elif operator == b"Q" and saved:
                scale = saved.pop()
            elif operator == b"cm":
                scale *= _area_scale(operands)
            elif operator == b"INLINE IMAGE":
                area += scale
            elif operator == b"Do" and (drawn := _get(_get(resources, "/XObject"), operands[0])) is not None:
                if _get(drawn, "/Subtype") == "/Image":
                    area += scale
                elif id(drawn) not in seen:
                    seen.add(id(drawn))
                    inner = pypdf.generic.ContentStream(drawn, page.pdf)
                    unread.append(
                        (inner, _get(drawn, "/Resources") or resources, scale * _area_scale(_get(drawn, "/Matrix")))
                    )
    return area / (abs(page.cropbox.width * page.cropbox.height) or 1), strokes


def _area_scale(matrix: Any) -> float:
    return abs(float(matrix[0] * matrix[3] - matrix[1] * matrix[2])) if matrix and len(matrix) == 6 else 1.0


def _form_values(page: Any) -> Iterator[str]:
    """Yield a line for each filled field, and for each text that was typed onto the page. Neither is in its content."""
    for reference in _get(page, "/Annots") or ():
        annotation = reference.get_object()
        kind = _get(annotation, "/Subtype")
        if kind == "/FreeText" and (typed := _shown(_get(annotation, "/Contents"))):
            yield typed
        elif kind == "/Widget" and not (_get(annotation, "/F") or 0) & _HIDDEN:
            options = [each.get_object() for each in _inherited(annotation, "/Opt") or ()]
            labels = {_shown(each[0]): _shown(each[-1]) for each in options if isinstance(each, list) and each}
            if value := _shown(_inherited(annotation, "/V")):
                name = _shown(_inherited(annotation, "/TU")) or _shown(_inherited(annotation, "/T"))
                yield f"{name}: {labels.get(value, value)}".removeprefix(": ")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_shown(each.get_object()) for each in value)
    if isinstance(value, pypdf.generic.NameObject):  # The state of a box or a button.
        return value.removeprefix("/")
    if isinstance(value, pypdf.generic.StreamObject):
        value = pypdf.generic.create_string_object(value.get_data())
    return well_formed(str(value)).replace("\r\n", "\n").replace("\r", "\n").strip() if isinstance(value, str) else ""


def _inherited(field: Any, key: str) -> Any:
    for _ in range(_PARTS_OF_A_FIELD):
        if (value := _get(field, key)) is not None or (field := _get(field, "/Parent")) is None:
            return value
    return None


def _get(dictionary: Any, key: str) -> Any:
    """Look up a key and follow its reference. What is absent, null or no dictionary gives `None`."""
    value = dictionary.get(key) if isinstance(dictionary, dict) else None
    value = None if value is None else value.get_object()
    return None if isinstance(value, pypdf.generic.NullObject) else value
