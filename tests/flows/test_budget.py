"""A purse is charged for every attempt, and never passed."""

import asyncio
import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import golato_rx as gx
from golato_rx.testing import hang, reply, scripted
from tests.grammar import assert_response
from tests.loopback import HANG, Response, delta, eventually, sse

PRICE = gx.Price(1, 10)
LIMITED = gx.Options(max_output_tokens=95)
REQUEST = gx.Request([gx.user("Hi")], options=LIMITED)  # It reserves 100 tokens.


def starts(time, model, count, request=REQUEST):
    seen = [time.subscribe(model(request))[0] for _ in range(count)]
    time.scheduler.start()
    for each in seen:
        assert_response([event for _, event in each])
    refused = [isinstance(getattr(each[-1][1], "error", None), gx.BudgetExceeded) for each in seen]
    return [second for second, _ in time.started], sum(refused)


@pytest.mark.parametrize("limit", [{"dollars": 0.1}, {"tokens": 12_000}])
async def test_a_thousand_runs_with_a_third_cancelled_stay_within_the_budget(limit):
    purse, rng, begun, highest = gx.Budget(**limit), random.Random(1), [], []

    @gx.custom_model("m", price=PRICE)
    async def model(request, reply):
        number = int(request.messages[0].text)
        await asyncio.sleep(rng.random() / 200)
        begun.append(gx.Usage(5, 10))
        reply.text("word" * 10)
        if number % 3 == 0:
            runs[number].cancel()
            await asyncio.Event().wait()
        begun[-1] = gx.Usage(5, rng.randint(10, 95))
        reply.finish(usage=begun[-1])
        highest.append((purse.cost, purse.usage.total_tokens))

    metered = gx.metered(model, purse)
    runs = [gx.stream(metered, str(number), options=LIMITED) for number in range(1_000)]
    for run in runs[900::3]:  # These are still waiting.
        run.cancel()
    results = await asyncio.gather(*[run.result() for run in runs])

    assert purse.usage == sum(begun, gx.Usage()) and purse.cost == PRICE.of(purse.usage)
    used, most = (purse.cost, Decimal("0.1")) if "dollars" in limit else (purse.usage.total_tokens, 12_000)
    assert most * 99 / 100 < used <= most
    assert {type(getattr(each, "error", None)) for each in results} == {type(None), gx.Aborted, gx.BudgetExceeded}


def test_a_request_waits_for_room_and_is_refused_when_there_will_be_none(time):
    model = gx.metered(time.marble("a", "x-|", usage=gx.Usage(5, 45)), gx.Budget(tokens=250))
    assert starts(time, model, 6) == ([0, 0, 2, 4], 2)


def test_with_no_output_limit_an_allowance_is_reserved_only_beside_others(time):
    purse = gx.Budget(tokens=9_000)
    model = gx.metered(time.marble("a", "x-|", usage=gx.Usage(5, 2_495)), purse)
    assert starts(time, model, 5, gx.Request([gx.user("Hi")])) == ([0, 0, 2, 4], 1)
    assert purse.usage.total_tokens == 10_000


def test_the_models_own_output_limit_is_reserved():
    model = gx.chat("m", base_url="http://127.0.0.1:1", options=gx.Options(max_output_tokens=500))
    result = gx.generate_sync(gx.metered(model, gx.Budget(tokens=400)), "Hi")
    assert isinstance(result.error, gx.BudgetExceeded) and "505 tokens, and 400 of 400" in str(result.error)
    assert (result.cost, result.error.retryable) == (0, False)


def test_a_fallback_moves_on_when_the_purse_is_empty():
    purse = gx.Budget(dollars=0.002)
    large = scripted(*[reply("large", usage=gx.Usage(5, 95))] * 9, price=PRICE)
    model = gx.fallback(gx.metered(large, purse), scripted(*["small"] * 9, name="small"))
    texts = [gx.generate_sync(model, "Hi", options=LIMITED).unwrap().text for _ in range(4)]
    assert (texts, purse.cost) == (["large", "large", "small", "small"], Decimal("0.00191"))


@pytest.mark.parametrize(
    ("script", "charged"),
    [
        (reply("word" * 6, usage=gx.Usage(3, 1)), gx.Usage(3, 1)),
        (reply("word" * 6), gx.Usage(5, 10)),
        (reply("word" * 6, hang()), gx.Usage(5, 6)),
        (reply("word" * 6, gx.BadRequest("no")), gx.Usage(5, 6)),
        (reply("word" * 6, hang(), usage=gx.Usage(40, 1, 30)), gx.Usage(40, 6, 30)),
        (reply("word" * 600, hang()), gx.Usage(5, 95)),
        (reply(gx.BadRequest("no")), gx.Usage()),
        (reply(hang()), gx.Usage()),
    ],
)
def test_what_an_attempt_is_charged(time, script, charged):
    purse = gx.Budget()
    _, subscription = time.subscribe(gx.metered(scripted(script, price=PRICE), purse)(REQUEST))
    time.scheduler.start()
    subscription.dispose()
    assert (purse.usage, purse.cost) == (charged, PRICE.of(charged))


async def test_a_stream_that_is_left_is_charged(server):
    provider, purse = server(Response(sse(delta("word" * 9)), HANG)), gx.Budget()
    model = gx.metered(gx.chat("m", base_url=provider.url), purse)
    await gx.observe(model, "Hi").pipe(gx.text()).take(1)
    await eventually(lambda: provider.hang_ups)
    assert (purse.usage, purse.cost) == (gx.Usage(5, 9), None)


