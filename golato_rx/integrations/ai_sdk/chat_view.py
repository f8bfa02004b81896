"""Folds a conversation's log into the messages that a page shows."""

from typing import Literal

from typing_extensions import TypedDict

from golato_rx.conversation.logged import ConversationStatus, History, Logged, Received, Rewound
from golato_rx.integrations.ai_sdk.log_entries import (
    answer_id_of,
    is_pause,
    prompt_of,
    sent_id_of,
    write_entry,
)
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.integrations.ai_sdk.transcript import Transcript, user_message
from golato_rx.values import events as ev
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.results import Err, Ok


class UIChatState(TypedDict):
    """A chat as a page shows it.

    `messages` are for `useChat`. `queued` are users' messages that wait their turn. If `busy`, resume the stream.
    """

    messages: list[Json]
    queued: list[Json]
    busy: bool


class ChatView:
    """The UI messages of a stored chat, as of the last entry that was added. `seed` is what came before the log.

    `phase` is "running" during a run, "paused" while only a decision would start the next, and otherwise "idle".
    `taken_back` has the UI ids of the users' messages that a rewind has removed.
    """

    def __init__(self, seed: History, settings: WriterSettings) -> None:
        self.transcript = Transcript(settings)
        self.transcript.replay(seed)
        self.phase: Literal["idle", "running", "paused"] = "idle"
        self.taken_back: set[str] = set()
        self._seed_ids = {each["id"] for each in self.transcript.messages()}
        self._taken: dict[int, tuple[str, Received]] = {}  # It has the shown messages with their UI ids, by position.
        self._last_received = 0
        self._replacements: set[int] = set()  # It has the position that follows each rewind.

    def add(self, entry: Logged) -> None:
        event, transcript = entry.event, self.transcript
        write_entry(entry, transcript.writer)
        if entry.takes:
            self._taken[entry.takes.position] = sent_id_of(entry), entry.takes
            transcript.refused.discard(sent_id_of(entry))  # An edit has the id of the message that it replaces.
        if (prompt := prompt_of(entry)) and (id := answer_id_of(entry)):
            transcript.prompt(prompt, id, sent_id_of(entry))
        match event:
            case ev.RunStart():
                self.phase = "running"
            case Received():
                self._last_received, self.phase = entry.position, "running" if self.phase == "running" else "idle"
            case Ok() | Err() if self.phase == "running":
                transcript.writer.end(transcript.writer.failure)
                transcript.refused.update(self._taken[each.position][0] for each in entry.refused)
                self.phase = "paused" if is_pause(entry) else "idle"
            case Rewound():
                self._rewind(event.position)
                self._replacements.add(entry.position + 1)

    def find(self, id: str, status: ConversationStatus) -> Received | None:
        """Find the user's message with that UI id, among those that are shown or queued."""
        if id in self._seed_ids:
            raise OptionsError("a message that the conversation was seeded with cannot be edited or answered anew")
        queued = [(_queued_id(each), each) for each in status.queued]
        return dict([*self._taken.values(), *queued]).get(id)

    def could_be_posted_again(self, message: Received) -> bool:
        """Whether an edit that changes nothing could be a retry: of the last message, or of the edit that made it."""
        return message.position == self._last_received or message.position in self._replacements

    def _rewind(self, position: int) -> None:
        self.phase = "idle"
        if position in self._taken:  # Otherwise it was still queued.
            self.transcript.cut(self._taken[position][0])
            while position in self._taken:
                _, (id, _) = self._taken.popitem()
                self.taken_back.add(id)

    def state(self, status: ConversationStatus) -> UIChatState:
        """Give what the page shows. `status` must be of the position that this view has come to."""
        if self.phase == "paused" and not (status.pending or status.is_busy):  # It is a fork, in which nothing waits.
            self.transcript.writer.answer_rest()
            self.phase = "idle"
        messages = self.transcript.messages()
        queued = [user_message(each.message, _queued_id(each)) for each in status.queued]
        if queued and self.phase == "idle":  # Its run is about to begin.
            messages.append(queued.pop(0))
        return {"messages": messages, "queued": queued, "busy": status.is_busy}


def _queued_id(message: Received) -> str:
    return message.id or f"queued-{message.position}"
