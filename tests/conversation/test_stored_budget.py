"""Budgets that the processes of a store share."""

import asyncio
import os
import pickle
import subprocess
import sys
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import golato_rx as gx
from golato_rx.conversation.stores import shared_account
from golato_rx.testing import hang, pause, reply, scripted
from tests.conversation.models import after
from tests.conversation.test_store import ROOT, run_script
from tests.loopback import eventually

# Input is free and a token of output costs a cent, so a request reserves 10 cents, and then costs 4.
PRICE, LIMITED, USAGE = gx.Price(input=0, output=10_000), gx.Options(max_output_tokens=10), gx.Usage(3, 4)


def answering(count=200):
    return scripted(*[reply("ok", usage=USAGE)] * count, price=PRICE)


def hanging(count=1):
    return scripted(*[reply("begun", hang())] * count, price=PRICE)


def ask(model, budget):
    return asyncio.ensure_future(gx.generate(gx.metered(model, budget), "Hi", options=LIMITED))


async def cost_reaches(budget, cost):
    async with asyncio.timeout(30):
        while (await budget.spent()).cost != Decimal(cost):
            await asyncio.sleep(0.01)


async def test_charges_are_exact_and_seen_by_every_process_as_soon_as_a_run_ends(stores):
    ours, theirs = [stores().budget("ada", dollars=1) for _ in range(2)]
    assert isinstance(ours, gx.Budget) and await ours.spent() == gx.Charges(Decimal(0), gx.Usage())
    for times in (1, 2):
        assert (await ask(answering(), ours)).ok
        assert await theirs.spent() == gx.Charges(times * Decimal("0.04"), gx.Usage(3 * times, 4 * times))
    assert (theirs.cost, theirs.usage, theirs.dollars) == (Decimal("0.08"), USAGE + USAGE, 1)
    assert (await stores().budget("bob").spent()).cost == 0


async def test_racing_processes_spend_the_budget_and_no_more(stores):
    model = answering()
    budgets = [stores().budget("ada", dollars=1) for _ in range(4)]
    results = await asyncio.gather(*[ask(model, budget) for budget in budgets for _ in range(15)])
    while (last := await ask(model, budgets[0])).ok:
        results.append(last)
    assert {type(each.error) for each in results if not each.ok} == {gx.BudgetExceeded}
    assert (sum(each.ok for each in results), len(model.requests), budgets[1].cost) == (23, 23, Decimal("0.92"))


async def test_a_request_waits_for_its_own_process_but_not_for_another(stores):
    store, other = stores(), stores().budget("ada", dollars=0.15)
    first = ask(hanging(), store.budget("ada", dollars=0.15))
    await cost_reaches(other, "0.10")
    assert isinstance((await ask(answering(), other)).error, gx.BudgetExceeded)
    second = ask(model := answering(), store.budget("ada", dollars=0.15))
    await other.spent()
    assert not second.done() and not model.requests
    first.cancel()
    assert (await second).ok
    assert (await other.spent()).cost == Decimal("0.04") + Decimal("0.01") * gx.estimate_tokens("begun")
    assert (await ask(answering(), store.budget("ada", dollars=1))).ok  # The limit is the handle's, and can be raised.


async def test_a_refusal_is_not_remembered_once_another_process_has_given_its_reservation_back(stores):
    ours, theirs = [stores().budget("ada", dollars=0.15) for _ in range(2)]
    held = ask(hanging(), theirs)
    await cost_reaches(ours, "0.10")
    assert not (await ask(answering(), ours)).ok
    held.cancel()
    await asyncio.wait([held])
    await eventually(lambda: theirs.cost < Decimal("0.05"))
    assert (await ask(answering(), ours)).ok


async def test_busy_processes_with_no_output_limit_leave_each_other_room(stores):
    price = gx.Price(input=3, output=15)  # A request reserves 6 cents, and all 80 together cost less than one.
    model = scripted(*[reply(pause(0.05), "ok", usage=USAGE)] * 80, price=price)
    models = [gx.metered(model, stores().budget("ada", dollars=1)) for _ in range(4)]
    results = await asyncio.gather(*[gx.generate(each, "Hi") for each in models for _ in range(20)])
    assert [each.ok for each in results] == [True] * 80


