"""Seeded trees of runs, three deep, with flows, retries, failures and a cancel at any moment."""

import asyncio
import random

import pytest

import golato_rx as gx

DOLLAR_A_TOKEN = gx.Price(1_000_000, 0)


class Tree:
    """Builds a random run. Its providers bill each request as they report its usage."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.budget = gx.Budget(dollars=10**9)
        self.billed = self.in_flight = self.deepest = 0

    def provider(self, calls=()):
        rng = random.Random(self.rng.random())

        async def pause():
            for _ in range(rng.choice([0, 1, 3, 9])):
                await asyncio.sleep(0)

        @gx.custom_model("fake", price=DOLLAR_A_TOKEN)
        async def model(request, reply):
            self.in_flight += 1
            try:
                await pause()
                self.billed += (tokens := rng.randint(1, 1000))
                reply.usage(gx.Usage(tokens, 1))
                for word in "ab":
                    await pause()
                    if rng.random() < 0.08:
                        raise rng.choice([gx.ServerError("down", retry_after=0), gx.BadRequest("no")])
                    reply.text(word)
                for name in calls if isinstance(request.messages[-1], gx.UserMessage) else ():
                    reply.tool_call(None, name, '{"prompt": "Go"}')
                reply.finish()
            finally:
                self.in_flight -= 1
                await asyncio.sleep(0)  # As when a connection closes.

        return gx.metered(model, self.budget)

    def delegating(self, depth):
        """A function that runs some inner runs at once. It may fail with one, or leave the rest behind."""
        runs = [self.run(depth + 1) for _ in range(self.rng.randint(1, 2))]
        manner = self.rng.choice(["all", "unwrap", "first"])

        async def one(model, params):
            result = await gx.delegate(model, "Go", name="inner", **params)
            return result.unwrap() if manner == "unwrap" else result

        async def work():
            tasks = [asyncio.ensure_future(one(*each)) for each in runs]
            for task in tasks:
                task.add_done_callback(lambda task: task.cancelled() or task.exception())
            await (tasks[0] if manner == "first" else asyncio.gather(*tasks))

        return work

    def model(self, depth, calls, may_guard=True):
        rng, kind = self.rng, self.rng.choice(["plain", "flow", "check", "guardrail", "fallback", "race"])
        if depth == 3 or kind == "plain" or (kind == "guardrail" and not may_guard):
            return self.provider(calls)
        if kind in ("fallback", "race"):
            return getattr(gx, kind)(self.model(depth, calls, False), self.provider(calls))
        work, inner, verdict = self.delegating(depth), self.provider(calls), rng.random() < 0.8

        async def check(_):
            await work()
            return verdict

        async def function(request):
            await work()
            return inner(request)

        if kind == "flow":
            flow = gx.retry(gx.flow(function, inner), midstream=True)
            return gx.metered(flow, self.budget) if rng.random() < 0.5 else flow
        return gx.validate(inner, check) if kind == "check" else gx.guardrail(inner, check)

    def run(self, depth):
        self.deepest = max(self.deepest, depth)
        kind, params = self.rng.choice(["none", "prepare", "tool", "as_tool"]) if depth < 3 else "none", {}
        if kind == "as_tool":
            model, inner = self.run(depth + 1)
            params["tools"] = [gx.as_tool(model, name="helper", description="Help.", **inner)]
        elif kind != "none":
            work = self.delegating(depth)

            async def helper(prompt: str) -> None:
                await work()

            params = {"tools": [helper]} if kind == "tool" else {"stages": [gx.prepare(lambda _: work())]}
        return self.model(depth, ["helper"] if "tools" in params else []), params


def assert_inner_runs_end(events):
    """The last event of each inner run, at every depth, is its only result."""
    by_id = {}
    for event in events:
        if isinstance(event, gx.Nested):
            by_id.setdefault(event.id, []).append(event.event)
    for *before, last in by_id.values():
        assert isinstance(last, gx.Ok | gx.Err)
        assert not any(isinstance(each, gx.Ok | gx.Err) for each in before)
        assert_inner_runs_end(before)


async def check(seed):
    tree, tasks, events = Tree(seed), asyncio.all_tasks(), []
    model, params = tree.run(0)
    run = gx.stream(model, "Go", **params)
    manner, moment = tree.rng.choice(["never", "event", "turn"]), tree.rng.randint(1, 120)

    def hear(event):
        events.append(event)
        if manner == "event" and len(events) == moment:
            run.cancel()

    run.on(hear)
    for _ in range(moment if manner == "turn" else 0):
        await asyncio.sleep(0)
    if manner == "turn":
        run.cancel()
    result = await run.result()
    assert (result.cost or 0, tree.budget.cost or 0, tree.in_flight) == (tree.billed, tree.billed, 0)
    assert asyncio.all_tasks() <= tasks
    assert_inner_runs_end(events)
    return tree.deepest


@pytest.mark.parametrize("batch", range(4))
async def test_each_token_counts_once_and_nothing_outlives_the_run(batch):
    depths = set()
    for seed in range(batch * 50, batch * 50 + 50):
        try:
            depths.add(await check(seed))
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert 3 in depths
