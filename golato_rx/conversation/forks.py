"""Copying a conversation to a new id. The copy has the same pages up to some position, and one more that ends it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from golato_rx.conversation.chat_state import ChatState, first_state
from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.inputs import Input
from golato_rx.conversation.log import Log
from golato_rx.conversation.pages import PageReader, PageWriter, Written
from golato_rx.conversation.rewinds import end_of_run, require_point, reset_in_place
from golato_rx.conversation.stores.database import Append, Head
from golato_rx.values.messages import Message, user
from golato_rx.values.waiting import give_up_waiting


async def fork_pages(source: Log, target: Log, seed: tuple[Message, ...], before: int | None) -> list[Append]:
    """Make the pages of a copy of `source`, which ends before a run took the message at `before`, or at its end."""
    head, reader = await source.latest()
    end = await _last_position(source, head, reader.state, before)
    if not head.number:
        return _as_pages(target, [PageWriter(reader.state).write([first_state(give_up_waiting(seed))])])
    copy, reader = await _copy_until(source, head, end)
    writer = PageWriter(reader.state)
    last = writer.write(end_of_run(reader, "the conversation was forked"))
    state, position = writer.state, reader.position + len(last)
    if queued := tuple([each.page for each in state.inputs]):
        copy = [_without_text(page, queued) if number >= queued[0] else page for number, page in enumerate(copy, 1)]
    # This `Reset` has an empty range, and so takes no position back. It only empties the queue and ends any wait.
    last += writer.write([reset_in_place(state, None, queued, (position, position - 1))])
    return _as_pages(target, [*copy, last])


async def _last_position(log: Log, head: Head, state: ChatState, before: int | None) -> int:
    """Give the position of the last entry to copy."""
    if before is None:
        return head.position
    point = await require_point(log, head, state, before)
    if point.position == point.message.position:
        return point.position - 1  # Nothing came between the message and its run, so the copy can end before both.
    return min(point.position, head.position)


def _as_pages(target: Log, contents: Sequence[Sequence[Written]]) -> list[Append]:
    pages, head = list[Append](), Head()
    for written in contents:
        pages.append(target.page(head, written, None, 0))
        head = pages[-1].head_after(head)
    return pages


async def _copy_until(log: Log, head: Head, position: int) -> tuple[list[list[Written]], PageReader]:
    copy, reader = list[list[Written]](), PageReader(LogCursor(head.birth))
    async with contextlib.aclosing(log.pages(reader)) as pages:
        async for _, page in pages:
            copy.append([Written(each.item, each.data) for each in reader.items_of(page, position)])
            if reader.position >= position:
                break
    return copy, reader


def _without_text(page: Sequence[Written], queued: Sequence[int]) -> list[Written]:
    """Blank the queued messages, which are no part of a fork, but whose positions it must keep."""
    kept = []
    for item, data in page:
        if isinstance(item, Input) and item.is_message and item.page in queued:
            kept += PageWriter(ChatState()).write([replace(item, content=user(""), id=None)])
        elif not (isinstance(item, ChatState) and item.inputs):  # A later snapshot would repeat them.
            kept.append(Written(item, data))
    return kept
