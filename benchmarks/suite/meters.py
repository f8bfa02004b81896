"""The ways to measure a case. Each gives one figure."""

import functools
import os
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import replace

import psutil

from suite.arrivals import arrived_and_due
from suite.case import Case
from suite.startup import startup
from suite.trial import trial

_LEAST_CPU_SECONDS = 0.1
_LEAST_CROWDED_SECONDS = 0.6  # With many requests at once, one pass of a tenth of a second varies by a third.
_SAMPLE_SECONDS = 0.02
_STREAMS = (250, 8_000)  # The range in which capacity is sought.
_PROBES = 6  # They narrow that range to 6%.
_ON_TIME_SECONDS = 0.05


class TooFewStreams(Exception):
    pass


def _cpu(client: str, case: Case, url: str) -> float:
    """Microseconds of CPU on all threads. A cheap case is repeated until it has taken long enough to time."""
    is_crowded = case.concurrency > 1 and case.delivery == "burst"
    least = _LEAST_CROWDED_SECONDS if is_crowded else _LEAST_CPU_SECONDS
    with trial(client, case, url) as run:
        start, runs, spent = time.process_time(), 0, 0.0
        while spent < least:
            run()
            runs, spent = runs + 1, time.process_time() - start
    return spent / runs * 1e6


def _resident(client: str, case: Case, url: str) -> tuple[int, int]:
    """Resident bytes after a warm-up on one connection, and at their peak."""
    process, done = psutil.Process(), threading.Event()

    def sample() -> None:
        nonlocal peak
        while not done.wait(_SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    with trial(client, case, url, warm_up=replace(case.warm_up(), operations=1)) as run:
        before = peak = process.memory_info().rss
        threading.Thread(target=sample, daemon=True).start()
        run()
        done.set()
    return before, peak


def _added_memory(client: str, case: Case, url: str) -> float:
    before, peak = _resident(client, case, url)
    return (peak - before) / 1024


def _peak_memory(client: str, case: Case, url: str) -> float:
    return _resident(client, case, url)[1] / 1024**2


def _holds(client: str, case: Case, url: str, streams: int) -> bool:
    case = replace(case, operations=streams, concurrency=streams)
    with trial(client, case, url, warm_up=replace(case.warm_up(), operations=1)) as run:
        delays = [arrived - due for deltas in run() for arrived, due in arrived_and_due(deltas)]
    return statistics.quantiles(delays, n=100)[98] <= _ON_TIME_SECONDS


def _capacity(client: str, case: Case, url: str) -> float:
    """The most streams that were held with 99% of their deltas on time, by bisection."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    low, high = _STREAMS
    for _ in range(_PROBES):
        streams = round(statistics.geometric_mean([low, high]))
        low, high = (streams, high) if _holds(client, case, url, streams) else (low, streams)
    if low == _STREAMS[0]:
        raise TooFewStreams
    return low


METERS: dict[str, Callable[[str, Case, str], float]] = {
    "cpu": _cpu,
    "added memory": _added_memory,
    "peak memory": _peak_memory,
    "capacity": _capacity,
    "import": functools.partial(startup, "started", "built"),
    "first request": functools.partial(startup, "built", "answered"),
    "cold start": functools.partial(startup, "started", "answered"),
}
