"""The events of a response (`StepEvent`) and of a run (`Event`): flat, frozen classes in closed unions."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from io import StringIO
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, TypeVar, get_args

from golato_rx.values.checks import require
from golato_rx.values.errors import GolatoError, ToolError
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import (
    AssistantMessage,
    Citation,
    Continuity,
    Message,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    as_messages,
)
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.price import ListPrice, Price, dollars_for
from golato_rx.values.quick_init import quick_init
from golato_rx.values.read_only import read_only
from golato_rx.values.request import Request
from golato_rx.values.short_repr import ShortRepr
from golato_rx.values.usage import Usage

if TYPE_CHECKING:
    from golato_rx.values.results import Result

StoppedReason: TypeAlias = str
"""Why a run stopped early. The built-in reasons are "max-steps", "token-limit", "finish", "approval" and "pending"."""
T = TypeVar("T")


def _so_far(name: str) -> Callable[[type[T]], type[T]]:
    """Let a field be given as `(growing text or list, its length now)`, and copy that much only when it is read."""

    def decorate(cls: type[T]) -> type[T]:
        slot = vars(cls)[name]

        def read(event: T) -> Any:
            match held := slot.__get__(event):
                case (StringIO() as text, length):
                    return text.getvalue()[:length]
                case (list(items), length):
                    return tuple(items[:length])
            return held

        type.__setattr__(cls, name, property(read, slot.__set__))
        return cls

    return decorate


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class AttemptStart(ShortRepr):
    """A request is going to a model, at `time` (seconds since the epoch). `id` becomes the id of its message."""

    type: ClassVar[Literal["attempt:start"]] = "attempt:start"
    id: str
    info: ModelInfo
    time: float


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class UsageReported(ShortRepr):
    """An attempt reported its tokens so far, and their cost if the provider states it. It replaces the last report."""

    type: ClassVar[Literal["attempt:usage"]] = "attempt:usage"
    id: str
    model: str
    usage: Usage
    cost: Decimal | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Allowance(ShortRepr):
    """A provider's headers gave its rate limits: what is left, each limit's size, and the seconds until it is reset."""

    type: ClassVar[Literal["attempt:allowance"]] = "attempt:allowance"
    id: str
    requests: int | None = None
    tokens: int | None = None
    requests_limit: int | None = None
    tokens_limit: int | None = None
    requests_reset: float | None = None
    tokens_reset: float | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Spent(ShortRepr):
    """A side call, such as a router's or a tool's, used tokens. They count even if the attempt around it is discarded.

    `cost` is what the provider reported. Those with one `id` are parts of one request, and are priced together.
    `call_id` names the tool call that spent them.
    """

    type: ClassVar[Literal["spent"]] = "spent"
    model: str
    usage: Usage
    _: KW_ONLY
    price: Price | ListPrice | None = None
    cost: Decimal | None = None
    time: float | None = None
    response_model: str | None = None
    id: str | None = None
    call_id: str | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.model, str), "the model of Spent", "its name", self.model)
        require(self.usage is None or isinstance(self.usage, Usage), "the usage of Spent", "a gx.Usage", self.usage)
        if self.usage is None:  # The side call's `result.usage`, where its provider reported none.
            object.__setattr__(self, "usage", Usage())

    @property
    def dollars(self) -> Decimal | None:
        """What this cost, or `None` if that is not known."""
        return dollars_for(self.usage, self.price, self.cost, self.model, self.response_model, self.time)


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Nested(ShortRepr):
    """One event of an inner run, which `id` tells from the others. The last one of each run carries its `Result`.

    It adds nothing to the outer run's text, history or usage. The `Spent` events beside it count the tokens.
    """

    type: ClassVar[Literal["nested"]] = "nested"
    name: str
    id: str
    event: "Event | Result[Any]"


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class StepStart(ShortRepr):
    """A response began. `id` is that of its attempt and of its message."""

    type: ClassVar[Literal["step:start"]] = "step:start"
    id: str
    model: str


@dataclass(frozen=True, slots=True, repr=False)
class TextStart(ShortRepr):
    """A text part began."""

    type: ClassVar[Literal["text:start"]] = "text:start"


@_so_far("accumulated")
@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class TextDelta(ShortRepr):
    """The open text part has more text. `accumulated` is the part so far, computed when read."""

    type: ClassVar[Literal["text:delta"]] = "text:delta"
    delta: str
    accumulated: str = field(repr=False)


@_so_far("citations")
@dataclass(frozen=True, slots=True, repr=False)
class TextCitation(ShortRepr):
    """The open text part cites a source. `citations` are all of its sources so far."""

    type: ClassVar[Literal["text:citation"]] = "text:citation"
    citation: Citation
    citations: tuple[Citation, ...] = field(repr=False)


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class TextEnd(ShortRepr):
    """A text part ended. `final` is its true text, whatever the deltas were."""

    type: ClassVar[Literal["text:end"]] = "text:end"
    final: str
    continuity: Continuity | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Citations(ShortRepr):
    """The response cites sources that belong to no one piece of text."""

    type: ClassVar[Literal["citation"]] = "citation"
    citations: tuple[Citation, ...]
    provider_metadata: Json | None = None


@dataclass(frozen=True, slots=True, repr=False)
class ThinkingStart(ShortRepr):
    """A thinking part began."""

    type: ClassVar[Literal["thinking:start"]] = "thinking:start"
    continuity: Continuity | None = None
    provider_metadata: Json | None = None


@_so_far("accumulated")
@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ThinkingRawDelta(ShortRepr):
    """The open thinking part has more of the model's own reasoning."""

    type: ClassVar[Literal["thinking:raw-delta"]] = "thinking:raw-delta"
    delta: str
    accumulated: str = field(repr=False)


