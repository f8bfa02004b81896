"""Kill or freeze the owner of a 20-step tool run at seeded points, take over, and check what happened.

python -m benchmarks.takeovers chats.db --points 200
python -m benchmarks.takeovers postgresql://localhost/scratch --points 200
"""

import argparse
import asyncio
import collections
import json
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

STEPS = 20
EVENTS_IN_A_STEP = 18
LEASE = 0.25
THAW_AFTER = 4  # Seconds. A process that is frozen inside a commit holds SQLite's lock until then.


@gx.custom_model("worker")
async def model(request, reply):
    """Two calls in each step, and then an answer. Some responses last long enough to be stored in part."""
    done = sum(isinstance(each, gx.ToolMessage) for each in request.messages)
    reply.text("Step ")
    await asyncio.sleep(0.1 if done % 4 == 0 else 0)
    reply.text(str(done))
    for name in ("pay", "look") if done < STEPS else ():
        reply.tool_call(None, name, json.dumps({"step": done}))
    reply.finish(usage=gx.Usage(10, 1))


def open_chat(store, id, effects, *stages):
    async def act(name, step):
        with effects.open("a") as file:
            file.write(f"{name}-{step}\n")
        await asyncio.sleep(0.001 * (step % 3))
        return "done"

    async def pay(step: int) -> str:
        """Must never run twice."""
        return await act("pay", step)

    @gx.tool(idempotent=True)
    async def look(step: int) -> str:
        """May run again if it had not finished."""
        return await act("look", step)

    return gx.Conversation(model, id, store=store, tools=[pay, look], stages=stages)


async def own(store, id, effects, fault, at_event, delay, accepted):
    """In the child: run until the fault strikes, `delay` seconds after an event."""
    count = 0

    def strike(_):
        nonlocal count
        if (count := count + 1) == at_event:
            timer = threading.Timer(delay, os.kill, (os.getpid(), fault))
            timer.start() if delay else timer.run()

    chat = open_chat(store, id, effects, ops.do_action(strike))
    for text, on_busy in [("first", "queue"), ("queued", "queue"), ("steering", "steer")]:
        await chat.send(text, on_busy=on_busy, id=text)
        os.write(accepted, f"{text} ".encode())
    await chat.result()


async def take_over(chat):
    await chat.send("after", id="after")
    await chat.result()
    return await whole_log(chat)


async def whole_log(chat):
    return await chat.events().pipe(ops.take((await chat.status()).position), ops.to_list())


def faults_in(log, accepted, ran):
    events = [each.event for each in log]
    results = [each for each in events if isinstance(each, gx.Ok | gx.Err)]
    received = [each.message.text for each in events if isinstance(each, gx.Received)]
    taken = [each.text for result in results for each in result.messages if isinstance(each, gx.UserMessage)]
    if [each.position for each in log] != list(range(1, len(log) + 1)):
        yield "the positions have a gap or a repeat"
    if sorted(taken) != sorted(set(received)) or not {*accepted, "after"} <= set(taken):
        yield f"{accepted} were accepted, and {taken} were taken"
    if [type(each) for each in events if isinstance(each, gx.RunStart | gx.Ok | gx.Err)] != [gx.RunStart, gx.Ok] * len(
        results
    ):
        yield "a run has not exactly one good result"
    calls = {each.call.id: each.call for each in events if isinstance(each, gx.ToolCallEnd)}
    answers = [answer for each in results[0].messages if isinstance(each, gx.ToolMessage) for answer in each.results]
    if len(answers) != 2 * STEPS or results[0].usage.output_tokens < STEPS + 1:
        yield f"the run has {len(answers)} tool results, and {results[0].usage}"
    for answer in answers:
        name = f"{answer.name}-{calls[answer.call_id].arguments['step']}"
        starts = sum(isinstance(each, gx.ToolExecStart) and each.id == answer.call_id for each in events)
        ends = sum(isinstance(each, gx.ToolExecComplete) and each.id == answer.call_id for each in events)
        is_sound = ran[name] <= starts and ends <= ran[name] and ends == (not answer.is_error)
        if not is_sound or (answer.name == "pay" and starts != 1) or (answer.name == "look" and answer.is_error):
            yield f"{name} was started {starts} times, ran {ran[name]} times, and was answered {answer.text!r}"


def trial(store, seed, folder, tally):
    chance, id, effects = random.Random(seed), f"takeover-{os.getpid()}-{seed}", folder / str(seed)
    fault = signal.SIGSTOP if seed % 2 else signal.SIGKILL
    point = chance.randint(1, STEPS * EVENTS_IN_A_STEP), chance.choice([0, chance.uniform(0, 0.003)])
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            asyncio.run(own(store, id, effects, fault, *point, writing))
        finally:
            os._exit(0)
    _, status = os.waitpid(child, os.WUNTRACED)
    tally["frozen" if os.WIFSTOPPED(status) else "killed" if os.WIFSIGNALED(status) else "finished first"] += 1

    chat, began = open_chat(store, id, effects), time.monotonic()
    thaw = threading.Timer(THAW_AFTER, os.kill, (child, signal.SIGCONT))
    if os.WIFSTOPPED(status):
        thaw.start()
    log = asyncio.run(take_over(chat))
    thaw.cancel()
    if os.WIFSTOPPED(status):
        tally["frozen with the lock"] += time.monotonic() - began > THAW_AFTER
        os.kill(child, signal.SIGCONT)
        os.waitpid(child, 0)
        asyncio.run(chat.result())
        log = asyncio.run(whole_log(chat))  # With whatever the thawed owner has added.
    os.close(writing)
    with os.fdopen(reading) as pipe:
        yield from faults_in(log, pipe.read().split(), collections.Counter(effects.read_text().split()))
    tally["calls cut"] += sum(isinstance(each.event, gx.ToolExecError) for each in log)
    tally["responses cut"] += sum(isinstance(each.event, gx.AttemptDiscarded) for each in log)
    asyncio.run(chat.delete())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="a store's path or URL")
    parser.add_argument("--points", type=int, default=200)
    arguments = parser.parse_args()
    store, tally = gx.Store(arguments.address, lease=LEASE), collections.Counter(faults=0)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.points):
            for fault in trial(store, seed, Path(folder), tally):
                tally["faults"] += 1
                print(f"seed {seed}: {fault}", flush=True)
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    sys.exit(tally["faults"] > 0)


if __name__ == "__main__":
    main()
