"""golato_rx's flows and stored conversations."""

import itertools
from typing import Any

import golato_rx as gx
from suite import inputs
from suite.case import KEY, Job, Operation
from suite.clients.by_hand import for_each_letter
from suite.clients.ours import model_for
from suite.inputs import PROMPT

_PRICE = (0.4, 1.6)


def _asking(job: Job, model: gx.Model) -> Operation:
    async def ask(prompt: str) -> str:
        return (await gx.generate(model, prompt)).unwrap().text

    return for_each_letter(job, ask)


def metered(job: Job) -> Operation:
    model = gx.chat(job.model, base_url=job.url, api_key=KEY, price=gx.Price(*_PRICE))
    return _asking(job, gx.metered(model, gx.Budget(dollars=inputs.BUDGET_DOLLARS)))


def cache(job: Job) -> Operation:
    return _asking(job, gx.cache(model_for(job)))


def cache_sync(job: Job) -> Operation:
    model = gx.cache(model_for(job))
    return for_each_letter(job, lambda prompt: gx.generate_sync(model, prompt).unwrap().text)


def pool(job: Job) -> Operation:
    members = [gx.chat(job.model, base_url=f"{job.url}/{n}", api_key=KEY) for n in range(inputs.POOL_MEMBERS)]
    return _asking(job, gx.pool(*members))


def conversation(job: Job) -> Operation:
    model, store, ids = model_for(job), gx.Store(job.folder() / "chats.db"), map(str, itertools.count())
    job.cleanup.push_async_callback(store.aclose)

    async def turn(chat: Any) -> str:
        return (await chat.result(await chat.send(PROMPT))).unwrap().text

    async def operation() -> list[str]:
        id = next(ids)
        return [await turn(gx.Conversation(model, id, store=store)) for _ in range(job.case.items)]

    return operation
