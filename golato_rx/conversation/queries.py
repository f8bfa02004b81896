"""The two questions that are answered by reading through a log: one message's result, and the history."""

import contextlib
from collections.abc import Callable
from typing import Any

from golato_rx.conversation.chat_state import ChatState, Reset
from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.logged import History
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.pages import PageReader, RunSoFar
from golato_rx.conversation.stores.watches import Watch
from golato_rx.values.checks import require
from golato_rx.values.errors import Aborted
from golato_rx.values.events import Feedback
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage
from golato_rx.values.results import Err, Result
from golato_rx.values.waiting import give_up_waiting

_A_POSITION = "a position that send gave"


async def result_of(log: Log, position: int, watch: Watch, supervise: Callable[[], object]) -> Result[Any]:
    """Wait for the result of the run that takes the message at `position`. While there is work, call `supervise`."""
    reader, first = await log.open(position)
    require(position <= first[0].position, "of", _A_POSITION, position)
    message = reader.state.queued_message(position)
    if message is None and reader.position == position:
        reader, first = await log.open(position - 1)
    is_taken = False
    if first[0].owner is not None:
        supervise()
    async with contextlib.aclosing(log.pages(reader, first, watch)) as pages:
        async for head, page in pages:
            for item, *_ in reader.items_of(page):
                if message is None:
                    message = reader.state.queued_message(position)
                    require(message or reader.position < position, "of", _A_POSITION, position)
                elif isinstance(item, Taken):
                    is_taken |= item.page == message.page
                elif isinstance(item, Ended) and is_taken:
                    return item.result
                elif isinstance(item, Reset) and message.page in item.dropped:
                    return Err(Aborted("the message was taken back before any run took it"), history=item.history)
            if head.owner is not None:
                supervise()
    raise Deleted


async def history_until(log: Log, until: int) -> History | None:
    """Give the history as of that position, or `None` for a conversation that has no log."""
    builder, reader = _HistoryBuilder(), PageReader(LogCursor())
    first = await log.read(reader.cursor)
    try:
        async with contextlib.aclosing(log.pages(reader, first)) as pages:
            async for _, page in pages:
                for item, _, _, run in reader.items_of(page, until):
                    if isinstance(item, ChatState) and page.number == 1:
                        builder.history += item.carried.history
                    elif isinstance(item, Ended):
                        builder.add(run, item)
                    elif isinstance(item, Reset):
                        builder.rewind(item)
                if reader.position >= until:
                    break
    except Deleted:
        return None
    builder.add(reader.run, None)
    return builder.finish() if first[0].number else None


class _HistoryBuilder:
    """Adds up the messages of a log's runs."""

    def __init__(self) -> None:
        self.history = History()
        # By a message's position: the history's length before it was taken, and what its last message was then.
        self._before: dict[int, tuple[int, list[Message]]] = {}
        self._ends_on_reset = False

    def add(self, run: RunSoFar, ended: Ended | None) -> None:
        history, outcome = self.history, run.state if ended is None else ended.result
        if history and isinstance(last := history[-1], AssistantMessage) and last.tool_calls:
            # A run that began with an `Edit` has changed the response before it, and only its `history` shows that.
            history[-1] = next((each for each in reversed(outcome.history) if getattr(each, "id", "") == last.id), last)
        before = len(history), history[-1:]
        has_placeholders = history and isinstance(history[-1], ToolMessage) and history[-1].waiting
        if has_placeholders and outcome.messages and isinstance(outcome.messages[0], ToolMessage):
            history.pop()  # The run's first message has the results that take their place.
        start = len(history)
        index_of = {id(each): at for at, each in enumerate(outcome.messages, start)}
        for event in run.events:
            if type(event) is Feedback and event.is_steering and id(event.message) in index_of:
                history.steering.add(index_of[id(event.message)])
        for message, sent in run.taken:
            at = index_of.get(id(message), start)
            self._before[sent.position] = (at, []) if at in history.steering else before
        history.refused |= {start + at for at in (ended.refused if ended else ())}
        history += outcome.messages
        self._ends_on_reset &= not run.events

    def rewind(self, reset: Reset) -> None:
        history = self.history
        length, last = self._before.get(reset.position or 0, (len(history), []))
        history[length - len(last) :] = last
        for marks in (history.steering, history.refused):
            marks -= {at for at in marks if at >= len(history)}
        self._ends_on_reset = True

    def finish(self) -> History:
        """Give the history. After a rewind or a fork, calls that waited get the results that the next run will give."""
        if self._ends_on_reset:
            self.history[:] = give_up_waiting(self.history)
        return self.history
