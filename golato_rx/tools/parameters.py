"""Reading a function's parameters and their types, through whatever wraps it."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Iterator
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any

_CONTEXT = re.compile(r"\bToolContext\b")


class Hidden:
    """The base of `ToolContext`: the run fills a parameter of this type, and the model never sees it."""

    __slots__ = ()


def layers(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """Give the function, and then what each partial or decorator wraps."""
    yield function
    inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    if inner is not None:
        yield from layers(inner)


def source_of(function: Callable[..., Any]) -> Callable[..., Any]:
    return list(layers(function))[-1]


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """Give the parameters that no partial has bound, with their types resolved. A context's type is `Hidden`."""
    # What a partial has bound is the program's, and may be secret: the model neither sees nor sets it.
    bound = {name for each in layers(function) if isinstance(each, functools.partial) for name in each.keywords}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in bound]
    if any(each.kind is Parameter.VAR_POSITIONAL for each in parameters):
        raise TypeError("*args has no name for the model to use")
    if bound and any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        raise TypeError("**kwargs would let the model replace what the partial has bound")
    source = source_of(function)
    names = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or typing)
    return [each.replace(annotation=_resolved(each.annotation, names)) for each in parameters]


def annotated_note(hint: Any) -> str | None:
    """Find the text or the `Doc` in `Annotated[...]`, unless a `Field` there has a description of its own."""
    extras = [extra for each in _within(hint) for extra in getattr(each, "__metadata__", ())]
    if any(getattr(each, "description", None) for each in extras):
        return None
    notes = (getattr(each, "documentation", each) for each in reversed(extras))
    return next((each for each in notes if isinstance(each, str)), None)


def _resolved(written: Any, names: dict[str, Any]) -> Any:
    holder = SimpleNamespace(__annotations__={"hint": Any if written is Parameter.empty else written})
    try:
        hint = typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError:
        # The context's class, or that of its `deps`, may be imported only for type checkers.
        if _CONTEXT.search(str(names.get(written, written) if isinstance(written, str) else written)):
            return Hidden
        raise
    classes = (typing.get_origin(each) or each for each in _within(hint))
    return Hidden if any(isinstance(each, type) and issubclass(each, Hidden) for each in classes) else hint


def _within(hint: Any) -> Iterator[Any]:
    """Give the type, and those that it annotates, is a union of, or is an alias for."""
    yield hint
    origin = typing.get_origin(hint)
    if origin is Annotated:
        yield from _within(hint.__origin__)
    elif origin in (UnionType, typing.Union):
        for each in typing.get_args(hint):
            yield from _within(each)
    elif type(hint).__name__ == "TypeAliasType":
        yield hint.__value__
