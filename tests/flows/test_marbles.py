import itertools
import pickle

import pytest
import reactivex as rx

import golato_rx as gx
from tests.marbles import REQUEST

USAGE = gx.Usage(10, 5)


def retry_after(seconds):
    return gx.RateLimited("slow down", retry_after=seconds)


def test_retry_holds_back_the_start_of_an_attempt_that_fails(time):
    model = gx.retry(time.marble("a", "S#", "Sx|"), backoff=0)
    assert time.draw(model(REQUEST)) == "1:D(a) 2:S(a) 2:x 3:|"


def test_retry_backs_off_with_jitter_then_gives_up(time):
    drawn = time.draw(gx.retry(time.marble("a", "#"), max_retries=3, backoff=4)(REQUEST))
    starts = [second for second, _ in time.started]
    waits = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert [0.75 * full - 0.01 <= wait <= full + 0.01 for wait, full in zip(waits, [4, 8, 16], strict=True)] == [
        True
    ] * 3
    assert drawn.count("D(a)") == 3
    assert drawn.endswith("#ServerError")
    assert isinstance(time.ending, gx.ServerError)


@pytest.mark.parametrize(
    ("error", "drawn"),
    [
        (retry_after(30), "0:D(a) 30:S(a) 30:x 31:|"),
        (retry_after(120), "0:D(a) 120:S(a) 120:x 121:|"),
        (retry_after(3600), "0:#RateLimited"),
        (gx.QuotaExceeded("spent"), "0:#QuotaExceeded"),
        (gx.AuthenticationFailed("who?"), "0:#AuthenticationFailed"),
        (gx.ContextOverflow("long"), "0:#ContextOverflow"),
    ],
)
def test_retry_follows_the_error(time, error, drawn):
    assert time.draw(gx.retry(time.marble("a", "#", "x|", error=error))(REQUEST)) == drawn


@pytest.mark.parametrize(
    ("midstream", "drawn"), [(False, "0:S(a) 0:x 1:#ServerError"), (True, "0:S(a) 0:x 1:D(a,shown) 1:S(a) 1:y 2:|")]
)
def test_a_failure_after_content_stands_unless_midstream(time, midstream, drawn):
    assert time.draw(gx.retry(time.marble("a", "x#", "y|"), backoff=0, midstream=midstream)(REQUEST)) == drawn


def test_entry_points_do_not_retry_what_a_retry_gave_up_on(time):
    time.run(gx.observe(gx.retry(time.marble("a", "#"), max_retries=1), "Hi"))
    assert len(time.started) == 2


def test_entry_points_retry_around_a_fallback_and_not_before_it(time):
    time.run(gx.observe(gx.fallback(time.marble("a", "#"), time.marble("b", "#")), "Hi"))
    assert [name for _, name in time.started] == list("ababab")
    assert time.started[1] == (0, "b")


def test_fallback_moves_on_at_once_for_any_model_error(time):
    model = gx.fallback(time.marble("a", "-#", error=gx.BadRequest("no")), time.marble("b", "Sx|"))
    assert time.draw(model(REQUEST)) == "1:D(a) 2:S(b) 2:x 3:|"


def test_fallback_midstream(time):
    model = gx.fallback(time.marble("a", "x#"), time.marble("b", "-y|"), midstream=True)
    assert time.draw(model(REQUEST)) == "0:S(a) 0:x 1:D(a,shown) 2:S(b) 2:y 3:|"


def test_fallback_does_not_hide_a_bug(time):
    def broken(request):
        raise KeyError("bug")

    assert time.draw(gx.fallback(time.marble("a", "#"), broken, time.marble("c", "|"))(REQUEST)) == "0:D(a)"
    assert isinstance(time.ending, KeyError)


@pytest.mark.parametrize("flow", [gx.fallback, gx.race])
def test_when_all_fail_a_retryable_error_is_preferred(time, flow):
    model = flow(time.marble("a", "#"), time.marble("b", "S#", error=gx.BadRequest("no")))
    seen = time.run(model(REQUEST))
    failed = seen[-1][1]
    assert isinstance(failed.error, gx.ServerError)
    assert failed.message.error == str(failed.error)
    assert time.ending is failed.error


