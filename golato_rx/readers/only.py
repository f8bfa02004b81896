"""A filter by type that type checkers can follow."""

import functools
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from reactivex import Observable, operators
from typing_extensions import TypeForm, is_typeddict

from golato_rx.values.errors import OptionsError
from golato_rx.values.records import Record
from golato_rx.values.results import Ok

T = TypeVar("T")

_PAYLOADS: dict[object, str] = {Record: "value", Ok: "response"}  # The field that holds each one's type argument.


def only(cls: TypeForm[T]) -> Callable[[Observable[object]], Observable[T]]:
    """Keep the values of a class or a union, and narrow the stream's type to it.

    `Record[int]` and `Ok[Person]` keep only those whose payload is of that class. A list's elements are not looked at.
    """
    if (matches := _test_for(cls)) is None:
        raise OptionsError(f"only needs a class or a union of classes, not {cls!r}")
    keep: Callable[[Observable[Any]], Observable[Any]] = operators.filter(matches)
    return keep


def _test_for(form: Any) -> Callable[[object], bool] | None:
    """Make the test of whether a value has a type, or give `None` if that cannot be told when the program runs."""
    origin, arguments = get_origin(form), get_args(form)
    if origin in (Union, UnionType):
        tests = [test for each in arguments if (test := _test_for(each))]
        return functools.reduce(_either, tests) if len(tests) == len(arguments) else None
    if origin is Annotated:
        return _test_for(arguments[0])
    if origin is Literal:
        return lambda value: value in arguments
    if origin in _PAYLOADS and (payload_matches := _test_for(arguments[0])):
        return lambda value: isinstance(value, origin) and payload_matches(getattr(value, _PAYLOADS[origin]))
    cls = dict if is_typeddict(origin or form) else origin or form
    try:
        isinstance(None, cls)
    except TypeError:  # It is no class, or one such as `Any` that Python will not test for.
        return None
    return lambda value: isinstance(value, cls)


def _either(first: Callable[[object], bool], second: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: first(value) or second(value)
