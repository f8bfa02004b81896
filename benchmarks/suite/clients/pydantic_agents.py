"""Pydantic AI, on the `openai` SDK's aiohttp client. Debouncing is off, so that it too delivers every delta."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_ai import Agent, NativeOutput, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from suite import inputs
from suite.case import Job, Operation
from suite.clients.by_hand import closed_records
from suite.clients.openai_client import async_openai
from suite.inputs import PROMPT, People, Person

_LIMITS = UsageLimits(request_limit=inputs.MAX_STEPS)


def _model(job: Job) -> OpenAIChatModel:
    return OpenAIChatModel(job.model, provider=OpenAIProvider(openai_client=async_openai(job)))


def _agent(job: Job, **more: Any) -> Agent[None, Any]:
    return Agent(_model(job), name="benchmark", **more)


def _streamed(start: Callable[[], Any]) -> Operation:
    async def operation() -> str:
        async with start() as run:
            return "".join([delta async for delta in run.stream_text(delta=True, debounce_by=None)])

    return operation


def stream(job: Job) -> Operation:
    agent = _agent(job)
    return _streamed(lambda: agent.run_stream(PROMPT))


def stream_sync(job: Job) -> Operation:
    agent = _agent(job)

    def operation() -> str:
        with agent.run_stream_sync(PROMPT) as run:
            return "".join(run.stream_text(delta=True, debounce_by=None))

    return operation


def unstreamed(job: Job) -> Operation:
    agent = _agent(job)

    async def operation() -> str:
        return (await agent.run(PROMPT)).output

    return operation


by_default = unstreamed


def ui(job: Job) -> Operation:
    agent, message = _agent(job), {"id": "1", "role": "user", "parts": [{"type": "text", "text": PROMPT}]}
    body = json.dumps({"trigger": "submit-message", "id": "chat", "messages": [message]}).encode()
    run_input = VercelAIAdapter.build_run_input(body)

    async def operation() -> list[str]:
        adapter = VercelAIAdapter(agent, run_input, keepalive_interval=None)
        return [frame async for frame in adapter.encode_stream(adapter.run_stream())]

    return operation


def loop(job: Job) -> Operation:
    agent = _agent(job, tools=[inputs.measure])
    return _streamed(lambda: agent.run_stream(PROMPT, usage_limits=_LIMITS))


def records(job: Job) -> Operation:
    agent = _agent(job, output_type=NativeOutput(People))

    async def operation() -> list[Person]:
        async with agent.run_stream(PROMPT) as run:
            return await closed_records(output.people async for output in run.stream_output(debounce_by=None))

    return operation
