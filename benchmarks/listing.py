"""The time of a page of `store.list`, and of a fork and a deletion, as an empty store grows to 100,000 conversations.

python -m benchmarks.listing chats.db
python -m benchmarks.listing postgresql://localhost/scratch
"""

import argparse
import asyncio
import itertools
import json
import time

import golato_rx as gx
from golato_rx.conversation.store import opened
from golato_rx.conversation.stores.database import Append
from golato_rx.conversation.stores.listing import key_of
from golato_rx.testing import scripted


def id_of(number):
    """Customer 0 has the 100 oldest conversations. Every other customer has a tenth of the rest."""
    return f"customer-{0 if number < 100 else 1 + number % 10}/{number}"


async def grow(store, start, end):
    """Add conversations of one page each, straight to the database, since 100,000 runs would take minutes."""
    client = opened(store).client
    for first in range(start, end, 500):
        ids = map(id_of, range(first, min(first + 500, end)))
        pages = [Append(key_of(id), json.dumps(id), "", 1, id, 0, 0, None, None, None, "[]", False) for id in ids]
        assert all(await asyncio.gather(*map(client.append, pages)))


async def least_ms(work, times=100):
    """The least wall time, which includes a server's work and leaves out other programs'."""
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        await work()
        seconds.append(time.perf_counter() - start)
    return 1000 * min(seconds)


async def measure(store, size):
    middle = (await store.list(limit=size // 2))[-1]
    chat, ids = gx.Conversation(scripted(*["ok"] * 20), f"chat-{size}", store=store), itertools.count()
    for _ in range(20):
        await chat.result(of=await chat.send("Some words. " * 20))

    async def fork_and_delete():
        await (await chat.fork(f"fork-{next(ids)}")).delete()

    return {
        "The first page": await least_ms(store.list),
        "A page from the middle": await least_ms(lambda: store.list(after=middle)),
        "A prefix of all": await least_ms(lambda: store.list("customer-")),
        "A prefix of a tenth": await least_ms(lambda: store.list("customer-3/")),
        "A prefix of the oldest 100": await least_ms(lambda: store.list("customer-0/")),
        "A fork of 20 turns, and its deletion": await least_ms(fork_and_delete, 10),
    }


async def main(address):
    store = gx.Store(address)
    assert not await store.list(), "the store must be empty"
    await grow(store, 0, 1_000)
    small = await measure(store, 1_000)
    await grow(store, 1_000, 100_000)
    large = await measure(store, 100_000)
    print(f"{'ms, with so many conversations':38} {'1,000':>7} {'100,000':>8} {'ratio':>6}")
    for case, ms in small.items():
        print(f"{case:38} {ms:7.2f} {large[case]:8.2f} {large[case] / ms:6.2f}")
    await store.aclose()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    asyncio.run(main(parser.parse_args().address))
