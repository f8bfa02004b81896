"""The findings of one chunk, from each answer that the model gave about it."""

import itertools
from typing import Any

import reactivex
from reactivex.scheduler import ImmediateScheduler

from golato_rx.extraction.documents.merge import Item
from golato_rx.readers.records import records
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.quote import quotes_in
from golato_rx.values.errors import ParseError
from golato_rx.values.events import Event, StepComplete
from golato_rx.values.messages import AssistantMessage, UserMessage
from golato_rx.values.records import Record, Rejected, Retracted
from golato_rx.values.results import Ok, Result


def findings_in(result: Result[list[Any]], asked: Instruct[Any], element: Any, text: str) -> list[Item]:
    """Give a chunk's findings and rejections. `asked` is the chunk's prompt, and `text` is the chunk.

    One bad finding fails a whole answer, so a failed one is read element by element. So is each answer before a
    re-ask, since a model may reply to that with only its correction, or with nothing.
    """
    items: list[Item]
    if isinstance(result, Ok):
        items = [Record(0, each) for each in result.response]
    else:
        final = result.final if isinstance(result.error, ParseError) else None
        items = [] if final is None else _elements(final, asked, element)
        if not any(isinstance(each, Rejected) for each in items):
            items = [Rejected(0, text, result.error)]
    for message, following in reversed(list(itertools.pairwise(result.messages))):
        if isinstance(message, AssistantMessage) and isinstance(following, UserMessage):
            earlier = _elements(message, asked, element)
            if any(isinstance(each, Rejected) for each in earlier):  # Or else it was refused as a whole.
                items = [*_left_out(earlier, items), *items]
    return items


def _elements(answer: AssistantMessage, asked: Instruct[Any], element: Any) -> list[Item]:
    items: list[Item] = []

    def keep(item: Item | Retracted) -> None:
        items.clear() if isinstance(item, Retracted) else items.append(item)

    events: reactivex.Observable[Event] = reactivex.just(StepComplete(answer, None), ImmediateScheduler())
    events.pipe(records(element, instruct=asked)).subscribe(keep, lambda _: items.clear())
    return items


def _left_out(earlier: list[Item], later: list[Item]) -> list[Record[Any]]:
    """Give the valid findings of an earlier answer that a later one does not repeat, even in other words."""
    found = [each for each in earlier if isinstance(each, Record)]
    unmatched = [each.value for each in later if isinstance(each, Record)]
    is_as_full = len(unmatched) >= len(found)
    missing = []
    for each in found:
        unmatched.remove(each.value) if each.value in unmatched else missing.append(each)
    quoted = [quote for value in unmatched for quote in quotes_in(value)]

    def is_reworded(record: Record[Any]) -> bool:
        own = list(quotes_in(record.value))
        return all(any(a.start < b.end and b.start < a.end for b in quoted) for a in own) if own else is_as_full

    return [each for each in missing if not is_reworded(each)]
