"""A planner, parallel workers and a writer, with one stream, one cost and one cancel."""

import asyncio
from dataclasses import replace

import reactivex as rx
import stand_in

import golato_rx as gx

planner = stand_in.model("planner", '["ice", "depth", "wildlife"]')
worker = stand_in.model("worker", lambda prompt: f"Notes on {prompt.split()[-1]}")
writer = stand_in.model("writer", "Fjords are deep, carved by ice, and full of life.")


async def research(request: gx.Request) -> rx.Observable[gx.StepEvent]:
    planning = gx.Instruct("List three topics to look into.", list[str])
    plan = await gx.delegate(planner, planning, messages=request.messages, name="planner")
    notes = await asyncio.gather(*[gx.delegate(worker, f"Write on {topic}.", name="worker") for topic in plan.unwrap()])
    return writer(
        replace(request, system="Answer from these notes:\n" + "\n".join(each.unwrap().text for each in notes))
    )


async def main() -> None:
    await gx.observe(gx.flow(research, planner, worker, writer), "What is a fjord like?").pipe(gx.show())


asyncio.run(main())
