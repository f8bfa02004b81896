"""What the peers leave to their users, written once for all of them."""

import asyncio
import base64
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

from suite import inputs
from suite.case import Job, Operation
from suite.inputs import Person


def picture_parts(data: bytes) -> list[Any]:
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return [{"type": "text", "text": inputs.PROMPT}, {"type": "image_url", "image_url": {"url": url}}]


async def closed_records(snapshots: AsyncIterable[list[Any]]) -> list[Person]:
    """Validate each element of a growing list once, when the next one has begun."""
    records: list[Person] = []
    snapshot: list[Any] = []
    async for snapshot in snapshots:
        records += map(Person.model_validate, snapshot[len(records) : -1])
    return [*records, *map(Person.model_validate, snapshot[len(records) :])]


def extraction(job: Job, ask: Callable[[str], Awaitable[Person]]) -> Operation:
    async def operation() -> int:
        rows = inputs.rows(job.case.count)

        async def lane() -> int:
            return sum([(await ask(row["text"])).age for row in rows])

        return sum(await asyncio.gather(*(lane() for _ in range(inputs.EXTRACT_CONCURRENCY))))

    return operation
