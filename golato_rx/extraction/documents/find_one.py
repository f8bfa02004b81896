"""One answer about a text of any length: first the passages that bear on it, and then the question."""

import asyncio
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any, TypeVar, Unpack

from pydantic import WithJsonSchema

from golato_rx.extraction.documents.chunks import Chunk, checked_document, checked_overlap, chunks_of
from golato_rx.extraction.extract import extract
from golato_rx.extraction.keywords import JobKeywords
from golato_rx.formats.document import Document
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.source import Source, SourceIndex, folded
from golato_rx.values.errors import ContextOverflow, GolatoError, OptionsError, ParseError
from golato_rx.values.events import Spent
from golato_rx.values.jsontext import dumps
from golato_rx.values.messages import user
from golato_rx.values.request import Request
from golato_rx.values.results import Err, Ok, Result
from golato_rx.values.tally import spending_of
from golato_rx.wires.shared.encoding import wanted_output

T = TypeVar("T")

# With no limit in the schema, a small model repeats itself until its output is full. A longer list is still read.
_MOST_PASSAGES = 12
_Passages = Annotated[
    list[str], WithJsonSchema({"type": "array", "items": {"type": "string"}, "maxItems": _MOST_PASSAGES})
]
_GATHER = (
    "A task will be done on a long document, by a reader who sees only the passages that you pick. Do not do the task. "
    "From the part of the document that is attached last, copy word for word each passage that bears on it. "
    "If none does, give an empty list.\n\nThe task: {{task}}{{form}}"
)
_FORM = "\n\nThe task's answer will have this JSON Schema: "
_PASSAGES = "The passages of the document that bear on this"
_NO_PASSAGES = "(There are none.)"
_GAP = "\n[...]\n"
_SENTENCE_END = re.compile(r"""[.!?]["'”)]?\s|[。\uff01\uff1f।\n]""")
_CONTEXT = 200  # A passage is widened to its sentence, by at most so many characters on each side.


async def find_one(
    model: Model,
    instruct: Instruct[T],
    document: str | Document,
    *,
    size: int = 8000,
    overlap: int | None = None,
    **keywords: Unpack[JobKeywords],
) -> Result[T]:
    """Give one answer about `document`, however long it is. The keywords are those of `find_all`.

    Each chunk is asked for its passages that bear on the question, and then `instruct` is asked once about them all.
    A text of at most `size` characters is one request. Quotes are placed in the whole text, and a failed chunk makes
    the result an `Err`. Its `usage` and `cost` are those of every request that was sent.
    """
    document, overlap = checked_document(instruct, document, keywords), checked_overlap(size, overlap)
    search = _PassageSearch(model, instruct, document, keywords)
    spans = [Chunk(0, len(document.text))]
    result: Result[T] | None = None
    if len(document.text) <= size:
        return search.with_all_spent(await search.answer(spans))
    parts = [[chunk] for chunk in chunks_of(document, size, overlap)]
    while True:
        fewer = await search.gather(parts)
        if isinstance(fewer, Err):
            return search.with_all_spent(fewer)
        if result is not None and _length(fewer) >= 0.9 * _length(spans):
            return search.with_all_spent(result)  # The passages are as few as they get, and are still too long.
        spans, result = fewer, await search.answer(fewer)
        if isinstance(result, Ok) or not isinstance(result.error, ContextOverflow):
            return search.with_all_spent(result)
        parts = _in_parts(document, spans, size, overlap)


