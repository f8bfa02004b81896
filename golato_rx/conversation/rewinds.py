"""Taking a message back. Nothing is removed from the log: it gains a `Reset`, which holds the earlier history."""

import contextlib
from dataclasses import dataclass

from golato_rx.conversation.chat_state import ChatState, Reset
from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.inputs import Input
from golato_rx.conversation.log import END, Log
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.pages import Item, PageReader, PageWriter, Written
from golato_rx.conversation.stores.database import Head
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.messages import Message, UserMessage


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
    if queued := state.queued_message(position):
        return RewindPoint(queued)
    # Read on to the message, and from there to the `Taken` of its run, or to a rewind that dropped it.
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
                    history += tuple([each.message for each in run.taking[:-1]])  # These were taken just before it.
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
    ending = writer.write(end_of_run(reader, "the conversation was rewound"))
    state, target, position = writer.state, point.message.position, reader.position + len(ending) + 1
    dropped = tuple([each.page for each in state.inputs if not each.is_message or each.position >= target])
    if point.history is None:  # No run has taken the message, so the history stays.
        reset = reset_in_place(state, target, dropped, _joined(state, target, position, position))
    else:
        undone = _joined(state, target, point.position + 1, position)
        reset = Reset(target, point.history, dropped, undone, point.last_prompt, point.left_out)
    return [*ending, *writer.write([reset])]


def _joined(state: ChatState, message: int, first: int, last: int) -> tuple[int, int]:
    """Give a rewind's range of positions, joined to an earlier range if only its `message` lies between the two.

    Otherwise each new answer to one prompt would add a range to the state, and so to memory and to every snapshot.
    """
    return next((start for start, end in state.undone if end + 1 == message == first - 1), first), last


def reset_in_place(state: ChatState, target: int | None, dropped: tuple[int, ...], undone: tuple[int, int]) -> Reset:
    """Give a `Reset` that leaves the history as it is."""
    return Reset(target, state.carried.history, dropped, undone, state.last_prompt, state.carried.left_out)


def end_of_run(reader: PageReader, why: str) -> list[Item]:
    """Give the events and the result that end the run under way, if there is one."""
    if reader.state.run is None:
        return []
    run = RunState(reader.run.events)
    closing = list(run.closing(Aborted(why)))
    for event in closing:
        run.add(event)
    result = run.result()
    return [*closing, Ended(result, result.history)]
