"""A quicker `__init__` for the frozen values that are made for every request, or for every token."""

import functools
from dataclasses import MISSING, fields
from typing import Any, TypeVar

T = TypeVar("T")


def quick_init(cls: type[T]) -> type[T]:
    """Replace the `__init__` of a frozen dataclass with slots by one that does the same in about half the time.

    The stock one calls `object.__setattr__`, which looks each field up by its name. This one has each slot's setter at
    hand. Like the stock one, it is compiled from text, since a loop over the fields would cost what it saves.
    """
    stock: Any = cls.__init__
    scope: dict[str, Any] = {"_UNSET": MISSING}
    keywords: list[str] = []
    positional, lines = ["self"], []
    for each in fields(cls):  # type: ignore[arg-type]
        name = value = parameter = each.name
        scope[f"_set_{name}"] = getattr(cls, name).__set__
        if each.default_factory is not MISSING:
            scope[f"_new_{name}"] = each.default_factory
            parameter, value = f"{name}=_UNSET", f"_new_{name}() if {name} is _UNSET else {name}"
        elif each.default is not MISSING:
            scope[f"_default_{name}"] = each.default
            parameter = f"{name}=_default_{name}"
        (keywords if each.kw_only else positional).append(parameter)
        lines.append(f"_set_{name}(self, {value})")
    if hasattr(cls, "__post_init__"):
        lines.append("self.__post_init__()")
    parameters = [*positional, "*", *keywords] if keywords else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(lines)}", scope)
    type.__setattr__(cls, "__init__", functools.wraps(stock)(scope["__init__"]))
    return cls
