"""Serves a stored conversation to `useChat`."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from typing import Literal

from reactivex import Observable

from golato_rx.conversation.conversation import Conversation
from golato_rx.conversation.inputs import OnBusy
from golato_rx.conversation.logged import ConversationStatus, Logged, Received, Rewound
from golato_rx.integrations.ai_sdk.answer_stream import NoAnswerYet, answer_stream
from golato_rx.integrations.ai_sdk.chat_view import ChatView, UIChatState
from golato_rx.integrations.ai_sdk.content import ui_parts
from golato_rx.integrations.ai_sdk.decisions import Answered, find_answered
from golato_rx.integrations.ai_sdk.fields import optional_string, parts_in, string
from golato_rx.integrations.ai_sdk.log_entries import begins_run, is_pause, prompt_of, read_log
from golato_rx.integrations.ai_sdk.posted import PostedDecision, decisions_in, prompt_in, read_post
from golato_rx.integrations.ai_sdk.settings import WriterSettings, as_names
from golato_rx.integrations.ai_sdk.signing import UNSIGNED
from golato_rx.integrations.ai_sdk.watch import watch_frames
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.results import Err, Ok

_RECHECK_SECONDS = 0.05


class UIChat:
    """An adapter between a `Conversation` and the routes that `useChat` calls. The history comes from the store.

    A stream of frames only watches: the run goes on when its client hangs up. To stop it, call `chat.stop()`.
    Inner runs are shown only if their name is in `nested`. The client's outputs count as answers only for the tools
    that `browser_tools` names.
    """

    def __init__(
        self, chat: Conversation, *, nested: Collection[str] = (), browser_tools: Collection[str] = ()
    ) -> None:
        require(isinstance(chat, Conversation), "chat", "a gx.Conversation", chat)
        self.chat = chat
        names = as_names("nested", nested), as_names("browser_tools", browser_tools)
        self._settings = WriterSettings(UNSIGNED, *names, is_stored=True)

    async def load(self) -> UIChatState:
        """Give the conversation as it stands, an answer under way included."""
        status = await self.chat.status()
        return (await self._view(status)).state(status)

    async def post(self, body: object, on_busy: Literal["queue", "interrupt"] = "queue") -> Observable[str]:
        """Take what `useChat` posts, and give the frames of the answer. Data of the wrong shape is a `ParseError`.

        A post is a prompt, an edit, decisions or a request to regenerate. If one of the first three is posted again, it
        changes nothing, and gets the same answer.
        """
        require(on_busy in ("queue", "interrupt"), "on_busy", '"queue" or "interrupt" (or call steer)', on_busy)
        kind, message = read_post(body)
        if kind == "decide":
            return await self._decide(decisions_in(parts_in(message.get("parts"))))
        if kind == "send":
            position = await self._send(message, on_busy)
        else:
            position = await self._replace(message, on_busy, answers_anew=kind == "regenerate")
        return answer_stream(lambda: self._from_taking(position), self._settings)

    async def steer(self, body: object) -> None:
        """Add the last message of `body` to the run under way, whose stream shows it. With no such run, start one."""
        kind, message = read_post(body)
        if kind in ("edit", "regenerate"):
            raise OptionsError(f"steer only adds a message: to {kind} one, call post")
        await self._send(message, "steer")

    async def resume(self) -> Observable[str] | None:
        """Give the frames of the answer under way, from its `start`. If there is none, give `None`: respond with 204.

        If the process that ran it has gone, this one takes over.
        """
        status = await self.chat.status()
        start = await self._next_run(status.run_after) if status.is_busy else None
        if start is None:
            return None
        after = start.position - 1
        if prompt_of(start) is None:
            prompts = [each.position async for each in read_log(self.chat, 0, after) if prompt_of(each)]
            after = max(prompts, default=1) - 1
        return answer_stream(
            lambda: read_log(self.chat, after), self._settings, goes_on=lambda each: each.position < start.position
        )

    def watch(self) -> Observable[str]:
        """Give frames that keep a page up to date, whatever other tabs and workers do, until the chat is deleted.

        A `data-chat` chunk comes first, and then whenever more than the last answer changes. The other chunks add to
        that answer. If the process that runs it has gone, this one takes over.
        """
        return watch_frames(self.chat, self._settings)

    async def _view(self, status: ConversationStatus) -> ChatView:
        view = ChatView(await self.chat.history(until=0), self._settings)
        async for entry in read_log(self.chat, 0, status.position):
            view.add(entry)
        return view

    async def _send(self, message: Json, on_busy: OnBusy) -> int:
        """Store a message unless it was stored before, and give its position."""
        prompt, id, before = prompt_in(message), optional_string(message, "id"), await self.chat.status()
        position = await self.chat.send(prompt, on_busy=on_busy, id=id)
        if position <= before.position:
            async for entry in read_log(self.chat, position - 1, position):
                if entry.event != Received(prompt, id):
                    raise OptionsError(f"the stored message {id!r} is edited only by a post with that messageId")
        return position

    async def _replace(self, message: Json, on_busy: OnBusy, answers_anew: bool) -> int:
        """Put a message in the place of the one with its id, and give its position. If there is none, send it."""
        prompt, id = prompt_in(message), string(message, "id")
        while True:
            view = await self._view(status := await self.chat.status())
            if (old := view.find(id, status)) is None:
                if id in view.taken_back and not answers_anew:
                    raise OptionsError(f"the message {id!r} has been taken back, so it cannot be edited")
                return await self._send(message, on_busy)
            is_same = ui_parts(prompt.parts) == ui_parts(old.message.parts)
            if is_same and not answers_anew and view.could_be_posted_again(old):
                await self.chat.resume()
                return old.position
            try:  # The stored message can hold more than the client was shown, such as a deferred file.
                return await self.chat.send(old.message if is_same else prompt, id=id, replaces=old.position)
            except OptionsError:
                if (await self.chat.status()).position == status.position:  # Otherwise another request came first.
                    raise

    async def _from_taking(self, position: int) -> AsyncGenerator[Logged, None]:
        """Give the log from the entry with which a run takes the message at `position`."""
        is_taken = False
        async with aclosing(read_log(self.chat, position)) as entries:
            async for entry in entries:
                is_taken |= entry.takes is not None and entry.takes.position == position
                if is_taken:
                    yield entry
                elif is_pause(entry) and await self._next_run(entry.position) is None:
                    raise NoAnswerYet
                elif isinstance(entry.event, Rewound) and entry.event.position <= position:
                    return

    async def _decide(self, posted: list[PostedDecision]) -> Observable[str]:
        """Store those of the client's decisions that are new, and give the frames of what follows them."""
        while True:
            end = (await self._wait_for_next_run()).position  # A message that was just sent may give the calls up.
            answered = await find_answered(read_log(self.chat, 0, end), posted, self._settings.browser_tools)
            try:
                if answered.new:
                    await self.chat.decide(answered.new)
                break
            except OptionsError:
                if (await self.chat.status()).position == end:  # Otherwise another request came first.
                    raise

        def goes_on(result: Logged) -> bool:
            """Whether the client has this result already, or it is the pause that an early answer was for."""
            waiting = result.event.pending if answered.is_early and isinstance(result.event, Ok | Err) else ()
            return result.position <= answered.position or any(each.call.id in answered.new for each in waiting)

        return answer_stream(lambda: self._from_deciding(answered), self._settings, answered.position, goes_on)

    async def _from_deciding(self, answered: Answered) -> AsyncGenerator[Logged, None]:
        """Give the log from the start of the message that was answered. It stops where more decisions are needed."""
        async with aclosing(read_log(self.chat, answered.after)) as entries:
            last = None
            async for entry in entries:
                yield entry
                if entry.position >= answered.position and is_pause(entry):
                    status = await self._wait_for_next_run()
                    last = None if await self._next_run(entry.position) else status.position
                if entry.position == last:
                    raise NoAnswerYet

    async def _wait_for_next_run(self) -> ConversationStatus:
        """Give the status once any run that is about to begin has begun."""
        await self.chat.resume()
        while _is_between_runs(status := await self.chat.status()):
            await asyncio.sleep(_RECHECK_SECONDS)  # The log has no entry for a busy spell that ends without a run.
        return status

    async def _next_run(self, after: int) -> Logged | None:
        """Find the start of the first run after that position. It waits for one that is about to begin."""
        status = await self._wait_for_next_run()
        async with aclosing(read_log(self.chat, after, status.position)) as log:
            return await anext((entry async for entry in log if begins_run(entry)), None)


def _is_between_runs(status: ConversationStatus) -> bool:
    return status.is_busy and status.run_after == status.position
