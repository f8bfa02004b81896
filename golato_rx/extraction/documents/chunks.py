"""A document cut at natural breaks into chunks that overlap."""

import os
import re
from typing import Any, NamedTuple

from golato_rx.extraction.keywords import JobKeywords
from golato_rx.formats.document import Document
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import check_count, require
from golato_rx.values.errors import OptionsError

# The best break comes first: the end of a paragraph, a sentence, a line or a word. A line may end mid-sentence.
_BREAKS = [
    re.compile(rf"(?s:.*)(?:{each})")
    for each in (r"\n[ \t\r]*\n", r"""[.!?]["'”)]?\s|[。\uff01\uff1f।]""", r"\n", r"\s")
]
_OVERLAP = 400
_FILE_NAME = re.compile(r".{1,1000}\.(pdf|docx|txt|md)", re.IGNORECASE)


class Chunk(NamedTuple):
    """A part of a document, by its offsets."""

    start: int
    end: int


def checked_document(instruct: Instruct[Any], document: str | Document, keywords: JobKeywords) -> Document:
    """Check the parameters that `find_all` and `find_one` share, and give their text as a `Document`."""
    require(isinstance(instruct, Instruct), "instruct", "a gx.Instruct", instruct)
    instruct.with_source("").check()  # An unfilled slot is refused now, and not once for each chunk.
    wanted = "text, or a gx.Document such as gx.Document.from_path(path)"
    require(isinstance(document, str | Document), "document", wanted, type(document))
    if isinstance(document, str) and _FILE_NAME.fullmatch(document) and os.path.isfile(os.path.expanduser(document)):
        raise OptionsError(
            f"document is the name of a file, and not its text: give gx.Document.from_path({document!r})"
        )
    require("key" not in keywords, "key", "left out, since a chunk is known by its place", keywords.get("key"))
    pack = keywords.get("pack")
    require(pack in (None, 1), "pack", "left out: for fewer requests, give a larger size", pack)
    return Document(document) if isinstance(document, str) else document


def checked_overlap(size: int, overlap: int | None) -> int:
    """Check the measures of a chunk, and give the overlap to use."""
    check_count("size", size)
    if overlap is None:  # Another default would move the chunks, and so the keys, of answers that are stored.
        return _OVERLAP if size > _OVERLAP else size // 4
    check_count("overlap", overlap, minimum=0)
    require(overlap < size, "overlap", f"less than size, which is {size}", overlap)
    return overlap


def chunks_of(document: Document, size: int, overlap: int) -> list[Chunk]:
    """Cut a document so that neighbours share `overlap` characters, and any passage of that length is whole in one."""
    text, chunks, start = document.text, [], 0
    step = size - overlap
    while start + size < len(text):
        end = _last_break(text, start + size - step // 2, start + size)
        chunks.append(Chunk(start, end))
        # A header and a footer make a passage longer, so they do not count towards the overlap.
        in_margins = sum(last - first + 1 for first, last in document.margins_in(max(end - 2 * overlap, 0), end))
        latest = end - overlap - min(in_margins, step // 8)
        start = _last_break(text, latest - min(overlap, step // 4), latest)
    chunks.append(Chunk(start, len(text)))
    return [each for each in chunks if text[each.start : each.end].strip()]


def _last_break(document: str, earliest: int, latest: int) -> int:
    return next((found.end() for each in _BREAKS if (found := each.match(document, earliest, latest))), latest)
