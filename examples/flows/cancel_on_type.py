"""Answer as the user types: wait for a pause, and cancel the request for any text that is out of date."""

import asyncio

import reactivex as rx
import stand_in
from reactivex import operators as ops

import golato_rx as gx

model = stand_in.model("completer", lambda typed: f"Suggestions for {typed!r}", after=0.4)


def suggest(typed: str) -> rx.Observable[str]:
    return gx.observe(model, typed, system="Complete the user's search query.").pipe(gx.text())


async def main() -> None:
    # "fjor" is followed by a pause, so it is sent. The next pause cancels it.
    keystrokes = rx.from_marbles("f-fj-fjor-----------fjords|", timespan=0.02).map(str)

    suggestions = keystrokes.pipe(
        ops.debounce(0.15),
        ops.map(suggest),
        ops.switch_latest(),
    )
    async for text in gx.iterate(suggestions):
        print(text)


asyncio.run(main())
