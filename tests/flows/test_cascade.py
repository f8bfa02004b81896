"""A cascade keeps what its small model answers well enough, and pays for the large one otherwise."""

import asyncio
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import golato_rx as gx
from golato_rx.testing import call, hang, reply, scripted
from tests.grammar import assert_run
from tests.marbles import REQUEST

USAGE = gx.Usage(10, 2)
NUMBER = gx.Instruct("How many?", int)


def priced(name, *answers):
    return scripted(*[reply(each, usage=USAGE) for each in answers], name=name, price=gx.Price(input=1_000, output=0))


def answering(name, answer):
    """A model that says `answer(number)` to a prompt that is a number, and gives that number as its response's id."""

    @gx.custom_model(name)
    async def model(request, response):
        response.identify(request.messages[0].text, None)
        response.text(str(answer(int(request.messages[0].text))))
        response.finish()

    return model


def score_of_ten(message):
    return int(message.response_id) % 10


async def ask(model, numbers):
    return [await gx.generate(model, str(each), output=int, max_retries=0) for each in numbers]


@pytest.mark.parametrize(
    ("small", "drawn", "kept"),
    [
        ("-ok|", "3:S(small) 3:o 3:k 3:|", 1),
        ("-no|", "3:D(small) 4:S(large) 4:x 5:y 6:|", 0),
        ("o#", "1:D(small) 2:S(large) 2:x 3:y 4:|", 0),
    ],
)
def test_only_a_kept_answer_is_shown_and_the_large_one_streams(time, small, drawn, kept):
    models = time.marble("small", small), time.marble("large", "-xy|")
    cascade = gx.cascade(*models, accept=lambda result: result.response.text == "ok")
    assert time.draw(cascade(REQUEST)) == drawn
    assert (cascade.report(), time.open) == (gx.CascadeReport(1, kept, None), 0)


@pytest.mark.parametrize("rule", [{"accept": lambda _: True}, {"agreement": 0.5, "score": lambda _: 1 / 0}])
@pytest.mark.parametrize("said", ["many", "", ["3", call("look")], gx.BadRequest("no")])
async def test_what_is_no_answer_goes_to_the_large_model_unjudged(rule, said):
    def look() -> None:
        raise AssertionError("the small model's call ran")

    budget = gx.Budget(dollars=100)
    model = gx.metered(gx.cascade(priced("small", said), priced("large", "7"), **rule), budget)
    *events, result = [
        each async for each in gx.iterate(gx.observe(model, NUMBER, tools=[look]).pipe(gx.with_result()))
    ]
    assert_run(events)
    assert (result.final.text, result.usage_by_model) == ("7", {"small": USAGE, "large": USAGE})
    assert result.cost == budget.cost == Decimal("0.02")


def only_raises(result) -> None:
    if result.response > 5:
        raise ValueError("too many")


async def is_small(result):
    return result.response <= 5


@pytest.mark.parametrize("accept", [only_raises, is_small, lambda result: result.response <= 5 or None])
async def test_accept_gets_the_parsed_result_and_is_judged_as_a_check(accept):
    cascade = gx.cascade(priced("small", "3", "9"), priced("large", "7"), accept=accept)
    assert [(await gx.generate(cascade, NUMBER)).response for _ in "ab"] == [3, 7]


async def test_accept_can_read_the_confidence_or_ask_a_judge_whose_tokens_count():
    small = scripted(reply("3", logprobs=[-0.01]), reply("4", logprobs=[-2]))
    cascade = gx.cascade(small, scripted("7"), accept=lambda result: gx.confidence(result).overall > 0.9)
    assert [(await gx.generate(cascade, NUMBER)).response for _ in "ab"] == [3, 7]

    async def judged(result):
        return (await gx.delegate(priced("judge", "false"), gx.Instruct("Right?", bool), name="judge")).unwrap()

    result = await gx.generate(gx.cascade(priced("small", "3"), priced("large", "7"), accept=judged), NUMBER)
    assert (result.response, result.usage_by_model) == (7, dict.fromkeys(["small", "judge", "large"], USAGE))
    with pytest.raises(KeyError):
        await gx.generate(gx.cascade(priced("small", "3"), priced("large", "7"), accept=lambda _: {}[0]), NUMBER)


