"""Findings highlighted in their document, for a notebook."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from golato_rx.structured.quote import quotes_in
from golato_rx.values.records import Record, Rejected

_TITLE_LENGTH = 400
_TITLES_SHOWN = 3
_BOX = "white-space: pre-wrap; max-height: 40em; overflow: auto; padding: 0.5em; border: 1px solid #8888"
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # A notebook would typeset what stands between two dollar signs.


def as_html(document: str, items: Sequence[Record[Any] | Rejected]) -> str:
    records = [each for each in items if isinstance(each, Record)]
    notes = [escape(f"Rejected: {each.error}") for each in items if isinstance(each, Rejected)]
    heading = f"{len(records)} found, {len(notes)} rejected"
    notes += [escape(repr(each.value)) for each in records if not any(quotes_in(each.value))]
    return (
        f'<div class="{_NO_MATH}"><p>{heading}</p><div style="{_BOX}">{"".join(_marked(document, records))}</div>'
        f"<ul>{''.join(f'<li>{each}</li>' for each in notes)}</ul></div>"
    )


def _marked(document: str, records: list[Record[Any]]) -> Iterator[str]:
    """Yield the document as HTML. Quotes may overlap, so the text is cut wherever one starts or ends."""
    starts: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    cuts = {0, len(document)}
    for record in records:
        title = escape(repr(record.value)[:_TITLE_LENGTH])
        for quote in quotes_in(record.value):
            starts[quote.start].append((quote.end, title))
            cuts |= {quote.start, quote.end}
    open_quotes: list[tuple[int, str]] = []
    for start, end in itertools.pairwise(sorted(cuts)):
        open_quotes = [each for each in open_quotes if each[0] > start] + starts[start]
        titles = "&#10;".join(title for _, title in open_quotes[-_TITLES_SHOWN:])
        text = escape(document[start:end])
        yield f'<mark title="{titles}">{text}</mark>' if open_quotes else text
