"""How much a self-tuning cascade keeps, as a share of what the best cut in the scores would, on made-up tables.

    python benchmarks/cascades.py

It drives the statistics alone, with 12 checks pending at a time. A figure is the mean for agreements of 0.9 and 0.95.
"""

import itertools
import random
from collections import deque
from collections.abc import Callable
from statistics import fmean

from golato_rx.flows.choosing.agreement import AgreementKeeper, Check

Row = tuple[float, bool]  # The small model's score, and whether the large model's answer differs.
PENDING = 12

# From how easy a row is, between 0 and 1, to its score and the chance that the answers differ.
TABLES: dict[str, Callable[[float], tuple[float, float]]] = {
    "good score": lambda ease: (ease, 0.6 * (1 - ease) ** 7),
    "fair score": lambda ease: (ease, (1 - ease) ** 4),
    "weak score": lambda ease: (ease, 0.5 * (1 - ease)),
    "hard task": lambda ease: (ease, 0.03 + 0.7 * (1 - ease) ** 1.5),
    "two kinds of row": lambda ease: (ease, 0.6 if ease < 0.2 else 0.01),
    "five scores": lambda ease: (int(ease * 5), 0.6 * (1 - ease) ** 3),
    "mostly certain": lambda ease: (min(ease, 0.4), 0.02 if ease > 0.4 else 0.6 - ease),
    "a vote of three": lambda ease: (3, 0.03) if ease > 0.3 else (2, 0.3) if ease > 0.08 else (1, 0.6),
}


def draw(table: str, size: int, seed: int) -> list[Row]:
    coin = random.Random(f"rows {seed}")
    return [(score, coin.random() < rate) for score, rate in (TABLES[table](coin.random()) for _ in range(size))]


def kept(rows: list[Row], agreement: float, seed: int) -> int:
    keeper, count = AgreementKeeper(agreement, 0.05, seed), 0
    pending: deque[tuple[Check, bool]] = deque()
    for score, differs in rows:
        if (check := keeper.keep_or_check(score)) is None:
            count += 1
        else:
            pending.append((check, not differs))
        if len(pending) > PENDING:
            keeper.compared(*pending.popleft())
            keeper.count_large_answer()
    return count


def kept_by_best_cut(rows: list[Row], agreement: float) -> int:
    errors = itertools.accumulate(int(differs) for _, differs in sorted(rows, key=lambda row: -row[0]))
    return sum(each <= (1 - agreement) * len(rows) for each in errors)


def share_of_best(table: str, size: int) -> float:
    runs = [(draw(table, size, seed), agreement, seed) for seed, agreement in enumerate((0.9, 0.95))]
    return fmean(kept(rows, agreement, seed) / kept_by_best_cut(rows, agreement) for rows, agreement, seed in runs)


if __name__ == "__main__":
    for size in (1_000, 20_000):
        shares = {table: share_of_best(table, size) for table in TABLES}
        each = ", ".join(f"{table} {share:.0%}" for table, share in shares.items())
        print(f"{size:,} rows: {fmean(shares.values()):.1%} ({each})", flush=True)
