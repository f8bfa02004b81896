"""A place on a frozen value for what is derived from it, such as its encoding on a wire."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Memoized:
    """The memo is no field: it is not compared, copied, pickled or stored, and it dies with the value."""

    __slots__ = ("_memo",)
    _memo: dict[Hashable, Any]

    def derived(self, key: Hashable, derive: Callable[[Self], T]) -> T:
        """`derive(self)`, computed once for each key."""
        try:
            found: T = self._memo[key]
        except AttributeError:
            found = derive(self)
            object.__setattr__(self, "_memo", {key: found})
        except KeyError:
            found = self._memo[key] = derive(self)
        return found
