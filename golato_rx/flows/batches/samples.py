"""Numbers for equal requests that should each have their own answer, as with a temperature above 0."""

import contextlib
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator

from golato_rx.values.request import Request


class SampleNumbers:
    """Counts equal requests from 0. A rerun of the program counts the same way, and so finds the stored answers."""

    def __init__(self) -> None:
        self._unused: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        self._returned: dict[str, list[int]] = {}  # A heap for each key.

    @contextlib.contextmanager
    def taken(self, key: str, request: Request) -> Iterator[int]:
        """Give a request's number. If it fails or is cancelled, the next takes its number, and so follows its batch."""
        if request.sample is not None or not request.options.temperature:  # A job numbers its own requests.
            yield request.sample or 0
            return
        try:
            number = heapq.heappop(self._returned.get(key, []))
        except IndexError:
            number = next(self._unused[key])
        try:
            yield number
        except BaseException:
            heapq.heappush(self._returned.setdefault(key, []), number)
            raise
