"""The least that a client can do: bare aiohttp and one JSON parse for each event."""

from collections.abc import Callable
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json

from suite import inputs
from suite.case import Job, Operation, Wire

_DELTA: dict[Wire, Callable[[Any], str | None]] = {
    "chat": lambda event: event["choices"][0]["delta"].get("content") if event["choices"] else None,
    "responses": lambda event: event.get("delta"),
    "anthropic": lambda event: event["delta"].get("text") if "delta" in event else None,
    "gemini": lambda event: event["candidates"][0]["content"]["parts"][0]["text"],
}


def stream(job: Job) -> Operation:
    session, delta_of = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)), _DELTA[job.case.wire]
    job.cleanup.push_async_callback(session.close)
    body = {"model": job.model, "messages": [{"role": "user", "content": inputs.PROMPT}], "stream": True}

    async def operation() -> str:
        deltas, rest = [], b""
        async with session.post(job.url, json=body) as response:
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {") and (delta := delta_of(from_json(line[6:]))):
                        deltas.append(delta)
        return "".join(deltas)

    return operation


def store(job: Job) -> Operation:
    messages = [{"role": role, "content": text} for role, text in inputs.turns(job.case.size)]
    return lambda: [message["content"] for message in from_json(to_json(messages))]
