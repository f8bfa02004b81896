"""The `openai` SDK. Its plain chunks are used wherever they are enough, since its `stream` helper costs more."""

import asyncio
import functools
import json
from collections.abc import Callable
from typing import Any

from openai import OpenAI
from pydantic import TypeAdapter

from suite import inputs
from suite.arrivals import with_arrival
from suite.case import KEY, Job, Operation
from suite.clients.by_hand import closed_records, for_each_letter, picture_parts
from suite.clients.openai_client import async_openai
from suite.inputs import PROMPT, Letter, People, Person

_STREAM: dict[str, Any] = {"stream": True, "stream_options": {"include_usage": True}}


def _user(content: Any = PROMPT) -> list[Any]:
    return [{"role": "user", "content": content}]


def _definition(tool: Callable[..., Any]) -> dict[str, Any]:
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": TypeAdapter(tool).json_schema()}
    return {"type": "function", "function": function}


def _method(job: Job, name: str = "create") -> Callable[..., Any]:
    return functools.partial(getattr(async_openai(job).chat.completions, name), model=job.model)


def _streamed(job: Job, messages: Callable[[], list[Any]] = _user) -> Operation:
    create = _method(job)

    async def operation() -> str:
        chunks = await create(messages=messages(), **_STREAM)
        return "".join([choice.delta.content or "" async for chunk in chunks for choice in chunk.choices])

    return operation


def _responses(job: Job) -> Operation:
    client = async_openai(job)

    async def operation() -> str:
        events = await client.responses.create(model=job.model, input=PROMPT, stream=True)
        return "".join([event.delta async for event in events if event.type == "response.output_text.delta"])

    return operation


def stream(job: Job) -> Operation:
    return _responses(job) if job.case.wire == "responses" else _streamed(job)


generate = stream


def stream_sync(job: Job) -> Operation:
    client = job.cleanup.enter_context(OpenAI(base_url=job.url, api_key=KEY))
    create = functools.partial(client.chat.completions.create, model=job.model, messages=_user())
    return lambda: "".join([choice.delta.content or "" for chunk in create(**_STREAM) for choice in chunk.choices])


def unstreamed(job: Job) -> Operation:
    create = _method(job)

    async def operation() -> str:
        return (await create(messages=_user())).choices[0].message.content

    return operation


by_default = unstreamed


def loop(job: Job) -> Operation:
    create, tools = _method(job), [_definition(inputs.measure)]

    async def step(messages: list[Any]) -> tuple[str, list[Any]]:
        text, calls, arguments = [], [], []
        async for chunk in await create(messages=messages, tools=tools, **_STREAM):
            for choice in chunk.choices:
                text.append(choice.delta.content or "")
                for piece in choice.delta.tool_calls or ():
                    if piece.id:
                        calls.append({"id": piece.id, "type": "function", "function": {"name": piece.function.name}})
                        arguments.append([])
                    arguments[piece.index].append(piece.function.arguments)
        for each, pieces in zip(calls, arguments, strict=True):
            each["function"]["arguments"] = "".join(pieces)
        return "".join(text), calls

    async def answer(each: Any) -> dict[str, str]:
        result = await inputs.measure(**json.loads(each["function"]["arguments"]))
        return {"role": "tool", "tool_call_id": each["id"], "content": str(result)}

    async def operation() -> str:
        messages = _user()
        for _ in range(inputs.MAX_STEPS):
            text, calls = await step(messages)
            if not calls:
                break
            messages += [{"role": "assistant", "tool_calls": calls}, *await asyncio.gather(*map(answer, calls))]
        return text

    return operation


def history(job: Job) -> Operation:
    turns = inputs.turns(job.case.size)
    return _streamed(job, lambda: [{"role": role, "content": text} for role, text in turns] + _user())


def image(job: Job) -> Operation:
    data = inputs.picture(job.case.size)
    return _streamed(job, lambda: _user(picture_parts(data)))


def records(job: Job) -> Operation:
    parsed_stream = _method(job, "stream")

    async def operation() -> list[Person]:
        async with parsed_stream(messages=_user(), response_format=People) as events:
            snapshots = (event.parsed async for event in events if event.type == "content.delta" and event.parsed)
            return await closed_records(snapshot.get("people", []) async for snapshot in snapshots)

    return operation


def table_job(job: Job) -> Operation:
    parse = _method(job, "parse")

    async def ask(text: str) -> Letter:
        return (await parse(messages=_user(text), response_format=Letter)).choices[0].message.parsed

    return for_each_letter(job, ask, inputs.JOB_CONCURRENCY)


def timed(job: Job) -> Operation:
    create = _method(job)

    async def operation() -> list[str]:
        chunks = await create(messages=_user(), **_STREAM)
        return [with_arrival(text) async for chunk in chunks for each in chunk.choices if (text := each.delta.content)]

    return operation