def test_race_is_won_by_content_and_not_by_a_start_or_a_failure(time):
    model = gx.race(time.marble("a", "S----x|"), time.marble("b", "#"), time.marble("c", "--y|"))
    assert time.draw(model(REQUEST)) == "0:D(b) 2:D(a) 2:S(c) 2:y 3:|"
    assert time.open == 0


def test_a_races_losers_carry_aborted_and_their_usage(time):
    model = gx.race(time.marble("a", "S----x|", usage=USAGE), time.marble("b", "-y|", usage=gx.Usage(1, 1)))
    seen = [event for _, event in time.run(gx.observe(model, "Hi").pipe(gx.with_result()))]
    [discarded] = [event for event in seen if isinstance(event, gx.AttemptDiscarded)]
    assert isinstance(discarded.error, gx.Aborted)
    assert seen[-1].usage_by_model == {"a": USAGE, "b": gx.Usage(1, 1)}
    assert seen[-1].usage == gx.Usage(11, 6)


@pytest.mark.parametrize(
    ("first", "drawn", "started"),
    [
        ("-x-----|", "1:S(a) 1:x 7:|", [(0, "a")]),
        ("S---------x|", "4:D(a) 4:S(b) 4:y 5:|", [(0, "a"), (3, "b")]),
        ("-#", "1:D(a) 2:S(b) 2:y 3:|", [(0, "a"), (1, "b")]),
    ],
)
def test_hedging(time, first, drawn, started):
    assert time.draw(gx.race(time.marble("a", first), time.marble("b", "-y|"), after=3)(REQUEST)) == drawn
    assert time.started == started


def test_each_attempt_of_a_nested_loser_is_one_discard(time):
    waiting = gx.retry(time.marble("c", "#", error=retry_after(60)))
    model = gx.race(gx.race(time.marble("a", "S"), time.marble("b", "-")), waiting, time.marble("d", "--x|"))
    assert time.draw(model(REQUEST)) == "0:D(c) 2:D(a) 2:D(b) 2:S(d) 2:x 3:|"


@pytest.mark.parametrize(
    ("limits", "diagram", "drawn"),
    [
        ({"first_token": 2.5}, "S----x|", "0:S(a) 2.5:#TimedOut"),
        ({"first_token": 2.5}, "--x------|", "2:S(a) 2:x 9:|"),
        ({"idle": 2.5}, "x-y-z----|", "0:S(a) 0:x 2:y 4:z 6.5:#TimedOut"),
        ({"idle": 2.5}, "----x|", "2.5:#TimedOut"),
        ({"first_token": 9, "idle": 1.5}, "----x--y|", "4:S(a) 4:x 5.5:#TimedOut"),
        ({"total": 2.5}, "xyzw|", "0:S(a) 0:x 1:y 2:z 2.5:#TimedOut"),
    ],
)
def test_timeout(time, limits, diagram, drawn):
    assert time.draw(gx.timeout(time.marble("a", diagram), **limits)(REQUEST)) == drawn
    assert time.open == 0


def test_a_timeout_keeps_the_partial_message_and_its_usage(time):
    [(_, result)] = time.run(gx.timeout(time.marble("a", "xy", usage=USAGE), idle=5)(REQUEST).pipe(gx.accumulate()))
    assert (result.final.text, result.usage, result.final.error) == ("xy", USAGE, str(result.error))


def long_enough(message):
    if not message.text:
        raise ValueError("it is empty")
    return len(message.text) > 1


@pytest.mark.parametrize(
    ("small", "drawn"),
    [
        ("xy|", "2:S(small) 2:x 2:y 2:|"),
        ("x|", "1:D(small) 1:S(large) 1:z 2:|"),
        ("|", "0:D(small) 0:S(large) 0:z 1:|"),
    ],
)
def test_a_fallback_of_validate_shows_only_what_passed(time, small, drawn):
    model = gx.fallback(gx.validate(time.marble("small", small), long_enough), time.marble("large", "z|"))
    assert time.draw(model(REQUEST)) == drawn


