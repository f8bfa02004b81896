"""Every finding in a text of any length: `extract`, with the text's chunks as its rows."""

import itertools
import typing
from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from typing import Annotated, Any, Generic, Self, TypeVar, Unpack

from golato_rx.extraction.documents.answers import findings_in
from golato_rx.extraction.documents.chunks import Chunk, checked_document, checked_overlap, chunks_of
from golato_rx.extraction.documents.merge import Item, Merger
from golato_rx.extraction.documents.view import as_html
from golato_rx.extraction.extract import extract
from golato_rx.extraction.job import Extracted
from golato_rx.extraction.keywords import JobKeywords
from golato_rx.formats.document import Document
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import require
from golato_rx.values.give_up import DEFAULT_GIVE_UP_AFTER, GiveUpRule
from golato_rx.values.records import Record, Rejected
from golato_rx.values.results import Err
from golato_rx.values.usage import Usage

T = TypeVar("T")


def find_all(
    model: Model,
    instruct: Instruct[list[T]],
    document: str | Document,
    *,
    size: int = 8000,
    overlap: int | None = None,
    **keywords: Unpack[JobKeywords],
) -> "Findings[T]":
    """Ask `instruct` about each chunk of `document`, and yield the findings as `Record`s, in the document's order.

    A chunk has at most `size` characters, and shares at least `overlap` with the next: by default 400, or a quarter of
    a `size` of 400 or less. Quotes are placed in the whole document, and findings with equal spans from two chunks are
    one. A bad finding or a failed chunk is a `Rejected`. The other keywords are those of `extract`.
    """
    document, overlap = checked_document(instruct, document, keywords), checked_overlap(size, overlap)
    return Findings(model, instruct, document, chunks_of(document, size, overlap), keywords)


class Findings(Generic[T]):
    """The job that `find_all` gives, for `for` or `async for`. Once it has ended, iterating again sends nothing.

    A notebook shows it as the document with its quotes highlighted, and runs it first if nothing has yet.
    """

    def __init__(
        self,
        model: Model,
        instruct: Instruct[list[T]],
        document: Document,
        chunks: list[Chunk],
        keywords: JobKeywords,
    ) -> None:
        self._instruct = instruct
        self._element = _element_of(instruct.output)
        self._document = document
        self._next_start = {chunk: after.start for chunk, after in itertools.pairwise(chunks)}
        self._merger = Merger(document)
        self._items: list[Item] = []
        self._has_begun = self._has_ended = False
        # The job's own rule would count a chunk with one bad finding among many good ones as failed.
        self._give_up = GiveUpRule(keywords.get("give_up_after", DEFAULT_GIVE_UP_AFTER))
        own: JobKeywords = {"ordered": True, "give_up_after": None}
        self._job = extract(model, self._ask, chunks, key=lambda chunk: chunk.start, **(keywords | own))

    @property
    def usage(self) -> Usage | None:
        """The tokens of the attempts so far."""
        return self._job.usage

    @property
    def cost(self) -> Decimal | None:
        """The cost of those attempts in dollars, or `None` if any price is unknown."""
        return self._job.cost

    def _ask(self, chunk: Chunk) -> Instruct[list[T]]:
        text = self._document.text[chunk.start : chunk.end]
        asked = self._instruct.attach(text).with_source(self._document, within=[chunk])
        return asked.with_context(text) if asked.context is None else asked

    def __iter__(self) -> Iterator[Record[T] | Rejected]:
        if self._has_ended:
            yield from self._items
            return
        self._has_begun = True
        with self._job:
            for done in self._job:
                yield from self._take(done)
        self._has_ended = True

    async def __aiter__(self) -> AsyncIterator[Record[T] | Rejected]:
        if self._has_ended:
            for item in self._items:
                yield item
            return
        self._has_begun = True
        async with self._job:
            async for done in self._job:
                for item in self._take(done):
                    yield item
        self._has_ended = True

    def _take(self, done: Extracted[Chunk, list[T]]) -> Iterator[Item]:
        chunk, result = done.row, done.result
        items = findings_in(result, self._ask(chunk), self._element, self._document.text[chunk.start : chunk.end])
        self._merger.add(chunk, items)
        has_findings = any(isinstance(each, Record) for each in items)
        self._give_up.note(chunk.start, result.error if isinstance(result, Err) and not has_findings else None)
        gives_up, end = self._give_up.is_reached, len(self._document.text)
        for item in self._merger.take_before(end if gives_up else self._next_start.get(chunk, end)):
            self._items.append(item)
            yield item
        if gives_up:
            raise self._give_up.error()

    def _repr_html_(self) -> str:
        if not self._has_begun:
            list(self)
        return as_html(self._document.text, self._items)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._job.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._job.aclose()


def _element_of(output: Any) -> Any:
    if isinstance(output, dict) and output.get("type") == "array":
        shared = {key: output[key] for key in ("$schema", "$defs", "definitions") if key in output}
        return output["items"] | shared if isinstance(output.get("items"), dict) else {}
    if typing.get_origin(output) is Annotated:
        return _element_of(output.__origin__)
    require(typing.get_origin(output) is list, "the output of find_all's instruct", "list[T]", output)
    return typing.get_args(output)[0]
