"""Turns our messages into the client's."""

from collections.abc import Collection, Iterable, Sequence

from golato_rx.conversation.logged import History
from golato_rx.integrations.ai_sdk.content import ui_parts
from golato_rx.integrations.ai_sdk.message_writer import MessageWriter
from golato_rx.integrations.ai_sdk.parts import message_of
from golato_rx.integrations.ai_sdk.signing import Signer
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Message, UserMessage, as_messages, unanswered


def to_ui(history: Iterable[Message], secret: str | bytes | None = None) -> list[Json]:
    """Give a history as the `messages` of `useChat`: JSON data, with ids that are the same each time.

    All between two prompts is one assistant message, with any steering that a conversation's `History` marks. Calls
    that end the history unanswered ask for approval. `secret` is as for `ui_stream`, so `from_ui` reads them back.
    """
    messages, transcript = as_messages(history), Transcript(Signer(secret))
    transcript.replay(messages, history.steering if isinstance(history, History) else ())
    if (response := unanswered(messages[-1:])) and response.is_whole:
        transcript.writer.ask(response.tool_calls)
    return transcript.messages()


def answer_id(messages: Sequence[Message], end: int | None = None) -> str:
    """Give the id of the answer to `messages[:end]`. It is made of the newest of them, which outlast a compaction."""
    end = len(messages) if end is None else end
    for at in reversed(range(end)):
        if not isinstance(message := messages[at], UserMessage):
            return f"{message.id}-{end - at}"
    return f"start-{end}"


def user_message(message: UserMessage, id: str) -> Json:
    return {"id": id, "role": "user", "parts": ui_parts(message.parts)}


class Transcript:
    """Builds a list of UI messages. `writer` writes the answer to the last prompt."""

    def __init__(self, signer: Signer) -> None:
        self._signer = signer
        self._earlier: list[Json] = []
        self._begin_answer(answer_id(()))

    def replay(self, messages: Sequence[Message], steering: Collection[int] = ()) -> None:
        for at, message in enumerate(messages):
            if not isinstance(message, UserMessage):
                self.writer.replay(message)
            elif at in steering:
                self.writer.steer(message, f"steering-{at}")
            else:
                self.prompt(message, answer_id(messages, at + 1))

    def prompt(self, message: UserMessage, answer_id: str, id: str | None = None) -> None:
        self.writer.answer_rest()
        self._earlier += [*self._answer(), user_message(message, id or f"{answer_id}-prompt")]
        self._begin_answer(answer_id)

    def messages(self) -> list[Json]:
        return [*self._earlier, *self._answer()]

    def _begin_answer(self, id: str) -> None:
        self._frames: list[str] = []
        self.writer = MessageWriter(self._frames.append, self._signer)
        self.writer.start(id)

    def _answer(self) -> list[Json]:
        message = message_of(self._frames)
        return [message] if message["parts"] or "metadata" in message else []