async def test_requests_that_are_cancelled_before_they_go_leave_no_charge(store):
    budget, model = store.budget("ada", dollars=1), gx.metered(answering(), store.budget("ada", dollars=1))
    for _ in range(20):
        model(gx.Request((gx.user("Hi"),), options=LIMITED)).subscribe().dispose()
        time.sleep(0.002)  # The reservation is stored for some of them, but the loop cannot send any.
    await cost_reaches(budget, "0")


async def test_a_limit_in_tokens_needs_no_price_and_the_cost_is_then_unknown(store):
    budget, model = store.budget("ada", tokens=25), scripted(*[reply("ok", usage=USAGE)] * 9)
    assert [(await ask(model, budget)).ok for _ in range(3)] == [True, True, False]
    assert await budget.spent() == gx.Charges(None, USAGE + USAGE)
    with pytest.raises(gx.OptionsError, match="needs the price"):
        gx.metered(model, store.budget("ada", dollars=1))


@pytest.mark.parametrize(("per", "is_fresh"), [("day", [True, True]), ("month", [False, True]), (None, [False, False])])
async def test_a_period_starts_afresh_at_midnight_in_utc(store, monkeypatch, per, is_fresh):
    def set_clock(*date):
        monkeypatch.setattr(time, "time", lambda: datetime(*date, tzinfo=UTC).timestamp())

    budget, seen = store.budget("ada", dollars=0.1, per=per), []
    set_clock(2030, 1, 30, 23, 59, 59)
    assert [(await ask(answering(), budget)).ok for _ in range(2)] == [True, False]
    for date in [(2030, 1, 31), (2030, 2, 1)]:
        set_clock(*date)
        seen.append((await ask(answering(), budget)).ok)
    assert seen == is_fresh


async def test_a_request_across_midnight_is_corrected_in_the_day_that_it_was_sent(store, monkeypatch):
    released, budget, model = asyncio.Event(), store.budget("ada", per="day"), answering()
    monkeypatch.setattr(time, "time", lambda: 86_399.0)
    run = ask(after(released, model), budget)
    await eventually(lambda: budget.usage.output_tokens == 10)
    monkeypatch.setattr(time, "time", lambda: 86_401.0)
    released.set()
    assert (await run).ok and budget.usage == gx.Usage()
    monkeypatch.setattr(time, "time", lambda: 0.0)
    assert budget.usage == USAGE


async def test_it_can_be_pickled_but_a_file_does_not_reach_another_machine(store, address, monkeypatch):
    budget = store.budget("ada", dollars=1, per="month")
    copy = pickle.loads(data := pickle.dumps(budget))
    assert (await ask(answering(), copy)).ok
    assert (budget.cost, copy.dollars) == (Decimal("0.04"), 1)
    monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
    if "://" in address:
        assert pickle.loads(data).cost == budget.cost
    else:
        with pytest.raises(gx.OptionsError, match="elsewhere does not share"):
            pickle.loads(data)


def test_bad_parameters_and_charging_twice_are_refused(tmp_path):
    store = gx.Store(tmp_path / "chats.db")
    for key, keywords in [("", {}), (7, {}), ("a", {"per": "week"}), ("a", {"dollars": -1}), ("a", {"tokens": 1.5})]:
        with pytest.raises(gx.OptionsError):
            store.budget(key, **keywords)
    daily = gx.metered(answering(), store.budget("a", per="day"))
    gx.metered(daily, store.budget("a", per="month"))
    with pytest.raises(gx.OptionsError, match="twice"):
        gx.metered(daily, store.budget("a", dollars=5, per="day"))
    assert os.listdir(tmp_path) == []


async def test_nothing_is_sent_while_the_store_is_down(tmp_path):
    budget, model = gx.Store(tmp_path / "absent" / "chats.db").budget("ada", dollars=1), answering()
    assert isinstance((await ask(model, budget)).error, gx.StoreError) and not model.requests
    with pytest.raises(gx.StoreError):
        await budget.spent()
    (tmp_path / "absent").mkdir()
    assert (await ask(model, budget)).ok


