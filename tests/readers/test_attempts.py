from decimal import Decimal

import pytest
import reactivex as rx

import golato_rx as gx
from golato_rx.testing import hang, pause, reply, scripted

PRICE = gx.Price(input=1, output=2)
USAGE = gx.Usage(1_000_000, 1_000_000)


def summaries(time, model, **params):
    return [each for _, each in time.run(gx.observe(model, "Hi", **params).pipe(gx.attempts()))]


def test_an_attempt_has_its_times_usage_and_cost(time):
    model = scripted(reply(pause(2), "Hello", pause(3), ".", usage=USAGE), name="small", price=PRICE)
    assert time.run(gx.observe(model, "Hi").pipe(gx.attempts())) == [
        (5, gx.AttemptSummary("small", None, None, 2, 5, USAGE, Decimal(3)))
    ]


def test_a_retry_has_its_own_error_and_its_backoff_is_in_no_attempt(time):
    busy = gx.RateLimited("busy", retry_after=10)
    first, second = summaries(time, scripted([pause(1), busy], [pause(2), "Hello."], price=PRICE))
    assert (first.error, first.first_token, first.seconds, first.cost) == (busy, None, 1, 0)
    assert (second.error, second.first_token, second.seconds) == (None, pytest.approx(2), pytest.approx(2))


def test_the_loser_of_a_race_is_summed_up_too(time):
    model = gx.race(scripted(hang(), name="slow"), scripted([pause(1), "Hello."], name="spare"), after=4)
    assert [(each.model, type(each.error), each.seconds) for each in summaries(time, model)] == [
        ("slow", gx.Aborted, 5),
        ("spare", type(None), 1),
    ]


def test_each_member_of_a_failed_fallback_has_its_own_error(time):
    busy, refused = gx.RateLimited("busy"), gx.BadRequest("refused")
    model = gx.fallback(scripted(busy, name="a"), scripted(refused, name="b"))
    assert [(each.model, each.error) for each in summaries(time, model, max_retries=0)] == [("a", busy), ("b", refused)]


def test_the_streams_of_failed_runs_can_be_merged(time):
    refused = gx.BadRequest("refused")
    runs = [gx.observe(scripted(each), "Hi").pipe(gx.attempts()) for each in (refused, [pause(1), "Hello."])]
    assert [each.error for _, each in time.run(rx.merge(*runs))] == [refused, None]
    assert time.ending == "completed"


def test_an_attempt_that_a_deadline_cuts_is_summed_up(time):
    run = gx.observe(scripted(["Hel", hang()]), "Hi").pipe(gx.deadline(7), gx.attempts())
    [(_, summary)] = time.run(run)
    assert (type(summary.error), summary.first_token, summary.seconds) == (gx.TimedOut, 0, 7)


def test_a_bug_is_not_hidden(time):
    assert summaries(time, scripted(KeyError("bug"))) == []
    assert isinstance(time.ending, KeyError)


def test_the_time_in_an_event_follows_virtual_time(time):
    seen, _ = time.subscribe(gx.observe(scripted("Hello."), "Hi").pipe(gx.only(gx.AttemptStart)), at=30)
    time.scheduler.start()
    assert [event.time for _, event in seen] == [30]


async def test_a_pause_also_waits_on_an_event_loop():
    assert (await gx.generate(scripted(["Hel", pause(0.001), "lo."]), "Hi")).unwrap().text == "Hello."


def test_the_attempts_of_inner_runs_count_at_any_depth(time):
    def priced(name, *script):
        return scripted(*script, name=name, price=gx.Price(1, 1))

    used = gx.Usage(100, 10)
    deep = priced("deep", gx.ServerError("down", retry_after=0), reply(pause(2), "Deep.", usage=used))

    def worker(request):
        own = priced("worker", reply(pause(1), "Note.", usage=used))
        return rx.concat(gx.observe(deep, "Go").pipe(gx.nested("deep")), own(request))

    workers = [gx.observe(each, "Go").pipe(gx.nested("in")) for each in (worker, priced("beside", [pause(9), "Hi"]))]
    team = gx.flow(lambda request: rx.concat(rx.merge(*workers), priced("lead", reply("End.", usage=used))(request)))
    seen = [each for _, each in time.run(gx.observe(team, "Hi").pipe(gx.attempts()))]
    assert [(each.model, each.error is None, each.first_token) for each in seen] == [
        *[("deep", False, None), ("deep", True, 2), ("worker", True, 1)],
        *[("beside", True, 9), ("lead", True, 0)],
    ]


def test_an_inner_attempt_ends_with_the_run_around_it(time):
    inner = gx.observe(scripted(["Hel", hang()], name="inner"), "Go").pipe(gx.nested("in"))
    [(at, cut)] = time.run(gx.observe(gx.flow(lambda request: inner), "Hi").pipe(gx.deadline(7), gx.attempts()))
    assert (at, cut.model, type(cut.error)) == (7, "inner", gx.Aborted)
