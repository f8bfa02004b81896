"""The CPU for each unit of a feature's work at three sizes, as Markdown: `python -m benchmarks.growth [WORD ...]`.

Words choose the rows whose titles hold them. The models answer at once, in this process, and each result is checked.
"""

import gc
import itertools
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.growth.chats import CHATS
from benchmarks.growth.common import FOLDER, LOOP, STORE, Run, Work, settled
from benchmarks.growth.jobs import JOBS
from benchmarks.growth.pipelines import PIPELINES, TRACING
from benchmarks.growth.runs import INTERFACES, RUNS, through

MOST_GROWTH, ROUNDS, LEAST_SECONDS = 1.5, 3, 0.05


def microseconds(work: Work, collects: bool = True) -> float:
    """Give the mean CPU time of `work`, on all threads. It is repeated until it has run for long enough."""
    gc.collect()
    gc.freeze()  # Otherwise a row would pay for collecting what earlier rows have left.
    if not collects:
        gc.disable()
    began, count = time.process_time(), 0
    while (spent := time.process_time() - began) < LEAST_SECONDS:
        assert settled(work())
        count += 1
    gc.enable()
    gc.unfreeze()
    return spent / count * 1e6


def unit_costs(title: str, smallest: int, make: Callable[[int], Work], collects: bool = True) -> list[float]:
    """Give a unit's least cost at each size. If the title names no unit after a colon, the whole work is one."""
    sizes = smallest, 10 * smallest, 100 * smallest
    rounds = [[microseconds(make(n), collects) / (n if ":" in title else 1) for n in sizes] for _ in range(ROUNDS)]
    return [min(each) for each in zip(*rounds, strict=True)]


def as_text(costs: list[float]) -> str:
    return " / ".join(f"{cost:,.{0 if cost >= 10 else 1}f}" for cost in costs)


def figures(title: str, smallest: int, make: Callable[[int], Work]) -> str:
    """Give a cell of the table. One that grows too much is bold, and is timed again without the garbage collector."""
    assert settled(make(smallest)())  # This pays for imports.
    costs = unit_costs(title, smallest, make)
    if all(after <= MOST_GROWTH * before for before, after in itertools.pairwise(costs)):
        return as_text(costs)
    return f"**{as_text(costs)}** ({as_text(unit_costs(title, smallest, make, collects=False))})"


def print_table(columns: list[str], works: list[Any], cells: Callable[..., list[str]]) -> None:
    print(f"\n| Work: unit | Units at 1x | {' | '.join(columns)} |\n|---|--:|{'--:|' * len(columns)}")
    for title, smallest, make in works:
        if any(word in title for word in sys.argv[1:] or [""]):
            print(f"| {title} | {smallest} | {' | '.join(cells(title, smallest, make))} |", flush=True)


def in_each_interface(title: str, smallest: int, make: Callable[[int], Run]) -> list[str]:
    return [figures(title, smallest, lambda n, each=each: through(each, make(n))) for each in INTERFACES.values()]


if __name__ == "__main__":
    with FOLDER, LOOP:
        print_table(list(INTERFACES), RUNS, in_each_interface)
        # Tracing is last, since every later run would be traced too.
        print_table(["1x / 10x / 100x"], [*PIPELINES, *CHATS, *JOBS, TRACING], lambda *row: [figures(*row)])
        LOOP.run(STORE.aclose())
