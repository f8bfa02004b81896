"""The two questions that are answered by reading through a log: one message's result, and the history."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from golato_rx.conversation.chat_state import ChatState, Reset
from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.logged import History
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.pages import PageReader, RunSoFar
from golato_rx.conversation.stores.watches import Watch
from golato_rx.state.run_state import RunState
from golato_rx.values.checks import require
from golato_rx.values.errors import Aborted
from golato_rx.values.events import Compacted, Event, Feedback, StepRequest
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage
from golato_rx.values.results import Err, Result
from golato_rx.values.waiting import give_up_waiting

_A_POSITION = "a position that send gave"


async def result_of(log: Log, position: int, watch: Watch, supervise: Callable[[], object]) -> Result[Any]:
    """Wait for the result of the run that takes the message at `position`. While there is work, call `supervise`."""
    reader, first = await log.open(position)
    head, _ = first
    require(position <= head.position, "of", _A_POSITION, position)
    message = reader.state.queued_message(position)
    if message is None and reader.position == position:
        reader, first = await log.open(position - 1)  # It is not queued here, so go back and read its own entry.
        head, _ = first
    is_taken = False
    if head.owner is not None:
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
    first = head, _ = await log.read(reader.cursor)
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
    return builder.finish() if head.number else None


class _RewindPoint(NamedTuple):
    """The history before a message was taken: its first `length` messages, and then `tail`.

    The tail is the message that it ended on, which a later run replaces if it holds placeholders.
    """

    length: int
    tail: Sequence[Message] = ()


class _HistoryBuilder:
    """Adds up the messages of a log's runs. A run's own `history` will not do, since `compact` shortens that."""

    def __init__(self) -> None:
        self.history = History()
        self._rewind_points: dict[int, _RewindPoint] = {}  # By the position of the message that is taken back.
        self._ends_on_reset = False

    def add(self, run: RunSoFar, ended: Ended | None) -> None:
        """Append a run's messages, and mark those that steered or were refused. Without `ended`, it is under way."""
        history, messages = self.history, run.state.messages if ended is None else ended.result.messages
        self._show_edits(run.events)
        before_run = _RewindPoint(max(len(history) - 1, 0), history[-1:])
        self._drop_placeholders(messages)

        start = len(history)
        history += messages
        index_of = {id(each): at for at, each in enumerate(messages, start)}  # Two messages may be equal.
        steering = [id(each.message) for each in run.events if type(each) is Feedback and each.is_steering]
        history.steering |= {index_of[each] for each in steering if each in index_of}
        history.refused |= {start + at for at in (ended.refused if ended else ())}

        for message, sent in run.taken:  # Taking back a prompt undoes its whole run, and a steering message the rest.
            at = index_of.get(id(message), start)
            self._rewind_points[sent.position] = _RewindPoint(at) if at in history.steering else before_run
            if id(message) in index_of:
                history.positions[at] = sent.position
        if run.events:
            self._ends_on_reset = False

    def rewind(self, reset: Reset) -> None:
        """Take back a message and all that followed it. One that no run has taken changes nothing."""
        history = self.history
        point = self._rewind_points.get(reset.position or 0, _RewindPoint(len(history)))
        history[point.length :] = point.tail
        for marks in (history.steering, history.refused):
            marks -= {at for at in marks if at >= len(history)}
        while history.positions and next(reversed(history.positions)) >= len(history):
            history.positions.popitem()
        self._ends_on_reset = True

    def finish(self) -> History:
        """Give the history. After a rewind or a fork, calls that waited get the results that the next run will give."""
        if self._ends_on_reset:
            self.history[:] = give_up_waiting(self.history)
        return self.history

    def _show_edits(self, events: Sequence[Event]) -> None:
        """If the history ends on calls, show them as the run of `events` began them, after any `Edit`."""
        if not (self.history and isinstance(last := self.history[-1], AssistantMessage) and last.tool_calls):
            return
        # Later on, the run may compact that response away, or get another with the same id.
        opening = RunState(itertools.takewhile(lambda each: not isinstance(each, StepRequest | Compacted), events))
        if opening.final is not None and opening.final.id == last.id:
            self.history[-1] = opening.final

    def _drop_placeholders(self, messages: Sequence[Message]) -> None:
        """Remove the placeholders that the history ends on, if `messages` begin with the results that replace them."""
        last = self.history[-1] if self.history else None
        if isinstance(last, ToolMessage) and last.waiting and messages and isinstance(messages[0], ToolMessage):
            self.history.pop()
