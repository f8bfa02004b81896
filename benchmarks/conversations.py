"""What storing a conversation costs.

python -m benchmarks.conversations [live] [long] [photos] [rewinds]
"""

import argparse
import asyncio
import multiprocessing
import random
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import scripted

LIVE, DELTAS, DELTAS_A_SECOND = 500, 300, 30
REPEATS = 15
TURNS, LIMIT = 1000, 2000
PHOTOS, PHOTO_BYTES = 20, 2_000_000


async def cpu_of(work):
    """Seconds, of all the process's threads."""
    began = time.process_time()
    await work
    return time.process_time() - began


@gx.custom_model("clock")
async def clock(request, reply):
    """Each delta is the time at which it was made."""
    await asyncio.sleep(int(request.messages[-1].text) / LIVE)
    for _ in range(DELTAS):
        await asyncio.sleep(1 / DELTAS_A_SECOND)
        reply.text(f"{time.monotonic():.4f} ")
    reply.finish()


def watch_all(path, pipe):
    """In another process: the delay of every delta of every conversation."""
    store, delays = gx.Store(path), []

    def note(entry):
        if isinstance(entry.event, gx.TextDelta):
            now = time.monotonic()
            delays.extend([now - float(made) for made in entry.event.delta.split()])
        return not isinstance(entry.event, gx.Ok)

    async def watch():
        await gx.Conversation(clock, "warm-up", store=store).history()
        logs = [gx.Conversation(clock, str(n), store=store).events() for n in range(LIVE)]
        watchers = asyncio.gather(*[log.pipe(ops.take_while(note)) for log in logs])
        await asyncio.sleep(1)
        pipe.send("watching")
        await watchers

    asyncio.run(watch())
    pipe.send(delays)


async def live(path):
    store, (ours, theirs) = gx.Store(path), multiprocessing.Pipe()

    async def stored(id):
        chat = gx.Conversation(clock, id, store=store)
        await chat.send(id)
        assert (await chat.result()).ok

    await gx.Conversation(scripted("Hello"), "warm-up", store=store).send("Hi")
    unstored = await cpu_of(asyncio.gather(*[gx.generate(clock, str(n)) for n in range(LIVE)]))
    watcher = multiprocessing.get_context("spawn").Process(target=watch_all, args=(path, theirs))
    watcher.start()
    await asyncio.to_thread(ours.recv)
    cpu = await cpu_of(asyncio.gather(*[stored(str(n)) for n in range(LIVE)]))
    delays, count = ours.recv(), LIVE * DELTAS
    watcher.join()
    await store.aclose()
    assert len(delays) == count
    percentiles = statistics.quantiles(delays, n=100)
    print(f"{LIVE} live conversations of {DELTAS_A_SECOND} deltas a second")
    print(f"  CPU for each delta: {cpu / count * 1e6:.0f} us stored, {unstored / count * 1e6:.0f} us unstored")
    print(f"  delay to another process: median {percentiles[49] * 1e3:.0f} ms, 99th {percentiles[98] * 1e3:.0f} ms")


async def long(path):
    largest = 0

    def answering(text):
        def model(request):
            nonlocal largest
            largest = max(largest, gx.estimate_tokens(request))
            return scripted(text)(request)

        return model

    model, stages = answering(["word " * 4] * 15), [gx.compact(answering("gist " * 60), at=LIMIT)]

    async def turn(store, id):
        chat = gx.Conversation(model, id, store=store, stages=stages)
        await chat.send("question " * 12)
        assert (await chat.result()).ok

    async def cold_turn(id):
        """By a process that remembers nothing of the conversation."""
        await (other := gx.Store(path)).ids()
        cost = await cpu_of(turn(other, id))
        await other.aclose()
        return cost

    store, sizes = gx.Store(path), []
    for _ in range(2):
        for _ in range(TURNS // 2):
            await turn(store, "old")
        await store.aclose()
        sizes.append(path.stat().st_size / 1e6)
    print(f"{TURNS} turns under compact(at={LIMIT}): the largest request has {largest} tokens")
    print(f"  the file has {sizes[0]:.1f} MB after half of them, and {sizes[1]:.1f} MB after all")
    for name, cost_of in [("same process", lambda id: cpu_of(turn(store, id))), ("new process", cold_turn)]:
        young, old = [], []
        for repeat in range(4 * REPEATS):  # In turns, so that both meet the same load, and the old one compacts.
            for _ in range(9):
                await turn(store, f"{name} {repeat}")
            young.append(await cost_of(f"{name} {repeat}"))
            old.append(await cost_of("old"))
        print(f"  {name}: turn 10 costs {statistics.mean(young) * 1e3:.2f} ms of CPU,", end=" ")
        print(f"and a turn after {TURNS} {statistics.mean(old) * 1e3:.2f} ms")
    await store.aclose()


def agreeable(request):
    return scripted("Yes.")(request)


async def answered(chat, prompt):
    position = await chat.send(prompt)
    assert (await chat.result(position)).ok
    return position


async def photos(path):
    store, noise = gx.Store(path), random.Random(0)
    chats = plain, album = [gx.Conversation(agreeable, id, store=store) for id in ("plain", "album")]
    for _ in range(PHOTOS):
        await answered(plain, "See.")
        await answered(album, gx.user("See.", gx.File.from_bytes(noise.randbytes(PHOTO_BYTES), "image/jpeg")))
    costs = [[await cpu_of(answered(chat, "Thanks.")) for chat in chats] for _ in range(4 * REPEATS)]
    without, with_photos = [statistics.mean(each) * 1e3 for each in zip(*costs, strict=True)]
    await store.aclose()
    tracemalloc.start()
    await album.history()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    await store.aclose()
    print(f"{PHOTOS} photos of {PHOTO_BYTES / 1e6:.0f} MB: the file has {path.stat().st_size / 1e6:.0f} MB")
    print(f"  a text turn costs {with_photos:.2f} ms of CPU, and {without:.2f} ms in a chat with none")
    print(f"  reading the history in a new process takes {peak / 1e6:.0f} MB at its peak")


async def rewinds(path):
    store = gx.Store(path)
    for turns in (100, 400):
        chat = gx.Conversation(agreeable, str(turns), store=store)
        positions = [await answered(chat, "question " * 12) for _ in range(turns)]
        fork, rewind = await cpu_of(chat.fork(f"copy of {turns}")), await cpu_of(chat.rewind(positions[-1]))
        print(f"{turns} turns: a fork costs {fork * 1e3:.0f} ms of CPU, and rewinding the last {rewind * 1e3:.0f} ms")
    await store.aclose()


if __name__ == "__main__":
    parts = {"live": live, "long": long, "photos": photos, "rewinds": rewinds}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(parts[part](Path(folder) / "chats.db"))
