"""A limiter that learns, against token buckets on virtual time."""

import itertools
import json
import os
import random
import subprocess
import sys
import time as clock
from dataclasses import dataclass

import pytest
import reactivex as rx

import golato_rx as gx
from golato_rx.testing import scripted
from tests.grammar import assert_response
from tests.loopback import Response, answer
from tests.marbles import REQUEST


class Bucket:
    """A provider. `says` makes the `Retry-After` of the true wait."""

    def __init__(self, time, rate, size, latency, says=lambda wait: wait):
        self.time, self.rate, self.size, self.latency, self.says = time, rate, size, latency, says
        self.tokens, self.filled_at, self.accepted, self.refused = size, 0, [], 0

    def __call__(self, request):
        now = self.time.scheduler.now.timestamp()
        self.tokens, self.filled_at = min(self.tokens + (now - self.filled_at) * self.rate, self.size), now
        if self.tokens < 1:
            self.refused += 1
            error = gx.RateLimited("slow down", retry_after=self.says((1 - self.tokens) / self.rate))
            return self.later(0.003, error=error)
        self.tokens -= 1
        self.accepted.append(now)
        return self.later(self.latency, gx.StepStart("id", "m"), gx.StepComplete(gx.AssistantMessage()))

    def later(self, seconds, *events, error=None):
        def play(_, observer):
            for event in events:
                observer.on_next(event)
            observer.on_error(error) if error else observer.on_completed()

        return rx.create(lambda observer, _: self.time.scheduler.schedule_relative(seconds, play, observer))

    def serve(self, models, requests, concurrency, retries=20):
        """The share of the limit that was reached, and that of the attempts that were refused."""
        for at, model in enumerate(models):
            one = gx.retry(model, retries)(REQUEST).catch(rx.empty())
            left = itertools.repeat(one, requests // len(models))
            for lane in range(concurrency):
                self.time.subscribe(rx.concat_with_iterable(left), at / 20 + lane / 5_000)
        self.time.scheduler.advance_by(1e5)
        return len(self.accepted) / self.accepted[-1] / self.rate, self.refused / (self.refused + len(self.accepted))


WAITS = {"exact": lambda wait: wait, "unsaid": lambda _: None, "whole seconds": lambda _: 1}


@pytest.mark.parametrize(
    ("says", "rate", "latency", "requests", "concurrency", "limiters", "most_refused"),
    [
        ("whole seconds", 200, 0.05, 2_000, 32, 1, 0.02),
        ("exact", 200, 0.05, 2_000, 16, 4, 0.1),
        *[(says, 8, 0.7, 240, 16, 1, 0.1) for says in WAITS],
    ],
)
def test_it_finds_the_limit(time, says, rate, latency, requests, concurrency, limiters, most_refused):
    bucket = Bucket(time, rate, rate, latency, WAITS[says])
    reached, refused = bucket.serve([gx.rate_limit(bucket) for _ in range(limiters)], requests, concurrency)
    assert len(bucket.accepted) == requests
    assert reached >= 0.9 and refused < most_refused


def test_it_follows_a_limit_that_changes(time):
    bucket = Bucket(time, 40, 10, 0.1)
    for second, rate in ((10, 10), (20, 80)):
        time.scheduler.schedule_relative(float(second), lambda *_, rate=rate: setattr(bucket, "rate", rate))
    _, refused = bucket.serve([gx.rate_limit(bucket)], 2_000, 16)
    assert sum(32 <= each < 37 for each in bucket.accepted) >= 0.9 * 5 * 80
    assert refused < 0.05


def test_refusals_that_come_at_any_pace_do_not_slow_it_to_a_crawl(time):
    bucket, rng = Bucket(time, 16, 1e9, 1.0), random.Random(1)

    def overloaded(request):
        return bucket.later(0.003, error=gx.RateLimited("busy")) if rng.random() < 0.1 else bucket(request)

    assert bucket.serve([gx.rate_limit(overloaded)], 1_600, 16)[0] > 0.5


def test_a_slow_limit_is_found_with_no_retry_after(time):
    bucket = Bucket(time, 10 / 60, 2, 2.0, WAITS["unsaid"])
    reached, refused = bucket.serve([gx.rate_limit(bucket)], 300, 8)
    assert reached > 0.9 and refused < 0.25


def test_it_is_soon_back_at_speed_after_a_minute_of_refusals(time):
    bucket = Bucket(time, 50, 50, 0.1, WAITS["whole seconds"])
    for second, rate in ((10, 1e-9), (70, 50)):
        time.scheduler.schedule_relative(float(second), lambda *_, rate=rate: setattr(bucket, "rate", rate))
    bucket.serve([gx.rate_limit(bucket)], 1_500, 16, retries=100)
    assert sum(76 <= each < 81 for each in bucket.accepted) >= 0.8 * 5 * 50


def test_480_a_minute_against_a_limit_of_500_is_never_refused(time):
    bucket = Bucket(time, 500 / 60, 2, 0.7)
    reached, refused = bucket.serve([gx.rate_limit(bucket, requests_per_minute=480)], 600, 64, retries=0)
    assert (refused, len(bucket.accepted)) == (0, 600) and 0.95 < reached < 0.97


def test_given_numbers_stay_ceilings_after_a_refusal(time):
    bucket = Bucket(time, 100, 1, 0.01)
    bucket.tokens = 0
    bucket.serve([gx.rate_limit(bucket, requests_per_minute=120)], 200, 8)
    assert bucket.refused == 1
    assert min(b - a for a, b in itertools.pairwise(bucket.accepted)) > 0.499


def starts(time, model, *arrivals):
    seen = [time.subscribe(model(REQUEST), at)[0] for at in arrivals]
    time.scheduler.start()
    return [second for second, _ in time.started], [[event for _, event in each] for each in seen]


def test_nothing_waits_until_the_provider_objects(time):
    assert starts(time, gx.rate_limit(time.marble("a", "x|")), *[0] * 50)[0] == [0] * 50


def test_a_429_pauses_all_and_is_not_sent_again(time):
    model = gx.rate_limit(time.marble("a", "-#", "---x|", error=gx.RateLimited("wait", retry_after=5)))
    (first, *later), _ = starts(time, model, 0, 2, 2, 2)
    assert (first, len(later), later[0]) == (0, 3, 6)
    assert later[1] - later[0] == pytest.approx(later[2] - later[1], abs=0.01) and later[1] > 6


def test_a_long_pause_fails_those_who_wait_or_come(time):
    model = gx.rate_limit(time.marble("a", "-#", "x|", error=gx.RateLimited("wait", retry_after=200)), concurrency=1)
    sent, seen = starts(time, model, 0, 0, 50, 100)
    assert sent == [0, 201]
    assert [(type(each[-1].error), each[-1].error.retry_after) for each in seen[1:3]] == [
        (gx.RateLimited, 200),
        (gx.RateLimited, 151),
    ]
    for each in seen:
        assert_response(each)


@pytest.mark.parametrize(
    "error", [gx.ServerError("down", retry_after=9), gx.RateLimited(retry_after=9, retryable=False)]
)
def test_other_errors_pause_nobody(time, error):
    assert starts(time, gx.rate_limit(time.marble("a", "#", error=error)), 0, 1)[0] == [0, 1]


def test_a_429_is_heard_through_a_retry_but_not_where_another_provider_took_over(time):
    error = gx.RateLimited("wait", retry_after=5)
    assert starts(time, gx.rate_limit(gx.retry(time.marble("a", "#", "x|", error=error))), 0, 1)[0] == [0, 5, 5]
    time.started.clear()
    model = gx.rate_limit(gx.fallback(time.marble("b", "#", error=error), time.marble("c", "x|")))
    sent, _ = starts(time, model, 0, 1)
    assert sent[2] - sent[0] == 1


@pytest.mark.parametrize("kind", ["requests", "tokens"])
@pytest.mark.parametrize(("left", "is_paused"), [(0, True), (1_000, False)])
async def test_a_spent_allowance_pauses(server, kind, left, is_paused):
    headers = {f"x-ratelimit-remaining-{kind}": left, f"x-ratelimit-reset-{kind}": "6m0s"}
    provider = server(Response(answer("Hi"), headers=headers))
    model = gx.rate_limit(gx.chat("m", base_url=provider.url))
    first, second = [await gx.generate(model, "Hi") for _ in range(2)]
    assert (first.ok, second.ok, len(provider.requests)) == (True, not is_paused, 2 - is_paused)


@pytest.mark.parametrize(
    ("left", "wait"),
    [
        ({"requests": 0, "requests_limit": 10_000, "requests_reset": 86_400}, 8.64),
        ({"tokens": 0, "tokens_limit": 86_400, "tokens_reset": 86_400}, gx.estimate_tokens(REQUEST)),
        ({"tokens": 0, "tokens_limit": 1, "tokens_reset": 30}, 30),
    ],
)
def test_a_spent_allowance_pauses_only_until_the_next_request_fits(time, left, wait):
    inner = time.marble("a", "x|")
    model = gx.rate_limit(lambda request: inner(request).start_with(gx.Allowance("a", **left)))
    for at in 0, 0.5:
        time.subscribe(model(REQUEST), at)
    time.scheduler.start()
    assert [second for second, _ in time.started] == [0, wait]


async def test_the_wait_of_a_429_overrules_the_time_until_its_allowance_is_full(server):
    headers = {"x-ratelimit-remaining-requests": 0, "x-ratelimit-reset-requests": "6m0s", "retry-after-ms": 20}
    provider = server(Response(json.dumps({"error": "wait"}).encode(), status=429, headers=headers), answer("Hi"))
    began = clock.monotonic()
    assert (await gx.generate(gx.rate_limit(gx.chat("m", base_url=provider.url)), "Hi")).ok
    assert clock.monotonic() - began >= 0.02


@dataclass
class Wide:
    """A description that takes many tokens, and then some more, and more again, and yet more of them."""

    field: str


@pytest.mark.parametrize("more", [{"tools": [gx.ToolDefinition("f", "long " * 40)]}, {"output": Wide}])
def test_tools_and_the_output_schema_count_as_tokens(time, more):
    model = gx.rate_limit(time.marble("a", "x|"), tokens_per_minute=50)
    for _ in range(2):
        time.subscribe(model(gx.Request([gx.user("Hi")], **more)))
    time.scheduler.start()
    assert [second for second, _ in time.started] == [0, 60]


def test_a_model_that_raises_frees_its_place():
    inner = scripted("Hi")
    calls = iter([lambda _: 1 / 0, inner])
    model = gx.rate_limit(lambda request: next(calls)(request), concurrency=1)
    with pytest.raises(ZeroDivisionError):
        gx.generate_sync(model, "Hi")
    assert gx.generate_sync(model, "Hi", deadline=5).ok


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "flow", ["rate_limit(inner, concurrency=1)", "metered(inner, gx.Budget())", "cache(inner)", "pool(inner)"]
)
def test_a_forked_child_does_not_wait_for_its_parents_requests(flow):
    source = f"""
import os, time, golato_rx as gx
inner = gx.testing.scripted(gx.testing.hang(), "child")
model = gx.{flow}
held = gx.observe(model, "Hi").subscribe()
while not inner.requests:
    time.sleep(0.01)
if os.fork() == 0:
    print(gx.generate_sync(model, "Hi", deadline=10).final.text, flush=True)
    os._exit(0)
os.wait()
held.dispose()
"""
    assert subprocess.run([sys.executable, "-c", source], capture_output=True, text=True).stdout == "child\n"
