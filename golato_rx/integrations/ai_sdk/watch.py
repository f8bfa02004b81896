"""Follows a stored chat for a page: its state whenever that changes, and the chunks of its last answer in between."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import reactivex as rx
from reactivex import Observable

from golato_rx.conversation.conversation import Conversation
from golato_rx.conversation.logged import ConversationStatus, Decided, Logged, Received, Rewound
from golato_rx.integrations.ai_sdk.chat_view import ChatView
from golato_rx.integrations.ai_sdk.frames import DONE, frame
from golato_rx.integrations.ai_sdk.log_entries import begins_run, read_log
from golato_rx.integrations.ai_sdk.parts import message_of
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.integrations.ai_sdk.stream import log_failure
from golato_rx.reactive.bridge import from_async
from golato_rx.values.errors import GolatoError
from golato_rx.values.jsontext import Json
from golato_rx.values.results import Err, Ok

# Proxies close a silent connection, and some servers learn that a client has gone only when they write to it.
_KEEP_ALIVE, _KEEP_ALIVE_SECONDS = ": \n\n", 15


def watch_frames(chat: Conversation, settings: WriterSettings) -> Observable[str]:
    """Give the frames of `UIChat.watch`."""

    async def frames() -> AsyncIterator[str]:
        try:
            async with aclosing(_PageWatch(chat, settings).frames()) as source:
                async for each in source:
                    yield each
        except GolatoError as error:
            log_failure(error)
            yield frame("error", errorText=f"The chat cannot be followed ({type(error).__name__}).")
        yield DONE

    keep_alive = rx.interval(_KEEP_ALIVE_SECONDS).map(lambda _: _KEEP_ALIVE)
    merged: Observable[str] = rx.merge(from_async(frames), keep_alive)
    return merged.take_while(lambda each: each != DONE, inclusive=True)


class _PageWatch:
    """The state of one subscription, which is what its page has been sent."""

    def __init__(self, chat: Conversation, settings: WriterSettings) -> None:
        self._chat, self._settings = chat, settings
        self._messages: list[Json] = []

    async def frames(self) -> AsyncGenerator[str, None]:
        status, view = await self._chat.status(), ChatView(await self._chat.history(until=0), self._settings)
        if status.position == 0:
            yield await self._state(view, status)
        async with aclosing(read_log(self._chat, 0)) as entries:
            async for entry in entries:
                sent = len(view.transcript.frames)
                view.add(entry)
                if entry.position > status.position and _changes_state(entry):
                    status = await self._chat.status()
                # The state is sent once the view has come to the position of `status`, and covers all before that.
                if entry.position == status.position:
                    yield await self._state(view, status)
                elif entry.position > status.position:
                    for each in view.transcript.frames[sent:]:
                        yield each

    async def _state(self, view: ChatView, status: ConversationStatus) -> str:
        """Give the frame of the state. It leaves out the messages at the start that the page has already."""
        if status.is_busy:
            await self._chat.resume()
        state = view.state(status)
        before, now = self._messages, state["messages"]
        if view.phase == "running" and not (now and now[-1]["role"] == "assistant"):
            now.append(message_of(view.transcript.frames))  # It is still empty, but the chunks that follow need it.
        # The page has added chunks to its last message since, so that one is always sent.
        kept = next((at for at, each in enumerate(before[:-1]) if now[at : at + 1] != [each]), len(before[:-1]))
        self._messages = now
        # The log has no entry for the moment at which a worker lets go of the chat, so `is_busy` could stay true.
        busy = {"running": True, "paused": not status.pending, "idle": bool(status.queued)}[view.phase]
        data = {"kept": kept, "messages": now[kept:], "queued": state["queued"], "busy": busy}
        return frame("data-chat", data=data, transient=True)


def _changes_state(entry: Logged) -> bool:
    return (
        isinstance(entry.event, Received | Decided | Rewound | Ok | Err) or begins_run(entry) or entry.takes is not None
    )
