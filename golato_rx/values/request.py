"""What is sent to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from golato_rx.values.checks import as_tuple, check_count, check_json_object, check_number, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.history import RunMessages
from golato_rx.values.jsontext import Json
from golato_rx.values.memo import Memoized
from golato_rx.values.messages import Message, as_messages
from golato_rx.values.quick_init import quick_init
from golato_rx.values.read_only import read_only
from golato_rx.values.short_repr import ShortRepr

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
"""How much a model reasons before it answers. A model that lacks the level gets its nearest one."""
THINKING_LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)


def _check_name(name: object) -> None:
    require(isinstance(name, str) and name, "a tool's name", "text", name)


def _keep_read_only(holder: object, field: str, name: str) -> None:
    """Replace a field with a read-only copy. Its encoding is kept, so a later edit of the dict would not be sent."""
    check_json_object(name, value := getattr(holder, field))
    object.__setattr__(holder, field, read_only(value))


@dataclass(frozen=True, slots=True)
class Named:
    """A `tool_choice` that forces one tool."""

    name: str

    def __post_init__(self) -> None:
        _check_name(self.name)


ToolChoice = Literal["auto", "none", "required"] | Named


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Options(ShortRepr):
    """The settings of a request to a model. A field that is `None` is not sent, but one that is zero is.

    Responses stream unless `stream` is `False`. If `cache` is unset, the provider's prompt cache is used where that
    saves money. `logprobs` asks for the token probabilities that `gx.confidence` reads.
    """

    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: int | None = None
    stop: Sequence[str] | None = None
    thinking: ThinkingLevel | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    cache: bool | None = None
    extra_body: Mapping[str, Any] | None = field(default=None, hash=False)
    stream: bool | None = None
    logprobs: bool | None = None

    def __post_init__(self) -> None:
        if self.temperature is not None:
            check_number("temperature", self.temperature, zero=True)
        if self.top_p is not None:
            check_number("top_p", self.top_p, zero=True)
            require(self.top_p <= 1, "top_p", "at most 1", self.top_p)
        if self.max_output_tokens is not None:
            check_count("max_output_tokens", self.max_output_tokens)
        if self.stop is not None:
            stop = (self.stop,) if isinstance(self.stop, str) else as_tuple("stop", self.stop)
            require(all(isinstance(each, str) and each for each in stop), "stop", "non-empty strings", stop)
            object.__setattr__(self, "stop", stop)
        if self.thinking is not None:
            require(self.thinking in THINKING_LEVELS, "thinking", f"one of {THINKING_LEVELS}", self.thinking)
        known_choice = self.forces_a_tool or self.tool_choice in (None, "auto", "none")
        require(known_choice, "tool_choice", '"auto", "none", "required" or gx.Named(...)', self.tool_choice)
        for name in ("parallel_tool_calls", "cache", "stream", "logprobs"):
            if (value := getattr(self, name)) is not None:
                require(isinstance(value, bool), name, "True or False", value)
        if self.extra_body is not None:
            _keep_read_only(self, "extra_body", "extra_body")

    @property
    def forces_a_tool(self) -> bool:
        return self.tool_choice == "required" or isinstance(self.tool_choice, Named)

    @property
    def streams(self) -> bool:
        return self.stream is not False

    def over(self, defaults: "Options") -> "Options":
        """Give these options, with each unset field taken from `defaults` and the two `extra_body` merged."""
        if defaults is NO_OPTIONS or self is NO_OPTIONS:
            return self if defaults is NO_OPTIONS else defaults
        chosen = {
            name: getattr(defaults if getattr(self, name) is None else self, name) for name in self.__dataclass_fields__
        }
        if self.extra_body and defaults.extra_body:
            chosen["extra_body"] = merged(defaults.extra_body, self.extra_body)
        return Options(**chosen)


NO_OPTIONS = Options()


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """Lay `extra` over `base`, objects within objects included."""
    result = dict(base)
    for key, value in extra.items():
        both_objects = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_objects else value
    return result


@dataclass(frozen=True, slots=True, repr=False)
class ToolDefinition(ShortRepr, Memoized):
    """A tool's name, description and schema, as the model sees them. In `tools`, it declares a tool with no code."""

    name: str
    description: str = ""
    schema: Json = field(default_factory=lambda: {"type": "object", "properties": {}}, hash=False)

    def __post_init__(self) -> None:
        _check_name(self.name)
        _keep_read_only(self, "schema", "a tool's schema")


@dataclass(frozen=True, slots=True, repr=False)
class ProviderTool(ShortRepr):
    """A tool that the provider runs. `web_search` and `code_execution` are portable; `config` is the provider's own."""

    name: str
    config: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.config is not None:
            _keep_read_only(self, "config", "config")


ToolLike = Callable[..., Any] | ToolDefinition


class LiveTools(Sequence[ToolLike]):
    """Tools that can change during a run. A loop reads them anew for each step."""

    provider_tools: tuple[ProviderTool, ...]


@dataclass(frozen=True, slots=True)
class JobHint:
    """A note on a job's request, which says how much of it the job's other requests repeat, for the prompt cache.

    They share their tools, their system prompt and their first `messages`, and the next message starts with `text`. If
    `is_repeated` is false, no other request is known to share those.
    """

    messages: int = 0
    text: str = field(default="", repr=False)
    is_repeated: bool = False


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Request(ShortRepr):
    """One request. Tools and the output type are kept as given; a wire derives their schemas.

    `fresh` asks for the provider's own answer, so a cache passes the request on and keeps nothing. `instruct` is the
    run's `Instruct`, if any. It is not sent: it has the context and the sources with which `parse_answer` reads.
    `sample` numbers a job's equal requests from 0 if each should have its own answer, so a cache keeps one for each.
    """

    messages: Sequence[Message]
    system: str | None = None
    tools: Sequence[ToolLike] = ()
    provider_tools: Sequence[ProviderTool] = ()
    output: Any = None
    options: Options = NO_OPTIONS
    session_id: str | None = None
    # What the request is part of. Wires place their cache marks by it. It changes no answer, and is not stored.
    hint: Literal["run", "conversation"] | JobHint | None = field(default=None, kw_only=True, repr=False, compare=False)
    fresh: bool = field(default=False, compare=False)
    instruct: Any = field(default=None, kw_only=True, repr=False, compare=False)
    sample: int | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if type(self.messages) is not RunMessages:
            object.__setattr__(self, "messages", as_messages(self.messages))
        if not self.messages:
            raise OptionsError("there is nothing to send: give a prompt or messages")
        if self.tools != () and not isinstance(self.tools, LiveTools):
            object.__setattr__(self, "tools", as_tuple("tools", self.tools))
            for tool in self.tools:
                require(callable(tool) or isinstance(tool, ToolDefinition), "tools", "functions or definitions", tool)
        if self.provider_tools != ():
            object.__setattr__(self, "provider_tools", as_provider_tools(self.provider_tools))
        require(self.system is None or isinstance(self.system, str), "system", "text", self.system)
        require(isinstance(self.options, Options), "options", "gx.Options(...)", self.options)
        require(self.session_id is None or isinstance(self.session_id, str), "session_id", "text", self.session_id)


def as_provider_tools(tools: Sequence[ProviderTool]) -> tuple[ProviderTool, ...]:
    tools = as_tuple("provider_tools", tools)
    for tool in tools:
        require(isinstance(tool, ProviderTool), "provider_tools", "gx.ProviderTool values", tool)
    return tools
