"""Runs the cells in interleaved rounds."""

import statistics
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from suite.meters import Figures
from suite.processes import Worker, server
from suite.works import Work


@dataclass
class Cell:
    samples: list[Figures] = field(default_factory=list)
    failure: str | None = None
    seconds: float = 0.0

    def median(self, figure: str = "value") -> float | None:
        return None if self.failure else statistics.median(sample[figure] for sample in self.samples)


Results: TypeAlias = dict[tuple[str, str], Cell]  # By the names of the work and the client.


def run_matrix(works: Sequence[Work], clients: Collection[str], rounds: int) -> Results:
    results: Results = {}
    workers: dict[str, Worker] = {}
    with server() as url:
        try:
            for number in range(rounds):
                for work in works:
                    chosen = [client for client in work.clients if client in clients and client not in work.skipped]
                    for client in reversed(chosen) if number % 2 else chosen:
                        cell = results.setdefault((work.name, client), Cell())
                        if not cell.failure and cell.seconds <= work.budget * rounds:
                            _measure(work, client, cell, workers, url)
                            outcome = f"FAILED: {cell.failure}" if cell.failure else f"{cell.samples[-1]['value']:,.1f}"
                            print(f"round {number + 1}  {work.name:22}{client:16}{outcome}", file=sys.stderr)
        finally:
            for worker in workers.values():
                worker.stop()
    return results


def _measure(work: Work, client: str, cell: Cell, workers: dict[str, Worker], url: str) -> None:
    needs_new_process = "memory" in work.meter  # A used one would fill what it had freed.
    worker = Worker(client, url) if needs_new_process or client not in workers else workers.pop(client)
    started = time.monotonic()
    outcome = worker.measure(work.meter, work.case, work.limit)
    cell.seconds += time.monotonic() - started
    if isinstance(outcome, str):
        cell.failure = outcome
    else:
        cell.samples.append(outcome | {"value": outcome["value"] / work.units})
    if cell.failure or needs_new_process:
        worker.stop()
    else:
        workers[client] = worker
