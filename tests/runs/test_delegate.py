"""An inner run is seen and counted in the run around it, and ends with the function that started it."""

import asyncio
import io

import pytest
import reactivex as rx

import golato_rx as gx
from golato_rx.testing import call, hang, reply, scripted
from tests.loopback import eventually

USED = gx.Usage(10, 1)


def placed(where, work):
    """A model and parameters that await `work()` in that place."""

    async def function(request):
        await work()
        return scripted("Done.")(request)

    async def hook(_) -> None:
        await work()

    async def tool() -> None:
        await work()

    def sync_tool() -> None:
        asyncio.run(work())

    return {
        "flow": (gx.flow(function), {}),
        "check": (gx.validate(scripted("Done."), hook), {}),
        "prepare": (scripted("Done."), {"stages": [gx.prepare(hook)]}),
        "tool": (scripted(call("tool"), "Done."), {"tools": [tool]}),
        "sync tool": (scripted(call("sync_tool"), "Done."), {"tools": [sync_tool]}),
    }[where]


async def run_of(model, params):
    *events, result = [each async for each in gx.iterate(gx.observe(model, "Hi", **params).pipe(gx.with_result()))]
    return [each.event for each in events if isinstance(each, gx.Nested)], result


@pytest.mark.parametrize("where", ["flow", "check", "prepare", "tool", "sync tool"])
async def test_the_inner_run_is_seen_and_counted_and_adds_no_text(where):
    given = []

    async def work():
        given.append(await gx.delegate(scripted(reply("7", usage=USED)), gx.Instruct("Count.", int), name="counter"))

    inner, result = await run_of(*placed(where, work))
    assert (inner[-1], given[0].unwrap()) == (given[0], 7)
    assert (result.unwrap().text, result.usage) == ("Done.", USED)
    assert "Count." not in gx.dump_messages(result.history)


@pytest.mark.parametrize("where", ["flow", "check", "prepare", "tool"])
async def test_its_tokens_count_when_the_outer_run_is_cancelled(where):
    model, params = placed(where, lambda: gx.delegate(scripted(reply("So", hang(), usage=USED)), "Go", name="slow"))
    async with gx.stream(model, "Hi", **params) as run:
        async for event in run:
            if isinstance(event, gx.Nested) and isinstance(event.event, gx.TextDelta):
                run.cancel()
        assert (await run.result()).usage == USED


@pytest.mark.parametrize("where", ["flow", "check", "prepare", "tool"])
async def test_it_ends_when_its_function_does(where):
    slow, tasks = scripted(reply("So", hang(), usage=USED)), []

    async def work():
        tasks.append(asyncio.ensure_future(gx.delegate(slow, "Go", name="slow")))
        await eventually(lambda: slow.requests)
        await asyncio.sleep(0)

    inner, result = await run_of(*placed(where, work))
    assert (type(inner[-1].error), await tasks[0], result.ok, result.usage) == (gx.Aborted, inner[-1], True, USED)


async def test_anywhere_else_it_is_refused():
    model, may_go, tasks = scripted("Never sent."), asyncio.Event(), []

    async def too_late():
        await may_go.wait()
        await gx.delegate(model, "Go", name="late")

    async def work():
        tasks.append(asyncio.ensure_future(too_late()))

    await run_of(*placed("flow", work))
    may_go.set()
    for awaitable in tasks[0], gx.delegate(model, "Go", name="outside"):
        with pytest.raises(gx.OptionsError, match=r"gx\.generate"):
            await awaitable
    assert model.requests == []


async def test_a_pause_is_only_a_result():
    @gx.tool(approval=True)
    def pay() -> None:
        pass

    inner, result = await run_of(
        *placed("tool", lambda: gx.delegate(scripted(call("pay")), "Go", name="a", tools=[pay]))
    )
    assert (inner[-1].stopped, result.stopped, result.pending) == ("approval", None, ())


