"""Nothing that is refused ends a conversation for good."""

import asyncio

import pytest
import reactivex as rx
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import call, reply, scripted
from tests.conversation.models import Gate, parrot, results, texts, turns, whole_log

PICTURE = gx.File.from_bytes(b"\x89PNG", "image/png", "cat.png")


def refusing(word, error=gx.BadRequest):
    """`parrot`, but for a request that holds `word` anywhere."""

    def model(request):
        return scripted(error("refused"))(request) if word in gx.dump_messages(request.messages) else parrot(request)

    return model


async def outcomes(model, *inputs, **params):
    return results(await rx.of(*inputs).pipe(gx.converse(model, **params), ops.to_list()))


def forbid(verdict):
    return {"stages": [gx.prepare(lambda step: verdict() if step.request.messages[-1].text == "bad" else None)]}


def raising():
    raise gx.ValidationFailed("not allowed")


def filtering(request):
    is_bad = request.messages[-1].text == "bad"
    return scripted(reply("", stop_reason="content_filter"))(request) if is_bad else parrot(request)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (refusing('bad"'), {}),
        (refusing('bad"', gx.ContextOverflow), {}),
        (refusing('bad"', gx.UnsupportedRequest), {}),
        (filtering, {}),
        (parrot, forbid(lambda: gx.Stopped("blocked"))),
        (parrot, forbid(raising)),
    ],
)
async def test_a_refused_prompt_stays_in_the_log_and_is_not_sent_again(chats, model, params):
    _, bad, _ = await turns(chats(model, **params), "one", "bad", "two")
    assert texts((await chats().result()).history) == ["one", "re: one", "two", "re: two"]
    history = await chats().history()
    assert [history[at].text for at in history.refused] == ["bad"]
    assert [each.position for entry in await whole_log(chats()) for each in entry.refused] == [bad]


@pytest.mark.parametrize("error", [gx.ServerError("down"), gx.AuthenticationFailed("key"), gx.ValidationFailed("poor")])
async def test_a_prompt_whose_answer_failed_is_kept(error):
    _, second = await outcomes(scripted(error, "ok"), "one", "two", max_retries=0)
    assert texts(second.history) == ["one", "two", "ok"]


async def test_a_refused_steering_message_is_not_sent_again_and_the_rest_of_its_run_is(chats):
    look = Gate("look")
    chat = chats(refusing('bad"'), tools=[look.tool])
    await chat.send("call look")
    await chat.send("bad", on_busy="steer")
    look.open.set()
    assert isinstance((await chat.result()).error, gx.BadRequest)
    await turns(chat, "next")
    assert texts((await chat.result()).history) == ["call look", "look()", "look done", "next", "re: next"]


@pytest.mark.parametrize(
    ("given", "word", "kept"), [(("seen", PICTURE), '"data"', "seen"), ("poison", "poison", "ran")]
)
async def test_a_tool_result_that_is_refused_is_left_out_of_the_next_turn(chats, given, word, kept):
    def look():
        """Looks."""
        return list(given) if isinstance(given, tuple) else given

    for prompt in ("one", "call look", "two", "three"):
        await turns(chats(refusing(word), tools=[look]), prompt)
    history = texts((await chats().result()).history)
    assert history[:4] + history[5:] == [
        "one",
        "re: one",
        "call look",
        "look()",
        "two",
        "re: two",
        "three",
        "re: three",
    ]
    assert kept in history[4]


@pytest.mark.parametrize(
    ("old", "word", "left"),
    [
        ([gx.user("see", PICTURE), gx.AssistantMessage([gx.Text("a cat")])], "image/png", 2),
        ([gx.user("hm"), gx.AssistantMessage([gx.Thinking("stale"), gx.Text("so")])], "stale", 2),
        ([gx.user("hm"), gx.AssistantMessage([gx.Text("rude")])], "rude", 0),
    ],
)
async def test_an_old_message_that_comes_to_be_refused_does_not_end_the_chat(old, word, left):
    *_, last = await outcomes(refusing(word), "a", "b", "c", messages=old)
    assert last.ok
    assert sum(each.text not in ("b", "re: b", "c", "re: c") for each in last.history) == left


async def test_refusals_that_the_history_did_not_cause_cost_it_nothing():
    old = [gx.user("see", PICTURE), gx.AssistantMessage([gx.Text("a cat")])]
    *_, last = await outcomes(refusing('bad"'), "bad", "bad", "bad", "bad", "good", messages=old)
    assert last.history[:-1] == (*old, gx.user("good"))


async def test_a_failure_is_logged_with_its_conversation(chats, caplog):
    await turns(chats(id="shop-7"), "fail")
    assert "'shop-7' failed: BadRequest: no" in caplog.text


async def test_a_tool_result_that_a_filter_answers_with_nothing_is_left_out_of_the_next_turn():
    def model(request):
        is_bad = "look done" in gx.dump_messages(request.messages)
        return scripted(reply("", stop_reason="content_filter"))(request) if is_bad else parrot(request)

    _, second = await outcomes(model, "call look", "two", tools=[Gate("look", True).tool])
    assert (second.response.text, "left out" in texts(second.history)[2]) == ("re: two", True)


