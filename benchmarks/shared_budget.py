"""Four workers spend one $1 budget while they are killed and restarted. The provider's own bill must stay within it.

python -m benchmarks.shared_budget budgets.db --rounds 5
python -m benchmarks.shared_budget postgresql://localhost/scratch --rounds 5
"""

import argparse
import asyncio
import multiprocessing
import random
import secrets
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import golato_rx as gx

WORKERS, AT_ONCE, MOST_OUTPUT, PROMPT = 4, 4, 200, "Tell me a story. " * 20
PRICE = gx.Price(input=3, output=15)


def provider(bill):
    """A model that writes each response's cost to the file `bill` before it answers, as a provider would charge it."""

    @gx.custom_model("billed", price=PRICE)
    async def model(request, reply):
        usage = gx.Usage(gx.estimate_tokens(request), random.randint(1, MOST_OUTPUT))
        with bill.open("a") as file:
            file.write(f"{gx.Spent('billed', usage, price=PRICE).dollars}\n")
        await asyncio.sleep(random.uniform(0, 0.05))
        reply.text("Once.")
        reply.finish(usage=usage)

    return model


def work(budget, bill):
    model, options = gx.metered(provider(bill), budget), gx.Options(max_output_tokens=MOST_OUTPUT)

    async def spend():
        while (result := await gx.generate(model, PROMPT, options=options)).ok:
            pass
        assert isinstance(result.error, gx.BudgetExceeded), result.error

    async def main():
        await asyncio.gather(*[spend() for _ in range(AT_ONCE)])

    asyncio.run(main())


def one_round(store, bill, chance):
    budget = store.budget(secrets.token_hex(8), dollars=1)
    bill.write_text("")

    def start():
        (worker := multiprocessing.get_context("spawn").Process(target=work, args=(budget, bill))).start()
        return worker

    workers, kills = [start() for _ in range(WORKERS)], 0
    for moment in sorted(chance.uniform(0.05, 0.8) for _ in range(5)):
        while budget.cost < moment:
            time.sleep(0.002)
        victim = workers.pop(0)  # The oldest is the likeliest to have requests in flight.
        victim.kill()
        victim.join()
        workers, kills = [*workers, start()], kills + 1
    for worker in workers:
        worker.join()
    workers.append(start())  # It is a restart after all the others have ended.
    workers[-1].join()
    billed, charged = sum(map(Decimal, costs := bill.read_text().split())), budget.cost
    print(f"{len(costs)} requests, {kills} kills: the provider billed ${billed:.4f}, and the store has ${charged:.4f}")
    assert [worker.exitcode for worker in workers] == [0] * len(workers)
    assert billed <= charged <= 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.rounds):
            one_round(gx.Store(arguments.address), Path(folder, "bill"), random.Random(seed))
