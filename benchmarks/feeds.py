"""CPU and memory of `consume`, beside LangChain's `abatch_as_completed`. Usage: python benchmarks/feeds.py

The work on an item only yields to the event loop once, so the figures are those of the feed itself. The consumer is the
slowest part: it yields three times for each item.
"""

import asyncio
import resource
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import golato_rx as gx


async def work(item: int) -> int:
    await asyncio.sleep(0)
    return item


async def deal_with(_: object) -> None:
    for _ in range(3):
        await asyncio.sleep(0)


async def ours(count: int, concurrency: int, keys: int) -> None:
    async def source() -> AsyncIterator[int]:
        for item in range(count):
            yield item

    async for pair in gx.consume(source(), work, concurrency=concurrency, key=lambda item: item % keys):
        await deal_with(pair)


async def langchain(count: int, concurrency: int, _: int) -> None:
    from langchain_core.runnables import RunnableLambda

    async for pair in RunnableLambda(work).abatch_as_completed(list(range(count)), {"max_concurrency": concurrency}):
        await deal_with(pair)


def measure(client: Callable[[int, int, int], Awaitable[None]], count: int, concurrency: int, keys: int) -> str:
    async def timed() -> float:
        await client(100, concurrency, keys)
        start = time.process_time()
        await client(count, concurrency, keys)
        return (time.process_time() - start) / count * 1e6

    micros = asyncio.run(timed())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return f"| {client.__name__} | {count:,} | {concurrency:,} | {keys:,} | {micros:.0f} | {peak:.0f} |"


ROWS = [
    (langchain, 20_000, 16, 1),
    (ours, 20_000, 16, 100),
    (ours, 20_000, 16, 1_000),
    (ours, 20_000, 160, 100),
    (ours, 20_000, 1_600, 1_000),
    (ours, 1_000_000, 16, 1_000_000),
]

if __name__ == "__main__":
    print("| Client | Items | Concurrency | Keys | µs of CPU for each item | Peak MiB |\n|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:  # Each row has its own peak.
        for row in ROWS:
            print(pool.submit(measure, *row).result(), flush=True)
