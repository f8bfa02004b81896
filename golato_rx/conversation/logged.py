"""What a stored conversation shows to its readers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from golato_rx.values.decisions import Approval
from golato_rx.values.events import Event
from golato_rx.values.messages import Message, UserMessage, Waiting
from golato_rx.values.results import Result


@dataclass(frozen=True, slots=True)
class Received:
    """A log entry for a message that was stored. The message joins the history later, when a run takes it.

    `id` is the one given to `send`, and `position` the one that `send` gave.
    """

    type: ClassVar[Literal["received"]] = "received"
    message: UserMessage
    id: str | None = None
    position: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Decided:
    """A log entry for decisions that were stored, by call id. The run goes on once every call that waits has one."""

    type: ClassVar[Literal["decided"]] = "decided"
    decisions: Mapping[str, Approval] = field(hash=False)


@dataclass(frozen=True, slots=True)
class Rewound:
    """A log entry that says that the message at `position` was taken back, with all that followed or was queued."""

    type: ClassVar[Literal["rewound"]] = "rewound"
    position: int


@dataclass(frozen=True, slots=True)
class Logged:
    """One entry of a conversation's log. Positions count from 1, and are the same for every reader.

    On a `RunStart` or a `Feedback`, `takes` is the message that it takes from the queue. On a result, `refused` has
    that run's messages that were refused, and so are not sent again. On a `RunStart`, `left_out` counts the refused
    messages since the last response, which its history lacks.
    """

    position: int
    event: Event | Result[Any] | Received | Decided | Rewound
    takes: Received | None = field(default=None, repr=False, compare=False)
    refused: tuple[Received, ...] = field(default=(), repr=False, compare=False)
    left_out: int = field(default=0, repr=False, compare=False)


class History(list[Message]):
    """A conversation's messages, with what is known of them by index.

    `steering` marks the user's messages that joined a run under way, `notes` the `Feedback` that a stage added for
    the model alone, and `refused` the prompts that are not sent again. `positions` maps the index of each message that
    was sent to its position, which `rewind` and `replaces` take.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        super().__init__(messages)
        self.steering: set[int] = set()
        self.refused: set[int] = set()
        self.positions: dict[int, int] = {}

    @property
    def notes(self) -> set[int]:
        """The indexes of the messages that have `is_note` set."""
        return {at for at, each in enumerate(self) if isinstance(each, UserMessage) and each.is_note}


@dataclass(frozen=True, slots=True)
class ConversationStatus:
    """A conversation as of `position`, that of its last entry.

    `is_busy` is true while a run is under way or about to begin. `events(after=run_after)` gives all of that run, and
    `history(until=run_after)` what came before it. `queued` has the messages that no run has taken yet, `pending`
    the calls that wait and have no decision yet, and `meta` what `set_meta` has stored.
    """

    position: int
    is_busy: bool
    run_after: int
    queued: tuple[Received, ...]
    pending: tuple[Waiting, ...] = ()
    meta: Mapping[str, Any] = field(default_factory=dict, hash=False)