async def test_a_cancel_keeps_the_tokens_of_both_and_answers_nothing():
    cascade = gx.cascade(priced("small", "3"), priced("large", hang()), accept=lambda _: False)
    result = await gx.generate(cascade, NUMBER, deadline=0.2)
    assert (result.usage_by_model, cascade.report().requests) == ({"small": USAGE, "large": USAGE}, 0)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("store", ["checkpoint", "cache"])
def test_a_stored_answer_of_the_small_model_is_replayed_only_if_it_is_accepted(tmp_path, store, is_async):
    def job(least):
        async def later(result):
            return result.response >= least

        small, large = priced("small", "3"), priced("large", "1")
        model = gx.cascade(small, large, accept=later if is_async else lambda result: result.response >= least)
        keywords = {"checkpoint": tmp_path / "kept", "key": "n"} if store == "checkpoint" else {}
        model = model if keywords else gx.cache(model, tmp_path / "kept")
        [row] = gx.extract(model, gx.Instruct("{{n}}", int), [{"n": 1}], **keywords)
        return row.result.response, len(small.requests), len(large.requests)

    assert [job(2), job(3), job(4), job(5)] == [(3, 1, 0), (3, 0, 0), (1, 1, 1), (1, 0, 0)]


def test_a_checkpoint_replays_no_tool_run_of_the_small_model_and_no_other_promise(tmp_path):
    def look() -> str:
        return "seen"

    def sent(make):
        small, large = priced("small", call("look"), "3"), priced("large", call("look"), "3")
        job = gx.extract(
            make(small, large), gx.Instruct("{{n}}", int), [{"n": 1}], tools=[look], key="n", checkpoint=tmp_path / "c"
        )
        assert [row.result.response for row in job] == [3]
        return bool(small.requests or large.requests)

    assert sent(lambda small, _: small)
    assert [sent(lambda *both: gx.cascade(*both, accept=bool)) for _ in "ab"] == [True, False]
    assert [sent(lambda *both, at=at: gx.cascade(*both, agreement=at)) for at in (0.9, 0.9, 0.99)] == [
        True,
        False,
        True,
    ]


async def test_by_default_only_the_small_model_is_asked_for_logprobs_and_the_surest_are_kept():
    logprobs = [-3 if at % 5 == 0 else -0.1 for at in range(400)]
    small = scripted(*[reply("1" if each < -1 else "2", logprobs=[each]) for each in logprobs])
    large = scripted(*["2"] * 400)
    cascade = gx.cascade(small, large, agreement=0.8, seed=1)
    results = await ask(cascade, range(400))
    assert {each.options.logprobs for each in small.requests} == {True}
    assert {each.options.logprobs for each in large.requests} == {None}
    report = cascade.report()
    assert (report.requests, report.kept) == (400, 400 - len(large.requests))
    assert report.kept > 400 / 4
    assert 0.8 <= report.agreement <= 1 == sum(each.response == 2 for each in results) / 400


async def test_a_vote_as_the_small_model_is_scored_by_its_share():
    members = [scripted(*["1"] * 150) for _ in range(2)]
    cascade = gx.cascade(gx.vote(*members), scripted(*["1"] * 150), agreement=0.7, seed=1)
    await ask(cascade, range(150))
    assert cascade.report().kept > 30
    assert not members[0].requests[0].options.logprobs


@pytest.mark.parametrize("score", [None, lambda _: None, lambda _: math.nan])
async def test_an_answer_with_no_score_goes_to_the_large_model(score):
    cascade = gx.cascade(answering("small", abs), answering("large", abs), agreement=0.5, score=score, seed=1)
    await ask(cascade, range(80))
    assert cascade.report() == gx.CascadeReport(80, 0, 1)


async def test_the_promise_holds_when_the_large_model_fails_on_every_wrong_answer():
    def fails_later(number):
        if number >= 300:
            raise gx.BadRequest("no")
        return number

    cascade = gx.cascade(
        answering("small", abs), answering("large", fails_later), agreement=0.8, score=score_of_ten, seed=2
    )
    results = await ask(cascade, range(700))
    unchecked = sum(each.ok for each in results[300:])
    assert 0 < unchecked <= 0.2 * (300 + unchecked)
    assert all(each.ok or isinstance(each.error, gx.BadRequest) for each in results)
    assert 0.8 <= cascade.report().agreement <= 300 / (300 + unchecked)


