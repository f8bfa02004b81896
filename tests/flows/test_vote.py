"""A vote asks all its members, shows one answer, and counts every member's tokens once."""

import asyncio
import json
import pickle
from decimal import Decimal

import pydantic
import pytest
import reactivex as rx
from reactivex import operators
from reactivex.scheduler import NewThreadScheduler

import golato_rx as gx
from golato_rx.testing import call, hang, pause, reply, scripted
from tests.grammar import assert_response, assert_run
from tests.marbles import REQUEST

USAGE, PRICE = gx.Usage(10, 2), gx.Price(input=1_000, output=0)
NUMBER = gx.Instruct("How many?", int)


class Mood(pydantic.BaseModel):
    mood: str
    tags: list[str] = []


def saying(*answers, times=1):
    """One priced member for each answer, named m0, m1 and so on."""
    return [
        scripted(*[reply(each, usage=USAGE)] * times, name=f"m{at}", price=PRICE) for at, each in enumerate(answers)
    ]


async def run(model, prompt="Hi", **params):
    *events, result = [each async for each in gx.iterate(gx.observe(model, prompt, **params).pipe(gx.with_result()))]
    assert_run(events)
    return events, result


@pytest.mark.parametrize(
    ("diagrams", "drawn"),
    [
        (("x|", "---y|", "-y|"), "4:D(a) 4:D(b) 4:S(c) 4:y 4:|"),
        (("--x|", "-y|", "#"), "3:D(c) 3:D(a) 3:S(b) 3:y 3:|"),
        (("--#", "x#", "---#"), "3:D(a) 3:D(c) 3:S(b) 3:x 3:#ServerError"),
    ],
)
def test_all_are_asked_at_once_and_the_earliest_winner_stands(time, diagrams, drawn):
    members = [time.marble(name, each) for name, each in zip("abc", diagrams, strict=True)]
    assert time.draw(gx.vote(*members)(REQUEST)) == drawn
    assert ([second for second, _ in time.started], time.open) == ([0, 0, 0], 0)


async def test_answers_are_compared_as_their_type_and_the_confidence_is_a_share_of_all_members():
    members = saying(
        '{"mood": "bad"}', '{"mood": "good"}', '```json\n{"tags": [], "mood":"good"}\n```', "No.", gx.BadRequest("no")
    )
    result = await gx.generate(gx.vote(*members), "Hi", output=Mood)
    assert (result.response, result.final.model) == (Mood(mood="good"), "m1")
    assert gx.confidence(result) == gx.Confidence(0.4, {"mood": 0.4})
    assert gx.confidence(gx.load_messages(gx.dump_messages(result.history))[-1]).overall == 0.4
    assert (result.usage, result.cost, len(result.usage_by_model)) == (gx.Usage(50, 10), Decimal("0.05"), 5)


async def test_a_key_decides_what_is_the_same():
    result = await gx.generate(gx.vote(*saying("3", "11", "12"), key=lambda number: number > 9), NUMBER)
    assert result.response == 11
    by_text = gx.vote(*saying("no", "Yes", "YES"), key=lambda message: message.text.lower())
    assert (await gx.generate(by_text, "Hi")).response.text == "Yes"


async def test_an_answer_is_read_with_the_sources_of_its_instruct():
    instruct = gx.Instruct("Quote {{text}}", list[gx.Quote]).fill(text="the red fox")
    result = await gx.generate(gx.vote(*saying('["wolf"]', '["wolf"]', '["red fox"]')), instruct)
    assert (result.response[0].start, gx.confidence(result).overall) == (4, 1 / 3)


async def test_calls_have_no_vote_but_stand_if_nobody_answers_and_then_run_once():
    paid = []

    def pay() -> None:
        paid.append(True)

    _, result = await run(gx.vote(*saying(call("pay"), call("pay"), "Done.")), tools=[pay])
    assert (result.response.text, paid) == ("Done.", [])
    members = [scripted(first, "Paid.") for first in (gx.BadRequest("no"), call("pay"), call("pay"))]
    _, result = await run(gx.vote(*members), tools=[pay])
    assert (result.response.text, paid, gx.confidence(result).overall) == ("Paid.", [True], 1)


