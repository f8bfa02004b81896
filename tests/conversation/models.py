"""Models that keep no state, as those of a conversation that moves between processes must not."""

import asyncio

import reactivex as rx

import golato_rx as gx
from golato_rx.testing import call, hang, reply, scripted

USAGE = gx.Usage(10, 2)


def parrot(request):
    """Obeys the last message: `hang`, `fail`, or `call a b` for those tools. It repeats anything else."""
    last = request.messages[-1]
    if isinstance(last, gx.ToolMessage):
        pieces = ["got ", " ".join(each.text for each in last.results)]
    elif last.text.startswith("call "):
        pieces = [call(name) for name in last.text.split()[1:]]
    else:
        pieces = {"hang": ["so far", hang()], "fail": [gx.BadRequest("no")]}.get(last.text, ["re: ", last.text])
    return scripted(reply(*pieces, usage=USAGE))(request)


def after(released, model=parrot):
    """`model`, once the `asyncio.Event` is set."""
    return lambda request: gx.from_async(released.wait).pipe(rx.operators.flat_map(lambda _: model(request)))


class Gate:
    """A tool that counts its calls, and returns when `open` is set."""

    def __init__(self, name, is_open=False, **settings):
        self.calls, self.begun, self.open = 0, asyncio.Event(), asyncio.Event()
        if is_open:
            self.open.set()

        async def run() -> str:
            self.calls += 1
            self.begun.set()
            await self.open.wait()
            return f"{name} done"

        self.tool = gx.tool(name=name, description=name, **settings)(run)


def texts(messages):
    """A line for each message."""
    return [
        " ".join(result.text for result in each.results)
        if isinstance(each, gx.ToolMessage)
        else each.text or " ".join(f"{call.name}()" for call in each.tool_calls)
        for each in messages
    ]


def of_type(kinds, items):
    events = [each.event if isinstance(each, gx.Logged) else each for each in items]
    return [each for each in events if isinstance(each, kinds)]


def results(items):
    return of_type((gx.Ok, gx.Err), items)


async def until(chat, kind, after=0):
    """The log up to the first event of that kind."""
    entries = []
    async with gx.iterate(chat.events(after)) as log:
        async for entry in log:
            entries.append(entry)
            if isinstance(entry.event, kind):
                break
    return entries


async def whole_log(chat, after=0):
    count = (await chat.status()).position - after
    return [each async for each in gx.iterate(chat.events(after).pipe(rx.operators.take(count)))]


async def turns(chat, *prompts):
    """Sends each prompt once the one before has its result, and gives their positions."""
    positions = []
    for prompt in prompts:
        positions.append(await chat.send(prompt))
        await chat.result()
    return positions
