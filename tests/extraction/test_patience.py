"""Jobs against a simulated provider, on a clock that jumps to the next timer."""

import asyncio
import math
import random
import selectors
import time
from collections import Counter
from decimal import Decimal

import pytest

import golato_rx as gx

ECHO = gx.Instruct("{{n}}", int)


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the job waits for nothing that will come"
        self.now += timeout
        return super().select(0)


@pytest.fixture
def run(monkeypatch):
    """Runs a job to its end. Gives its items, and the error that it raised."""
    selector = JumpingSelector()
    monkeypatch.setattr(time, "monotonic", lambda: selector.now)

    async def consume(job):
        items = []
        try:
            async for item in job:
                items.append(item)
        except gx.GolatoError as error:
            return items, error
        return items, None

    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        yield lambda job: runner.run(consume(job))
        monkeypatch.undo()


class Provider:
    """`fault(n, now)` gives the error for a request, if any. Errors come back sooner than answers."""

    def __init__(self, fault, latency=1.0, error_latency=0.02, seed=0):
        self.fault, self.latency, self.error_latency = fault, latency, error_latency
        self.asked, self.times, self.random = Counter(), [], random.Random(seed)
        self.model = gx.custom_model("simulated", price=gx.Price(1, 2))(self.respond)

    async def respond(self, request, reply):
        n = int(request.messages[-1].text)
        self.asked[n] += 1
        self.times.append(time.monotonic())
        if error := self.fault(n, time.monotonic()):
            await asyncio.sleep(self.error_latency * self.random.uniform(0.5, 1.5))
            raise error
        await asyncio.sleep(self.latency * self.random.uniform(0.5, 1.5))
        reply.text(str(n))
        reply.finish(usage=gx.Usage(3, 1))

    def job(self, count, **keywords):
        return gx.extract(self.model, ECHO, ({"n": n} for n in range(count)), **keywords)


def down(start, end=math.inf, kind=gx.ServerError):
    return lambda n, now: kind("down") if start <= now < end else None


def bad_rows(*rows, kind=gx.ServerError):
    return lambda n, now: kind(f"row {n} is bad") if n in rows else None


def failed(items):
    return sorted(item.key for item in items if not item.result.ok)


@pytest.mark.parametrize(
    "keywords", [{}, {"max_retries": 0}, {"ordered": True}, {"concurrency": 1}, {"concurrency": 90}]
)
@pytest.mark.parametrize(("seconds", "error_latency"), [(0.3, 0.02), (1.4, 0.02), (4, 0.02), (120, 0.02), (120, 20)])
def test_an_outage_loses_no_row(run, keywords, seconds, error_latency):
    provider = Provider(down(2.2, 2.2 + seconds, gx.ConnectionFailed), error_latency=error_latency)
    items, error = run(provider.job(300, **keywords))
    assert (len(items), failed(items), error) == (300, [], None)


def test_an_outage_that_begins_with_the_last_row_is_waited_out(run):
    provider = Provider(lambda n, now: 9 in provider.asked and now < 120 and gx.ServerError("down", status=503))
    items, _ = run(provider.job(10))
    assert (len(items), failed(items)) == (10, [])


@pytest.mark.parametrize("status", [500, 503])
def test_an_outage_in_the_last_rows_loses_none_and_none_is_paid_twice(run, status):
    provider = Provider(lambda n, now: 35 in provider.asked and now < 300 and gx.ServerError("down", status=status))
    items, _ = run(job := provider.job(40))
    assert (len(items), failed(items), job.usage) == (40, [], gx.Usage(120, 40))


@pytest.mark.parametrize("kind", [gx.ConnectionFailed, gx.ServerError])
def test_an_outage_that_begins_before_the_first_slow_answer_loses_no_row(run, kind):
    provider = Provider(lambda n, now: 5 in provider.asked and now < 120 and kind("down"), latency=20)
    items, error = run(provider.job(100))
    assert (len(items), failed(items), error) == (100, [], None)


def test_a_caches_answers_do_not_hide_an_outage(run):
    provider = Provider(down(100, 200))
    model, rows = gx.cache(provider.model), [{"n": n} for n in range(600)]
    run(gx.extract(model, ECHO, rows[::2]))
    run(gx.extract(model, ECHO, pause_until(95)))
    items, error = run(gx.extract(model, ECHO, rows))
    assert (len(items), failed(items), error, time.monotonic() > 200) == (600, [], None, True)


async def pause_until(moment):
    await asyncio.sleep(moment - time.monotonic())
    yield {"n": 0}


