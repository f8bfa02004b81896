"""The least that a client can do: bare aiohttp and one JSON parse for each event."""

import ssl
from collections.abc import Callable
from typing import Any

import aiohttp
from pydantic_core import from_json

from suite import inputs
from suite.case import Job, Operation
from suite.clients.by_hand import LETTER_FORMAT, validated_letters


def _post(job: Job, **more: Any) -> Callable[..., Any]:
    trust = ssl.create_default_context() if job.case.tls else True
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, ssl=trust))
    job.cleanup.push_async_callback(session.close)
    body = {"model": job.model, **more}
    return lambda text=inputs.PROMPT: session.post(
        job.url, json={**body, "messages": [{"role": "user", "content": text}]}
    )


def stream(job: Job) -> Operation:
    post = _post(job, stream=True)

    async def operation() -> str:
        deltas, rest = [], b""
        async with post() as response:
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {") and (choices := from_json(line[6:])["choices"]):
                        deltas.append(choices[0]["delta"].get("content") or "")
        return "".join(deltas)

    return operation


def unstreamed(job: Job, **more: Any) -> Callable[..., Any]:
    post = _post(job, **more)

    async def operation(text: str = inputs.PROMPT) -> str:
        async with post(text) as response:
            return from_json(await response.read())["choices"][0]["message"]["content"]

    return operation


def table_job(job: Job) -> Operation:
    return validated_letters(job, unstreamed(job, response_format=LETTER_FORMAT))
