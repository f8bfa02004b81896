"""A stored conversation behind `useChat`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Literal, NamedTuple

from reactivex import Observable
from typing_extensions import TypedDict

from golato_rx.conversation.conversation import Conversation
from golato_rx.conversation.logged import ConversationStatus, Received
from golato_rx.integrations.ai_sdk.entries import Entry, entries
from golato_rx.integrations.ai_sdk.fields import as_json, expect, malformed, optional_string, parts_in
from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.posted import PostedDecision, decisions_in, prompt_in
from golato_rx.integrations.ai_sdk.signing import UNSIGNED
from golato_rx.integrations.ai_sdk.stream import log_failure
from golato_rx.integrations.ai_sdk.transcript import Transcript, answer_id, user_message
from golato_rx.reactive.bridge import from_async
from golato_rx.values import events as ev
from golato_rx.values.checks import require
from golato_rx.values.decisions import Approval
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.results import Err, Ok

_RECHECK_SECONDS = 0.05


class UIChatState(TypedDict):
    """`messages` are for `useChat`. `queued` are user messages that wait their turn. If `busy`, resume the stream."""

    messages: list[Json]
    queued: list[Json]
    busy: bool


class _Pause(NamedTuple):
    """A request for approval: where its UI message begins, where its run ended, and the client's answers by call id."""

    after: int
    position: int
    decisions: dict[str, Approval]


class UIChat:
    """What the routes of `useChat` need of a `Conversation`. The history is the store's, and nothing is signed.

    A stream of frames only watches: the run goes on when its client hangs up. To stop it, call `chat.stop()`.
    """

    def __init__(self, chat: Conversation) -> None:
        require(isinstance(chat, Conversation), "chat", "a gx.Conversation", chat)
        self.chat = chat

    async def load(self) -> UIChatState:
        """The conversation as it stands, an answer under way included."""
        status, transcript = await self.chat.status(), Transcript(UNSIGNED)
        is_running = awaits_decision = False
        transcript.replay(await self.chat.history(until=0))
        async for entry in entries(self.chat, 0, status.position):
            _write(entry, transcript.writer)
            if entry.prompt is not None:
                transcript.prompt(entry.prompt, _answer_id(entry), entry.sent.id)
            if isinstance(entry.event, ev.RunStart):
                is_running, awaits_decision = True, False
            elif isinstance(entry.event, Received):
                awaits_decision = False
            elif isinstance(entry.event, Ok | Err) and is_running:
                transcript.writer.end(transcript.writer.failure)
                is_running, awaits_decision = False, entry.event.stopped == "approval"
        messages = transcript.messages()
        queued = [user_message(each.message, each.id or f"queued-{at}") for at, each in enumerate(status.queued)]
        if queued and not (is_running or awaits_decision):  # Its run is about to begin.
            messages.append(queued.pop(0))
        return {"messages": messages, "queued": queued, "busy": status.is_busy}

    async def post(self, body: object, on_busy: Literal["queue", "interrupt"] = "queue") -> Observable[str]:
        """Take the last message of what `useChat` posts, a prompt or decisions, and give the frames of the answer.

        A post that comes again changes nothing, and gets the same answer. Data of the wrong shape is a `ParseError`.
        """
        require(on_busy in ("queue", "interrupt"), "on_busy", '"queue" or "interrupt" (or call steer)', on_busy)
        message = _last_message(body)
        if message.get("role") == "assistant":
            return await self._decide(decisions_in(parts_in(message.get("parts"))))
        status = await self.chat.status()
        position = await self._send(message, on_busy, status)
        after, queued = (status.position, status.queued) if position > status.position else (0, ())
        return _frames(lambda: entries(self.chat, after, queued=queued), lambda entry: entry.sent.position == position)

    async def steer(self, body: object) -> None:
        """Add the last message of `body` to the answer under way, whose stream shows it. If none is, it starts one."""
        await self._send(_last_message(body), "steer", await self.chat.status())

    async def resume(self) -> Observable[str] | None:
        """The frames of the answer under way, from its `start`, or `None` if there is none: then respond with 204.

        If the process that ran it has gone, this one takes over.
        """
        status = await self.chat.status()
        start = await self._next_run(status.run_after) if status.is_busy else None
        if start is None:
            return None
        after = start.position - 1
        if start.prompt is None:
            after = max([each.position - 1 async for each in entries(self.chat, 0, after) if each.prompt], default=0)
        return _frames(lambda: entries(self.chat, after), _begins_run, goes_on_until=start.position)

    async def _send(
        self, message: Json, on_busy: Literal["queue", "steer", "interrupt"], before: ConversationStatus
    ) -> int:
        prompt, id = prompt_in(message), optional_string(message, "id")
        position = await self.chat.send(prompt, on_busy=on_busy, id=id)
        if position <= before.position:
            async for entry in entries(self.chat, position - 1, position):
                if entry.event != Received(prompt, id):
                    raise OptionsError("a stored message cannot be edited: send a new one, with a new id")
        return position

    async def _decide(self, answers: list[PostedDecision]) -> Observable[str]:
        pause = await self._pause_for(answers)
        if await self._next_run(pause.position) is None:
            try:
                await self.chat.decide(pause.decisions)
            except OptionsError:
                if await self._next_run(pause.position) is None:  # Otherwise another request came first.
                    await self.chat.decide(pause.decisions)
        end = pause.position
        return _frames(lambda: entries(self.chat, pause.after), _begins_run, client_has=end, goes_on_until=end + 1)

    async def _pause_for(self, answers: list[PostedDecision]) -> _Pause:
        pause, after, response, decisions = None, 0, AssistantMessage(), dict[str, Approval]()
        async for entry in entries(self.chat, 0, (await self.chat.status()).position):
            if entry.prompt is not None:
                after = entry.position - 1
            elif isinstance(entry.event, ev.StepComplete):
                response = entry.event.message
            elif isinstance(entry.event, ev.Stopped) and entry.event.pending:
                decisions = _decisions_on(response, entry.event, answers)
            elif isinstance(entry.event, Ok | Err) and decisions:
                pause, decisions = _Pause(after, entry.position, decisions), {}
        if pause is None:
            raise OptionsError("the posted message answers no request for approval that this conversation made")
        return pause

    async def _next_run(self, after: int) -> Entry | None:
        """The start of the first run after that position. One that is about to begin is waited for."""
        await self.chat.resume()
        while _is_between_runs(status := await self.chat.status()):
            await asyncio.sleep(_RECHECK_SECONDS)  # The log has no entry for a busy spell that ends without a run.
        async with aclosing(entries(self.chat, after, status.position)) as log:
            return await anext((entry async for entry in log if _begins_run(entry)), None)