async def test_with_no_votes_a_retryable_failure_is_preferred_and_a_cut_answer_has_none():
    _, result = await run(gx.vote(*saying(gx.BadRequest("no"), gx.ServerError("down"))), max_retries=0)
    assert (type(result.error), result.usage) == (gx.ServerError, gx.Usage(20, 4))
    cut = [scripted(reply("It is", stop_reason="length")) for _ in range(2)]
    assert (await gx.generate(gx.vote(*cut, scripted("Whole.")), "Hi")).response.text == "Whole."


async def test_each_member_is_one_attempt_with_its_own_error():
    retried = gx.retry(scripted(["4", gx.ServerError("cut")], "7", name="r"), backoff=0, midstream=True)
    events, result = await run(gx.vote(*saying("7", "many", gx.BadRequest("no")), retried), NUMBER)
    summaries = await rx.from_iterable(events).pipe(gx.attempts(), operators.to_list())
    assert sorted((each.model, type(each.error).__name__) for each in summaries) == [
        *[("m0", "NoneType"), ("m1", "ParseError"), ("m2", "BadRequest")],
        *[("r", "Aborted"), ("r", "ServerError")],
    ]
    assert not any(each.shown for each in events if isinstance(each, gx.AttemptDiscarded))
    assert result.final.vote_share == 0.5


async def test_a_cancel_keeps_the_tokens_of_members_that_ended_or_not():
    def by_hand(request):
        message = gx.AssistantMessage((gx.Text("x"),), model="hand")
        return rx.of(gx.StepStart(message.id, "hand"), gx.StepComplete(message, USAGE))

    budget = gx.Budget()
    model = gx.metered(gx.vote(by_hand, *saying("x", ["x", hang()])), budget)
    result = await gx.generate(model, "Hi", deadline=0.2)
    assert result.usage_by_model == dict.fromkeys(["hand", "m0", "m1"], USAGE)
    assert (budget.usage, result.history) == (gx.Usage(30, 6), result.history[:1])


async def test_a_budget_around_it_or_in_each_member_is_charged_the_runs_cost():
    outer, inner = gx.Budget(dollars=100), gx.Budget(dollars=100)
    model = gx.metered(gx.vote(*[gx.metered(each, inner) for each in saying("a", "b", "b")]), outer)
    assert (await gx.generate(model, "Hi")).cost == outer.cost == inner.cost == Decimal("0.03")


async def test_members_may_answer_on_other_threads_and_have_inner_runs():
    [threaded, helper, last] = saying("1", "a note", "1")

    async def with_help(request):
        await gx.delegate(helper, "Help", name="helper")
        return last(request)

    model = gx.vote(lambda request: threaded(request).pipe(operators.observe_on(NewThreadScheduler())), with_help)
    events, result = await run(model, NUMBER)
    assert (result.final.vote_share, result.usage) == (1, gx.Usage(30, 6))
    assert [each.event.ok for each in events if isinstance(each, gx.Nested) and isinstance(each.event, gx.Ok)] == [True]


async def test_a_bug_or_a_refused_prompt_ends_the_request_and_the_other_members():
    with pytest.raises(KeyError):
        await gx.generate(gx.vote(*saying(hang(), KeyError("bug"))), "Hi")
    with pytest.raises(ZeroDivisionError):
        await gx.generate(gx.vote(*saying("1"), key=lambda number: number / 0), NUMBER)
    refusing, events = gx.guardrail(scripted("no"), lambda _: False), []
    with pytest.raises(gx.ValidationFailed):
        await gx.vote(*saying(hang(), "x"), lambda request: refusing(request))(REQUEST).do_action(events.append)
    assert_response(events)


