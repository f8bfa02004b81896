"""Messages and their parts. The field names are also the stored format: see `storage`."""

import difflib
import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from golato_rx.values.checks import as_tuple, require
from golato_rx.values.files import File
from golato_rx.values.jsontext import Json, dumps, read_arguments, well_formed
from golato_rx.values.logprobs import Logprobs
from golato_rx.values.memo import Memoized
from golato_rx.values.quick_init import quick_init
from golato_rx.values.read_only import is_read_only, read_only
from golato_rx.values.short_repr import ShortRepr
from golato_rx.values.usage import Usage

StopReason = Literal["stop", "length", "tool_calls", "content_filter", "pause", "error", "aborted"]
"""Why a response ended. `"length"` is the output limit, and `"pause"` means that the provider will go on if asked."""
Content = str | File
COMMENTARY = "commentary"  # The `phase` in the continuity of a part that is an aside.


_ids = random.Random()  # We have our own generator, so that a user's `random.seed` repeats no id. Ids are no secrets.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


def new_id(prefix: str) -> str:
    """Make a random id that starts with `prefix`."""
    return f"{prefix}_{_ids.getrandbits(96):024x}"


def _tag(value: str) -> Any:
    return field(default=value, kw_only=True, repr=False)


def _contents(name: str, parts: Iterable[Content]) -> tuple[Content, ...]:
    parts = as_tuple(name, parts)
    for part in parts:
        if not isinstance(part, Content):
            require(False, name, "text or gx.File values", part)
    return tuple([well_formed(part) if isinstance(part, str) else part for part in parts])


@dataclass(frozen=True, slots=True, repr=False)
class Continuity(ShortRepr):
    """Data that a provider needs back in later requests, such as a signature. It is sent to no other provider."""

    provider: str
    data: Json = field(repr=False, hash=False)


@dataclass(frozen=True, slots=True, repr=False)
class Citation(ShortRepr):
    """A source. `start` and `end` are the provider's offsets of the text that cites it."""

    url: str | None = None
    title: str | None = None
    cited_text: str | None = None
    start: int | None = None
    end: int | None = None


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Text(ShortRepr):
    """A piece of the answer."""

    text: str
    citations: tuple[Citation, ...] = ()
    continuity: Continuity | None = None
    type: Literal["text"] = _tag("text")


@dataclass(frozen=True, slots=True, repr=False)
class Thinking(ShortRepr):
    """A model's reasoning, in its own words (`raw`) or as a `summary`. If it is encrypted, only `continuity` is set."""

    raw: str | None = None
    summary: str | None = None
    continuity: Continuity | None = None
    type: Literal["thinking"] = _tag("thinking")

    @property
    def text(self) -> str:
        return self.raw or self.summary or ""


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolCall(ShortRepr):
    """A model's call of one of your tools. `arguments` is read-only, and `None` if `raw_arguments` is no JSON object.

    A call that is not `offered` names a tool that its request did not let the model use. It never runs.
    """

    id: str
    name: str
    arguments: Json | None = field(hash=False)
    raw_arguments: str = field(default="", repr=False)
    continuity: Continuity | None = None
    offered: bool = field(default=True, kw_only=True)
    type: Literal["tool-call"] = _tag("tool-call")

    def __post_init__(self) -> None:
        if self.arguments is None:
            return
        # Arguments given anew, as by `dataclasses.replace`, must also be those that wires send back as text.
        is_stale = not is_read_only(self.arguments) and read_arguments(self.raw_arguments) != self.arguments
        if is_stale or not self.raw_arguments.strip():
            object.__setattr__(self, "raw_arguments", dumps(self.arguments).decode())
        object.__setattr__(self, "arguments", read_only(self.arguments))


@dataclass(frozen=True, slots=True, repr=False)
class ProviderToolCall(ShortRepr):
    """A tool that the provider ran itself. Search results stay in `continuity`."""

    id: str
    name: str
    input: Any = field(default=None, hash=False)
    output: str | None = None
    error: str | None = None
    continuity: Continuity | None = None
    type: Literal["provider-tool-call"] = _tag("provider-tool-call")


