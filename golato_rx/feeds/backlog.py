"""The order in which a feed's items begin, and in which their results are given."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

_UNFINISHED = object()


@dataclass(slots=True, eq=False)
class FeedItem:
    """An item that was pulled from the source. `position` counts from 0, and `next_of_key` waits for this one."""

    position: int
    value: Any
    key: Hashable
    result: Any = _UNFINISHED
    next_of_key: "FeedItem | None" = None


class Backlog:
    """The items that were pulled, and that the user's loop has not yet dealt with.

    An item is added, may wait for the one before it of its key, runs, is given to the loop, and is removed.
    """

    def __init__(self, ordered: bool) -> None:
        self._ordered = ordered
        self._items: dict[int, FeedItem] = {}
        self._last_of_key: dict[Hashable, FeedItem] = {}
        self._next_to_give = 0  # Only a feed that is ordered has this, and the next field.
        self._failed_at = math.inf
        self._failed_keys: set[Hashable] = set()

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: FeedItem) -> bool:
        """Take an item in, and say whether it may begin now. One that comes behind a failure is left out."""
        if item.key in self._failed_keys or item.position > self._failed_at:
            return False
        self._items[item.position] = item
        before, self._last_of_key[item.key] = self._last_of_key.get(item.key), item
        if before is not None:
            before.next_of_key = item
        return before is None

    def finish(self, item: FeedItem, result: object) -> Iterator[FeedItem]:
        """Keep an item's result, and yield the items that the loop may now be given."""
        item.result = result
        if not self._ordered:
            yield item
            return
        while (due := self._items.get(self._next_to_give)) and due.result is not _UNFINISHED:
            self._next_to_give += 1
            yield due

    def remove(self, item: FeedItem) -> FeedItem | None:
        """Forget an item that the loop has dealt with, and return the item of its key that may now begin."""
        del self._items[item.position]
        following = item.next_of_key
        if following is None:
            del self._last_of_key[item.key]
        return following if following and following.position in self._items else None

    def fail(self, item: FeedItem) -> list[FeedItem]:
        """Drop a failed item with those that must not overtake it, and return them all."""
        self._failed_keys.add(item.key)
        if self._ordered:
            self._failed_at = item.position
            dropped = [each for each in self._items.values() if each.position >= item.position]
        else:
            dropped = [item]
            while following := dropped[-1].next_of_key:
                dropped.append(following)
        for each in dropped:
            del self._items[each.position]
        return dropped
