"""Each test runs on both kinds of store. Two `Store`s of one address share nothing but the database."""

import asyncio
import itertools

import pydantic
import pytest
import reactivex as rx
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import call, scripted
from tests.conversation.models import USAGE, Gate, after, of_type, parrot, results, texts, turns, until, whole_log
from tests.grammar import assert_run


async def waiting_call(chat):
    return (await chat.result()).final.tool_calls[0].id


async def test_a_conversation_goes_on_from_any_handle(chats):
    assert await chats().result() is None
    assert await chats().send("one") == 1
    await chats().send(gx.user("two"))
    result = await chats().result()
    assert (result.response.text, result.usage) == ("re: two", USAGE)
    assert texts(await chats().history()) == texts(result.history) == ["one", "re: one", "two", "re: two"]


async def test_the_log_has_each_input_event_and_result(chats):
    chat = chats(tools=[Gate("look", True).tool], system="Be brief.")
    for prompt in ("call look", "fail", "two"):
        await chat.send(prompt, id=prompt)
        last = await chat.result()
    log = await whole_log(chats())
    assert [each.position for each in log] == list(range(1, len(log) + 1))
    assert log[0].event == gx.Received(gx.user("call look"), "call look")
    assert [each.ok for each in results(log)] == [True, False, True]
    assert log[-1].event == last
    assert of_type(gx.RunStart, log)[-1].history == results(log)[0].history  # The refused prompt is left out.
    assert {each.request.system for each in of_type(gx.StepRequest, log)} == {"Be brief."}
    assert of_type(gx.TextDelta, log)[-1].accumulated == "re: two"
    for is_run, events in itertools.groupby([each.event for each in log], lambda each: isinstance(each, gx.Event)):
        if is_run:
            assert_run(list(events))


async def test_watchers_that_join_at_any_moment_see_the_same(chats):
    chat, watchers = chats(tools=[Gate("look", True).tool]), []
    handles = itertools.cycle([chat, chats(), chats()])
    for turn in range(12):
        watchers.append(asyncio.ensure_future(next(handles).events().pipe(ops.to_list())))
        position = await chat.send("call look" if turn % 2 else "x" * 3000)
        await asyncio.sleep(turn / 1000)
    await chat.result(position)
    log = await whole_log(chats())
    for start in range(0, len(log), 17):
        assert await whole_log(chats() if start % 5 == 0 else chat, start) == log[start:]
    await asyncio.sleep(0.5)
    await chat.delete()
    assert await asyncio.gather(*watchers) == [log] * 12


async def test_a_repeated_id_is_ignored_even_in_a_race(chats):
    positions = await asyncio.gather(*[chats().send(f"try {n}", id="once") for n in range(4)])
    await chats().result()
    assert await chats().send("later", id="once") == positions[0] == positions[-1]
    assert len(await chats().history()) == 2


async def test_messages_sent_at_once_keep_their_order_and_each_has_its_result(chats):
    chat, other = chats(), chats()
    positions = await asyncio.gather(*[handle.send(f"{n}") for n in range(10) for handle in (chat, other)])
    answers = [(await chat.result(of=position)).response.text for position in positions]
    assert answers == [f"re: {n}" for n in range(10) for _ in range(2)]
    assert positions[::2] == sorted(positions[::2])
    assert len(await chat.history()) == 40


@pytest.mark.parametrize("position", [0, 2, 1000, "1"])
async def test_a_position_of_no_message_is_refused(chats, position):
    chat = chats()
    await chat.send("one")
    await chat.result()
    with pytest.raises(gx.OptionsError):
        await chat.result(of=position)


async def test_a_message_that_steers_joins_the_run_as_soon_as_send_has_returned(chats):
    released = asyncio.Event()
    chat = chats(after(released))
    first = await chat.send("one")
    second = await chats().send("two", on_busy="steer")
    released.set()
    assert texts((await chat.result(of=first)).messages) == ["one", "re: one", "two", "re: two"]
    assert await chat.result(of=second) == await chat.result(of=first)


async def test_an_interruption_from_elsewhere_keeps_the_text_and_goes_before_the_queue(chats):
    await chats().send("hang")
    other = chats()
    await until(other, gx.TextDelta)
    await other.send("queued")
    await other.send("now", on_busy="interrupt")
    assert texts((await other.result()).history) == ["hang", "so far", "now", "re: now", "queued", "re: queued"]


async def test_stop_cancels_the_run_and_keeps_the_queue(chats):
    chat, other = chats(), chats()
    await other.stop()
    first = await chat.send("hang")
    await chat.send("next")
    await other.stop()
    assert isinstance((await other.result(of=first)).error, gx.Aborted)
    assert (await other.result()).response.text == "re: next"
    await other.stop()
    await chat.send("again")
    assert (await chat.result()).ok


