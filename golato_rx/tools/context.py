"""What a running tool can reach."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias

from typing_extensions import TypeVar

from golato_rx.tools.parameters import Hidden
from golato_rx.tools.registry import ToolRegistry
from golato_rx.values.events import Event
from golato_rx.values.messages import new_id
from golato_rx.values.quick_init import quick_init
from golato_rx.values.usage import Usage

D_co = TypeVar("D_co", covariant=True, default=Any)
BeforeToolCall: TypeAlias = Callable[[str], Awaitable[object]]
BeforeInnerRequest: TypeAlias = Callable[[], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class UnfinishedRun:
    """The inner run of an `as_tool` call that paused or was cut off, as the `events` to resume it from.

    The outer run's stream already has the first `reported` of them, under `id`.
    """

    id: str | None
    events: tuple[Event, ...]
    reported: int


def inner_run_id(call_id: str) -> str:
    """Make an id for the inner run of an `as_tool` call. It names the call, so that stored events tell whose it is."""
    return new_id(call_id)


def call_id_of(inner_run_id: str) -> str:
    return inner_run_id.rpartition("_")[0]


@quick_init
@dataclass(frozen=True, slots=True)
class ToolContext(Hidden, Generic[D_co]):
    """What a tool receives for a parameter of this type, which the model never sees. `deps` is the run's `deps`."""

    deps: D_co = field(repr=False)
    call_id: str
    registry: ToolRegistry = field(repr=False)
    on_chunk: Callable[[Any], None] = field(default=lambda chunk: None, repr=False)
    on_usage: Callable[[Usage, str | None], None] = field(default=lambda usage, model: None, repr=False)
    # `as_tool` needs these for its inner run.
    before_tool_call: BeforeToolCall | None = field(default=None, repr=False)
    unfinished_run: UnfinishedRun | None = field(default=None, repr=False)
    before_inner_request: BeforeInnerRequest | None = field(default=None, repr=False)

    def emit(self, chunk: Any) -> None:
        """Report progress as a `ToolExecDelta`, from any thread. The model does not see it."""
        self.on_chunk(chunk)

    def report_usage(self, usage: Usage, model: str | None = None) -> None:
        """Add tokens to the run's usage, under `model` or else the tool's name."""
        self.on_usage(usage, model)
