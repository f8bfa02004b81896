"""What `records` and `partials` emit."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from golato_rx.values.errors import GolatoError
from golato_rx.values.short_repr import ShortRepr

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, slots=True, repr=False)
class Record(ShortRepr, Generic[T_co]):
    """A whole and valid element of the answer's list."""

    index: int
    value: T_co


@dataclass(frozen=True, slots=True, repr=False)
class Rejected(ShortRepr):
    """An element that is invalid or was cut. `raw` is its text."""

    index: int
    raw: str
    error: GolatoError


@dataclass(frozen=True, slots=True, repr=False)
class Retracted(ShortRepr):
    """A notice that the records and rejections so far no longer count, so a reader should drop them."""


@dataclass(frozen=True, slots=True, repr=False)
class Partial(ShortRepr):
    """The answer so far, as plain JSON data for display. It has not been validated."""

    data: Any
