"""What the peers leave to their users, written once for all of them."""

import asyncio
import base64
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

from suite import inputs
from suite.case import Job, Operation
from suite.inputs import Letter, Person

LETTER_FORMAT = {"type": "json_schema", "json_schema": {"name": "Letter", "schema": Letter.model_json_schema()}}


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


def for_each_letter(job: Job, ask: Callable[[str], Any], concurrency: int = inputs.EXTRACT_CONCURRENCY) -> Operation:
    """The answers in order: from a pool of tasks, or one by one if `ask` blocks."""
    letters = job.prebuilt(inputs.letters)

    async def operation() -> list[Any]:
        waiting, answers = enumerate(letters()), [None] * len(letters())

        async def lane() -> None:
            for number, text in waiting:
                answers[number] = await ask(text)

        await asyncio.gather(*(lane() for _ in range(min(concurrency, len(answers)))))
        return answers

    return operation if inspect.iscoroutinefunction(ask) else lambda: [ask(text) for text in letters()]


def validated_letters(job: Job, answer: Callable[[str], Awaitable[str]]) -> Operation:
    """A job, for a client that gives only text."""

    async def ask(text: str) -> Letter:
        return Letter.model_validate_json(await answer(text))

    return for_each_letter(job, ask, inputs.JOB_CONCURRENCY)
