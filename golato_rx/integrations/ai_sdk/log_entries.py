"""Reads a conversation's log, and writes its entries as chunks."""

from collections.abc import AsyncGenerator

from golato_rx.conversation.conversation import Conversation
from golato_rx.conversation.logged import Decided, Logged, Received, Rewound
from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.transcript import answer_id
from golato_rx.reactive.iterate import iterate
from golato_rx.values import events as ev
from golato_rx.values.messages import UserMessage
from golato_rx.values.results import Err, Ok


async def read_log(chat: Conversation, after: int, until: int | None = None) -> AsyncGenerator[Logged, None]:
    """Give the entries after one position, up to another. With no `until`, it ends only if the chat is deleted."""
    if until is not None and until <= after:
        return
    async with iterate(chat.events(after)) as log:
        async for entry in log:
            yield entry
            if entry.position == until:
                return


def begins_run(entry: Logged) -> bool:
    return isinstance(entry.event, ev.RunStart)


def prompt_of(entry: Logged) -> UserMessage | None:
    """Give the prompt that begins a new UI message. A run that begins on decisions has none, and continues one."""
    match entry.event:
        case ev.RunStart(messages=[*_, UserMessage() as prompt]):
            return prompt
    return None


def is_pause(entry: Logged) -> bool:
    """Whether this is the result of a run that waits for decisions."""
    return isinstance(entry.event, Ok | Err) and bool(entry.event.pending)


def answer_id_of(entry: Logged) -> str | None:
    """Give the id of the UI message that this entry begins, if it begins one."""
    if isinstance(start := entry.event, ev.RunStart) and prompt_of(entry):
        return answer_id((*start.history, *start.messages), left_out=entry.left_out)
    return None


def sent_id_of(entry: Logged) -> str:
    """Give the UI id of the user's message that this `RunStart` or `Feedback` adds."""
    if entry.takes and entry.takes.id:
        return entry.takes.id
    return f"{id}-prompt" if (id := answer_id_of(entry)) else f"steering-{entry.position}"


def write_entry(entry: Logged, writer: MessageWriter) -> None:
    match event := entry.event:
        case Received():
            pass
        case Decided():
            writer.show_decisions(event.decisions)
        case Rewound():
            writer.answer_rest()
        case Ok() | Err():
            writer.take_result(event)
        case ev.Feedback(is_steering=True):
            writer.steer(event.message, sent_id_of(entry))
        case ev.AttemptDiscarded(shown=True):
            writer.add(event)
            writer.mark(restarted=True)
        case _:
            writer.add(event)