def test_a_refused_response_is_not_retried_and_its_usage_counts(time):
    model = gx.validate(time.marble("a", "|", usage=USAGE), long_enough)
    [(_, result)] = time.run(gx.observe(model, "Hi").pipe(gx.accumulate()))
    assert isinstance(result.error, gx.ValidationFailed)
    assert "it is empty" in str(result.error)
    assert (len(time.started), result.usage) == (1, USAGE)


def starts_of(time, model, arrivals, request=REQUEST):
    subscriptions = [time.subscribe(model(request), at)[1] for at in arrivals]
    return subscriptions, lambda: time.scheduler.start() or [second for second, _ in time.started]


@pytest.mark.parametrize(
    ("limits", "usage", "starts"),
    [
        ({"requests_per_minute": 2}, None, [0, 1, 60, 61, 120]),
        ({"requests_per_minute": 0.5}, None, [0, 120, 240, 360, 480]),
        ({"concurrency": 2}, None, [0, 1, 5, 6, 10]),
        ({"tokens_per_minute": 1000, "concurrency": 1}, gx.Usage(400, 100), [0, 5, 60, 65, 120]),
        ({"tokens_per_minute": 1}, None, [0, 60, 120, 180, 240]),
    ],
)
def test_rate_limit(time, limits, usage, starts):
    _, play = starts_of(time, gx.rate_limit(time.marble("a", "x----|", usage=usage), **limits), range(5))
    assert play() == starts


def test_rate_limit_gives_back_tokens_that_were_estimated_but_not_used(time):
    request = gx.Request([gx.user("Hi")], options=gx.Options(max_output_tokens=900))
    model = gx.rate_limit(time.marble("a", "x-|", usage=USAGE), tokens_per_minute=1000)
    assert starts_of(time, model, [0, 0, 0], request)[1]() == [0, 2, 4]


@pytest.mark.parametrize(("cancelled", "starts"), [(0, [0, 3, 13]), (1, [0, 10])])
def test_rate_limit_frees_the_place_of_a_cancelled_request(time, cancelled, starts):
    subscriptions, play = starts_of(time, gx.rate_limit(time.marble("a", "x---------|"), concurrency=1), [0, 1, 2])
    time.scheduler.schedule_relative(3.0, lambda *_: subscriptions[cancelled].dispose())
    assert play() == starts


MODEL = gx.chat("m", base_url="http://127.0.0.1:1")


@pytest.mark.parametrize(
    "build",
    [
        gx.fallback,
        gx.race,
        lambda: gx.fallback([MODEL, MODEL]),
        lambda: gx.race(MODEL, after=-1),
        lambda: gx.retry(MODEL, max_retries=-1),
        lambda: gx.retry(MODEL, backoff=float("nan")),
        lambda: gx.retry("openai:gpt"),
        lambda: gx.timeout(MODEL),
        lambda: gx.timeout(MODEL, idle=-1),
        lambda: gx.rate_limit(None),
        lambda: gx.rate_limit(MODEL, requests_per_minute=0),
        lambda: gx.rate_limit(MODEL, concurrency=1.5),
        lambda: gx.validate(MODEL, None),
    ],
)
def test_wrong_arguments_are_refused_when_the_flow_is_built(build):
    with pytest.raises(gx.OptionsError):
        build()


def test_flows_can_be_pickled():
    model = gx.retry(gx.race(gx.timeout(MODEL, idle=1), gx.rate_limit(gx.validate(MODEL, bool), concurrency=1)))
    assert callable(pickle.loads(pickle.dumps(model)))


def test_a_response_that_has_ended_is_not_timed_out(time):
    def lingering(request):
        return rx.concat(time.marble("a", "x|")(request), rx.timer(9.0).ignore_elements())

    assert time.draw(gx.timeout(lingering, total=5)(REQUEST)) == "0:S(a) 0:x 1:|"


def test_a_wide_race_needs_no_recursion(time):
    assert time.draw(gx.race(*[time.marble("a", "-")] * 500, time.marble("b", "x|"))(REQUEST)).endswith("0:x 1:|")
