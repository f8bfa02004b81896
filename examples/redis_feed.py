"""A durable feed: triage the Redis stream `tickets` into `triaged`, with each customer's tickets in order.

Run it with GOLATO_MODEL and REDIS_URL set, after `pip install redis`. Kill it at any time: no ticket is lost.
"""

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from typing import Any, Literal

from redis.asyncio import Redis

import golato_rx as gx

redis = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True, protocol=2)
model = gx.patient(gx.model(), midstream=True)  # During an outage the tickets wait, and do not fail.
triage = gx.Instruct("How urgent is this ticket? {{text}}", Literal["low", "high"])


async def tickets() -> AsyncIterator[dict[Any, Any]]:
    after = "0"  # First come the tickets that this worker took earlier and never acknowledged. ">" means new ones.
    while True:
        streams: Any = await redis.xreadgroup("triage", "worker", {"tickets": after}, count=1, block=1000)
        entries = streams[0][1] if streams else []
        after = entries[0][0] if entries and after != ">" else ">"
        for id, fields in entries:
            yield fields | {"id": id}


async def classify(ticket: dict[str, str]) -> gx.Result[Literal["low", "high"]]:
    return await gx.generate(model, triage.fill(text=ticket["text"]))


async def main() -> None:
    if not await redis.exists("tickets") or not await redis.xinfo_groups("tickets"):
        await redis.xgroup_create("tickets", "triage", "0", mkstream=True)
    async with redis, gx.consume(tickets(), classify, key=lambda ticket: ticket["customer"]) as feed:
        signal.signal(signal.SIGTERM, lambda *_: feed.drain())
        async for ticket, result in feed:
            if isinstance(result, gx.Ok):
                await redis.xadd("triaged", ticket | {"urgency": result.response})
            else:
                await redis.xadd("dead-letters", ticket | {"error": str(result.error)})
            await redis.xack("tickets", "triage", ticket["id"])


asyncio.run(main())
