"""Features that shape one run, and the interfaces through which each of them is timed."""

import asyncio
from collections.abc import Callable
from typing import Any

import reactivex as rx

import golato_rx as gx
from benchmarks.growth.common import (
    DONE,
    NAMES,
    STORE,
    Run,
    Work,
    answers_to,
    ask,
    calling,
    nothing,
    saying,
    settled,
)
from golato_rx.integrations.ai_sdk import ui_stream


def delegating(inner: gx.Model, count: int, **params: Any) -> Run:
    async def function(request: gx.Request) -> rx.Observable[gx.StepEvent]:
        assert all(
            each.ok
            for each in await asyncio.gather(*[gx.delegate(inner, "Go.", name="in", **params) for _ in range(count)])
        )
        return DONE(request)

    return gx.flow(function), {}


def with_helper(inner: gx.Model, calls: int = 1) -> Run:
    helper = gx.as_tool(inner, name="in", description="Helps.", tools=[nothing, ask], max_steps=9_999)
    return calling("in", calls=calls, prompt="Go."), {"tools": [helper]}


def within_a_budget(count: int, room: int) -> Run:
    """The budget has room for the reservations of so many inner runs at once, and the others wait."""

    @gx.custom_model("worker")
    async def worker(request: gx.Request, response: gx.Reply) -> None:
        await asyncio.sleep(0)
        response.text("Done.")
        response.finish(usage=gx.Usage(9, 1))

    team, params = delegating(worker, count, options=gx.Options(max_output_tokens=10**9))
    return gx.metered(team, gx.Budget(tokens=room * 10**9 + 10**8)), params


def handing_over(count: int) -> Run:
    team = gx.handoffs("a", a=gx.Agent(calling("transfer_to_b", count)), b=gx.Agent(calling("transfer_to_a", count)))
    return team, {"tools": team.tools, "max_steps": 9_999}


def wordy(count: int) -> gx.Model:
    return saying(*[" "] * count, "Done.")


RUNS: list[tuple[str, int, Callable[[int], Run]]] = [
    ("`delegate`: inner runs at once", 3, lambda n: delegating(DONE, n)),
    ("`delegate`: inner deltas", 100, lambda n: delegating(wordy(n), 1)),
    ("`delegate`, with a budget for two at once: inner runs", 10, lambda n: within_a_budget(n, 2)),
    ("`delegate`, with a budget for half at once: inner runs", 10, lambda n: within_a_budget(n, n // 2)),
    ("`as_tool`: calls at once", 3, lambda n: with_helper(DONE, n)),
    ("`as_tool`: inner steps", 3, lambda n: with_helper(calling("nothing", n))),
    ("`Pending`: calls that wait", 5, lambda n: (calling("ask", calls=n), {"tools": [ask]})),
    ("`Pending`: `as_tool` runs that wait", 2, lambda n: with_helper(calling("ask"), n)),
    ("`handoffs`: transfers", 3, handing_over),
    ("`guardrail`: deltas", 100, lambda n: (gx.guardrail(wordy(n), lambda _: True), {})),
    ("`patient`: steps", 3, lambda n: (gx.patient(calling("nothing", n)), {"tools": [nothing], "max_steps": 9_999})),
    ("`vote`: members", 3, lambda n: (gx.vote(*[DONE] * n), {})),
    ("`cascade`: deltas", 100, lambda n: (gx.cascade(wordy(n), DONE, accept=lambda _: True), {})),
]


async def by_async_for(model: gx.Model, **params: Any) -> Any:
    async for _ in (run := gx.stream(model, **params)):
        pass
    return await run.result()


def by_for(model: gx.Model, **params: Any) -> Any:
    for _ in (run := gx.stream(model, **params)):
        pass
    return run.wait()


async def by_observable(model: gx.Model, **params: Any) -> Any:
    return await gx.observe(model, **params).pipe(gx.accumulate())


async def by_ui_stream(model: gx.Model, **params: Any) -> Any:
    await (run := gx.stream(model, **params)).events.pipe(ui_stream(nested={"in"}))
    return await run.result()


async def by_stored_chat(model: gx.Model, **params: Any) -> Any:
    await (chat := gx.Conversation(model, next(NAMES), store=STORE, **params)).send("Go.")
    while (result := await chat.result()).pending:
        await chat.decide(answers_to(result))
    return result


INTERFACES = {
    "`await`": gx.generate,
    "Sync": gx.generate_sync,
    "`async for`": by_async_for,
    "`for`": by_for,
    "Observable": by_observable,
    "`ui_stream`": by_ui_stream,
    "Stored chat": by_stored_chat,
}


def through(interface: Callable[..., Any], run: Run) -> Work:
    def work() -> bool:
        model, params = run
        result = settled(interface(model, **params, **({} if interface is by_stored_chat else {"prompt": "Go."})))
        if result.pending:
            result = settled(interface(model, messages=result.history, approvals=answers_to(result), **params))
        return result.unwrap().text.strip() == "Done."

    return work