@pytest.mark.parametrize("bad", [[39], [38, 39], list(range(30, 40)), list(range(5, 38))])
@pytest.mark.parametrize("keywords", [{}, {"ordered": True}, {"max_retries": 0}, {"concurrency": 1}])
@pytest.mark.parametrize("status", [500, 503])
def test_bad_rows_with_none_to_try_after_them_are_told_from_an_outage(run, bad, keywords, status):
    provider = Provider(bad_rows(*bad, kind=lambda text: gx.ServerError(text, status=status)), latency=0.1)
    items, error = run(job := provider.job(40, give_up_after=None, **keywords))
    assert (len(items), failed(items), error) == (40, bad, None)
    assert time.monotonic() < (10 if len(bad) < 3 else 90 * (1 + len(bad) // 9))
    paid = sum(count for n, count in provider.asked.items() if n not in bad)
    assert job.usage.output_tokens == paid <= 40 - len(bad) + 1 + len(bad) // 9


def test_a_job_pauses_in_an_outage_and_goes_on_soon_after(run):
    provider = Provider(down(2, 302))
    run(provider.job(200))
    assert len([each for each in provider.times if 10 < each < 302]) < 200
    assert min(each for each in provider.times if each >= 302) < 311


def test_a_job_gives_up_once_its_patience_has_passed(run):
    provider = Provider(down(2))
    items, error = run(provider.job(1000, patience=100))
    assert isinstance(error, gx.ServerError)
    assert 102 < time.monotonic() < 115
    assert 25 <= len(failed(items)) < 50


@pytest.mark.parametrize("retry_after", [None, 0.05, 1])
@pytest.mark.parametrize(("start", "concurrency"), [(0, 16), (3, 16), (3, 200)])
def test_also_under_a_rate_limit_that_never_lifts(run, retry_after, start, concurrency):
    provider = Provider(lambda n, now: now >= start and gx.RateLimited("no", retry_after=retry_after))
    _, error = run(provider.job(1000, patience=100, concurrency=concurrency))
    assert isinstance(error, gx.RateLimited)
    assert 100 < time.monotonic() < 115


def test_with_no_patience_a_row_has_only_its_retries(run):
    provider = Provider(down(2))
    items, error = run(provider.job(100, patience=0, give_up_after=None))
    assert (len(items), error, {provider.asked[n] for n in failed(items)}) == (100, None, {3})


def test_a_provider_that_never_answered_is_not_waited_for(run):
    _, error = run(Provider(down(0, kind=gx.ConnectionFailed)).job(1000))
    assert isinstance(error, gx.ConnectionFailed) and time.monotonic() < 10


@pytest.mark.parametrize("bad", [[0], [7], [39], [3, 4], [9, 19, 29, 39], [30, 35], list(range(10, 28))])
@pytest.mark.parametrize("keywords", [{}, {"ordered": True}, {"max_retries": 0}, {"concurrency": 64}])
@pytest.mark.parametrize("latency", [0.01, 5])
def test_a_row_that_fails_while_others_succeed_does_not_hold_up_the_job(run, bad, keywords, latency):
    provider = Provider(bad_rows(*bad), latency, error_latency=latency / 10)
    items, error = run(provider.job(40, **keywords))
    assert (failed(items), error) == (bad, None)
    assert time.monotonic() < 90


@pytest.mark.parametrize(("concurrency", "retries", "tries"), [(16, 2, 3), (1, 2, 4), (16, 0, 2), (1, 0, 2)])
def test_such_a_row_has_its_retries_and_one_more_if_no_success_came_between_them(run, concurrency, retries, tries):
    provider = Provider(bad_rows(20), latency=0.05)
    items, _ = run(provider.job(60, concurrency=concurrency, max_retries=retries))
    assert (failed(items), provider.asked[20], provider.asked.total()) == ([20], tries, 59 + tries)


def token_bucket(rate, says_when):
    level, last = rate, 0

    def fault(n, now):
        nonlocal level, last
        level, last = min(rate, level + (now - last) * rate), now
        if level < 1:
            return gx.RateLimited("slow down", retry_after=(1 - level) / rate if says_when else None)
        level -= 1
        return None

    return fault


@pytest.mark.parametrize("says_when", [True, False])
def test_a_rate_limit_loses_no_row_and_is_used(run, says_when):
    items, error = run(Provider(token_bucket(20, says_when), latency=0.1).job(2000, max_retries=0))
    assert (len(items), failed(items), error) == (2000, [], None)
    assert 2000 / time.monotonic() > 0.9 * 20


@pytest.mark.parametrize(("seconds", "is_waited_for"), [(200, True), (3600, False)])
def test_a_long_retry_after_is_waited_for_if_patience_lasts(run, seconds, is_waited_for):
    provider = Provider(lambda n, now: now < seconds and gx.RateLimited("later", retry_after=seconds - now))
    items, error = run(provider.job(100))
    assert isinstance(error, gx.RateLimited) != is_waited_for
    assert (sum(item.result.ok for item in items), time.monotonic() > 200) == (100 * is_waited_for, is_waited_for)


def test_an_error_that_is_not_retryable_is_never_waited_for(run):
    provider = Provider(lambda n, now: n >= 5 and gx.RateLimited("in a batch", retryable=False))
    items, _ = run(provider.job(20, concurrency=2))
    assert (failed(items), provider.asked.total()) == (list(range(5, 20)), 20)


def test_a_response_cut_midway_is_asked_for_again_and_its_tokens_count(run):
    cut = gx.testing.reply("1", gx.StreamClosedBeforeTerminal("cut"), usage=gx.Usage(3, 1))
    model = gx.testing.scripted(cut, gx.testing.reply("2", usage=gx.Usage(3, 1)))
    [item], _ = run(job := gx.extract(model, ECHO, [{"n": 2}]))
    assert (item.result.response, item.result.usage, job.usage) == (2, gx.Usage(6, 2), gx.Usage(6, 2))


def test_a_retry_in_the_model_is_not_multiplied(run):
    provider = Provider(down(0))
    run(gx.extract(gx.retry(provider.model, max_retries=4), ECHO, [{"n": 1}]))
    assert provider.asked[1] == 5


@pytest.mark.parametrize(("concurrency", "most"), [(1, 25), (16, 40)])
def test_a_mistyped_model_stops_the_job_and_is_named(run, concurrency, most):
    provider = Provider(lambda n, now: gx.BadRequest("no model is named gpt-0"))
    items, error = run(provider.job(2000, concurrency=concurrency))
    assert "gpt-0" in str(error) and "in a row" in error.__notes__[0]
    assert 25 <= len(items) == provider.asked.total() <= most


def test_scattered_failures_do_not_stop_a_job_though_they_come_back_first_nor_its_rerun(run, tmp_path):
    provider = Provider(bad_rows(*range(0, 300, 3), kind=gx.BadRequest))
    for _ in range(2):
        items, error = run(provider.job(300, concurrency=300, key="n", checkpoint=tmp_path / "job.db"))
        assert (len(items), len(failed(items)), error) == (300, 100, None)


def test_rows_that_sent_nothing_neither_count_nor_reset(run):
    provider = Provider(lambda n, now: gx.BadRequest("no"))
    rows = [{"n": 1}, *[{"n": None}] * 5, {"n": 2}, {"n": 3}]
    items, error = run(gx.extract(provider.model, ECHO, rows, give_up_after=2, concurrency=1))
    assert (len(items), list(provider.asked), type(error)) == (7, [1, 2], gx.BadRequest)


def test_a_deadline_ends_a_row_that_is_held(run):
    items, _ = run(Provider(down(1.6)).job(40, deadline=30, give_up_after=None))
    assert {type(item.result.error) for item in items if not item.result.ok} == {gx.TimedOut}
    assert time.monotonic() < 70


def test_usage_and_cost_are_this_runs(run, tmp_path):
    provider = Provider(down(0, 0))
    for count, paid in ((10, 10), (15, 5)):
        run(job := provider.job(count, key="n", checkpoint=tmp_path / "job.db"))
        assert (job.usage, job.cost) == (gx.Usage(3 * paid, paid), Decimal("0.000005") * paid)


def test_a_spent_budget_ends_the_job_after_the_rows_that_were_paid_for(run):
    provider, budget = Provider(down(0, 0)), gx.Budget(tokens=200)
    options = gx.Options(max_output_tokens=1)
    job = gx.extract(gx.metered(provider.model, budget), ECHO, [{"n": n} for n in range(99)], options=options)
    items, error = run(job)
    assert isinstance(error, gx.BudgetExceeded)
    assert len(items) == provider.asked.total() == job.usage.output_tokens > 10


def test_a_first_429_late_in_a_job_pauses_all_of_it(run):
    provider = Provider(lambda n, now: 20 <= now < 50 and gx.RateLimited("later", retry_after=50 - now))
    items, _ = run(provider.job(400))
    assert (len(items), failed(items)) == (400, [])
    refused = [each for each in provider.times if 20 <= each < 50]
    assert refused[-1] - refused[0] < 0.05


def test_an_allowance_that_runs_out_late_in_a_job_is_heeded(run):
    times = []

    @gx.custom_model("counting")
    async def model(request, reply):
        times.append(time.monotonic())
        reply.allowance(requests=99 - (len(times) - 1) % 100, requests_limit=100, requests_reset=60)
        reply.text("1")
        reply.finish()

    run(gx.extract(model, ECHO, [{"n": 1}] * 120, concurrency=1))
    assert (times[99], times[100]) == (0, pytest.approx(0.6, abs=0.1))  # One of 100 is back after 60 s / 100.


@pytest.mark.parametrize("keywords", [{}, {"max_retries": 0}, {"concurrency": 3, "ordered": True}])
@pytest.mark.parametrize("gap", [0.5, 1.5, 4, 6.5, 7.5])
def test_outages_that_follow_one_another_lose_no_row(run, keywords, gap):
    provider = Provider(lambda n, now: 2 <= now < 80 and (now - 2) % (10 + gap) < 10 and gx.ServerError("down"))
    items, error = run(provider.job(80, **keywords))
    assert (len(items), failed(items), error) == (80, [], None)


def test_bad_last_rows_are_told_from_an_outage_behind_a_cache_too(run):
    provider = Provider(bad_rows(18, 19))
    items, _ = run(gx.extract(gx.cache(provider.model), ECHO, [{"n": n} for n in range(20)]))
    assert (failed(items), time.monotonic() < 30) == ([18, 19], True)


def test_a_model_that_is_patient_already_sets_how_long_the_job_waits(run):
    model = gx.patient(Provider(down(2)).model, 100)
    _, error = run(gx.extract(model, ECHO, [{"n": n} for n in range(1000)]))
    assert isinstance(error, gx.ServerError) and 102 < time.monotonic() < 115


def test_rows_with_faults_of_their_own_do_not_end_a_job_that_has_had_an_answer(run):
    items, error = run(Provider(bad_rows(*range(5, 65), kind=gx.ContextOverflow)).job(70))
    assert (len(items), len(failed(items)), error) == (70, 60, None)


@pytest.mark.parametrize("keywords", [{"concurrency": 1}, {"concurrency": 1, "max_retries": 0}, {"ordered": True}])
@pytest.mark.parametrize("error_latency", [0.02, 1])
@pytest.mark.parametrize("tries", range(1, 8))
@pytest.mark.parametrize("row", [5, 29])
def test_a_lone_row_is_answered_if_an_outage_ends_just_after_a_try(run, keywords, error_latency, tries, row):
    def fault(n, now):
        is_down = row in provider.asked and provider.asked[row] - (n == row) < tries
        return is_down and gx.ServerError("down")

    provider = Provider(fault, error_latency=error_latency)
    items, error = run(provider.job(30, **keywords))
    assert (len(items), failed(items), error) == (30, [], None)


@pytest.mark.parametrize("latency", [0.05, 5])
@pytest.mark.parametrize("bad", [[7], [7, 8], [7, 8, 9, 10]])
@pytest.mark.parametrize("keywords", [{}, {"concurrency": 1}, {"max_retries": 0}])
def test_a_row_fails_only_on_a_try_that_follows_a_later_rows_request(run, latency, bad, keywords):
    order = []
    provider = Provider(lambda n, now: order.append(n) or bad_rows(*bad)(n, now), latency)
    items, _ = run(provider.job(60, **keywords))
    assert failed(items) == bad
    for row in bad:
        tries = [at for at, n in enumerate(order) if n == row]
        assert set(order[tries[0] : tries[-1]]) - set(bad)


@pytest.mark.parametrize("every", [1, 5])
def test_a_cascades_large_model_that_never_answered_is_not_waited_for(run, every):
    large = Provider(lambda n, now: gx.ConnectionFailed("no such host: larg.example"))
    small, hard = Provider(down(0, 0)), range(20, 100, every)
    model = gx.cascade(small.model, large.model, accept=lambda result: result.response not in hard)
    items, error = run(job := gx.extract(model, ECHO, [{"n": n} for n in range(100)]))
    assert time.monotonic() < 30 and "larg.example" in job.commonest_error
    if every == 1:
        assert isinstance(error, gx.ConnectionFailed) and len(items) < 100
    else:
        assert (failed(items), error) == (list(hard), None)
