"""What `Turns` says beside a run's events, and what each run leaves for the next."""

from dataclasses import dataclass, replace
from typing import Any

from golato_rx.conversation.refusals import PROVIDER_REFUSALS, has_response
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import Message, Waiting
from golato_rx.values.results import Err, Result


@dataclass(frozen=True, slots=True)
class Taken:
    """The input of that page has left the queue. This comes just before its `RunStart`, `Feedback` or rejection.

    The one that begins a run has the `time` of that, in seconds since the epoch, unless it was stored in format 1.
    A run that only gives up waiting calls takes no input, and has the page 0.
    """

    page: int
    time: float | None = None


@dataclass(frozen=True, slots=True)
class Ended:
    """A run has ended with `result`, and the next begins from `history`.

    `refused` has the indexes, in `result.messages`, of the prompts that `history` leaves out.
    """

    result: Result[Any]
    history: tuple[Message, ...]
    refused: tuple[int, ...] = ()

    @property
    def is_rejection(self) -> bool:
        """Whether no run began, since the input was bad."""
        result = self.result
        return not result.ok and isinstance(result.error, OptionsError) and not result.messages and not result.final


@dataclass(frozen=True, slots=True)
class Carried:
    """What the runs so far leave for the next one."""

    history: tuple[Message, ...] = ()
    pending: tuple[Waiting, ...] = ()
    refusals: int = 0  # How many runs the provider has refused since it last answered.

    def after(self, ended: Ended) -> "Carried":
        if ended.is_rejection:
            return self
        result = ended.result
        refusals = 0 if has_response(result.messages) else self.refusals
        refusals += isinstance(result, Err) and isinstance(result.error, PROVIDER_REFUSALS)
        return Carried(ended.history, result.pending, refusals)

    def rewound_to(self, history: tuple[Message, ...]) -> "Carried":
        return replace(self, history=history, pending=())