async def test_a_run_that_never_pauses_can_be_stopped(chats):
    chat = chats(lambda request: scripted(call("look"))(request), tools=[Gate("look", True).tool], max_steps=2000)
    await chat.send("go")
    await until(chat, gx.ToolResultsComplete)
    await chats().stop()
    assert isinstance((await chat.result()).error, gx.Aborted)


async def test_of_those_who_race_to_approve_one_wins(chats):
    pay = Gate("pay", True, approval=True)
    chat = chats(tools=[pay.tool])
    await chat.send("call pay")
    id = (await until(chat, gx.Stopped))[-1].event.pending[0].id
    tries = await asyncio.gather(
        *[chats(tools=[pay.tool]).decide({id: True}) for _ in range(4)], return_exceptions=True
    )
    assert sorted(type(each).__name__ for each in tries) == ["NoneType", *["OptionsError"] * 3]
    assert (await chat.result()).response.text == "got pay done"
    with pytest.raises(gx.OptionsError):
        await chat.decide({id: True})
    assert pay.calls == 1


async def test_a_bad_decision_leaves_the_approval_waiting_and_an_edit_shows(chats):
    @gx.tool(approval=True)
    def pay(amount: int = 1) -> str:
        """Pays."""
        return f"paid {amount}"

    chat = chats(tools=[pay])
    await chat.send("call pay")
    id = await waiting_call(chat)
    for bad in ({"other": True}, {id: "yes"}, {}):
        with pytest.raises(gx.OptionsError):
            await chat.decide(bad)
    await chats(tools=[pay]).decide({id: gx.Edit({"amount": 5})})
    assert (await chat.result()).response.text == "got paid 5"
    assert (await chat.history())[1].tool_calls[0].arguments == {"amount": 5}


async def test_an_edit_shows_in_the_history_when_the_same_run_compacts_it_away(chats):
    @gx.tool(approval=True)
    def pay(amount: int = 1) -> str:
        """Pays."""
        return f"paid {amount}"

    def summarise(step):
        return rx.of(gx.Compacted([gx.user("summary")])) if len(step.request.messages) > 1 else None

    chat = chats(tools=[pay], stages=[gx.prepare(summarise)])
    await chat.send("call pay")
    await chat.decide({await waiting_call(chat): gx.Edit({"amount": 5})})
    assert texts((await chat.result()).history) == ["summary", "re: summary"]
    history = await chat.history()
    assert texts(history) == ["call pay", "pay()", "paid 5", "re: summary"]
    assert history[1].tool_calls[0].arguments == {"amount": 5}


async def test_the_history_keeps_a_response_whose_id_the_model_uses_again(chats):
    def model(request):
        is_first = len(request.messages) == 1
        part = gx.ToolCall("call", "pay", {}) if is_first else gx.Text("done")
        message = gx.AssistantMessage((part,), "same", "mine")
        return rx.of(gx.StepStart("same", "mine"), gx.StepComplete(message))

    chat = chats(model, tools=[Gate("pay", is_open=True, approval=True).tool])
    await chat.send("go")
    await chat.decide({await waiting_call(chat): True})
    assert texts((await chat.result()).history) == texts(await chat.history()) == ["go", "pay()", "pay done", "done"]


@pytest.mark.parametrize(("answer", "told"), [(gx.Deny("too dear"), "too dear"), ("never mind", "not run")])
async def test_a_message_queued_before_an_approval_waits_for_a_decision_or_a_newer_message(chats, answer, told):
    released, tools = asyncio.Event(), [Gate("pay", approval=True).tool]
    chat, other = chats(after(released), tools=tools), chats(tools=tools)
    await chat.send("call pay")
    await other.send("next")
    released.set()
    id, status = await waiting_call(other), await other.status()
    assert (status.is_busy, status.queued) == (False, (gx.Received(gx.user("next")),))
    await (other.send(answer) if isinstance(answer, str) else other.decide({id: answer}))
    history = texts((await other.result()).history)
    assert told in history[2]
    assert history.count("re: next") == 1


async def test_status_tells_where_the_run_began(chats):
    chat = chats()
    assert await chat.status() == gx.ConversationStatus(0, False, 0, ())
    await chat.send("one")
    await chat.result()
    await until(chat, gx.TextDelta, await chat.send("hang"))
    await chat.send("next", id="n")
    status = await chats().status()
    assert (status.is_busy, status.queued) == (True, (gx.Received(gx.user("next"), "n"),))
    assert isinstance((await whole_log(chat, status.run_after))[0].event, gx.RunStart)
    assert texts(await chat.history(until=status.run_after)) == ["one", "re: one"]
    assert texts(await chat.history()) == ["one", "re: one", "hang"]


