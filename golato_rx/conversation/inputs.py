"""What goes into a conversation: messages, decisions and requests to stop."""

from collections.abc import Mapping
from contextvars import Context
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from golato_rx.values.checks import require
from golato_rx.values.decisions import Approval
from golato_rx.values.errors import Aborted
from golato_rx.values.messages import UserMessage

OnBusy: TypeAlias = Literal["queue", "steer", "interrupt"]
Decisions: TypeAlias = Mapping[str, Approval]


class CallerContext(NamedTuple):
    """The context variables and the tracing parent of the call that gave an input. Its run begins under them."""

    context: Context
    span: object


@dataclass(frozen=True, slots=True, eq=False)
class Input:
    """A message, or decisions by call id. Only a stored conversation sets the fields after `on_busy`."""

    content: UserMessage | Decisions
    on_busy: OnBusy = "queue"
    page: int = 0  # The number of the page that holds it, by which other pages refer to it.
    position: int = 0  # Decisions that were stored in format 1 have none.
    id: str | None = None
    sender: str | None = None  # The `owner_id` of the event loop that stored it.
    origin: CallerContext | None = None  # This is never stored.

    @property
    def is_message(self) -> bool:
        return isinstance(self.content, UserMessage)


@dataclass(frozen=True, slots=True)
class Stop:
    """A request to cancel the run under way, or to give up the calls that wait."""

    cause: str | None = None  # Why the library stopped the run, if no caller did.

    @property
    def error(self) -> Aborted:
        """The error with which it ends a run."""
        return Aborted("stopped" if self.cause is None else f"stopped, since {self.cause}")


def check_on_busy(value: object) -> None:
    require(value in get_args(OnBusy), "on_busy", '"queue", "steer" or "interrupt"', value)
