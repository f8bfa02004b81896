"""What a job has spent. Its loop adds to this, while any thread may read it."""

import threading
from collections.abc import Iterable
from decimal import Decimal

from golato_rx.extraction.failures import FailureCounts
from golato_rx.values.events import Spent
from golato_rx.values.tally import Tally


class JobTally(Tally):
    """The tokens and dollars of a job's requests, and the `failures` among the rows that it has given."""

    def __init__(self) -> None:
        super().__init__()
        self.failures = FailureCounts()
        self.kept: list[Spent] | None = None  # Each request is added to this list too, if there is one.
        self._lock = threading.Lock()

    def add_all(self, spent: Iterable[Spent]) -> None:
        with self._lock:
            for each in spent:
                self.add(each)
                if self.kept is not None:
                    self.kept.append(each)

    @property
    def cost(self) -> Decimal | None:
        with self._lock:
            return super().cost