async def test_messages_seed_only_an_empty_log(chats):
    assert texts(await chats(messages=[gx.user("seed")]).history()) == ["seed"]
    await chats(messages=[gx.user("seed")]).send("one")
    chat = chats(messages=[gx.user("other")])
    await chat.send("two")
    assert (
        texts((await chat.result()).history)
        == texts(await chat.history())
        == ["seed", "one", "re: one", "two", "re: two"]
    )


async def test_ids_and_text_stay_data(store):
    ids = ["a\0b", "a\0c", "a", "A", "'; DROP TABLE pages; --", "%s", "\ud800", "語" * 9000]
    file = gx.File.from_bytes(bytes(range(256)), "image/png")
    for id in ids:
        await gx.Conversation(parrot, id, store=store).send(gx.user("\0 \\u0000 ' \" \U0001f600", file), id=id)
    for id in ids:
        chat = gx.Conversation(parrot, id, store=store)
        await chat.result()
        prompt, answer = await chat.history()
        assert (prompt.parts[1], answer.text) == (file, "re: \0 \\u0000 ' \" \U0001f600")
        assert (await until(chat, gx.Received))[0].event.id == id.replace("\ud800", "\ufffd")
    assert await store.ids() == sorted(ids)


async def test_delete_stops_the_run_and_removes_everything(chats, store):
    slow = Gate("slow")
    chat, kept = chats(tools=[slow.tool]), chats(id="kept")
    await kept.send("one")
    await chat.send("call slow", id="first")
    watcher = asyncio.ensure_future(chats().events().pipe(ops.to_list()))
    waiter = asyncio.ensure_future(chat.result())
    await slow.begun.wait()
    await asyncio.sleep(0.2)
    await chats().delete()
    assert await watcher
    assert await waiter is None
    slow.open.set()
    assert (await store.ids(), await chat.history()) == (["kept"], [])
    assert await chat.send("anew", id="first") == 1
    assert texts((await chat.result()).history) == ["anew", "re: anew"]


async def test_compaction_is_stored_and_history_keeps_every_message(chats):
    requests, summaries = [], []

    def model(request):
        requests.append(gx.estimate_tokens(request))
        return parrot(request)

    def summariser(request):
        summaries.append(request)
        return scripted("gist")(request)

    handles = [chats(model, stages=[gx.compact(summariser, at=600)]) for _ in range(3)]
    for turn in range(40):
        result = await handles[turn % 3].result(of=await handles[turn % 3].send(f"{turn:100}"))
    assert max(requests) < 600
    assert 3 <= len(summaries) <= 6
    assert await chats().result() == result
    assert texts(await chats().history())[::2] == [f"{turn:100}" for turn in range(40)]


async def test_output_parses_results_wherever_they_are_read(chats):
    class Count(pydantic.BaseModel):
        n: int

    await chats(scripted('{"n": 1}'), output=Count).send("count")
    chat = chats(output=Count)
    assert (await chat.result()).response == (await whole_log(chat))[-1].event.response == Count(n=1)


async def test_a_call_runs_only_once_its_start_is_stored_and_the_users_hook_still_works(chats):
    reader, seen = chats(), []

    async def look() -> str:
        """Looks."""
        seen.append(type((await whole_log(reader))[-1].event))
        return "seen"

    def hook(name, arguments, context):
        return "mocked" if name == "other" else None

    chat = chats(tools=[look, gx.ToolDefinition("other")], on_tool_call=hook, tool_concurrency=1)
    await chat.send("call look other")
    assert (await chat.result()).response.text == "got seen mocked"
    assert seen == [gx.ToolExecStart]


async def test_a_bug_ends_its_run_and_not_the_conversation(chats, caplog):
    chat = chats(stages=[gx.prepare(lambda step: 1 / 0 if step.request.messages[-1].text == "bad" else None)])
    first = await chat.send("bad")
    await chat.send("good")
    assert "ZeroDivisionError" in str((await chat.result(of=first)).error)
    assert (await chat.result()).ok
    assert "ZeroDivisionError" in caplog.text


async def test_a_run_that_cannot_be_built_keeps_the_history(chats):
    await chats().result(of=await chats().send("one"))
    chat = chats(stages=[lambda step: 1 / 0])
    await chat.send("two")
    result = await chat.result()
    assert (result.ok, texts(result.history)) == (False, ["one", "re: one", "two"])


async def test_a_run_outlives_a_cancelled_call(chats):
    chat = chats()
    sending = asyncio.ensure_future(chat.send("one"))
    await asyncio.sleep(0)
    sending.cancel()
    assert (await until(chats(), gx.Ok))[-1].event.response.text == "re: one"


async def test_readers_at_one_moment_each_get_every_page(chats):
    chat = chats()
    await turns(chat, "one", "two", "three")
    assert await asyncio.gather(*[chat.history() for _ in range(20)]) == [await chat.history()] * 20