@_so_far("accumulated")
@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ThinkingSummaryDelta(ShortRepr):
    """The open thinking part has more of the provider's summary of the reasoning."""

    type: ClassVar[Literal["thinking:summary-delta"]] = "thinking:summary-delta"
    delta: str
    accumulated: str = field(repr=False)


@dataclass(frozen=True, slots=True, repr=False)
class ThinkingUpdate(ShortRepr):
    """The open thinking part got its signature or encrypted form."""

    type: ClassVar[Literal["thinking:update"]] = "thinking:update"
    continuity: Continuity | None = None
    provider_metadata: Json | None = None


@dataclass(frozen=True, slots=True, repr=False)
class ThinkingEnd(ShortRepr):
    """A thinking part ended. Each field is set only if a delta wrote it."""

    type: ClassVar[Literal["thinking:end"]] = "thinking:end"
    summary: str | None = None
    raw: str | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolRequest(ShortRepr):
    """The model began a call. `kind` is `"agent"` for a tool made by `as_tool`."""

    type: ClassVar[Literal["tool:request"]] = "tool:request"
    id: str
    name: str
    kind: Literal["tool", "agent"] = "tool"


@_so_far("accumulated")
@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolArgsDelta(ShortRepr):
    """An open call has more of its arguments, as JSON text."""

    type: ClassVar[Literal["tool:args-delta"]] = "tool:args-delta"
    id: str
    name: str
    delta: str
    accumulated: str = field(repr=False)


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolCallEnd(ShortRepr):
    """The model finished writing a call."""

    type: ClassVar[Literal["tool:call-end"]] = "tool:call-end"
    call: ToolCall


@dataclass(frozen=True, slots=True, repr=False)
class ProviderToolStart(ShortRepr):
    """The provider began one of its own tools. `name` is the portable name where there is one."""

    type: ClassVar[Literal["provider-tool:start"]] = "provider-tool:start"
    id: str
    name: str