class _PassageSearch:
    """Sends the requests of one `find_one`, and keeps what they spent."""

    def __init__(self, model: Model, instruct: Instruct[Any], document: Document, keywords: JobKeywords) -> None:
        self._model, self._instruct, self._document, self._keywords = model, instruct, document, keywords
        self._spent: list[Spent] = []
        task, *material = instruct.with_source("").render().parts
        wanted = wanted_output(Request((user(),), output=None if instruct.output is str else instruct.output))
        form = _FORM + dumps(wanted.schema).decode() if wanted else ""
        self._gather = Instruct(_GATHER, _Passages).fill(task=task, form=form)
        for each in material:
            self._gather = self._gather.attach(each)

    async def gather(self, parts: list[list[Chunk]]) -> list[Chunk] | Err:
        """Ask about each part of the document, and give the passages that were picked, in order."""
        results = await self._run(parts, lambda part: self._gather.attach(self._text_of(part), "Part of the document"))
        spans = []
        for part, result in results:
            if _was_cut(result):  # It had more to copy than its output may hold.
                spans += part
                continue
            if isinstance(result, Err):
                result.error.add_note(
                    f"find_one could not read the text from offset {part[0].start} to {part[-1].end}."
                )
                return result
            spans += self._places(result.response, part)
            await asyncio.sleep(0)  # Searching all the parts of a long document would hold up the event loop.
        return _joined(self._document.text, spans)

    async def answer(self, spans: list[Chunk]) -> Result[Any]:
        """Ask the user's question about these passages."""
        is_whole = spans == [Chunk(0, len(self._document.text))]
        text = self._text_of(spans) if spans else _NO_PASSAGES
        asked = self._instruct.attach(text, self._document.name if is_whole else _PASSAGES)
        asked = asked.with_source(self._document, within=spans)
        asked = asked.with_context(self._document.text) if asked.context is None else asked
        [(_, result)] = await self._run([spans], lambda _: asked)
        return result

    def with_all_spent(self, result: Result[T]) -> Result[T]:
        """Give `result` the usage of every request so far, in place of its own."""
        return replace(result, **spending_of(tuple(self._spent)))

    async def _run(
        self, parts: list[list[Chunk]], ask: Callable[[list[Chunk]], Instruct[Any]]
    ) -> list[tuple[list[Chunk], Result[Any]]]:
        """Run one job. After a failure it begins no more parts, and lets those in flight finish and be counted."""
        results: list[tuple[list[Chunk], Result[Any]]] = []
        failures: list[Err] = []
        rows = itertools.takewhile(lambda _: not failures, parts)
        keywords: JobKeywords = {**self._keywords, "give_up_after": None}  # One failure ends it, and a cut is none.
        job = extract(self._model, ask, rows, key=lambda part: part[0].start if part else 0, **keywords)
        spent = job.keep_spent()
        try:
            async for done in job:
                results.append((done.row, done.result))
                failures += [done.result] if isinstance(done.result, Err) and not _was_cut(done.result) else []
        except OptionsError:
            raise
        except GolatoError as error:  # A job raises what would fail every row, such as a spent budget.
            return [(parts[0] if len(parts) == 1 else [parts[0][0], parts[-1][-1]], Err(error))]
        finally:
            self._spent += spent
        return results

    def _text_of(self, spans: list[Chunk]) -> str:
        return _GAP.join(self._document.text[start:end] for start, end in spans)

    def _places(self, passages: list[str], part: list[Chunk]) -> list[Chunk]:
        """Find each passage. So that nothing is lost, all of the part is kept if one is absent or the list is full."""
        if len(set(passages)) == _MOST_PASSAGES:
            return part
        index = SourceIndex(Source(self._document, tuple(part)))
        spans = []
        for piece in (piece for passage in passages for piece in passage.split(_GAP.strip())):
            if key := folded(piece).strip('"'):
                if not (places := index.spans(key) or index.spans(key.rstrip(".") or key)):
                    return part
                spans += [_sentence_around(self._document.text, *place) for place in places]
        return spans


def _was_cut(result: Result[Any]) -> bool:
    is_unparsed = isinstance(result, Err) and isinstance(result.error, ParseError)
    return is_unparsed and result.final is not None and result.final.stop_reason == "length"


def _sentence_around(text: str, start: int, end: int) -> Chunk:
    before = [found.end() for found in _SENTENCE_END.finditer(text, max(start - _CONTEXT, 0), start)]
    after = _SENTENCE_END.search(text, max(end - 2, start), end + _CONTEXT)
    first = before[-1] if before else 0 if start <= _CONTEXT else start
    last = after.end() if after else len(text) if len(text) - end <= _CONTEXT else end
    return Chunk(first, max(last, end))


def _joined(text: str, spans: Iterable[Chunk]) -> list[Chunk]:
    """Sort spans, and make one of those that overlap or have only spaces between them."""
    joined: list[Chunk] = []
    for span in sorted(spans):
        if joined and not text[joined[-1].end : span.start].strip():
            joined[-1] = Chunk(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined


def _in_parts(document: Document, spans: list[Chunk], size: int, overlap: int) -> list[list[Chunk]]:
    """Group passages into parts of at most `size` characters, to be narrowed down once more."""
    parts: list[list[Chunk]] = []
    room = 0
    for start, end in spans:
        for piece in chunks_of(Document(document.text[start:end]), size, overlap):
            length = piece.end - piece.start + len(_GAP)
            if length > room:
                parts.append([])
                room = size
            parts[-1].append(Chunk(start + piece.start, start + piece.end))
            room -= length
    return parts


def _length(spans: list[Chunk]) -> int:
    return sum(end - start for start, end in spans)