async def test_the_share_comes_back_from_a_cache_and_a_recording(tmp_path):
    for keep in (gx.cache, lambda model: gx.testing.recorded(model, tmp_path / "recording.json")):
        model = keep(gx.vote(*saying([pause(0.01), "1"], "2", "2", "3")))
        results = [*await asyncio.gather(*[gx.generate(model, NUMBER) for _ in "ab"]), await gx.generate(model, NUMBER)]
        assert [(each.response, gx.confidence(each).overall) for each in results] == [(2, 0.5)] * 3


def test_a_checkpoint_replays_a_vote_only_for_the_same_members(tmp_path):
    def sent(make, *answers):
        members = saying(*answers)
        source, target = tmp_path / "in.jsonl", tmp_path / f"out{len(list(tmp_path.iterdir()))}.jsonl"
        source.write_text('{"n": 1}\n')
        gx.enrich_file(
            make(*members), gx.Instruct("{{n}}", int), source, target, checkpoint=tmp_path / "c", details=True
        )
        return sum(len(each.requests) for each in members), json.loads(target.read_text())["_confidence"]

    assert sent(lambda first: first, "1") == (1, None)
    assert sent(gx.vote, "1", "2", "2", "3") == (4, 0.5)
    assert sent(gx.vote, "1", "2", "2", "3") == (0, 0.5)
    assert sent(gx.vote, "1", "2", "2") == (3, pytest.approx(2 / 3))
    assert sent(lambda *members: gx.vote(*members, key=bool), "1", "2", "2") == (3, 1)
    with pytest.raises(gx.OptionsError, match="cannot tell"):
        sent(lambda first: gx.vote(first, lambda request: first(request)), "1")


async def test_a_stored_vote_must_still_pass_its_members_checks(tmp_path):
    async def answer(says, allowed):
        members = [gx.validate(each, lambda message: message.text in allowed) for each in saying(says, says)]
        return (await gx.generate(gx.cache(gx.vote(*members), tmp_path / "c"), "Hi")).response.text

    assert [await answer("a", "ab"), await answer("b", "ab"), await answer("b", "b")] == ["a", "a", "b"]


def test_members_that_would_always_agree_and_other_wrong_arguments_are_refused(tmp_path):
    first, second = saying("a", "b")
    cached = gx.cache(first)
    batched = gx.batched(gx.model("openai:gpt-5-mini", api_key="test"), tmp_path / "batches")
    on_disk = [gx.cache(each, tmp_path / "cache") for each in (first, first, second)]
    for members in [(cached, second, gx.retry(cached)), (batched, batched), on_disk[:2]]:
        with pytest.raises(gx.OptionsError, match="always agree"):
            gx.vote(*members)
    gx.vote(cached, gx.cache(first), *on_disk[1:], first, first)
    for members, key in [((), None), (("a",), None), ((first,), 3), ((gx.guardrail(first, bool), second), None)]:
        with pytest.raises(gx.OptionsError):
            gx.vote(*members, key=key)


def test_a_vote_can_be_sent_to_another_process():
    assert gx.generate_sync(pickle.loads(pickle.dumps(gx.vote(*saying("1", "2", "2")))), NUMBER).response == 2


async def test_the_share_comes_back_from_a_stored_conversation(tmp_path):
    chat = gx.Conversation(gx.vote(*saying("1", "2", "2", "3")), "one", store=gx.Store(tmp_path / "chats"), output=int)
    await chat.send("How many?")
    assert gx.confidence(await chat.result()).overall == 0.5
    reopened = gx.Conversation(scripted(), "one", store=gx.Store(tmp_path / "chats"))
    assert gx.confidence((await reopened.history())[-1]).overall == 0.5


async def test_one_budget_both_around_it_and_in_a_member_is_charged_once():
    budget = gx.Budget(dollars=100)
    first, *others = saying("a", "b", "b")
    result = await gx.generate(gx.metered(gx.vote(gx.metered(first, budget), *others), budget), "Hi")
    assert result.cost == budget.cost == Decimal("0.03")
