"""Taking a message back, and copying a conversation up to one."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from golato_rx.conversation.chat_state import ChatState, Reset, first_state
from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.inputs import Input
from golato_rx.conversation.log import END, Log
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.pages import Item, PageReader, PageWriter, Written
from golato_rx.conversation.stores.database import Append, Head
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.messages import Message, UserMessage, user


@dataclass(frozen=True, slots=True)
class RewindPoint:
    """A message, and the conversation just before a run took it. `history` is `None` while it is still queued."""

    message: Input
    position: int = END  # That of the last entry before it was taken.
    history: tuple[Message, ...] | None = None
    last_prompt: int | None = None
    left_out: int = 0


async def find_point(log: Log, head: Head, state: ChatState, position: int) -> RewindPoint | None:
    """Find the message at `position`, unless there is none or it was taken back. `state` is that at `head`."""
    if not 0 < position <= head.position:
        return None
    if queued := next((each for each in state.inputs if each.is_message and each.position == position), None):
        return RewindPoint(queued)
    reader, message = await log.reader(head, position - 1), None
    async with contextlib.aclosing(log.pages(reader)) as pages:
        async for _, page in pages:
            before = reader.state
            for item, _, _, run in reader.items_of(page):
                if isinstance(item, Input) and item.is_message and item.position == position:
                    message = item
                elif message is None:
                    if reader.position >= position:
                        return None
                elif isinstance(item, Reset) and message.page in item.dropped:
                    return None
                elif isinstance(item, Taken) and item.page == message.page:
                    if any(first <= reader.position + 1 <= last for first, last in state.undone):
                        return None
                    history = tuple(run.state.history) if run.events else before.carried.history
                    history += tuple([each.message for each in run.taking[:-1]])
                    is_past_prompts = any(not isinstance(each, UserMessage) for each in run.state.messages)
                    left_out = 0 if is_past_prompts else before.carried.left_out
                    return RewindPoint(message, reader.position, history, before.last_prompt, left_out)
                before = reader.state
    return None


async def require_point(log: Log, head: Head, state: ChatState, position: int) -> RewindPoint:
    if (point := await find_point(log, head, state, position)) is None:
        raise OptionsError(f"position {position} is not that of a message from send, or that message was taken back")
    return point


async def last_prompt(log: Log, state: ChatState) -> int:
    """Give the position of the last message that has started a run, or will."""
    queued = [each for each in state.inputs if each.is_message and (each.on_busy != "steer" or state.run is None)]
    position = queued[-1].position if queued else state.last_prompt
    if position is None:  # A snapshot in format 1 does not say, so the log is read without them.
        reader, position = PageReader(LogCursor()), 0
        async for _, page in log.pages(reader):
            for _ in reader.items_of(page):
                position = position if reader.state.last_prompt is None else reader.state.last_prompt
    if not position:
        raise OptionsError("the conversation has no prompt to send again")
    return position


def write_rewind(reader: PageReader, point: RewindPoint, writer: PageWriter) -> list[Written]:
    """Write what ends the run under way, and then takes the message back. `reader` is at the end of the log."""
    ending = writer.write(_ending(reader, "the conversation was rewound"))
    state, target, position = writer.state, point.message.position, reader.position + len(ending) + 1
    dropped = tuple([each.page for each in state.inputs if not each.is_message or each.position >= target])
    if point.history is None:
        reset = _keeping_history(state, target, dropped, (position, position))
    else:
        reset = Reset(target, point.history, dropped, (point.position + 1, position), point.last_prompt, point.left_out)
    return [*ending, *writer.write([reset])]


async def fork_pages(source: Log, target: Log, seed: tuple[Message, ...], before: int | None) -> list[Append]:
    """Make the pages of a copy of `source`, which ends before a run took the message at `before`, or at its end."""
    head, reader = await source.latest()
    point = None if before is None else await require_point(source, head, reader.state, before)
    end = head.position if point is None else min(point.position, head.position)
    if point is not None and point.position == point.message.position:
        end -= 1  # Nothing came between the message and its run, so the copy can end before both.
    copy, reader = await _copy_until(source, head, end) if head.number else ([], reader)
    writer = PageWriter(reader.state)
    last = writer.write(_ending(reader, "the conversation was forked") if copy else [first_state(seed)])
    state, position = writer.state, reader.position + len(last)
    if queued := tuple([each.page for each in state.inputs]):
        copy = [_without_text(page, queued) if number >= queued[0] else page for number, page in enumerate(copy, 1)]
    if copy:
        last += writer.write([_keeping_history(state, None, queued, (position, position - 1))])
    pages, head = list[Append](), Head()
    for written in [*copy, last]:
        pages.append(target.page(head, written, None, 0))
        head = pages[-1].head_after(head)
    return pages


def _keeping_history(state: ChatState, target: int | None, dropped: tuple[int, ...], undone: tuple[int, int]) -> Reset:
    return Reset(target, state.carried.history, dropped, undone, state.last_prompt, state.carried.left_out)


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


def _ending(reader: PageReader, why: str) -> list[Item]:
    """Give the events and the result that end the run under way, if there is one."""
    if reader.state.run is None:
        return []
    run = RunState(reader.run.events)
    closing = list(run.closing(Aborted(why)))
    for event in closing:
        run.add(event)
    result = run.result()
    return [*closing, Ended(result, result.history)]
