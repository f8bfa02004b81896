"""Kill or freeze the owner of a conversation at seeded points, take over, and check what happened.

python -m benchmarks.takeovers chats.db --points 200
python -m benchmarks.takeovers postgresql://localhost/scratch --points 200 --stories nested

The stories are in `takeover_stories.py`.
"""

import argparse
import asyncio
import collections
import os
import random
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from reactivex import operators as ops

import golato_rx as gx
from benchmarks.takeover_stories import STORIES

LEASE = 0.25
THAW_AFTER = 4  # Seconds. A process that is frozen inside a commit holds SQLite's lock until then.


async def own(story, fault, at_event, delay):
    """In the child: tell the story until the fault strikes, `delay` seconds after an event or an accepted input."""
    count = 0

    def strike(_=None):
        nonlocal count
        if (count := count + 1) == at_event:
            timer = threading.Timer(delay, os.kill, (os.getpid(), fault))
            timer.start() if delay else timer.run()

    story.on_accepted = strike
    await story.begin(story.open(ops.do_action(strike)))


async def take_over(story):
    await story.finish(story.open())


async def whole_log(chat):
    await chat.result()
    return await chat.events().pipe(ops.take((await chat.status()).position), ops.to_list())


def trial(story, seed, tally):
    chance, fault = random.Random(seed), signal.SIGSTOP if seed % 2 else signal.SIGKILL
    point = chance.randint(1, story.events), chance.choice([0, chance.uniform(0, 0.003)])
    if (child := os.fork()) == 0:
        try:
            asyncio.run(own(story, fault, *point))
        finally:
            os._exit(0)
    _, status = os.waitpid(child, os.WUNTRACED)
    tally["frozen" if os.WIFSTOPPED(status) else "killed" if os.WIFSIGNALED(status) else "finished first"] += 1

    began, thaw = time.monotonic(), threading.Timer(THAW_AFTER, os.kill, (child, signal.SIGCONT))
    if os.WIFSTOPPED(status):
        thaw.start()
    asyncio.run(take_over(story))
    thaw.cancel()
    if os.WIFSTOPPED(status):
        tally["frozen with the lock"] += time.monotonic() - began > THAW_AFTER
        os.kill(child, signal.SIGCONT)
        os.waitpid(child, 0)
    chat = story.open()
    log = asyncio.run(whole_log(chat))  # This has whatever a thawed owner has added.
    if [each.position for each in log] != list(range(1, len(log) + 1)):
        yield "the positions have a gap or a repeat"
    yield from story.faults(log, asyncio.run(chat.history()))
    tally["calls cut"] += len(story.events_of(log, gx.ToolExecError))
    tally["responses cut"] += len(story.events_of(log, gx.AttemptDiscarded))
    asyncio.run(chat.delete())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="a store's path or URL")
    parser.add_argument("--points", type=int, default=200, help="in all, shared among the stories")
    parser.add_argument("--stories", nargs="+", choices=STORIES, default=list(STORIES))
    arguments = parser.parse_args()
    store, tally = gx.Store(arguments.address, lease=LEASE), collections.Counter(faults=0)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.points):
            name = arguments.stories[seed // 2 % len(arguments.stories)]
            story = STORIES[name](store, f"takeover-{os.getpid()}-{seed}", Path(folder) / str(seed))
            for fault in trial(story, seed, tally):
                tally["faults"] += 1
                print(f"{name}, seed {seed}: {fault}", flush=True)
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    sys.exit(tally["faults"] > 0)


if __name__ == "__main__":
    main()
