"""Answers that take a walk through the log."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from golato_rx.conversation.controls import ChatState, is_control
from golato_rx.conversation.inputs import Input, Taken
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.logged import History
from golato_rx.conversation.pages import LogCursor, PageReader, has_position
from golato_rx.conversation.stores.watches import Watch
from golato_rx.state.run_state import RunState
from golato_rx.values.checks import require
from golato_rx.values.events import Event, Feedback
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.results import Err, Ok, Result


async def result_of(log: Log, position: int, watch: Watch, keep: Callable[[], object]) -> Result[Any]:
    """That of the run that takes the message at `position`. `keep` is called while there is work to see done."""
    wanted = "a position that send gave"
    reader, first = await log.open(position)
    require(position <= first[0].position, "of", wanted, position)
    page_of_message = next((each.page for each in reader.cursor.state.inputs if each.position == position), 0)
    if not page_of_message and reader.cursor.position == position:
        reader, first = await log.open(position - 1)
    is_taken = False
    if first[0].owner is not None:
        keep()
    async with contextlib.aclosing(log.follow(reader, first, watch)) as pages:
        async for head, page, items in pages:
            for item in items:
                if isinstance(item, Input) and item.position == position:
                    page_of_message = item.page
                elif isinstance(item, Taken):
                    is_taken |= item.page == page_of_message
                elif is_taken and isinstance(item, (Ok, Err)):
                    return item
            require(page_of_message or page.position + sum(map(has_position, items)) < position, "of", wanted, position)
            if head.owner is not None:
                keep()
    raise Deleted


async def history_until(log: Log, until: int) -> History | None:
    """`None` for a conversation that has no log."""
    history, events = History(), list[Event]()  # Those of the run under way.
    reader, position = PageReader(LogCursor()), 0
    try:
        async with contextlib.aclosing(log.follow(reader)) as pages:
            async for _, page, items in pages:
                for item in items:
                    if (position := position + has_position(item)) > until:
                        return _extended(history, events)
                    if isinstance(item, ChatState) and page.number == 1:
                        history += item.history
                    elif isinstance(item, (Ok, Err)):
                        history, events = _extended(history, events, item), []
                    elif not is_control(item):
                        events.append(item)
    except Deleted:
        return None
    return _extended(history, events) if reader.cursor.number else None


def _extended(history: History, events: Sequence[Event], result: Result[Any] | None = None) -> History:
    """With what one run has added."""
    run = RunState(events) if result is None else result
    if history and isinstance(last := history[-1], AssistantMessage) and last.tool_calls:
        # A run that began with an `Edit` has changed the last response before it, and only its `history` shows that.
        history[-1] = next((each for each in reversed(run.history) if getattr(each, "id", None) == last.id), last)
    feedback = {id(each.message) for each in events if type(each) is Feedback}
    history.steering |= {at for at, each in enumerate(run.messages, len(history)) if id(each) in feedback}
    history += run.messages
    return history
