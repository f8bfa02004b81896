"""`patient` outside a job. The tests of jobs, in extraction/test_patience.py, cover its rules more widely."""

import asyncio
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import reactivex as rx

import golato_rx as gx
from golato_rx.testing import pause, scripted
from tests.grammar import assert_response
from tests.marbles import REQUEST


class Provider:
    """Answers a second after it is asked, unless `is_failing(text, now)`."""

    def __init__(self, time, is_failing):
        self.time, self.is_failing, self.asked = time, is_failing, []
        self._up = time.marble("up", "x|", usage=gx.Usage(3, 1))
        self._down = time.marble("down", "#")

    def __call__(self, request):
        self.asked.append((self.time.now, text := request.messages[0].text))
        return (self._down if self.is_failing(text, self.time.now) else self._up)(request)

    def count(self, text):
        return sum(each == text for _, each in self.asked)


def play(time, model, *arrivals):
    """The events of a run for each `(second, prompt)`."""
    seen = [time.subscribe(gx.observe(model, text), at)[0] for at, text in arrivals]
    time.scheduler.advance_by(1e4)
    assert time.open == 0
    return seen


def is_answered(seen):
    return isinstance(seen[-1][1], gx.StepComplete)


def test_a_consumer_sees_one_response_and_a_discard_for_each_failure(time):
    model = gx.patient(time.marble("m", "S#", "Sab|", error=gx.ServerError("down", retry_after=2)))
    assert time.draw(model(REQUEST)) == "1:D(m) 4:S(m) 4:a 5:b 6:|"


@pytest.mark.parametrize(
    ("midstream", "drawn"), [(False, "0:S(m) 0:a 1:#ServerError"), (True, "0:S(m) 0:a 1:D(m,shown) 3:S(m) 3:b 4:|")]
)
def test_once_content_was_shown_a_failure_stands_unless_midstream(time, midstream, drawn):
    model = time.marble("m", "a#", "b|", error=gx.ServerError("cut", retry_after=2))
    assert time.draw(gx.patient(model, midstream=midstream)(REQUEST)) == drawn


def test_runs_wait_out_an_outage_and_only_a_few_go_on_trying(time):
    provider = Provider(time, lambda text, now: 5 <= now < 305)
    seen = play(time, gx.patient(provider), (0, "first"), *[(5 + n, f"run {n}") for n in range(300)])
    assert all(map(is_answered, seen)) and max(each[-1][0] for each in seen) < 320
    assert sum(20 < second < 305 for second, _ in provider.asked) < 200


def test_they_fail_when_the_patience_has_passed_and_the_runs_retry_leaves_them_alone(time):
    provider = Provider(time, lambda text, now: now > 1)
    _, *seen = play(time, gx.patient(provider, 60), (0, "first"), (5, "a"), (30, "b"))
    assert [(each[-1][0], type(each[-1][1].error)) for each in seen] == [(65, gx.ServerError)] * 2
    assert provider.asked[-1][0] <= 65


def test_a_request_long_after_the_last_failure_has_the_whole_patience_again(time):
    provider = Provider(time, lambda text, now: 1 < now < 240)
    seen = play(time, gx.patient(provider, 60), (0, "first"), (5, "a"), (200, "b"))
    assert list(map(is_answered, seen)) == [True, False, True]


def test_a_provider_that_never_answered_gets_two_retries(time):
    provider = Provider(time, lambda text, now: True)
    [seen] = play(time, gx.patient(provider), (0, "a"))
    assert (provider.count("a"), is_answered(seen)) == (3, False)


@pytest.mark.parametrize("gap", [0.1, 0.7, 2, 3, 9])
@pytest.mark.parametrize("bad", [1, 2, 6])
def test_a_request_that_fails_while_others_succeed_fails_by_itself(time, gap, bad):
    provider = Provider(time, lambda text, now: text == "bad")
    good = [(n * gap, "good") for n in range(int(60 / gap))]
    seen = play(time, gx.patient(provider), *[(4, "bad")] * bad, *good)
    assert [is_answered(each) for each in seen] == [False] * bad + [True] * len(good)
    assert max(each[-1][0] for each in seen[:bad]) < 50


@pytest.mark.parametrize("error_latency", [0, 1, 10])
@pytest.mark.parametrize("tries", [3, 5])
@pytest.mark.parametrize("gap", [0.01, 0.2, 0.9, 1.1])
def test_a_lone_request_is_answered_if_the_outage_ends_just_after_one_of_its_tries(time, error_latency, tries, gap):
    sent, others = [], []

    def provider(request):
        text = request.messages[0].text
        if time.now < 5 or len(sent) == tries:
            return scripted([pause(0.1), "fine"])(request)
        if text == "lone":
            sent.append(time.now)
            if len(sent) == tries:  # The outage ends here, and another request comes `gap` seconds later.
                time.scheduler.schedule_relative(gap, lambda *_: ask_another())
        return scripted([pause(error_latency), gx.ServerError("down")])(request)

    def ask_another():
        gx.observe(model, "other").pipe(gx.deltas()).subscribe(others.append, scheduler=time.scheduler)

    model = gx.patient(provider)
    seen = play(time, model, (0, "first"), (5, "lone"))
    assert (list(map(is_answered, seen)), others) == ([True, True], ["fine"])


