"""Runs the cells in interleaved rounds."""

import statistics
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from suite.processes import Server, Worker, serving
from suite.works import Work


@dataclass
class Cell:
    samples: list[float] = field(default_factory=list)
    failure: str | None = None
    seconds: float = 0.0

    def median(self) -> float | None:
        return None if self.failure else statistics.median(self.samples)


Results: TypeAlias = dict[tuple[str, str], Cell]  # By the names of the work and the client.
_Workers: TypeAlias = dict[tuple[str, Server], Worker]

_SECONDS_FOR_EACH_ROUND = 5 * 60  # A run has this long for each of its rounds. After that it repeats no measurement.


def run_matrix(works: Sequence[Work], clients: Collection[str], rounds: int) -> Results:
    results: Results = {}
    workers: _Workers = {}
    deadline = time.monotonic() + _SECONDS_FOR_EACH_ROUND * rounds
    with serving(tls=False) as plain, serving(tls=True) as secure:
        try:
            for number in range(rounds):
                for work in works:
                    chosen = [client for client in work.clients if client in clients]
                    for client in reversed(chosen) if number % 2 else chosen:
                        cell = results.setdefault((work.name, client), Cell())
                        has_time = cell.seconds <= work.budget * rounds and time.monotonic() < deadline
                        if number == 0 or (has_time and not cell.failure):
                            _measure(work, client, cell, workers, secure if work.case.tls else plain)
                            outcome = f"FAILED: {cell.failure}" if cell.failure else f"{cell.samples[-1]:,.1f}"
                            print(f"round {number + 1}  {work.name:32}{client:16}{outcome}", file=sys.stderr)
        finally:
            for worker in workers.values():
                worker.stop()
    return results


def _measure(work: Work, client: str, cell: Cell, workers: _Workers, server: Server) -> None:
    # A used process would fill the memory that it had freed, and `capacity` ties its process to one core.
    needs_new_process, key = "memory" in work.meter or work.meter == "capacity", (client, server)
    worker = Worker(*key) if needs_new_process or key not in workers else workers.pop(key)
    started = time.monotonic()
    outcome = worker.measure(work.meter, work.case, work.limit)
    cell.seconds += time.monotonic() - started
    if isinstance(outcome, str):
        cell.failure = outcome
    else:
        cell.samples.append(outcome / work.units)
    if cell.failure or needs_new_process:
        worker.stop()
    else:
        workers[key] = worker