Part = Text | Thinking | ToolCall | ProviderToolCall
"""One piece of a model's response."""


@dataclass(frozen=True, slots=True)
class _By:
    """Has pydantic pick a union's class by the field `tag`. Trying each class doubles the time of loading a history."""

    tag: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Discriminator

        return handler.generate_schema(Annotated[source, Discriminator(self.tag)])


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class UserMessage(ShortRepr, Memoized):
    """A user's turn. Build one with `user`.

    `is_note` marks the `Feedback` that a stage added for the model alone, which a front end should not show.
    """

    parts: tuple[Content, ...]
    is_note: bool = field(default=False, kw_only=True, compare=False)
    role: Literal["user"] = _tag("user")

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", _contents("the parts of a user message", self.parts))

    @property
    def text(self) -> str:
        return "\n\n".join([part for part in self.parts if isinstance(part, str)])


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class AssistantMessage(ShortRepr, Memoized):
    """One response of a model, whole or partial.

    `model` is the name that the model was built with. `response_model` and `response_id` are what the provider
    reported. `sources` and `continuity` belong to the whole message, and not to one part. `time` is when it was asked
    for, in seconds since the epoch. `gx.confidence` reads `logprobs`, or `vote_share` if the message has won a `vote`.
    If a `cache` or `batched` has replayed it for free, `first_usage` is what it used when it was paid for, if known.
    """

    parts: tuple[Annotated[Part, _By("type")], ...] = ()
    id: str = field(default_factory=lambda: new_id("msg"), repr=False)
    model: str = ""
    stop_reason: StopReason = "stop"
    usage: Usage | None = None
    error: str | None = None
    sources: tuple[Citation, ...] = ()
    continuity: Continuity | None = None
    response_model: str | None = field(default=None, repr=False)
    response_id: str | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False, compare=False)
    logprobs: Logprobs | None = field(default=None, repr=False)
    vote_share: float | None = None
    first_usage: Usage | None = field(default=None, repr=False, compare=False)
    role: Literal["assistant"] = _tag("assistant")

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", as_tuple("parts", self.parts))
        for part in self.parts:
            if not isinstance(part, Part):
                require(False, "parts", "Text, Thinking, ToolCall or ProviderToolCall values", part)

    @property
    def text(self) -> str:
        """The text of the answer. The model's commentary on its work is left out, unless there is no other text."""
        texts = [part for part in self.parts if isinstance(part, Text)]
        if len(texts) == 1:
            return texts[0].text
        answer = [each.text for each in texts if not each.continuity or each.continuity.data.get("phase") != COMMENTARY]
        return "".join(answer) or "".join([each.text for each in texts])

    @property
    def thinking(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Thinking)])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple([part for part in self.parts if isinstance(part, ToolCall)])

    @property
    def provider_tool_calls(self) -> tuple[ProviderToolCall, ...]:
        return tuple([part for part in self.parts if isinstance(part, ProviderToolCall)])

    @property
    def citations(self) -> tuple[Citation, ...]:
        return (*(each for part in self.parts if isinstance(part, Text) for each in part.citations), *self.sources)

    @property
    def is_whole(self) -> bool:
        """Whether the response ended well. The calls of one that failed, was cut or was filtered never run."""
        return self.stop_reason in ("stop", "tool_calls", "pause")