@dataclass(frozen=True, slots=True, repr=False)
class ProviderToolInput(ShortRepr):
    """A provider tool was asked to do `input`."""

    type: ClassVar[Literal["provider-tool:input"]] = "provider-tool:input"
    id: str
    name: str
    input: Any
    continuity: Continuity | None = None


@dataclass(frozen=True, slots=True, repr=False)
class ProviderToolComplete(ShortRepr):
    """A provider tool finished. `output` is what it printed, if anything."""

    type: ClassVar[Literal["provider-tool:complete"]] = "provider-tool:complete"
    id: str
    name: str
    output: str | None = None
    continuity: Continuity | None = None


@dataclass(frozen=True, slots=True, repr=False)
class ProviderToolError(ShortRepr):
    """A provider tool failed. It takes the place of `ProviderToolComplete`."""

    type: ClassVar[Literal["provider-tool:error"]] = "provider-tool:error"
    id: str
    name: str
    error: ToolError
    output: str | None = None
    continuity: Continuity | None = None


@dataclass(frozen=True, slots=True, repr=False)
class AttemptDiscarded(ShortRepr):
    """A flow gave up one attempt for another. If `shown` is set, a reader should drop what it showed of this step."""

    type: ClassVar[Literal["attempt:discarded"]] = "attempt:discarded"
    model: str | None
    error: GolatoError
    usage: Usage | None = None
    shown: bool = False
    id: str | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class StepComplete(ShortRepr):
    """A response ended well."""

    type: ClassVar[Literal["step:complete"]] = "step:complete"
    message: AssistantMessage
    usage: Usage | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Failed(ShortRepr):
    """The response or the run failed, and `on_error` follows. `message` is the partial response, if one had begun.

    `retried` says that a `retry` has given up on this error. Where a flow fails with an earlier attempt's error,
    `attempt_error` is that of the last attempt.
    """

    type: ClassVar[Literal["error"]] = "error"
    error: GolatoError
    message: AssistantMessage | None = None
    retried: bool = False
    attempt_error: GolatoError | None = field(default=None, repr=False)

    @property
    def own_error(self) -> GolatoError:
        """The error of the attempt that ends here."""
        return self.attempt_error or self.error


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class RunStart(ShortRepr):
    """A run began. `history` has the caller's earlier messages, and `messages` has the prompt that the run adds."""

    type: ClassVar[Literal["run:start"]] = "run:start"
    history: tuple[Message, ...] = field(repr=False)
    messages: tuple[Message, ...] = field(default=(), repr=False)


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class StepRequest(ShortRepr):
    """A step is about to send `request`. Steps count from 1. `usage` is the run's total so far."""

    type: ClassVar[Literal["step:request"]] = "step:request"
    number: int
    request: Request = field(repr=False)
    usage: Usage | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolResultsStart(ShortRepr):
    """A response's calls began to run, as one batch. `id` becomes the id of its `ToolMessage`.

    `calls` are as they will run, after any `Edit`. `approved` has the ids of those that were approved, and `results`
    answers those that will not run. `resumed` pairs the id of each `as_tool` call that goes on after a pause with the
    start of its inner run's batch, which holds the decisions.
    """

    type: ClassVar[Literal["tool-results:start"]] = "tool-results:start"
    id: str
    calls: tuple[ToolCall, ...] = ()
    approved: tuple[str, ...] = ()
    results: tuple[ToolResult, ...] = ()
    resumed: tuple[tuple[str, "ToolResultsStart"], ...] = ()


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolExecStart(ShortRepr):
    """A call began to run."""

    type: ClassVar[Literal["tool:exec-start"]] = "tool:exec-start"
    id: str
    name: str
    parameters: Json

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", read_only(self.parameters))


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolExecDelta(ShortRepr):
    """A running tool reported progress."""

    type: ClassVar[Literal["tool:exec-delta"]] = "tool:exec-delta"
    id: str
    name: str
    chunk: Any


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolExecComplete(ShortRepr):
    """A call has its result, which may be an error for the model to read. `usage` sums the call's `Spent`.

    If `result.waiting` is set, the result is only a placeholder, and the run will pause.
    """

    type: ClassVar[Literal["tool:exec-complete"]] = "tool:exec-complete"
    id: str
    name: str
    result: ToolResult
    usage: Usage | None = None