@pytest.mark.parametrize("was_stored", [False, True])
async def test_a_correction_that_meets_a_failure_is_made_exactly_once(stores, monkeypatch, was_stored):
    store, released, replace_row = stores(), asyncio.Event(), shared_account.replace_row
    ours, theirs = store.budget("ada", tokens=100), stores().budget("ada", tokens=100)
    run = ask(after(released, answering()), ours)
    await eventually(lambda: theirs.usage.output_tokens == 10)

    def fail_once(*arguments):
        monkeypatch.undo()
        assert not was_stored or replace_row(*arguments)
        raise gx.StoreError("the connection was lost")

    monkeypatch.setattr(shared_account, "replace_row", fail_once)
    released.set()
    assert (await run).ok and (await ask(answering(), theirs)).ok
    await store.aclose()
    await eventually(lambda: theirs.usage == USAGE + USAGE)
    assert ours.usage == USAGE + USAGE


WORKER = """
import sys, golato_rx as gx
from tests.conversation.test_stored_budget import LIMITED, answering, hanging
budget = gx.Store(sys.argv[1]).budget("ada", dollars=1)
"""


async def test_the_reservation_of_a_killed_process_stays_charged(store, address):
    source = WORKER + "gx.generate_sync(gx.metered(hanging(), budget), 'Hi', options=LIMITED)"
    with subprocess.Popen([sys.executable, "-c", source, address], cwd=ROOT) as worker:
        try:
            await cost_reaches(store.budget("ada"), "0.10")
        finally:
            worker.kill()
    assert isinstance((await ask(answering(), store.budget("ada", dollars=0.19))).error, gx.BudgetExceeded)
    assert store.budget("ada").cost == Decimal("0.10")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_share_it_and_may_exit_straight_after_a_run(address):
    source = """
model = gx.metered(answering(), budget)
assert gx.generate_sync(model, "Hi", options=LIMITED).ok
for _ in range(3):
    if os.fork() == 0:
        os._exit(sum(not gx.generate_sync(model, "Hi", options=LIMITED).ok for _ in range(5)))
print([os.wait()[1] for _ in range(3)], float(budget.cost))
"""
    assert run_script(WORKER + source, address) == "[0, 0, 0] 0.64\n"


def delegating(worker, times):
    """A flow that asks `worker` that many times, one after another, and then answers for nothing."""
    writer = scripted(*[reply("done", usage=gx.Usage(1, 0))] * 9, price=gx.Price(0, 0))

    async def work(request):
        for _ in range(times):
            (await gx.delegate(worker, "Work", name="worker", options=LIMITED)).unwrap()
        return writer(request)

    return gx.flow(work, writer)


@pytest.mark.parametrize("limits", [{"dollars": 1}, {"dollars": 0.5}, {"tokens": 500}, {}])
async def test_an_inner_run_on_the_same_key_is_charged_once_whatever_its_limits(stores, limits):
    store = stores()
    outer, inner = store.budget("ada", dollars=1), store.budget("ada", **limits)
    result = await ask(delegating(gx.metered(answering(), inner), 2), outer)
    assert await outer.spent() == gx.Charges(Decimal("0.08"), result.usage)


async def test_the_limit_around_an_inner_run_holds_when_its_own_is_looser(stores):
    store = stores()
    outer, inner = store.budget("ada", dollars=0.2), store.budget("ada")
    result = await ask(delegating(gx.metered(answering(), inner), 50), outer)
    assert (type(result.error), (await outer.spent()).cost) == (gx.BudgetExceeded, Decimal("0.12"))


async def test_the_inner_runs_of_several_requests_share_what_is_left(stores):
    for budget in (gx.Budget(dollars=1), stores().budget("ada", dollars=1)):
        results = await asyncio.gather(*[ask(delegating(answering(), 50), budget) for _ in range(5)])
        assert [type(each.error) for each in results] == [gx.BudgetExceeded] * 5
        assert Decimal("0.6") < (await budget.spent()).cost <= 1  # Each of the five keeps room for its own answer.


async def test_parallel_inner_runs_reserve_from_a_stored_budget(store):
    @gx.custom_model("worker")
    async def worker(request, reply):
        await asyncio.sleep(0.01)
        reply.text("Note")
        reply.finish(usage=gx.Usage(10, 290))

    async def research(request):
        options = gx.Options(max_output_tokens=290)
        await asyncio.gather(*[gx.delegate(worker, "Go", name="worker", options=options) for _ in range(9)])
        return scripted(reply("Done.", usage=gx.Usage(1, 1)))(request)

    budget = store.budget("team", tokens=1_000)
    assert (await gx.generate(gx.metered(gx.flow(research), budget), "Hi", deadline=30)).ok
    assert (await budget.spent()).usage.total_tokens == 902
