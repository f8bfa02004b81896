"""LiteLLM, with its bundled price list. It does not stream."""

from collections.abc import Callable
from typing import Any

import litellm

from suite import inputs
from suite.case import KEY, Job, Operation
from suite.clients.by_hand import for_each_letter

litellm.suppress_debug_info = True


def _target(job: Job, path: str = "") -> dict[str, str]:
    return {"model": f"openai/{job.model}", "api_base": job.url + path, "api_key": KEY}


def _asking(job: Job, api: Any, charge: Callable[[Any], None] = lambda usage: None, **params: Any) -> Operation:
    async def ask(text: str) -> str:
        response = await api.acompletion(messages=[{"role": "user", "content": text}], **params)
        charge(response.usage)
        return response.choices[0].message.content

    job.cleanup.push_async_callback(litellm.close_litellm_async_clients)
    return for_each_letter(job, ask)


def metered(job: Job) -> Operation:
    spent = 0.0

    def charge(usage: Any) -> None:
        nonlocal spent
        spent += sum(litellm.cost_per_token(job.model, usage.prompt_tokens, usage.completion_tokens))
        if spent > inputs.BUDGET_DOLLARS:
            raise litellm.BudgetExceededError(spent, inputs.BUDGET_DOLLARS)

    return _asking(job, litellm, charge, **_target(job))


def cache(job: Job) -> Operation:
    litellm.enable_cache(type="local")
    job.cleanup.callback(litellm.disable_cache)
    return _asking(job, litellm, caching=True, **_target(job))


def pool(job: Job) -> Operation:
    members = [{"model_name": "pool", "litellm_params": _target(job, f"/{n}")} for n in range(inputs.POOL_MEMBERS)]
    router = litellm.Router(members)
    job.cleanup.callback(router.discard)
    return _asking(job, router, model="pool")