def _last_message(body: object) -> Json:
    fields = expect(body, dict, "the body")
    if fields.get("trigger") == "regenerate-message":
        raise OptionsError("a stored answer cannot be regenerated: send a new message")
    last = expect(fields["messages"], list, '"messages"')[-1:] if "messages" in fields else [fields.get("message")]
    if not last:
        raise malformed("there are none")
    return expect(as_json(last[0]), dict, "a message")


def _decisions_on(response: AssistantMessage, pause: ev.Stopped, answers: list[PostedDecision]) -> dict[str, Approval]:
    """An approval's id begins with its response's, so an old answer never decides a later call with the same id."""
    calls, asked = {call.id for call in response.tool_calls}, {call.id for call in pause.pending}
    return {
        each.call_id: each.decision
        for each in answers
        if each.approval_id.startswith(response.id) and each.call_id in (asked if each.decision is True else calls)
    }


def _is_between_runs(status: ConversationStatus) -> bool:
    return status.is_busy and status.run_after == status.position


def _begins_run(entry: Entry) -> bool:
    return isinstance(entry.event, ev.RunStart)


def _answer_id(entry: Entry) -> str:
    return answer_id((*entry.event.history, *entry.event.messages))


def _write(entry: Entry, writer: MessageWriter) -> None:
    if isinstance(entry.event, ev.Feedback):
        writer.steer(entry.event.message, entry.sent.id or f"steering-{entry.position}")
    elif not isinstance(entry.event, Received | Ok | Err):
        writer.add(entry.event)


def _frames(
    log: Callable[[], AsyncGenerator[Entry, None]],
    is_first: Callable[[Entry], bool],
    client_has: int = 0,
    goes_on_until: int = 0,
) -> Observable[str]:
    """One UI message. Entries up to `client_has` are not sent, and a result before `goes_on_until` does not end it."""

    async def frames() -> AsyncIterator[str]:
        written: list[str] = []
        writer, has_started = MessageWriter(written.append, UNSIGNED), False
        error: Exception | None = Aborted("the conversation was deleted")
        try:
            async with aclosing(log()) as source:
                async for entry in source:
                    if not has_started and not is_first(entry):
                        continue
                    if not has_started:
                        writer.start(_answer_id(entry) if entry.prompt else None)
                        yield written.pop()
                    _write(entry, writer)
                    is_result = isinstance(entry.event, Ok | Err)
                    if (has_started and entry.prompt) or (is_result and entry.position >= goes_on_until):
                        error = writer.failure
                        break
                    has_started = True
                    for frame in written if entry.position > client_has else ():
                        yield frame
                    written.clear()
        except Exception as fault:
            error = fault
        log_failure(error)
        writer.end(error)
        for frame in written:
            yield frame

    return from_async(frames)
