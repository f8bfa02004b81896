"""A reader's place in a log."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from golato_rx.conversation.chat_state import ChatState, Control
from golato_rx.conversation.control_format import SNAPSHOT_START
from golato_rx.conversation.stores.database import Append, Page
from golato_rx.values.files import File
from golato_rx.values.messages import AssistantMessage, Message, UserMessage

_SMALLEST_SNAPSHOT = 4096
_STORED_BYTES_PER_FILE_BYTE = 4  # A tool's file is stored twice, as base64, and a snapshot should save more than that.


class LogCursor(NamedTuple):
    """A reader's position in a conversation's log, with the state that the pages so far add up to."""

    birth: str = ""  # As in `Head`.
    number: int = 0
    position: int = 0
    state: ChatState = ChatState()
    snapshot_size: int = 0  # The length of the last page that began with a snapshot.
    size_since: int = 0  # The length of the pages after that one.
    stamp: str = ""

    @property
    def size(self) -> int:
        """How much a process would read to get here."""
        return self.snapshot_size + self.size_since

    @property
    def needs_snapshot(self) -> bool:
        """Whether a snapshot would save readers much. Snapshots so take space in line with the log."""
        if self.size_since <= 2 * max(self.snapshot_size, _SMALLEST_SNAPSHOT):
            return False
        return self.size > _STORED_BYTES_PER_FILE_BYTE * sum(map(_file_bytes, self.state.carried.history))

    def after(self, page: Page | Append, position: int, state: ChatState) -> "LogCursor":
        size = len(page.data)
        sizes = (size, 0) if page.data.startswith(SNAPSHOT_START) else (self.snapshot_size, self.size_since + size)
        return LogCursor(self.birth or page.stamp, page.number, position, state, *sizes, page.stamp)

    def after_storing(self, page: Append, controls: Iterable[Control]) -> "LogCursor":
        """Move past a page that this process has stored, and so need not read."""
        return self.after(page, page.last_position, functools.reduce(ChatState.after, controls, self.state))


class CachedCursors(NamedTuple):
    """The places in a log that a process remembers. Both are between two runs."""

    latest: LogCursor = LogCursor()
    before_last_turn: LogCursor = LogCursor()  # An edit or `regenerate` reads from here, and not from a snapshot.

    def moved_to(self, cursor: LogCursor) -> "CachedCursors":
        if cursor.birth != self.latest.birth:
            return CachedCursors(cursor)
        state = self.latest.state
        was_idle = not (state.queue or state.arrivals or state.carried.pending)
        begins_turn = was_idle and cursor.number > self.latest.number
        return CachedCursors(cursor, self.latest if begins_turn else self.before_last_turn)

    def last_until(self, birth: str, position: int) -> LogCursor:
        """Give the later cursor that is of that log and not after `position`, or else the log's start."""
        return next((each for each in self if each.birth == birth and each.position <= position), LogCursor(birth))


def _file_bytes(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        return 0
    holders = [message] if isinstance(message, UserMessage) else message.results
    return sum([len(part.data or b"") for each in holders for part in each.parts if isinstance(part, File)])
