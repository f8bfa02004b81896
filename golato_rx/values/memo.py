"""A place on a frozen value for what is derived from it, such as its encoding on a wire."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

T = TypeVar("T")

_UNSET: Any = object()


class Memoized:
    """A base class that remembers derived values. They are not compared, copied, pickled or stored."""

    __slots__ = ("_memo",)

    def memo(self) -> dict[Hashable, Any]:
        memo: dict[Hashable, Any] | None = getattr(self, "_memo", None)
        if memo is None:
            object.__setattr__(self, "_memo", memo := {})
        return memo

    def derived(self, key: Hashable, derive: Callable[[Self], T]) -> T:
        """Give `derive(self)`, which is computed once for each key."""
        memo = self.memo()
        found: T = memo.get(key, _UNSET)
        if found is _UNSET:
            found = memo[key] = derive(self)
        return found