def test_the_waiting_run_pays_for_a_control_and_never_sees_it(time):
    provider = Provider(time, lambda text, now: text == "bad")
    _, seen = play(time, gx.patient(provider), (0, "good"), (5, "bad"))
    events = [event for _, event in seen]
    assert provider.count("good") == 2 and seen[-1][0] < 15
    assert not any(isinstance(each, gx.TextDelta | gx.StepComplete) for each in events)
    result = rx.from_(events).pipe(gx.accumulate()).run()
    assert (type(result.error), result.usage) == (gx.ServerError, gx.Usage(3, 1))


def test_a_failure_after_a_wait_keeps_the_grammar(time):
    model = gx.patient(Provider(time, lambda text, now: now > 1), 20)
    seen = [time.subscribe(model(REQUEST), at)[0] for at in (0, 5)]
    time.scheduler.advance_by(100)
    for each in seen:
        assert_response([event for _, event in each])


def test_a_run_that_is_disposed_while_it_waits_sends_nothing_more(time):
    provider = Provider(time, lambda text, now: now > 1)
    model = gx.patient(provider)
    time.subscribe(model(REQUEST))
    _, subscription = time.subscribe(model(REQUEST), 5)
    time.scheduler.advance_by(30)
    subscription.dispose()
    time.scheduler.advance_by(1000)
    assert provider.asked[-1][0] <= 30


def test_threads_with_loops_of_their_own_share_one_outage():
    failures, is_up = threading.Semaphore(0), threading.Event()

    @gx.custom_model("shared")
    async def provider(request, reply):
        if request.messages[0].text != "first" and not is_up.is_set():
            failures.release()
            raise gx.ServerError("down", retry_after=0.01)
        reply.text("fine")
        reply.finish()

    model = gx.patient(provider)
    assert gx.generate_sync(model, "first").ok
    with ThreadPoolExecutor(4) as threads:
        results = [threads.submit(lambda: asyncio.run(gx.generate(model, "later"))) for _ in range(4)]
        for _ in range(14):  # More than their retries allow.
            assert failures.acquire(timeout=60)
        is_up.set()
        assert [each.result().unwrap().text for each in results] == ["fine"] * 4


def test_a_cache_passes_a_fresh_request_on_and_keeps_its_own_answer():
    model = gx.cache(scripted("kept", "new"))
    requests = [REQUEST, gx.Request(REQUEST.messages, fresh=True), REQUEST]
    assert [model(each).pipe(gx.accumulate()).run().unwrap().text for each in requests] == ["kept", "new", "kept"]


def test_it_can_be_pickled_and_refuses_wrong_arguments():
    model = gx.chat("m", base_url="http://127.0.0.1:1")
    assert pickle.loads(pickle.dumps(gx.patient(model))).name == "m"
    for arguments in (("m",), (model, -1), (model, "long")):
        with pytest.raises(gx.OptionsError):
            gx.patient(*arguments)


def escalating(kind, time, large):
    """A flow whose small model is always up, and whose answer will not do for a prompt that begins with "hard"."""
    good, bad = time.marble("small", "y|"), time.marble("small", "n|")

    def small(request):
        return (bad if request.messages[0].text.startswith("hard") else good)(request)

    if kind == "cascade":
        return gx.cascade(small, large, accept=lambda result: result.response.text == "y")
    checked = gx.validate(small, lambda message: message.text == "y")
    return gx.vote(checked, large) if kind == "vote" else gx.fallback(checked, large)


KINDS = pytest.mark.parametrize("kind", ["cascade", "vote", "fallback"])
MIXED = [(n, f"{'hard' if n % 5 == 0 else 'easy'} {n}") for n in range(150)]


@KINDS
@pytest.mark.parametrize("begins", [4, 20])
def test_an_outage_of_the_large_model_alone_is_waited_out_while_the_small_one_answers(time, kind, begins):
    large = Provider(time, lambda text, now: begins <= now < 120)
    seen = play(time, gx.patient(escalating(kind, time, large)), *MIXED)
    assert all(map(is_answered, seen))
    assert all(each[-1][0] <= at + 2 for each, (at, text) in zip(seen, MIXED, strict=True) if "easy" in text)


@KINDS
@pytest.mark.parametrize("bad", ["hard 50", "hard 145"])
def test_a_request_that_the_large_model_always_fails_does_not_wait_for_the_whole_patience(time, kind, bad):
    large = Provider(time, lambda text, now: text == bad)
    seen = play(time, gx.patient(escalating(kind, time, large)), *MIXED)
    [(second, last)] = [each[-1] for each in seen if not is_answered(each)]
    assert isinstance(last.error, gx.ServerError) and second < int(bad[5:]) + 40


def test_those_that_need_the_large_model_fail_when_the_patience_has_passed(time):
    large = Provider(time, lambda text, now: now >= 20)
    seen = play(time, gx.patient(escalating("cascade", time, large), 60), *MIXED)
    assert [is_answered(each) for each in seen] == [at < 20 or "easy" in text for at, text in MIXED]
    assert 80 <= seen[20][-1][0] < 90


@KINDS
def test_a_large_model_that_never_answered_gets_two_retries(time, kind):
    large = Provider(time, lambda text, now: True)
    seen = play(time, gx.patient(escalating(kind, time, large)), *MIXED)
    assert [is_answered(each) for each in seen] == ["easy" in text for _, text in MIXED]
    assert {large.count(text) for _, text in MIXED if "hard" in text} == {3}