@pytest.mark.parametrize("is_inner_metered", [False, True])
async def test_a_budget_is_charged_once_and_stops_inner_runs_that_have_spent_it(is_inner_metered):
    budget, small = gx.Budget(tokens=30_000), scripted(*[reply("Note", usage=gx.Usage(10_000, 0))] * 9)
    worker = gx.metered(small, budget) if is_inner_metered else small

    async def research(request):
        while True:
            (await gx.delegate(worker, "Go", name="worker")).unwrap()

    result = await gx.generate(gx.metered(gx.flow(research, worker), budget), "Hi")
    assert isinstance(result.error, gx.BudgetExceeded)
    assert budget.usage == result.usage == gx.Usage(30_000, 0)


async def test_a_checkpoint_asks_a_check_that_delegates_and_does_not_pay_again(tmp_path):
    async def check(message):
        return (await gx.delegate(scripted("yes"), gx.Instruct("Fine?", bool), name="judge")).unwrap()

    model = gx.validate(inner := scripted("One"), check)
    for _ in range(2):
        job = gx.extract(model, gx.Instruct("Say {{n}}"), [{"n": 1}], checkpoint=tmp_path / "job.db", share=True)
        assert [each.result.unwrap() async for each in job] == ["One"]
    assert len(inner.requests) == 1


async def test_show_prints_whole_lines_under_each_inner_runs_name():
    async def work():
        helper = gx.as_tool(scripted("Deep."), name="helper", description="Help.")
        await gx.delegate(scripted(call("helper", prompt="Go"), ["On", "e."]), "Go", name="worker", tools=[helper])
        await gx.delegate(scripted(gx.BadRequest("no")), "Go", name="worker")

    await gx.observe(placed("flow", work)[0], "Hi").pipe(gx.show(printed := io.StringIO()))
    assert printed.getvalue().splitlines() == [
        '[worker] -> helper({"prompt":"Go"})',
        "[worker > helper] Deep.",
        "[worker] <- helper: Deep.",
        "[worker] One.",
        "[worker 2] [failed] BadRequest: no",
        "Done.",
    ]


def in_parallel(worker, count, how="delegate", **params):
    """A flow that starts that many runs of `worker` at once, and then answers for nothing."""
    helper = gx.as_tool(worker, name="helper", description="Help.", **params)
    lead = scripted(reply(*[call("helper", prompt="Go")] * count, usage=gx.Usage()), reply("Done.", usage=gx.Usage()))

    async def function(request):
        if how == "as_tool":
            await gx.delegate(lead, "Go", name="lead", tools=[helper])
        elif how == "nested":
            runs = [gx.observe(gx.within_budgets(worker), "Go", **params).pipe(gx.nested("worker"))] * count
            return rx.concat(rx.merge(*runs), final(request))
        else:
            await asyncio.gather(*[gx.delegate(worker, "Go", name="worker", **params) for _ in range(count)])
        return final(request)

    final = scripted(reply("Done.", usage=gx.Usage()), price=gx.Price(1_000, 1_000))
    return gx.flow(function, final)


@pytest.mark.parametrize("how", ["delegate", "as_tool", "nested"])
@pytest.mark.parametrize("limit", [{"tokens": 1_000}, {"dollars": 1}])
@pytest.mark.parametrize(("output_limit", "spent"), [(290, 900), (None, 1_200)])
async def test_parallel_inner_runs_reserve_from_the_budget_around_them(how, limit, output_limit, spent):
    @gx.custom_model("worker")
    async def worker(request, reply):
        await asyncio.sleep(0.01)
        reply.text("Note")
        reply.usage(gx.Usage(10, 290))
        reply.finish()

    budget = gx.Budget(**limit)
    flow = in_parallel(worker, 9, how, options=gx.Options(max_output_tokens=output_limit))
    result = await gx.generate(gx.metered(flow, budget), "Hi")
    assert budget.usage.total_tokens == result.usage.total_tokens == spent
    assert result.ok if output_limit else isinstance(result.error, gx.BudgetExceeded)


