"""The decorator `@tool`, and the description of any function as a tool."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, overload
from weakref import WeakKeyDictionary

from golato_rx.tools.parameters import layers, source_of
from golato_rx.values.checks import check_callable, check_number, require
from golato_rx.values.jsontext import Json
from golato_rx.values.request import ToolDefinition, ToolLike

if TYPE_CHECKING:
    from golato_rx.tools.signature import ToolSignature

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["tool", "agent"]
ApprovalRule: TypeAlias = bool | Callable[[dict[str, Any]], object]

PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_SETTINGS = "__golato_tool__"


@dataclass(frozen=True, slots=True)
class Settings:
    """The keywords of `@tool`. `kind` is `"agent"` for a tool that `as_tool` made."""

    name: str | None = None
    description: str | None = None
    schema: Json | None = None
    timeout: float | None = None
    approval: ApprovalRule = False
    idempotent: bool = False
    kind: Kind = "tool"


@dataclass(frozen=True, slots=True)
class ToolInfo:
    """What `tool_info` gives: the tool as the model sees it, and the settings of `tool`."""

    definition: ToolDefinition
    timeout: float | None
    approval: ApprovalRule
    idempotent: bool

    @property
    def name(self) -> str:
        return self.definition.name


@dataclass(frozen=True, slots=True)
class Described:
    """All that a run knows of a tool. One that was declared without code has no `signature`."""

    definition: ToolDefinition
    settings: Settings
    signature: "ToolSignature | None" = None


_DEFAULTS = Settings()
_functions: WeakKeyDictionary[object, Described] = WeakKeyDictionary()
_methods: WeakKeyDictionary[object, Described] = WeakKeyDictionary()


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Json | None = None,
    timeout: float | None = None,
    approval: ApprovalRule = False,
    idempotent: bool = False,
) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **keywords: Any) -> Any:
    """Add settings to a function that is used as a tool. It stays callable, and keeps any settings not given here.

    `name`, `description` and `schema` replace what its name, docstring and signature would give. `timeout` is in
    seconds. With `approval=True`, each call pauses the run until the caller decides. `approval` may also be a function
    of the validated arguments, which says whether this call needs approval. `idempotent` says that a call may run again
    if a crash interrupted it.
    """
    given = Settings(**keywords)
    if given.timeout is not None:
        check_number("timeout", given.timeout)
    if given.name is not None:
        _check_name(given.name)
    is_rule = isinstance(given.approval, bool) or callable(given.approval)
    require(is_rule, "approval", "True, False or a function of the arguments", given.approval)
    require(isinstance(given.idempotent, bool), "idempotent", "True or False", given.idempotent)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        return configured(function, replace(_settings_of(function), **keywords))

    return decorate if function is None else decorate(function)


def tool_info(tool: ToolLike) -> ToolInfo:
    """Give the name, definition and settings of anything in `tools`, such as an item of `request.tools`."""
    described = describe(tool)
    settings = described.settings
    return ToolInfo(described.definition, settings.timeout, settings.approval, settings.idempotent)


def configured(function: Callable[..., Any], settings: Settings) -> Callable[..., Any]:
    """Wrap a function with settings. The wrapper carries them, so that one function can serve as two tools."""
    check_callable("a tool", function)

    async def call_async(*args: Any, **keywords: Any) -> Any:
        return await function(*args, **keywords)

    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    wrapper: Callable[..., Any]
    if isinstance(function, functools.partial):
        wrapper = functools.partial(function.func, *function.args, **function.keywords)
        vars(wrapper).update(vars(function))
    else:
        wrapper = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
        wrapper.__name__ = _name_of(function)
    setattr(wrapper, _SETTINGS, settings)
    return wrapper


def describe(given: ToolLike) -> Described:
    """Give a tool's definition, settings and signature, which are derived once for each function."""
    if isinstance(given, ToolDefinition):
        return Described(given, _DEFAULTS)
    # `instance.method` is a new object each time that it is written.
    cache, key = (_methods, given.__func__) if inspect.ismethod(given) else (_functions, given)
    try:
        return cache[key]
    except (KeyError, TypeError):
        described = _derive(given)
    with contextlib.suppress(TypeError):  # Not every callable can be hashed or weakly held.
        cache[key] = described
    return described


def definitions(tools: Iterable[ToolLike]) -> list[ToolDefinition]:
    """Give the name, description and schema of each tool."""
    return [describe(each).definition for each in tools]


def _derive(function: Callable[..., Any]) -> Described:
    from golato_rx.tools.signature import ToolSignature  # It imports pydantic.

    check_callable("a tool", function)
    settings = _settings_of(function)
    name = settings.name or _name_of(function)
    _check_name(name)
    is_generator = inspect.isasyncgenfunction(source := source_of(function))
    require(not is_generator, f"tool {name!r}", "a function that returns (report progress with context.emit)", source)
    signature = ToolSignature(function, name)
    description = signature.description if settings.description is None else settings.description
    return Described(ToolDefinition(name, description, settings.schema or signature.schema), settings, signature)


def _settings_of(function: Callable[..., Any]) -> Settings:
    found = (getattr(each, _SETTINGS, None) for each in (*layers(function), type(source_of(function)).__call__))
    return next((each for each in found if isinstance(each, Settings)), _DEFAULTS)


def _name_of(function: Callable[..., Any]) -> str:
    names = (getattr(each, "__name__", None) for each in layers(function))
    return next(filter(None, names), type(source_of(function)).__name__)


def _check_name(name: object) -> None:
    fits = isinstance(name, str) and PORTABLE_NAME.fullmatch(name)
    require(fits, "a tool's name", "1 to 64 letters, digits, _ or - (set one with gx.tool(name=...))", name)
