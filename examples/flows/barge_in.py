"""A voice assistant that stops when the user speaks over it. Its history holds exactly the sentences that it spoke."""

import asyncio
from collections.abc import AsyncIterator

import reactivex as rx

import golato_rx as gx
from golato_rx.testing import call, scripted

# Put `gx.model(...)` in this one's place.
model = scripted(
    ["Let me check that.", call("timetable", to="Bergen")],
    "Take the train at 8 a.m. from Oslo. It crosses the mountains. The view is famous. Sit on the left.",
    "Seven hours.",
)
has_heard_enough = asyncio.Event()


def timetable(to: str) -> str:
    """Look up the next train."""
    print("Looking up the timetable")
    return "08:00"


async def microphone() -> AsyncIterator[str]:
    yield "How do I get to Bergen?"  # Put your speech-to-text here.
    await has_heard_enough.wait()
    yield "Wait, how long does it take?"


async def speak(sentence: str) -> str:
    if "mountains" in sentence:
        has_heard_enough.set()  # The stand-in for the user speaks over this sentence.
    await asyncio.sleep(0.01 * len(sentence))  # Put your text-to-speech here. A barge-in cancels it.
    print(f"Spoke: {sentence}")
    return sentence


def aloud(deltas: rx.Observable[str]) -> rx.Observable[str]:
    """Let a sentence through only once it has been spoken."""
    return deltas.pipe(gx.sentences(), gx.each(speak, concurrency=1))


async def main() -> None:
    chat = gx.converse(gx.map_text(model, aloud), tools=[timetable], on_busy="interrupt")
    last = await gx.from_async(microphone).pipe(chat)
    if isinstance(last, gx.Ok):
        print("History:", [each.text for each in last.history if isinstance(each, gx.AssistantMessage)])


asyncio.run(main())