def test_attempts_inside_are_each_charged_and_stop_at_the_limit(time):
    purse = gx.Budget(tokens=250)
    model = gx.metered(gx.retry(time.marble("a", "S#", usage=gx.Usage(5, 95)), 9, backoff=0), purse)
    assert starts(time, model, 1)[1] == 1
    assert (purse.usage.total_tokens, time.open) == (200, 0)


def test_a_race_inside_reserves_for_all_its_models(time):
    purse, leaf = gx.Budget(tokens=1_000), time.marble("a", "S-x|", usage=gx.Usage(5, 95))
    _, refused = starts(time, gx.metered(gx.race(leaf, leaf), purse), 8)
    assert (refused, purse.usage.total_tokens) == (3, 1_000)


def test_side_calls_count_and_a_cache_hit_does_not(time):
    inner, purse = scripted(reply("Hi", usage=gx.Usage(5, 1)), price=PRICE), gx.Budget(dollars=1)
    routed = gx.flow(lambda request: inner(request).start_with(gx.Spent("router", gx.Usage(7, 0))), inner, version=1)
    model = gx.metered(gx.cache(routed), purse)
    for _ in range(2):
        time.run(model(REQUEST))
    assert (purse.usage, purse.cost) == (gx.Usage(12, 1), None)


def test_one_purse_serves_threads_loops_and_models():
    purse = gx.Budget(tokens=5_000)
    models = [gx.metered(scripted(*[reply("Hi", usage=gx.Usage(5, 95))] * 60), purse) for _ in range(2)]

    async def several(model):
        return await asyncio.gather(*[gx.generate(model, "Hi", options=LIMITED) for _ in range(20)])

    with ThreadPoolExecutor(4) as threads:
        batches = list(threads.map(lambda model: asyncio.run(several(model)), models * 2))
    assert (sum(each.ok for batch in batches for each in batch), purse.usage.total_tokens) == (50, 5_000)


def test_list_prices_are_summed_request_by_request(time):
    usages = [gx.Usage(150_000 + 1_000 * (number % 100), number % 1_100) for number in range(1_300)]
    model, purse = scripted(*[reply("Hi", usage=each) for each in usages]), gx.Budget()
    model.info = gx.ModelInfo("gemini-2.5-pro", price=gx.ListPrice("google"))
    for second in range(len(usages)):
        time.subscribe(gx.metered(model, purse)(REQUEST), second)
    time.scheduler.start()
    assert purse.cost == sum(
        gx.Spent("gemini-2.5-pro", each, price=gx.ListPrice("google"), time=0.0).dollars for each in usages
    )


def test_only_a_budget_with_no_limit_can_be_copied():
    model = gx.chat("m", base_url="http://127.0.0.1:1")
    assert callable(pickle.loads(pickle.dumps(gx.metered(model, gx.Budget()))))
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(gx.OptionsError, match="each copy"):
            duplicate(gx.metered(model, gx.Budget(tokens=1)))


@pytest.mark.parametrize(
    "build",
    [
        lambda: gx.Budget(dollars=-1),
        lambda: gx.Budget(dollars="5"),
        lambda: gx.Budget(dollars=float("nan")),
        lambda: gx.Budget(tokens=1.5),
        lambda: gx.metered(scripted(), 5),
        lambda: gx.metered(None, gx.Budget()),
        lambda: gx.metered(scripted(), gx.Budget(dollars=1)),
        lambda: gx.metered(lambda request: None, gx.Budget(dollars=1)),
        lambda: gx.metered(gx.model("openai:unlisted", api_key="unused"), gx.Budget(dollars=1)),
        lambda: gx.metered(gx.fallback(scripted(price=PRICE), scripted()), gx.Budget(dollars=1)),
        lambda: gx.metered(gx.retry(gx.metered(scripted(), purse := gx.Budget())), purse),
    ],
)
def test_wrong_arguments_are_refused_when_it_is_built(build):
    with pytest.raises(gx.OptionsError):
        build()


@pytest.mark.parametrize(
    ("tokens", "options", "runs", "verdicts"),
    [(6_000, gx.Options(), 1, {True}), (6_000, gx.Options(), 20, {True}), (150, LIMITED, 1, {False})],
)
async def test_a_judge_does_not_wait_for_the_request_that_it_judges(tokens, options, runs, verdicts):
    purse, answers, seen = gx.Budget(tokens=tokens), [reply("Yes", usage=gx.Usage(5, 5))] * runs, set()
    judge = gx.metered(scripted(*answers), purse)

    async def check(message) -> None:
        seen.add((await gx.generate(judge, "Hi", options=options)).ok)

    model = gx.metered(gx.validate(scripted(*answers), check), purse)
    results = await asyncio.gather(*[gx.generate(model, "Hi", options=options, deadline=5) for _ in range(runs)])
    assert all(each.ok for each in results) and seen == verdicts


async def test_a_request_that_a_reader_makes_waits_for_the_response_that_it_reads():
    purse, followers = gx.Budget(tokens=150), []

    @gx.custom_model("m")
    async def slow(request, reply):
        reply.text("So")
        await asyncio.sleep(0.01)
        reply.finish(usage=gx.Usage(5, 5))

    def follow_up(event):
        if isinstance(event, gx.TextDelta):
            followers.append(asyncio.ensure_future(gx.generate(model, "Hi", options=LIMITED)))

    model = gx.metered(slow, purse)
    model(REQUEST).subscribe(follow_up)
    await eventually(lambda: followers)
    assert (await followers[0]).ok


async def test_a_response_that_is_cancelled_while_validate_holds_it_back_is_charged():
    purse = gx.Budget()
    model = gx.metered(gx.validate(scripted(reply("So", hang()), price=PRICE), bool), purse)
    await gx.generate(model, "Hi", deadline=0.05)
    assert (purse.usage, purse.cost) == (gx.Usage(5, 0), Decimal("0.000005"))
