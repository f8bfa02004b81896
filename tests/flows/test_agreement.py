"""The statistics of a self-tuning cascade, on made-up tables in orders that are meant to mislead it."""

import random
from collections import deque

import pytest

from golato_rx.flows.choosing.agreement import AgreementKeeper


def table(size, seed):
    """Rows of a score and whether the models differ. One in five does, mostly at low scores."""
    coin = random.Random(f"table {seed}")
    return [(score := coin.random(), coin.random() < (1 - score) ** 4) for _ in range(size)]


ORDERS = {
    "shuffled": list,
    "surest first": lambda rows: sorted(rows, reverse=True),
    "errors last": lambda rows: sorted(rows, key=lambda row: row[1]),
    "one score": lambda rows: [(0, differs) for _, differs in rows],
    "the sure ones turn wrong": lambda rows: [(s, d or (at > 300 and s > 0.5)) for at, (s, d) in enumerate(rows)],
    "bursts": lambda rows: [(score, at % 200 >= 150) for at, (score, _) in enumerate(rows)],
}


def play(rows, agreement, seed, risk=0.05, lag=8):
    """Give the share that was kept, and whether the promise or the reported bound was ever untrue."""
    keeper, pending = AgreementKeeper(agreement, risk, seed), deque()
    answers = wrong = kept = 0
    broke = False
    for at, (score, differs) in enumerate(rows):
        if (check := keeper.keep_or_check(score)) is None:
            answers, wrong, kept = answers + 1, wrong + differs, kept + 1
            broke |= wrong > (1 - agreement) * answers + 1e-9
        else:
            pending.append((check, differs))
        if len(pending) > lag:
            check, differs = pending.popleft()
            keeper.compared(check, not differs)
            keeper.count_large_answer()
            answers += 1
        if at % 100 == 99:
            assert keeper.lower_bound() >= agreement - 1e-9
            broke |= keeper.lower_bound() > 1 - wrong / answers + 1e-9
    return kept / len(rows), broke


@pytest.mark.parametrize("order", ORDERS)
def test_the_promise_holds_in_any_order(order):
    runs = [play(ORDERS[order](table(800, seed)), 0.9, seed) for seed in range(20)]
    assert sum(broke for _, broke in runs) <= 3  # A risk of 5% explains so many.
    assert sum(kept for kept, _ in runs) > 1


def test_a_long_job_keeps_three_quarters_of_what_the_best_cut_would():
    best = (0.05 * 5) ** (1 / 5)  # The errors among the surest share x are x**5 / 5.
    kept, broke = play(table(20_000, 0), 0.95, 0)
    assert kept > 0.75 * best and not broke
