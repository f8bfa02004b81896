"""LangChain's `ChatOpenAI`, on the `openai` SDK's aiohttp client, and `create_agent` for tool loops."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI

from suite import inputs
from suite.case import KEY, Job, Operation
from suite.clients.by_hand import closed_records, for_each_letter
from suite.clients.openai_client import aiohttp_client
from suite.inputs import PROMPT, People, Person


def model_for(job: Job, **more: Any) -> ChatOpenAI:
    return ChatOpenAI(
        model=job.model,
        base_url=job.url,
        api_key=KEY,
        http_async_client=aiohttp_client(job),
        stream_usage=True,
        stream_chunk_timeout=None,  # A timer for each chunk.
        **more,
    )


def stream(job: Job) -> Operation:
    model = model_for(job)

    async def operation() -> str:
        return "".join([chunk.content async for chunk in model.astream(PROMPT)])

    return operation


def stream_sync(job: Job) -> Operation:
    model = model_for(job)
    return lambda: "".join([chunk.content for chunk in model.stream(PROMPT)])


def unstreamed(job: Job) -> Operation:
    model = model_for(job)

    async def operation() -> object:
        return (await model.ainvoke(PROMPT)).content

    return operation


by_default = unstreamed


def loop(job: Job) -> Operation:
    agent = create_agent(model_for(job, streaming=True), [inputs.measure])

    async def operation() -> str:
        state = await agent.ainvoke({"messages": [HumanMessage(PROMPT)]}, {"recursion_limit": 2 * inputs.MAX_STEPS})
        return state["messages"][-1].content

    return operation


def records(job: Job) -> Operation:
    model = model_for(job).with_structured_output(People.model_json_schema())  # Given a class, it streams nothing.

    async def operation() -> list[Person]:
        return await closed_records(snapshot.get("people", []) async for snapshot in model.astream(PROMPT))

    return operation


def cache(job: Job) -> Operation:
    model = model_for(job, cache=InMemoryCache())

    async def awaited(text: str) -> object:
        return (await model.ainvoke(text)).content

    return for_each_letter(job, awaited)


def cache_sync(job: Job) -> Operation:
    model = model_for(job, cache=InMemoryCache())
    return for_each_letter(job, lambda text: model.invoke(text).content)
