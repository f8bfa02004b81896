"""How a run ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from typing import Any, ClassVar, Generic, Literal, NoReturn, TypeAlias, TypeVar

from golato_rx.values.errors import GolatoError
from golato_rx.values.events import Spent, StoppedReason
from golato_rx.values.messages import AssistantMessage, Message, Waiting
from golato_rx.values.quick_init import quick_init
from golato_rx.values.short_repr import ShortRepr
from golato_rx.values.tally import Tally
from golato_rx.values.usage import NO_USAGE, Usage

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, slots=True, repr=False, kw_only=True)
class Outcome(ShortRepr):
    """The fields that `Ok` and `Err` share.

    `messages` is the prompt and what the run added. `history` is the caller's messages and then those; it can always
    be sent again. `usage` is a lower bound, and `None` when nobody reported any. `spent` has an entry for each
    attempt that began and each side call. `pending` lists the calls that a paused run waits on, at any depth.
    """

    messages: tuple[Message, ...] = field(default=(), repr=False)
    history: tuple[Message, ...] = field(default=(), repr=False)
    usage: Usage | None = None
    usage_by_model: Mapping[str, Usage] = field(default_factory=dict, repr=False, hash=False)
    stopped: StoppedReason | None = None
    pending: tuple[Waiting, ...] = ()
    spent: tuple[Spent, ...] = field(default=(), repr=False, compare=False)

    @property
    def cost(self) -> Decimal | None:
        """The cost in dollars, or `None` if any price is unknown, or if a priced model reported no usage at all."""
        # Only `usage` tells no report from a report of zeros, once the result has been pickled or copied.
        return Tally(each if self.usage else replace(each, usage=NO_USAGE) for each in self.spent).cost


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Ok(Outcome, Generic[T_co]):
    """The result of a run that succeeded. `final` is the model's last message.

    `response` is the parsed answer, or `final` itself if no type was asked for.
    """

    ok: ClassVar[Literal[True]] = True
    response: T_co
    final: AssistantMessage = field(kw_only=True, repr=False)

    def unwrap(self) -> T_co:
        """Give the response."""
        return self.response


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Err(Outcome):
    """A run that failed. `final` is the last assistant message, which may be partial."""

    ok: ClassVar[Literal[False]] = False
    error: GolatoError
    final: AssistantMessage | None = field(default=None, kw_only=True, repr=False)

    def __eq__(self, other: object) -> bool:
        """Compare errors by class and text, so that a result is the same after its events were stored."""
        return isinstance(other, Err) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash((type(self.error), self.messages))

    def _compared(self) -> tuple[object, ...]:
        return type(self.error), str(self.error), outcome_of(self) | {"spent": ()}

    def unwrap(self) -> NoReturn:
        """Raise the error."""
        raise self.error


Result: TypeAlias = Ok[T] | Err
"""The outcome of a run. Test `result.ok`, or call `unwrap()` to get the answer or raise the error."""
_CARRIED_OVER = (*[each.name for each in fields(Outcome)], "final")


def outcome_of(result: Result[Any]) -> dict[str, Any]:
    """Give the keywords that carry a result's record of the run over to another `Ok` or `Err`."""
    return {name: getattr(result, name) for name in _CARRIED_OVER}
