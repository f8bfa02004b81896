"""Turns our messages into the client's."""

from collections.abc import Iterable, Sequence

from golato_rx.conversation.logged import History
from golato_rx.conversation.refusals import is_response
from golato_rx.integrations.ai_sdk.content import ui_parts
from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.parts import message_of
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.integrations.ai_sdk.signing import StepSigner
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Message, ToolMessage, UserMessage, as_messages
from golato_rx.values.waiting import waiting_in


def to_ui(history: Iterable[Message], secret: str | bytes | None = None) -> list[Json]:
    """Give a history as the `messages` of `useChat`: JSON data, with ids that are the same each time.

    Everything between two prompts becomes one assistant message. Unanswered calls at the history's end ask for
    approval. A stage's `Feedback` is left out. If `history` is a conversation's `History`, steering messages and
    refused prompts are marked. Give the same `secret` as to `ui_stream`, so that `from_ui` can read the messages back.
    """
    messages = as_messages(history)
    transcript = Transcript(WriterSettings(StepSigner(secret), is_stored=isinstance(history, History)))
    transcript.replay(history if isinstance(history, History) else History(messages))
    if messages and not isinstance(messages[-1], UserMessage) and (waiting := waiting_in(messages)):
        transcript.writer.pause([each.call for each in waiting])
    return transcript.messages()


def answer_id(messages: Sequence[Message], end: int | None = None, left_out: int = 0) -> str:
    """Give the id of the answer to `messages[:end]`. It is made of the newest of them, which outlast a compaction.

    `left_out` counts the refused messages that are missing among those. A page still shows them, with their own ids.
    """
    end = len(messages) if end is None else end
    for at in reversed(range(end)):
        if isinstance(message := messages[at], ToolMessage) or is_response(message):
            return f"{message.id}-{end - at + left_out}"
    return f"start-{end + left_out}"


def user_message(message: UserMessage, id: str) -> Json:
    return {"id": id, "role": "user", "parts": ui_parts(message.parts)}


class Transcript:
    """Builds a list of UI messages.

    `writer` writes the answer to the last prompt, and `frames` is what it has written. `refused` has the ids of the
    messages to mark as refused.
    """

    def __init__(self, settings: WriterSettings) -> None:
        self._settings = settings
        self.refused: set[str] = set()
        self._earlier: list[Json] = []
        self._begin_answer(answer_id(()))

    def replay(self, history: History) -> None:
        for at, message in enumerate(history):
            if not isinstance(message, UserMessage):
                self.writer.replay(message)
            elif not message.is_note:
                if at in history.steering:
                    self.writer.steer(message, id := f"steering-{at}")
                else:
                    answer = answer_id(history, at + 1)
                    self.prompt(message, answer, id := f"{answer}-prompt")
                if at in history.refused:
                    self.refused.add(id)

    def prompt(self, message: UserMessage, answer_id: str, id: str) -> None:
        """End the last answer, add a user's message, and begin its answer."""
        self.writer.answer_rest()
        self._earlier += [*self._answer(), user_message(message, id)]
        self._begin_answer(answer_id)

    def cut(self, id: str) -> None:
        """Take back the prompt or the steering message with that id, and all that follows it."""
        messages = [*self._earlier, *self._answer()]
        while (last := messages.pop())["id"] != id:
            if id in (ids := [part.get("id") for part in last["parts"]]):
                messages.append({"id": last["id"], "role": last["role"], "parts": last["parts"][: ids.index(id)]})
                break
        self._earlier = messages
        self._begin_answer("")

    def messages(self) -> list[Json]:
        messages = [*self._earlier, *self._answer()]
        return list(map(self._marked, messages)) if self.refused else messages

    def _marked(self, item: Json) -> Json:
        """Mark a message if it was refused, or else any steering in it that was."""
        if item.get("id") in self.refused:
            return item | {"metadata": {"refused": True}}
        return item | {"parts": list(map(self._marked, item["parts"]))} if item.get("role") == "assistant" else item

    def _begin_answer(self, id: str) -> None:
        self.frames: list[str] = []
        self.writer = MessageWriter(self.frames.append, self._settings)
        self.writer.start(id)

    def _answer(self) -> list[Json]:
        message = message_of(self.frames)
        return [message] if message["parts"] or "metadata" in message else []