@dataclass(frozen=True, slots=True, repr=False)
class Waiting(ShortRepr):
    """A tool call that waits. `kind` is `"approval"` if it has yet to run, or `"answer"` if its tool raised `Pending`.

    `data` is what the tool gave to `Pending`. `call.id` is unique among the calls of a run and the runs inside it.
    """

    call: ToolCall
    kind: Literal["approval", "answer"]
    data: Any = field(default=None, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", read_only(self.data))

    def check(self, decision: object) -> None:
        """Raise `OptionsError` if the decision is for the other kind of wait. `False` and `Deny` suit both."""
        kind = "approval" if decision is True else getattr(decision, "is_for", self.kind)
        wanted = "True, False, gx.Deny or gx.Edit" if self.kind == "approval" else "gx.Answer, False or gx.Deny"
        require(
            kind == self.kind, f"the decision for {self.call.id!r}, which waits for an {self.kind},", wanted, decision
        )


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolResult(ShortRepr):
    """The answer to one call. `denied` marks a call that was not approved.

    If `waiting` is set, this is only a placeholder. `waiting` then lists the call itself, or the calls that wait inside
    an `as_tool`, and `inner_history` is that inner run's history so far. Neither field reaches a model.
    """

    call_id: str
    name: str
    content: str | tuple[Content, ...]
    is_error: bool = False
    denied: bool = False
    waiting: tuple[Waiting, ...] = ()
    inner_history: tuple[Annotated["Message", _By("role")], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        content = self.content
        content = well_formed(content) if isinstance(content, str) else _contents("content", content)
        object.__setattr__(self, "content", content)

    @property
    def parts(self) -> tuple[Content, ...]:
        return (self.content,) if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        return "\n".join([part for part in self.parts if isinstance(part, str)])


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class ToolMessage(ShortRepr, Memoized):
    """The results of one response's tool calls, in the order of the calls."""

    results: tuple[ToolResult, ...]
    id: str = field(default_factory=lambda: new_id("results"), repr=False)
    role: Literal["tool"] = _tag("tool")

    def __post_init__(self) -> None:
        object.__setattr__(self, "results", as_tuple("results", self.results))
        for result in self.results:
            require(isinstance(result, ToolResult), "results", "ToolResult values", result)

    @property
    def waiting(self) -> tuple[Waiting, ...]:
        """The calls of this batch that wait, and those that wait inside its calls."""
        return tuple([each for result in self.results for each in result.waiting])


Message = UserMessage | AssistantMessage | ToolMessage
"""One message of a history: a user's turn, a model's response, or the results of its tool calls."""
_MESSAGE_CLASSES = frozenset({UserMessage, AssistantMessage, ToolMessage})


def user(*parts: Content) -> UserMessage:
    """Make a user's message from pieces of text and `File`s."""
    return UserMessage(parts)


def as_messages(messages: Iterable[Message]) -> tuple[Message, ...]:
    messages = as_tuple("messages", messages)
    if not _MESSAGE_CLASSES.issuperset(map(type, messages)):
        for message in messages:
            require(isinstance(message, Message), "messages", "messages such as gx.user(...)", message)
    return messages


def unanswered(messages: Sequence[Message]) -> AssistantMessage | None:
    """Give the last response, if it has calls and nothing but users' messages follows it."""
    last = next((each for each in reversed(messages) if not isinstance(each, UserMessage)), None)
    return last if isinstance(last, AssistantMessage) and last.tool_calls else None


def not_run(call: ToolCall) -> ToolResult:
    return ToolResult(call.id, call.name, "This call was not run.", is_error=True)


def not_approved(call: ToolCall, reason: str = "") -> ToolResult:
    return ToolResult(call.id, call.name, f"This call was not approved. {reason}".rstrip(), is_error=True, denied=True)


def not_offered(call: ToolCall, tool_names: Sequence[str] = ()) -> ToolResult:
    """The result for a call of an unknown tool. It names only similar tools, since others may have been hidden."""
    text = f"Unknown tool {call.name!r}: it is not on offer now."
    if call.name not in tool_names and (similar := difflib.get_close_matches(call.name[:256], tool_names, cutoff=0.5)):
        text += f" Did you mean {' or '.join(map(repr, similar))}?"
    return ToolResult(call.id, call.name, text, is_error=True)


def placeholder(call: ToolCall, waiting: tuple[Waiting, ...], inner_history: tuple[Message, ...] = ()) -> ToolResult:
    return ToolResult(call.id, call.name, "This call has no result yet.", waiting=waiting, inner_history=inner_history)


def interrupted(call_id: str, name: str) -> ToolResult:
    return ToolResult(call_id, name, "This call was interrupted and may have taken effect.", is_error=True)
