"""Let four processes send to one conversation, and rewind, fork and delete it, at once. Then check what they saw.

python -m benchmarks.races chats.db --actions 150
python -m benchmarks.races postgresql://localhost/scratch --actions 150
"""

import argparse
import asyncio
import collections
import contextlib
import multiprocessing
import os
import random
import sys
import tempfile
from pathlib import Path

from reactivex import operators as ops

import golato_rx as gx

PROCESSES = 4


@gx.custom_model("worker")
async def model(request, reply):
    """Answers each prompt with a call, and each result with text."""
    reply.text("Well")
    await asyncio.sleep(0.005)
    if isinstance(request.messages[-1], gx.UserMessage):
        reply.tool_call(None, "pay", "{}")
    reply.finish()


def open_chat(store, id, effects):
    async def pay(context: gx.ToolContext[None]) -> str:
        """Must never run twice."""
        with effects.open("a") as file:
            file.write(f"{context.call_id}\n")
        await asyncio.sleep(0.005)
        return "paid"

    return gx.Conversation(model, id, store=store, tools=[pay])


async def watch(chat, logs):
    """Keep each life of the conversation, from its first message to its deletion, as lines of text."""
    while True:
        logs.append(lines := [])
        async for entry in gx.iterate(chat.events()):
            lines.append(f"{entry.position} {entry.event!r}")


async def act(chat, chance, name, positions):
    action = chance.choices(["send", "rewind", "regenerate", "fork", "delete"], [60, 15, 10, 12, 3])[0]
    position = chance.choice(positions[-3:])
    if action == "send":
        positions.append(await chat.send(name, on_busy=chance.choice(["queue", "queue", "steer", "interrupt"])))
    elif action == "rewind":
        await chat.rewind(position)
    elif action == "regenerate":
        positions.append(await chat.regenerate())
    elif action == "fork":
        await chat.fork(f"{chat.id} {name}", before=chance.choice([None, position]))
    else:
        await chat.delete()
    return action


async def race(address, id, effects, seed, actions):
    store, chance, logs, tally, positions = gx.Store(address), random.Random(seed), [], collections.Counter(), [1]
    chat = open_chat(store, id, effects)
    watcher = asyncio.create_task(watch(chat, logs))
    for number in range(actions):
        with contextlib.suppress(gx.OptionsError):  # Another process took that message back first.
            tally[await act(chat, chance, f"{seed}-{number}", positions)] += 1
        await asyncio.sleep(chance.random() * 0.08)
    await chat.result()
    if watcher.done():
        watcher.result()
    watcher.cancel()
    await store.aclose()
    return logs, tally


def in_a_process(*arguments):
    return asyncio.run(race(*arguments))


async def faults_of(chat):
    """The history that readers get must be the one that the next run begins from, and no run may lack its result."""
    history = await chat.history()
    result = await chat.result(await chat.send("last"))
    log = await chat.events().pipe(ops.take((await chat.status()).position), ops.to_list())
    if list(result.history[: -len(result.messages)]) != history:
        yield f"{chat.id}: the model's history is not that of history()"
    if [each.position for each in log] != list(range(1, len(log) + 1)):
        yield f"{chat.id}: the positions have a gap or a repeat"
    ends = [isinstance(each.event, gx.RunStart) for each in log if isinstance(each.event, gx.RunStart | gx.Ok | gx.Err)]
    if ends != [True, False] * (len(ends) // 2):
        yield f"{chat.id}: a run has not exactly one result"


async def check(address, id, effects, logs):
    store, faults, longest = gx.Store(address), [], {}
    for lines in sorted(filter(None, logs), key=len, reverse=True):
        if longest.setdefault(lines[0], lines)[: len(lines)] != lines:
            faults.append(f"two watchers read differently what began with {lines[0]}")
    for name in [each for each in await store.ids() if each.startswith(id)]:
        await (chat := open_chat(store, name, effects)).result()
        faults += [each async for each in faults_of(chat)]
        await chat.delete()
    await store.aclose()
    calls = collections.Counter(effects.read_text().split())
    return faults + [f"{call} ran {count} times" for call, count in calls.items() if count > 1], len(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="a store's path or URL")
    parser.add_argument("--actions", type=int, default=150, help="for each process")
    arguments, id = parser.parse_args(), f"race-{os.getpid()}"
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        (effects := Path(folder) / "effects").touch()
        jobs = [(arguments.address, id, effects, seed, arguments.actions) for seed in range(PROCESSES)]
        logs, tallies = zip(*pool.starmap(in_a_process, jobs, chunksize=1), strict=True)
        faults, calls = asyncio.run(check(arguments.address, id, effects, [log for each in logs for log in each]))
    tally = sum(tallies, collections.Counter(calls=calls))
    print(*faults, ", ".join(f"{name}: {count}" for name, count in [*sorted(tally.items()), ("faults", len(faults))]))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
