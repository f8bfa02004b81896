"""What `Turns` says beside a run's events, and what each run leaves for the next."""

from dataclasses import dataclass, replace
from typing import Any

from golato_rx.conversation.refusals import has_response, is_refused_by_provider
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import Message, UserMessage, Waiting
from golato_rx.values.results import Result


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
    left_out: int = 0  # How many messages `history` has lost to refused prompts since its last response or results.

    def after(self, ended: Ended) -> "Carried":
        if ended.is_rejection:
            return self
        result = ended.result
        refusals = 0 if has_response(result.messages) else self.refusals
        refusals += is_refused_by_provider(result)
        kept = result.messages[: ended.refused[0]] if ended.refused else result.messages
        left_out = self.left_out if all(isinstance(each, UserMessage) for each in kept) else 0
        return Carried(ended.history, result.pending, refusals, left_out + len(result.messages) - len(kept))

    def rewound_to(self, history: tuple[Message, ...], left_out: int) -> "Carried":
        return replace(self, history=history, pending=(), left_out=left_out)