async def test_checks_that_are_pending_or_cancelled_count_as_disagreements():
    @gx.custom_model("large")
    async def large(request, response):
        if int(request.messages[0].text) >= 200:
            await asyncio.Event().wait()
        response.text("0")
        response.finish()

    cascade = gx.cascade(answering("small", lambda _: 0), large, agreement=0.8, score=score_of_ten, seed=3)
    await ask(cascade, range(200))
    for first in (200, 400):
        await asyncio.gather(*[gx.generate(cascade, str(first + at), output=int, deadline=0.5) for at in range(200)])
    assert cascade.report().requests <= 200 / 0.8


async def test_steps_that_call_tools_buy_no_room_for_wrong_answers():
    def look() -> None:
        pass

    cascade = gx.cascade(
        scripted(*[call("look")] * 99, *["1"] * 9),
        scripted(*[call("look")] * 99, *["2"] * 9),
        agreement=0.8,
        score=lambda _: 1,
    )
    await gx.generate(cascade, NUMBER, tools=[look], max_steps=None)
    assert [each.response for each in await ask(cascade, range(8))] == [2] * 8
    assert cascade.report() == gx.CascadeReport(108, 0, 1)


async def test_a_seed_repeats_the_choices():
    async def answerers(seed):
        cascade = gx.cascade(
            answering("small", abs), answering("large", abs), agreement=0.6, score=score_of_ten, seed=seed
        )
        return [each.final.model for each in await ask(cascade, range(100))]

    assert await answerers(1) == await answerers(1) != await answerers(2)


def test_threads_with_their_own_loops_share_one_cascade():
    cascade = gx.cascade(answering("small", abs), answering("large", abs), agreement=0.7, score=score_of_ten)
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda _: asyncio.run(ask(cascade, range(60))), range(4)))
    kept = sum(each.final.model == "small" for results in runs for each in results)
    assert (cascade.report().requests, cascade.report().kept) == (240, kept)


def test_a_copy_for_another_process_starts_afresh():
    for rule in ({"accept": bool}, {"agreement": 0.9}):
        cascade = gx.cascade(scripted("1", "1"), scripted("1", "1"), **rule)
        gx.generate_sync(cascade, NUMBER)
        copy = pickle.loads(pickle.dumps(cascade))
        assert (copy.report().requests, gx.generate_sync(copy, NUMBER).response) == (0, 1)


@pytest.mark.parametrize(
    "keywords",
    [
        *[{}, {"accept": bool, "agreement": 0.9}, {"accept": 3}, {"accept": bool, "score": len}],
        *[{"agreement": each} for each in (0.0, 1.0, 95, True, math.nan, "0.9")],
        *[{"agreement": 0.9, name: wrong} for name, wrong in (("risk", 0), ("seed", 0.5), ("score", is_small))],
    ],
)
def test_wrong_arguments_are_refused(keywords):
    with pytest.raises(gx.OptionsError):
        gx.cascade(scripted(), scripted(), **keywords)


async def test_what_could_never_work_is_refused():
    small = scripted("1")
    with pytest.raises(gx.OptionsError, match="output type"):
        await gx.generate(gx.cascade(small, scripted(), agreement=0.9), "Hi")
    assert not small.requests
    with pytest.raises(gx.OptionsError, match="a number or None"):
        await gx.generate(gx.cascade(small, scripted(), agreement=0.9, score=lambda _: "high"), NUMBER)
    with pytest.raises(gx.OptionsError, match="guardrail"):
        gx.cascade(gx.guardrail(small, bool), scripted(), accept=bool)
    claude = gx.model("anthropic:claude-haiku-4-5", api_key="test")
    with pytest.raises(gx.OptionsError, match="no logprobs"):
        gx.cascade(gx.retry(claude), scripted(), agreement=0.9)
    gx.cascade(gx.vote(claude, claude), claude, agreement=0.9)


@pytest.mark.parametrize("around", [gx.patient, lambda large: large], ids=["patient", "plain"])
def test_a_job_waits_out_an_outage_of_the_large_model(around):
    large = scripted("7", *[gx.ServerError("down", retry_after=0)] * 4, *["7"] * 9)
    cascade = gx.cascade(answering("small", abs), around(large), accept=lambda result: result.response % 2)
    job = gx.extract(cascade, gx.Instruct("{{n}}", int), [{"n": n} for n in range(6)], concurrency=2, ordered=True)
    assert [row.result.unwrap() for row in job] == [7, 1, 7, 3, 7, 5]