@dataclass(frozen=True, slots=True, repr=False)
class ToolExecError(ShortRepr):
    """A call ended the run or was interrupted: `error.type` is `"fatal"` or `"aborted"`."""

    type: ClassVar[Literal["tool:exec-error"]] = "tool:exec-error"
    id: str
    name: str
    error: ToolError
    usage: Usage | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolResultsComplete(ShortRepr):
    """Every call of the batch has a result."""

    type: ClassVar[Literal["tool-results:complete"]] = "tool-results:complete"
    message: ToolMessage


@dataclass(frozen=True, slots=True, repr=False)
class Feedback(ShortRepr):
    """A stage added a message to the history. After a response, it makes another step follow.

    `is_steering` says that the user wrote it during the run, so that a front end may show it. Otherwise its message
    has `is_note` set.
    """

    type: ClassVar[Literal["feedback"]] = "feedback"
    message: UserMessage
    is_steering: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        require(isinstance(self.message, UserMessage), "the message of Feedback", "gx.user(...)", self.message)
        if self.message.is_note == bool(self.is_steering):
            object.__setattr__(self, "message", UserMessage(self.message.parts, is_note=not self.is_steering))


@dataclass(frozen=True, slots=True, repr=False)
class Compacted(ShortRepr):
    """The history was replaced by `messages`. `prepare` sets `replaces` to the messages that its function saw."""

    type: ClassVar[Literal["compacted"]] = "compacted"
    messages: Sequence[Message] = field(repr=False)
    replaces: Sequence[Message] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "messages", as_messages(self.messages))
        require(self.messages, "the messages of Compacted", "at least one message", self.messages)


@dataclass(frozen=True, slots=True, repr=False)
class Stopped(ShortRepr):
    """The run ended before the model was done. `pending` lists the calls that wait for a decision, at any depth."""

    type: ClassVar[Literal["stopped"]] = "stopped"
    reason: StoppedReason
    pending: tuple[ToolCall, ...] = ()

    def __post_init__(self) -> None:
        require(isinstance(self.reason, str), "the reason of Stopped", "text", self.reason)


PartEvent = (
    TextStart
    | TextDelta
    | TextCitation
    | TextEnd
    | Citations
    | ThinkingStart
    | ThinkingRawDelta
    | ThinkingSummaryDelta
    | ThinkingUpdate
    | ThinkingEnd
    | ToolRequest
    | ToolArgsDelta
    | ToolCallEnd
    | ProviderToolStart
    | ProviderToolInput
    | ProviderToolComplete
    | ProviderToolError
)
"""An event with a response's content: its text, thinking, citations or tool calls."""
ReportEvent = AttemptStart | UsageReported | Allowance | Spent | Nested
"""An event that is no part of the answer, and so may come at any point."""
StepEvent = StepStart | PartEvent | ReportEvent | AttemptDiscarded | StepComplete | Failed
"""Any event that a model emits for one request."""
Event = (
    StepEvent
    | RunStart
    | StepRequest
    | ToolResultsStart
    | ToolExecStart
    | ToolExecDelta
    | ToolExecComplete
    | ToolExecError
    | ToolResultsComplete
    | Feedback
    | Compacted
    | Stopped
)
"""Any event of a run."""

# These sets are for `type(event) in ...`, which is several times faster than `isinstance` with a union.
PART_EVENTS: frozenset[type] = frozenset(get_args(PartEvent))
REPORT_EVENTS: frozenset[type] = frozenset(get_args(ReportEvent))
DELTA_EVENTS: frozenset[type] = frozenset({TextDelta, ThinkingRawDelta, ThinkingSummaryDelta, ToolArgsDelta})
