"""Many runs at once, of which a third fail or are cancelled, and then long uses of one feature each, whose memory must
stay flat. Afterwards nothing may be left. For Linux.

Usage: python -X dev -m benchmarks.faults.soak [STREAMS RUNS]
"""

import asyncio
import collections
import gc
import os
import random
import resource
import signal
import sys
import threading
import time
from typing import Any

import golato_rx as gx
from benchmarks.faults.faulted_uses import FAULTED_USES
from benchmarks.faults.long_uses import LONG_USES, cache_in_a_file, growth, warm_up
from benchmarks.faults.server import FAULTS, faulty_server
from tests.grammar import assert_run, assert_sendable

USES = [*LONG_USES, *FAULTED_USES]
AT_ONCE = 50
FLAT_BYTES = 200_000


async def work() -> str:
    await asyncio.sleep(0.002)
    return "done"


def block() -> str:
    time.sleep(0.002)
    return "done"


async def hold_open(model: gx.Model, count: int) -> None:
    runs = [gx.stream(model, "hold") for _ in range(count)]
    for run in runs:
        while not isinstance(await anext(run), gx.TextDelta):
            pass
    for run in runs:
        run.cancel()
    for run in runs:
        final = (await run.result()).final
        assert final and final.text == "a"


async def one_run(model: gx.Model, rng: random.Random) -> str:
    fate = rng.choice(["fault", "cancel", *["none"] * 4])
    prompt = rng.choice(list(FAULTS) if fate == "fault" else ["fine", "fine.", "rude"])
    run = gx.stream(model, prompt, tools=[work, block], max_retries=0, deadline=0.5 if prompt == "stall" else 120)
    events: list[gx.Event] = []
    endings: list[gx.Result[Any]] = []
    run.on(events.append)
    run.on_result(endings.append)
    if fate == "cancel":
        loop, moment = asyncio.get_running_loop(), rng.randrange(14)
        how = rng.choice(
            [
                run.cancel,
                lambda: loop.call_later(rng.random() / 100, run.cancel),
                threading.Thread(target=run.cancel).start,
            ]
        )
        run.on(lambda _: len(events) == moment + 1 and how())
    result = await run.result()
    assert endings == [result]
    assert_run(events)
    assert_sendable(result.history)
    if isinstance(result, gx.Ok):
        assert fate != "fault" and result.response.text == "ab", (prompt, result)
        return "ok"
    assert fate != "none", (prompt, result)
    assert (await gx.generate(model, "again", messages=result.history, max_retries=0)).ok
    return type(result.error).__name__


async def many_runs(model: gx.Model, count: int) -> collections.Counter[str]:
    seeds, endings = iter(range(count)), collections.Counter[str]()

    async def lane() -> None:
        for seed in seeds:
            ending = await one_run(model, random.Random(seed))
            endings[ending] += 1

    await asyncio.gather(*[lane() for _ in range(AT_ONCE)])
    return endings


def interrupt_blocking_calls(model: gx.Model, count: int) -> None:
    """Ctrl-C at a random moment of `generate_sync`."""
    rng = random.Random(0)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(count):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.001 + rng.random() / 40)
            gx.generate_sync(model, "stall", tools=[work, block])
        except KeyboardInterrupt:
            continue
        raise AssertionError("the interrupt was swallowed")


async def load(model: gx.Model, streams: int, runs: int) -> collections.Counter[str]:
    await hold_open(model, streams)
    endings = await many_runs(model, runs)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    return endings


def census() -> dict[str, int]:
    """What is left once abandoned tools have returned and kept connections are closed."""
    gx.generate_sync(gx.custom_model("closer")(lambda *_: gx.aclose()), "Close", max_retries=0)
    time.sleep(0.3)
    gc.collect()
    objects = gc.get_objects()
    return {
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
        "tasks": sum(type(each) is asyncio.Task and not each.done() for each in objects),
        "objects": len(objects),
    }


def main(streams: int = 2_000, runs: int = 20_000) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with faulty_server() as url:
        model = gx.chat("m", base_url=url)
        asyncio.run(load(model, 10, 100))
        gx.generate_sync(model, "fine", tools=[work, block])
        for use in USES:
            asyncio.run(warm_up(use, model))
        before = census()
        endings = asyncio.run(load(model, streams, runs))
        interrupt_blocking_calls(model, runs // 50)
        print(f"{streams:,} open streams, {runs:,} runs, {runs // 50} interrupts: {dict(endings)}", flush=True)
        grown = []
        for use in USES:
            # Tracing every allocation makes turns slow, so most uses get few. The cache remembers the ids of its last
            # 4,096 responses, and needs more turns to reach that bound before its memory is measured.
            turns = runs // 7 if use is cache_in_a_file else min(runs // 10, 600)
            grown.append(asyncio.run(growth(use, model, turns)))
            print(f"{use.__name__} gained {grown[-1]:,} bytes over {turns:,} turns", flush=True)
        after = census()
    print(f"before {before}\nafter  {after}")
    assert after.pop("objects") < before.pop("objects") + 500 and after == before
    assert max(grown) < FLAT_BYTES


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
