"""What `records` and `partials` emit."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from golato_rx.values.brief import Brief
from golato_rx.values.errors import ParseError

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, slots=True, repr=False)
class Record(Brief, Generic[T_co]):
    """A whole and valid element of the answer's list."""

    index: int
    value: T_co


@dataclass(frozen=True, slots=True, repr=False)
class Rejected(Brief):
    """An element that is invalid or was cut. `raw` is its text."""

    index: int
    raw: str
    error: ParseError


@dataclass(frozen=True, slots=True, repr=False)
class Retracted(Brief):
    """All records and rejections before this are void."""


@dataclass(frozen=True, slots=True, repr=False)
class Partial(Brief):
    """The answer so far, as plain JSON data for display. It has not been validated."""

    data: Any
