"""One model drafts and another critiques the draft. The history moves between them as it is."""

import asyncio

import reactivex as rx
import stand_in

import golato_rx as gx

writer = stand_in.model("writer", "Fjords: very deep, and very wet.")
critic = stand_in.model("critic", 'Drop both "very"s.')


def critique(draft: gx.Result[gx.AssistantMessage]) -> rx.Observable[gx.Event]:
    draft.unwrap()
    return gx.observe(critic, "Critique that in one sentence.", messages=draft.history)


async def main() -> None:
    draft = gx.observe(writer, "Write a slogan for fjords.").pipe(gx.show(), gx.accumulate())
    await draft.flat_map(critique).pipe(gx.show())


asyncio.run(main())
