"""Random runs give the same result and send the same requests with a lossless operator at any seam."""

import asyncio
import itertools
import random

import pytest
from reactivex import operators as ops

import golato_rx as gx
from tests.grammar import assert_run
from tests.seams import SEAMS


class Scenario:
    """All that happens follows from the seed. Seam number `at` gets `seam`; `places` counts them."""

    def __init__(self, seed, seam=None, at=None):
        self.rng, self.seed, self.seam, self.at = random.Random(seed), seed, seam, at
        self.places, self.names, self.sent, self.ran = 0, itertools.count(), [], []

    def place(self):
        self.places += 1
        return self.seam if self.places - 1 == self.at else lambda events: events

    def leaf(self):
        name, turns = f"m{next(self.names)}", itertools.count()

        @gx.custom_model(name)
        async def model(request, reply):
            rng = random.Random(f"{self.seed} {name} {(turn := next(turns))}")
            tools = [gx.tool_info(each).definition for each in request.tools]
            self.sent.append((name, shape(request.messages), request.system, tools, request.options))
            if rng.random() < 0.8:
                reply.usage(gx.Usage(rng.randint(1, 99), 1))
            if rng.random() < 0.15:
                raise gx.ServerError("early", retry_after=0)
            for _ in range(rng.randint(0, 2)):
                rng.choice([reply.text, reply.thinking])(rng.choice("xyz"))
            for number in range(rng.choice([0, 1, 1, 2])):
                reply.tool_call(f"{name}-{turn}-{number}", rng.choice(["look", "look", "pay", "ghost", "blow"]), "{}")
            if (ending := rng.random()) < 0.15:
                raise rng.choice([gx.ServerError("late", retry_after=0), gx.BadRequest("late")])
            if ending < 0.22:
                reply.allowance(requests=0)  # No flow holds this back, and the consumer cancels on it.
                await asyncio.Event().wait()
            reply.finish(rng.choice(["stop"] * 6 + ["length", "pause"]))

        return model

    def model(self, depth):
        rng, inner = self.rng, lambda: self.model(depth - 1)

        def caught():
            first, second = inner(), inner()
            return lambda request: first(request).pipe(ops.catch(second(request)))

        flows = [
            lambda: gx.retry(inner(), 1, 0, rng.random() < 0.5),
            lambda: gx.fallback(inner(), inner(), midstream=rng.random() < 0.5),
            lambda: gx.race(inner(), inner(), after=999),
            lambda: gx.timeout(inner(), total=999),
            lambda: gx.validate(inner(), lambda message: "y" not in message.text),
            caught,
        ]
        model, seam = rng.choice(flows)() if depth else self.leaf(), self.place()
        return lambda request: seam(model(request))

    def tools(self):
        async def look(context: gx.ToolContext) -> str:
            self.ran.append(context.call_id)
            context.report_usage(gx.Usage(1000, 0), "helper")
            return "seen"

        async def blow() -> str:
            raise gx.ToolError("blown", fatal=True)

        return [look, gx.tool(name="pay", approval=True)(look), blow]

    async def play(self):
        rng, model, tools = self.rng, self.model(self.rng.randint(0, 2)), self.tools()
        change = rng.choice([None, gx.Feedback(gx.user("More")), gx.Compacted([gx.user("Sum")]), gx.Stopped("why")])
        stages = [
            gx.run_tools(tools, concurrency=1),
            gx.max_steps(4),
            gx.prepare(lambda step: [change, gx.Spent("judge", gx.Usage(7, 0))] if step.number == 2 else None),
        ]
        rng.shuffle(stages)
        stages = [self.place(), *[each for stage in stages for each in (stage, self.place())]]
        after, history, approvals, results = self.place(), (gx.user("Go"),), None, []
        for _ in range(3):
            run = gx.start(after(gx.loop(model, gx.Request(history, "Be", tools), *stages, approvals=approvals)))
            result = await self.finish(run, [])
            spent = [(each.model, each.usage) for each in result.spent]
            error = None if result.ok else (type(result.error), str(result.error))
            results.append((shape(result.history), shape(result.messages), result.stopped, spent, error))
            if result.stopped != "approval":
                break
            decisions = [True, False, gx.Deny("no"), gx.Edit({})]
            history, approvals = result.history, {call.id: rng.choice(decisions) for call in result.final.tool_calls}
        return results, self.sent, self.ran

    async def play_streamed(self, stages):
        model, limit = self.model(self.rng.randint(0, 2)), self.rng.choice([1, 2, 4])
        run = gx.stream(model, "Go", tools=self.tools(), tool_concurrency=1, max_steps=limit, stages=stages)
        result = await self.finish(run, events := [])
        return [each.type for each in events], shape(result.history), result.stopped, result.usage, self.sent, self.ran

    async def finish(self, run, events):
        run.on(events.append)
        run.on(lambda event: isinstance(event, gx.Allowance) and run.cancel("enough"))
        result = await run.result()
        assert_run(events)
        return result


def shape(messages):
    """Without the ids, which are random."""
    return [
        each.results if each.role == "tool" else (each.parts, getattr(each, "stop_reason", "")) for each in messages
    ]


async def check(seed):
    plain = Scenario(seed)
    expected = await plain.play()
    cases = list(itertools.product(SEAMS, range(plain.places)))
    outcomes = await asyncio.gather(*[Scenario(seed, seam, at).play() for seam, at in cases])
    for (seam, at), outcome in zip(cases, outcomes, strict=True):
        assert outcome == expected, f"seed {seed}: {seam.__name__} at {at} of {plain.places}"


@pytest.mark.parametrize("seed", range(60))
async def test_no_seam_changes_a_run(seed):
    await check(seed)


async def test_a_stage_that_does_nothing_changes_no_event_of_an_entry_point():
    for seed in range(400):
        assert await Scenario(seed).play_streamed([]) == await Scenario(seed).play_streamed([lambda step: step]), seed
