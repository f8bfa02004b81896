"""Classify a feed of log lines in time windows, with at most two requests in flight."""

import asyncio
from typing import Literal

import reactivex as rx
import stand_in
from pydantic import BaseModel

import golato_rx as gx

LINES = ["user logged in", "report sent", "backup done", "disk full", "user logged out", "cache warmed"]


class Triage(BaseModel):
    level: Literal["calm", "alert"]


model = stand_in.model("triage", lambda lines: '{"level": "alert"}' if "disk full" in lines else '{"level": "calm"}')
limited = gx.rate_limit(model, concurrency=2)


def classify(window: list[str]) -> rx.Observable[gx.Result[Triage]]:
    prompt = gx.Instruct("Do these log lines need attention?", Triage).attach("\n".join(window))
    return gx.observe(limited, prompt).pipe(gx.accumulate(), gx.parse(Triage))


async def main() -> None:
    feed = rx.interval(0.1).take(len(LINES)).map(lambda tick: LINES[tick])

    verdicts = feed.buffer_with_time(0.25).filter(bool).flat_map(classify)
    async for verdict in gx.iterate(verdicts):
        print(verdict)


asyncio.run(main())