async def test_inner_runs_that_fit_in_the_budget_run_at_once():
    together, budget = asyncio.Barrier(4), gx.Budget(tokens=100_000)

    @gx.custom_model("worker")
    async def worker(request, reply):
        await together.wait()
        reply.text("Note")
        reply.finish()

    assert (await gx.generate(gx.metered(in_parallel(worker, 4), budget), "Hi", deadline=30)).ok


@pytest.mark.parametrize("one_at_a_time", [False, True])
async def test_requests_that_fill_a_budget_with_their_allowances_can_still_delegate(one_at_a_time):
    budget, worker = gx.Budget(tokens=12_400), scripted(*[reply("Note", usage=gx.Usage(200, 1))] * 12)
    flow = gx.flow(lambda request: in_parallel(worker, 2)(request))
    model = gx.metered(gx.rate_limit(flow, concurrency=1) if one_at_a_time else flow, budget)
    results = await asyncio.gather(*[gx.generate(model, "Hi", deadline=30) for _ in range(6)])
    assert (all(each.ok for each in results), budget.usage) == (True, gx.Usage(2_400, 12))


@pytest.mark.parametrize("start", [[], [gx.StepStart("same", "by hand")], [gx.Spent("router", gx.Usage(7, 0))]])
async def test_a_hand_written_inner_model_is_charged_once(start):
    def by_hand(request):
        return rx.of(*start, gx.StepComplete(gx.AssistantMessage([gx.Text("Hi")], id="same", usage=USED)))

    async def function(request):
        await asyncio.gather(*[gx.delegate(by_hand, "Go", name="worker") for _ in range(2)])
        return by_hand(request)

    budget = gx.Budget(tokens=10_000)
    result = await gx.generate(gx.metered(gx.flow(function), budget), "Hi")
    assert budget.usage == result.usage


async def test_a_budget_is_not_charged_for_the_tools_that_its_model_calls():
    helper = gx.as_tool(scripted(reply("Note", usage=gx.Usage(5_000, 0))), name="helper", description="Help.")
    model = scripted(reply(call("helper", prompt="Go"), usage=USED), reply("Done.", usage=USED))
    result = await gx.generate(gx.metered(model, budget := gx.Budget(tokens=1_000)), "Hi", tools=[helper])
    assert (result.usage, budget.usage) == (gx.Usage(5_020, 2), gx.Usage(20, 2))


@pytest.mark.parametrize("limit", [{}, {"dollars": 1}])
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("is_metered_too", [False, True])
@pytest.mark.parametrize("ending", ["cancelled", "cut after a report", "never reported"])
async def test_an_inner_run_that_reports_too_little_is_charged_as_a_lone_run_is(limit, depth, is_metered_too, ending):
    @gx.custom_model("worker", price=gx.Price(1, 5))
    async def worker(request, reply):
        if ending == "cut after a report":
            reply.usage(gx.Usage(7, 1))
        reply.text("long text " * 500)
        if ending != "never reported":
            written.set()
            await asyncio.Event().wait()
        reply.finish()

    def delegating(model):
        async def function(request):
            await gx.delegate(model, "Go", name="worker")
            return final(request)

        final = scripted(reply("Done.", usage=gx.Usage()), price=gx.Price(1, 5))
        return gx.flow(function, final)

    alone, budget = gx.Budget(**limit), gx.Budget(**limit)
    team = gx.metered(worker, budget) if is_metered_too else worker
    for _ in range(depth):
        team = delegating(team)
    for model in (gx.metered(worker, alone), gx.metered(team, budget)):
        written = asyncio.Event()
        async with gx.stream(model, "Go") as run:
            if ending != "never reported":
                await written.wait()
                run.cancel()
            await run.result()
    assert alone.usage.output_tokens >= 1_250
    assert budget.usage.output_tokens == alone.usage.output_tokens
    assert budget.cost == alone.cost