async def test_a_prompt_is_not_blamed_for_the_summarisers_failure():
    stage = gx.compact(scripted(gx.BadRequest("no"), *["gist"] * 5), at=200)
    old = [gx.user("x" * 800), gx.AssistantMessage([gx.Text("y")])]
    first, second = await outcomes(parrot, "one", "two", messages=old, stages=[stage])
    assert (first.ok, texts(second.history)[-3:]) == (False, ["one", "two", "re: two"])


FILTERED = reply("", stop_reason="content_filter", usage=gx.Usage(7, 0))


def answering(word, refusal, otherwise):
    """A model that gives `refusal` to a request that holds `word`."""
    return lambda request: (scripted(refusal) if word in gx.dump_messages(request.messages) else otherwise)(request)


async def test_an_old_message_that_a_filter_comes_to_answer_with_nothing_does_not_end_the_chat(chats):
    old = [gx.user("hm"), gx.AssistantMessage([gx.Text("rude")])]
    chat = chats(answering("rude", FILTERED, parrot), messages=old)
    first, second, third, fourth = [await chat.result(await chat.send(each)) for each in "abcd"]
    assert [each.unwrap().stop_reason for each in (first, second)] == ["content_filter"] * 2
    assert (third.usage.input_tokens >= 7, texts(fourth.history)) == (True, ["c", "re: c", "d", "re: d"])
    assert "rude" in texts(await chat.history())


async def test_filtered_prompts_cost_the_history_nothing():
    old = [gx.user("see", PICTURE), gx.AssistantMessage([gx.Text("a cat")])]
    *filtered, last = await outcomes(answering('bad"', FILTERED, parrot), *["bad"] * 4, "good", messages=old)
    assert [each.unwrap().stop_reason for each in filtered] == ["content_filter"] * 4
    assert last.history[:-1] == (*old, gx.user("good"))


def long_chat(*words):
    return [each for word in words for each in (gx.user(f"{word} " * 40), gx.AssistantMessage([gx.Text("so")]))]


@pytest.mark.parametrize("refusal", [gx.BadRequest("no"), FILTERED])
@pytest.mark.parametrize("words", [["north", "east", "rude", "south", "west"] * 2, ["rude"] * 10])
async def test_a_transcript_that_the_summariser_refuses_does_not_end_the_chat(chats, refusal, words):
    reader = scripted(*["gist"] * 50)
    stage = gx.compact(answering("rude", refusal, reader), at=500)
    chat = chats(parrot, messages=long_chat(*words), stages=[stage])
    first, second = [await chat.result(await chat.send(each)) for each in ("one", "two")]
    assert (type(first.error), len(first.history)) == (gx.BadRequest, 21)
    assert texts(second.history)[-3:] == ["one", "two", "re: two"]
    assert "left out" in second.history[0].text
    read = " ".join(each.messages[0].text for each in reader.requests)
    assert [each for each in words if each not in read] == [each for each in words if each == "rude"]


async def test_a_summariser_that_refuses_everything_costs_the_history_nothing():
    old, stage = long_chat(*["north"] * 10), gx.compact(refusing("user"), at=500)
    failed = await outcomes(parrot, "a", "b", "c", "d", messages=old, stages=[stage])
    assert [(type(each.error), list(each.history[:20])) for each in failed] == [(gx.BadRequest, old)] * 4


@pytest.mark.parametrize("old", [gx.Thinking("stale"), gx.Text("stale")])
async def test_the_agent_in_charge_stays_so_when_the_history_is_reduced(old):
    team = gx.handoffs(
        "triage", triage=gx.Agent(scripted(call("transfer_to_billing"))), billing=gx.Agent(refusing("stale"))
    )
    [first] = await outcomes(team, "hello", tools=team.tools)
    history = [*first.history, gx.user("hm"), gx.AssistantMessage([old, gx.Text("so")])]
    *_, last = await outcomes(team, "a", "b", "c", messages=history, tools=team.tools)
    assert (last.unwrap().text, team.agent_of(last.history)) == ("re: c", "billing")


async def test_a_prompt_that_was_stopped_before_its_guardrail_refused_it_does_not_end_the_chat(chats):
    asked = asyncio.Event()

    async def check(request):
        if request.messages[-1].text == "bad":
            asked.set()
            await asyncio.Event().wait()
        return not any("bad" in each.text for each in request.messages)

    chat = chats(gx.guardrail(parrot, check))
    await turns(chat, "one")
    await chat.send("bad")
    await asked.wait()
    await chat.stop()
    refused, last = [await chat.result(await chat.send(each)) for each in ("bad too", "two")]
    assert (type(refused.error), texts(last.history)) == (gx.ValidationFailed, ["one", "re: one", "two", "re: two"])


async def test_an_unanswered_prompt_outlasts_a_later_one_that_the_guardrail_refuses():
    model = gx.guardrail(
        scripted(gx.ServerError("down"), *["ok"] * 3), lambda request: request.messages[-1].text != "bad"
    )
    *_, last = await outcomes(model, "one", "bad", "two", max_retries=0)
    assert texts(last.history) == ["one", "two", "ok"]


async def test_a_decision_for_a_deleted_chat_says_so(chats):
    await turns(chat := chats(), "one")
    await chat.delete()
    with pytest.raises(gx.OptionsError, match="was deleted"):
        await chat.decide({"call_1": gx.Answer("Paid.")})
