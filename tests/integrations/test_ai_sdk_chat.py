"""`UIChat`: a stored conversation as the routes of `useChat` see it."""

import asyncio
import contextlib
import json
import random

import pytest

import golato_rx as gx
from golato_rx.integrations.ai_sdk import UIChat, from_ui, to_ui
from golato_rx.testing import call, hang, reply, scripted
from tests.conversation.models import Gate
from tests.loopback import eventually


@pytest.fixture
async def open_chat(tmp_path):
    """Each has a store of its own on the same file, as a worker would."""
    stores = []

    def make(model, **params):
        stores.append(gx.Store(tmp_path / "chats.db"))
        return UIChat(gx.Conversation(model, "chat", store=stores[-1], **params))

    make.stores = stores
    yield make
    for store in stores:
        await store.aclose(grace=0)


class Pay:
    """A tool that needs approval, and ends only when it `may_end`."""

    def __init__(self):
        self.ran, self.may_end = [], asyncio.Event()
        self.may_end.set()

        @gx.tool(approval=True)
        async def pay(amount: int) -> str:
            self.ran.append(amount)
            await self.may_end.wait()
            return "paid"

        self.tools = [pay]


def paying(*amounts):
    """Calls `pay` with each amount in turn, always under one id, and then says nothing."""
    left = list(amounts)

    @gx.custom_model("payer")
    async def payer(request, reply):
        if left:
            reply.end_call(reply.begin_call("call_0", "pay"), json.dumps({"amount": left.pop(0)}), {"key": "private"})
        reply.finish()

    return payer


def said(text, id=None):
    return {"messages": [{"id": id or text, "role": "user", "parts": [{"type": "text", "text": text}]}]}


def deciding(messages, approved=True, **reason):
    parts = [
        part | {"state": "approval-responded", "approval": part["approval"] | {"approved": approved} | reason}
        for part in messages[-1]["parts"]
        if part.get("state") == "approval-requested"
    ]
    return {"messages": [*messages[:-1], messages[-1] | {"parts": parts}]}


async def read(frames):
    *chunks, last = [each async for each in gx.iterate(frames)]
    assert last == "data: [DONE]\n\n"
    return [json.loads(each.removeprefix("data: ")) for each in chunks]


def text_of(chunks):
    return "".join(each.get("delta", "") for each in chunks)


def types_of(chunks):
    return [each["type"] for each in chunks]


async def until_it_shows(ui, text):
    while text not in json.dumps(state := await ui.load()):
        await asyncio.sleep(0.005)
    return state


class Watcher:
    """What a page knows from the states that `watch` sends."""

    def __init__(self, ui):
        self.chunks, self.messages, self.state = [], [], None
        self.until = eventually
        self.reading = asyncio.create_task(self._read(ui))

    async def _read(self, ui):
        async with gx.iterate(ui.watch()) as frames:
            async for each in frames:
                if each.startswith("data: {"):
                    self.chunks.append(chunk := json.loads(each.removeprefix("data: ")))
                    if chunk["type"] == "data-chat":
                        self.state = chunk["data"]
                        self.messages[self.state["kept"] :] = self.state["messages"]


@contextlib.asynccontextmanager
async def watching(ui):
    watcher = Watcher(ui)
    try:
        yield watcher
    finally:
        watcher.reading.cancel()
        await asyncio.wait([watcher.reading])


async def test_an_empty_chat_is_idle_and_shows_its_seed(open_chat):
    seed = [gx.user("Hi"), gx.AssistantMessage([gx.Text("Hello")])]
    ui = open_chat(scripted("More"), messages=seed)
    assert await ui.resume() is None
    assert await ui.load() == {"messages": to_ui(seed), "queued": [], "busy": False}
    await read(await ui.post(said("Go on")))
    assert (await ui.load())["messages"][:2] == to_ui(seed)


async def test_an_answer_has_one_id_when_posted_resumed_loaded_and_shown_by_to_ui(open_chat):
    ui = open_chat(scripted("One", ["Tw", hang()]))
    other = open_chat(scripted())
    first = await read(await ui.post(said("a")))
    posted = await ui.post(said("b"))
    state = await until_it_shows(other, "Tw")
    resumed = await other.resume()
    await other.chat.stop()
    for chunks in (await read(posted), await read(resumed)):
        assert (chunks[0]["messageId"], text_of(chunks), chunks[-1]) == (
            state["messages"][3]["id"],
            "Tw",
            {"type": "abort"},
        )
    assert state["busy"]
    assert [each["id"] for each in state["messages"][:3]] == ["a", first[0]["messageId"], "b"]
    shown = to_ui(await ui.chat.history())
    assert [each["id"] for each in shown[1::2]] == [each["id"] for each in state["messages"][1::2]]
    assert (await ui.load())["messages"][3]["metadata"] == {"aborted": True}
    assert await other.resume() is None


async def test_to_ui_shows_steering_inside_the_answer_that_resume_replaces(open_chat):
    pay = Gate("pay")
    model = scripted(call("pay"), "One", ["Tw", hang()])
    ui = open_chat(model, tools=[pay.tool])
    await ui.post(said("a"))
    await pay.begun.wait()
    await ui.steer(said("b"))
    pay.open.set()
    await ui.chat.result()
    await ui.chat.send("b")
    await until_it_shows(ui, "Tw")
    history = await ui.chat.history()
    shown, loaded = to_ui(history), (await ui.load())["messages"]
    assert history.steering == {3}
    assert [each["role"] for each in shown] == ["user", "assistant", "user"]
    assert (shown[1]["id"], types_of(shown[1]["parts"])) == (loaded[1]["id"], types_of(loaded[1]["parts"]))


async def test_ids_and_messages_outlast_compaction(open_chat):
    ui = open_chat(scripted(*["word " * 200] * 8), stages=[gx.compact(scripted(*["Summary"] * 20), at=1000)])
    ids = [(await read(await ui.post(said(f"Turn {turn}"))))[0]["messageId"] for turn in range(8)]
    assert len((await ui.chat.result()).history) < 16
    assert [each["id"] for each in (await ui.load())["messages"][1::2]] == ids
    assert [each["id"] for each in to_ui(await ui.chat.history())[1::2]] == ids
    assert len(set(ids)) == 8


async def test_a_post_that_comes_again_gets_the_same_answer(open_chat):
    model, body = scripted("One", "Two"), said("a")
    body["messages"][0]["parts"].append({"type": "file", "mediaType": "", "url": "data:,a%00b", "filename": "a.txt"})
    ui = open_chat(model)
    first = await read(await ui.post(body))
    await read(await ui.post(said("b")))
    again = await read(await ui.post(body))
    assert (again[0], text_of(again), len(model.requests)) == (first[0], "One", 2)


async def test_equal_messages_that_queue_each_get_their_own_answer(open_chat):
    ui = open_chat(scripted(["Zero", hang()], "One", "Two"))
    await ui.post(said("Go", "first"))
    await until_it_shows(ui, "Zero")
    streams = [await ui.post(said("Go", id)) for id in ("second", "third")]
    assert [each["id"] for each in (await ui.load())["queued"]] == ["second", "third"]
    await ui.chat.stop()
    assert [text_of(await read(each)) for each in streams] == ["One", "Two"]


async def test_a_post_can_interrupt(open_chat):
    ui = open_chat(scripted(["Zero", hang()], "One"))
    first = await ui.post(said("a"))
    await until_it_shows(ui, "Zero")
    assert text_of(await read(await ui.post(said("b"), on_busy="interrupt"))) == "One"
    assert types_of(await read(first))[-1] == "abort"


def edited(text, id):
    return said(text, id) | {"messageId": id}


def anew(text, id=None):
    return said(text, id) | {"trigger": "regenerate-message"}


async def texts_of(ui):
    messages = (await ui.load())["messages"]
    return ["".join(part.get("text", "") for part in each["parts"]) for each in messages]


async def test_only_a_post_with_message_id_edits_and_its_repeat_changes_nothing(open_chat):
    model = scripted("One", "Two", "Three", "Uno", "Dos")
    ui, other = open_chat(model), open_chat(model)
    for text in "abc":
        await read(await ui.post(said(text)))
    with pytest.raises(gx.OptionsError, match="messageId"):
        await ui.post(said("changed", id="b"))
    for frames in await asyncio.gather(*[each.post(edited("B", "b")) for each in (ui, other)]):
        assert text_of(await read(frames)) == "Uno"
    with pytest.raises(gx.OptionsError, match="taken back"):
        await ui.post(edited("C", "c"))
    await read(await ui.post(said("d")))
    assert text_of(await read(await other.post(edited("B", "b")))) == "Uno"
    assert await texts_of(ui) == ["a", "One", "B", "Uno", "d", "Dos"]
    assert [each.text for each in model.requests[-1].messages] == ["a", "One", "B", "Uno", "d"]


async def test_an_edit_that_changes_nothing_is_a_retry_of_the_last_message_and_rewinds_an_earlier_one(open_chat):
    ui = open_chat(scripted("One", "Two", "Again"))
    for text, answer in [("a", "One"), ("b", "Two"), ("b", "Two"), ("a", "Again")]:
        assert text_of(await read(await ui.post(edited(text, text)))) == answer
    assert await texts_of(ui) == ["a", "Again"]


async def test_each_request_to_regenerate_answers_the_posted_prompt_anew(open_chat):
    ui = open_chat(scripted(gx.AuthenticationFailed("no"), "One", "Two", "Three", "Four"))
    assert types_of(await read(await ui.post(anew("a"))))[-1] == "error"
    assert [text_of(await read(await ui.post(anew("a")))) for _ in range(2)] == ["One", "Two"]
    await read(await ui.post(said("b")))
    assert text_of(await read(await ui.post(anew("a") | {"messageId": "the answer's"}))) == "Four"
    assert await texts_of(ui) == ["a", "Four"]


async def test_a_message_sent_without_an_id_can_be_edited_but_a_seed_cannot(open_chat):
    ui = open_chat(scripted("One", "Two"), messages=[gx.user("Seed"), gx.AssistantMessage([gx.Text("Sown")])])
    await ui.chat.result(of=await ui.chat.send("a"))
    seed, _, sent, _ = (await ui.load())["messages"]
    await read(await ui.post(edited("b", sent["id"])))
    for body in (edited("c", seed["id"]), anew("Seed", seed["id"])):
        with pytest.raises(gx.OptionsError, match="seeded"):
            await ui.post(body)
    assert await texts_of(ui) == ["Seed", "Sown", "b", "Two"]


async def test_an_edit_ends_the_streams_of_what_it_takes_back(open_chat):
    ui = open_chat(scripted(["Half", hang()], "Whole"))
    running = await ui.post(said("a"))
    await until_it_shows(ui, "Half")
    queued = await ui.post(said("b"))
    assert text_of(await read(await ui.post(edited("A", "a")))) == "Whole"
    assert [types_of(await read(each))[-1] for each in (running, queued)] == ["abort", "abort"]
    assert (await texts_of(ui), (await ui.load())["queued"]) == (["A", "Whole"], [])


async def test_an_approval_that_was_taken_back_runs_nothing(open_chat):
    pay = Pay()
    ui = open_chat(paying(1, 1000), tools=pay.tools)
    await read(await ui.post(said("a")))
    body = deciding((await ui.load())["messages"])
    await read(await ui.post(anew("a")))
    assert types_of(await read(await ui.post(body))) == ["start", "tool-output-error", "finish-step", "finish"]
    assert (pay.ran, (await ui.load())["messages"][1]["parts"][1]["state"]) == ([], "approval-requested")


async def test_steering_that_is_taken_back_leaves_the_answer_before_it_also_in_a_fork(open_chat):
    gate = Gate("look")
    ui = open_chat(scripted(["One", call("look")], "Two", "Three"), tools=[gate.tool])
    await ui.post(said("a"))
    await gate.begun.wait()
    position = await ui.chat.send("b", on_busy="steer", id="b")
    gate.open.set()
    await ui.chat.result()
    whole, cut = UIChat(await ui.chat.fork("whole")), UIChat(await ui.chat.fork("cut", before=position))
    assert (await whole.load(), await texts_of(cut)) == (await ui.load(), ["a", "One"])
    await read(await ui.post(edited("B", "b")))
    assert await texts_of(ui) == ["a", "One", "B", "Three"]


async def test_decisions_are_stored_one_by_one_and_the_first_on_a_call_stands(open_chat):
    pay = Pay()
    ui = open_chat(scripted([call("pay", amount=1), call("pay", amount=2)], "Done."), tools=pay.tools)
    await read(await ui.post(said("a")))
    stale = (await ui.load())["messages"]
    denial = deciding(stale, False)
    del denial["messages"][-1]["parts"][1]
    for _ in range(2):
        assert types_of(await read(await ui.post(denial))) == [
            "start",
            "tool-approval-response",
            "finish-step",
            "finish",
        ]
    parts = (await ui.load())["messages"][1]["parts"][1:]
    assert [(each["state"], each["approval"].get("approved")) for each in parts] == [
        ("approval-responded", False),
        ("approval-requested", None),
    ]
    assert text_of(await read(await ui.post(deciding(stale)))) == "Done."
    assert pay.ran == [2]


async def test_a_resumed_answer_begins_before_its_approval(open_chat):
    pay = Pay()
    ui = open_chat(scripted("Earlier", ["Paying. ", call("pay", amount=1)], "Done."), tools=pay.tools)
    await read(await ui.post(said("a")))
    asked = await read(await ui.post(said("b")))
    assert await ui.resume() is None
    pay.may_end.clear()
    continued = await ui.post(deciding((await ui.load())["messages"]))
    await eventually(lambda: pay.ran)
    resumed = await open_chat(scripted()).resume()
    pay.may_end.set()
    continued, resumed = await read(continued), await read(resumed)
    assert asked[0] == continued[0] == resumed[0]
    assert (text_of(continued), text_of(resumed)) == ("Done.", "Paying. Done.")
    assert types_of(resumed).count("finish") == 1


async def test_decisions_that_race_or_come_again_run_the_call_once_and_all_hear_of_it(open_chat):
    pay, model = Pay(), scripted(call("pay", amount=1), "Done.", "Later")
    workers = [open_chat(model, tools=pay.tools) for _ in range(3)]
    await read(await workers[0].post(said("a")))
    body = deciding((await workers[0].load())["messages"])
    streams = await asyncio.gather(*[each.post(body) for each in workers])
    await workers[0].chat.result()
    await read(await workers[0].post(said("b")))
    for frames in [*streams, await workers[1].post(body)]:
        chunks = await read(frames)
        assert (text_of(chunks), types_of(chunks).count("tool-output-available")) == ("Done.", 1)
    assert pay.ran == [1]


async def test_an_old_approval_does_not_decide_a_later_call_with_the_same_id(open_chat):
    pay = Pay()
    ui = open_chat(paying(1, 1000), tools=pay.tools)
    await read(await ui.post(said("a")))
    body = deciding((await ui.load())["messages"])
    for _ in range(2):
        assert types_of(await read(await ui.post(body)))[-3:] == ["tool-approval-request", "finish-step", "finish"]
    assert pay.ran == [1]
    body["messages"][-1]["parts"][0]["approval"]["id"] = "made up"
    with pytest.raises(gx.OptionsError, match="answers no request"):
        await ui.post(body)


async def test_an_approval_that_a_message_overtook_runs_nothing(open_chat):
    pay = Pay()
    ui = open_chat(scripted(call("pay", amount=1), "As you wish."), tools=pay.tools)
    await read(await ui.post(said("a")))
    body = deciding((await ui.load())["messages"])
    await ui.steer(said("Never mind"))
    assert (await ui.load())["messages"][2]["id"] == "Never mind"
    chunks = await read(await ui.post(body))
    assert types_of(chunks) == ["start", "tool-output-error", "finish-step", "finish"]
    assert pay.ran == []


async def test_a_denial_from_to_ui_gives_the_model_its_reason(open_chat):
    model = scripted(call("pay", amount=1), "Sorry.")
    ui = open_chat(model, tools=Pay().tools)
    await read(await ui.post(said("a")))
    await read(await ui.post(deciding(to_ui(await ui.chat.history()), False, reason="Too dear")))
    assert "Too dear" in model.requests[1].messages[2].results[0].text
    part = (await ui.load())["messages"][1]["parts"][1]
    assert (part["state"], part["approval"]["reason"]) == ("output-denied", "Too dear")


async def test_an_edit_shows_in_the_call(open_chat):
    ui = open_chat(paying(1), tools=Pay().tools)
    await read(await ui.post(said("a")))
    await ui.chat.decide({"call_0": gx.Edit({"amount": 2})})
    await ui.chat.result()
    part = (await ui.load())["messages"][1]["parts"][1]
    assert (part["input"], part["state"], part["approval"]["approved"]) == ({"amount": 2}, "output-available", True)


async def test_the_client_gets_nothing_that_from_ui_would_run_and_no_continuity(open_chat):
    ui = open_chat(paying(1), tools=Pay().tools)
    await read(await ui.post(said("a")))
    messages = (await ui.load())["messages"]
    assert from_ui(deciding(messages)["messages"])["approvals"] is None
    assert "private" not in json.dumps(messages)


async def test_resuming_takes_over_from_a_worker_that_has_gone(open_chat):
    first = open_chat(scripted(["Cut", hang()]))
    await first.post(said("a"))
    await until_it_shows(first, "Cut")
    await open_chat.stores[0].aclose(grace=0)
    second = open_chat(scripted("Whole"))
    chunks = await read(await second.resume())
    assert text_of(chunks[types_of(chunks).index("reset-step") :]) == "Whole"
    assert [each.get("text") for each in (await second.load())["messages"][1]["parts"]] == [None, "Whole"]


@pytest.mark.parametrize(("ending", "last"), [("delete", "abort"), ("close", "error")])
async def test_a_stream_ends_when_its_chat_is_deleted_or_its_store_closed(open_chat, ending, last):
    ui, types = open_chat(scripted(["Half", hang()])), []
    async for frame in gx.iterate(await ui.post(said("a"))):
        types.append(frame)
        if "Half" in frame:
            await (ui.chat.delete() if ending == "delete" else open_chat.stores[0].aclose(grace=0))
    assert json.loads(types[-2][6:])["type"] == last


@pytest.mark.parametrize(
    "body", [None, {}, {"messages": []}, {"message": {"role": "system", "parts": []}}, said("a", 7)]
)
async def test_a_malformed_post_is_a_parse_error_and_stores_nothing(open_chat, body):
    ui = open_chat(scripted())
    for route in (ui.post, ui.steer):
        with pytest.raises(gx.ParseError):
            await route(body)
    assert (await ui.chat.status()).position == 0


@pytest.mark.parametrize("seed", range(6))
async def test_whatever_clients_do_each_stream_ends_and_each_message_shows_once(open_chat, seed):
    choose, pay, sent, readers = random.Random(seed), Pay(), [], []

    @gx.custom_model("any")
    async def model(request, reply):
        for _ in range(choose.randrange(3)):
            reply.text("word ")
            await asyncio.sleep(choose.random() / 100)
        for _ in range(choose.choice([0, 0, 1, 2])):
            reply.tool_call(None, choose.choice(["pay", "pay", "nothing"]), '{"amount": 1}')
        if choose.random() < 0.1:
            raise gx.BadRequest("no")
        reply.finish()

    workers = [open_chat(model, tools=pay.tools, max_steps=4) for _ in range(2)]

    async def act(ui, action):
        messages = (await ui.load())["messages"]
        if action in (ui.post, ui.steer):
            sent.append(f"text {len(sent)}")
            frames = await action(said(sent[-1]))
        elif messages and "approval-requested" in json.dumps(messages[-1]):
            frames = await ui.post(deciding(messages, choose.random() < 0.7))
        else:
            frames = await action()
        readers.extend([asyncio.create_task(read(frames))] if frames else [])

    for _ in range(25):
        ui = choose.choice(workers)
        await act(ui, choose.choice([ui.post, ui.steer, ui.resume, ui.resume, ui.chat.stop]))
        await asyncio.sleep(choose.random() / 50)
    while (state := await ui.load())["busy"] or state["queued"]:
        await act(ui, ui.resume)
    assert "The response failed." not in json.dumps(await asyncio.gather(*readers))
    shown = [each.get("id") for message in state["messages"] for each in (message, *message["parts"])]
    assert [shown.count(id) for id in sent] == [1] * len(sent)


async def test_a_stages_note_is_on_no_page_but_its_steering_is(open_chat):
    notes = [gx.Feedback(gx.user("Private")), gx.Feedback(gx.user("Public"), is_steering=True)]
    ui = open_chat(scripted("One"), stages=[gx.prepare(lambda step: notes)])
    async with watching(ui) as watch:
        streamed = await read(await ui.post(said("a")))
        await watch.until(lambda: "One" in json.dumps(watch.messages))
    for shown in map(json.dumps, (streamed, await ui.load(), to_ui(await ui.chat.history()), watch.chunks)):
        assert ("Private" in shown, "Public" in shown) == (False, True)


@pytest.mark.parametrize("refuser", ["provider", "stage"])
async def test_a_refused_prompt_is_marked_wherever_it_shows(open_chat, refuser):
    stage = gx.prepare(lambda step: gx.Stopped("blocked") if step.request.messages[-1].text == "bad" else None)
    if refuser == "stage":
        ui = open_chat(scripted("One", "Two"), stages=[stage])
    else:
        ui = open_chat(scripted("One", gx.BadRequest("no"), "Two"))
    streams = [await read(await ui.post(said(text))) for text in ("a", "bad", "b")]
    mark = {"type": "message-metadata", "messageMetadata": {"refused": True}}
    assert [mark in each for each in streams] == [False, True, False]
    for messages in ((await ui.load())["messages"], to_ui(await ui.chat.history())):
        assert [each.get("metadata") for each in messages if each["role"] == "user"] == [None, {"refused": True}, None]
        assert [each.text for each in from_ui(messages)["messages"]] == ["a", "One", "b", "Two"]


async def test_a_post_that_waits_behind_an_approval_ends_and_its_repeat_gets_the_answer(open_chat):
    gate, pay = Gate("look"), Pay()
    ui = open_chat(scripted(call("look"), call("pay", amount=1), "Paid.", "Next."), tools=[gate.tool, *pay.tools])
    await ui.post(said("a"))
    await gate.begun.wait()
    reading = asyncio.create_task(read(await ui.post(said("b"))))
    gate.open.set()
    assert types_of(await reading) == types_of(await read(await ui.post(said("b")))) == ["start", "finish"]
    state = await ui.load()
    assert ([each["id"] for each in state["queued"]], state["busy"]) == (["b"], False)
    body = deciding(state["messages"])
    body = {"messages": [*body["messages"], *state["queued"]], "messageId": body["messages"][-1]["id"]}
    assert text_of(await read(await ui.post(body))) == "Paid."
    assert text_of(await read(await ui.post(said("b")))) == "Next."


async def test_a_typed_chat_fails_when_its_answer_does_not_parse_but_not_when_it_waits(open_chat):
    ui = open_chat(scripted(call("pay", amount=1), "No number"), output=int, tools=Pay().tools)
    assert types_of(await read(await ui.post(said("a"))))[-1] == "finish"
    assert "metadata" not in (messages := (await ui.load())["messages"])[-1]
    failure = "The response failed (ParseError)."
    assert (await read(await ui.post(deciding(messages))))[-1] == {"type": "error", "errorText": failure}
    assert (await ui.load())["messages"][-1]["metadata"] == {"error": failure}


async def test_equal_messages_keep_their_ids_in_whatever_order_they_run(open_chat):
    ui = open_chat(scripted(["Zero", hang()], "One", "Two"))
    await ui.post(said("Go", "first"))
    await until_it_shows(ui, "Zero")
    streams = [await ui.post(said("Go", "queued")), await ui.post(said("Go", "urgent"), on_busy="interrupt")]
    assert [text_of(await read(each)) for each in streams] == ["Two", "One"]
    assert [each["id"] for each in (await ui.load())["messages"][::2]] == ["first", "urgent", "queued"]


async def test_a_watcher_on_another_worker_ends_up_with_what_load_gives(open_chat):
    gate = Gate("look")
    ui = open_chat(scripted("One", ["Tw", call("look")], "Three"), tools=[gate.tool])
    async with watching(open_chat(scripted())) as watch:
        await watch.until(lambda: watch.chunks)
        assert watch.chunks[0]["data"] == {"kept": 0, "messages": [], "queued": [], "busy": False}
        await read(await ui.post(said("a")))
        await ui.post(said("b"))
        await gate.begun.wait()
        await ui.steer(said("c"))
        await watch.until(lambda: watch.state["queued"])
        assert (watch.state["busy"], watch.state["queued"][0]["id"]) == (True, "c")
        gate.open.set()
        await watch.until(lambda: not watch.state["busy"])
        assert watch.messages == (await ui.load())["messages"]
        assert watch.state["kept"] == 3
        await ui.chat.delete()
        await watch.reading


@pytest.mark.parametrize("script", [["Half", hang()], ["Half", call("pay", amount=1)]], ids=["running", "paused"])
async def test_a_fork_shows_nothing_as_under_way_or_waiting(open_chat, script):
    ui = open_chat(scripted(script), tools=Pay().tools)
    await ui.post(said("a"))
    await until_it_shows(ui, "approval-requested" if "pay" in repr(script) else "Half")
    fork = UIChat(await ui.chat.fork("copy"))
    async with watching(fork) as watch:
        await watch.until(lambda: watch.state)
    state = await fork.load()
    assert (watch.messages, watch.state["busy"], state["busy"]) == (state["messages"], False, False)
    assert {part.get("state") for each in state["messages"] for part in each["parts"]} <= {None, "done", "output-error"}


async def test_steering_that_a_guardrail_refuses_is_marked_and_its_prompt_is_not(open_chat):
    gate = Gate("look")
    model = gx.guardrail(scripted(call("look"), "Never shown"), lambda request: request.messages[-1].text != "bad")
    ui = open_chat(model, tools=[gate.tool])
    frames = await ui.post(said("a"))
    await gate.begun.wait()
    await ui.steer(said("bad"))
    gate.open.set()
    assert "message-metadata" not in types_of(await read(frames))
    for prompt, answer in ((await ui.load())["messages"], to_ui(await ui.chat.history())):
        [steering] = [each for each in answer["parts"] if each["type"] == "steering-message"]
        assert ("metadata" in prompt, steering.get("metadata")) == (False, {"refused": True})


@pytest.mark.parametrize("seed", range(4))
async def test_whatever_is_edited_decided_or_stopped_the_page_agrees_with_the_history(open_chat, seed):
    choose, pay, readers = random.Random(seed), Pay(), []

    def talker(*names):
        @gx.custom_model("any")
        async def model(request, reply):
            reply.text("word ")
            await asyncio.sleep(choose.random() / 100)
            for _ in range(choose.choice([0, 1, 1, 2])):
                name = choose.choice(names)
                reply.tool_call(None, name, {"pay": '{"amount": 1}', "desk": '{"prompt": "Go"}'}.get(name, "{}"))
            if choose.random() < 0.1:
                raise gx.BadRequest("no")
            reply.finish()

        return model

    def locate() -> str:
        raise gx.Pending()

    desk = gx.as_tool(talker("pay", "locate"), name="desk", description="Helps.", tools=[*pay.tools, locate])
    chats = [open_chat(talker("pay", "locate", "desk"), tools=[*pay.tools, locate, desk], max_steps=3) for _ in "ab"]
    workers = [UIChat(each.chat, nested={"desk"}, browser_tools={"locate"}) for each in chats]

    def answering(message):
        def answered(part):
            if part.get("state") == "approval-requested":
                approval = part["approval"] | {"approved": choose.random() < 0.7}
                return part | {"state": "approval-responded", "approval": approval}
            return part | {"state": "output-available", "output": "Oslo"} if part["type"] == "tool-locate" else part

        return {"message": message | {"parts": [answered(each) for each in message["parts"]]}}

    async with watching(workers[0]) as watch:
        for turn in range(20):
            ui = choose.choice(workers)
            messages = (await ui.load())["messages"]
            old = choose.choice([each["id"] for each in messages if each["role"] == "user"] or ["none"])
            bodies = [said(f"text {turn}"), edited(f"text {turn}", old), anew(f"text {turn}", old)]
            bodies += [answering(messages[-1])] * 5 if messages and messages[-1]["role"] == "assistant" else []
            if (chance := choose.random()) < 0.2:
                await (ui.chat.stop() if chance < 0.1 else ui.steer(bodies[0]))
            else:
                try:
                    readers.append(asyncio.create_task(read(await ui.post(choose.choice(bodies)))))
                except gx.OptionsError as error:
                    assert "answers no request" in str(error)
            await asyncio.sleep(choose.random() / 20)
        await ui.chat.result()
        assert "The response failed." not in json.dumps(await asyncio.gather(*readers))
        state = await ui.load()
        await watch.until(lambda: not watch.state["busy"] and watch.messages == state["messages"])
    items = [each for message in state["messages"] for each in (message, *message["parts"])]
    shown = [each["parts"][0]["text"] for each in items if "parts" in each and each.get("role") != "assistant"]
    assert shown == [each.text for each in await ui.chat.history() if isinstance(each, gx.UserMessage)]
    asked = [each["toolCallId"] for each in items if each.get("state") in ("approval-requested", "input-available")]
    assert {each.call.id for each in (await ui.chat.status()).pending} <= set(asked)
    assert bool(asked) == bool((await ui.chat.status()).pending)


async def test_a_watcher_is_told_when_its_store_is_gone(open_chat):
    async with watching(open_chat(scripted())) as watch:
        await watch.until(lambda: watch.state)
        await open_chat.stores[0].aclose(grace=0)
        await watch.reading
    assert types_of(watch.chunks) == ["data-chat", "error"]


@pytest.mark.parametrize("refusal", [gx.BadRequest("no"), reply("", stop_reason="content_filter")])
async def test_answers_after_refused_prompts_have_ids_of_their_own(open_chat, refusal):
    def model(request):
        return scripted(refusal if request.messages[-1].text.startswith("bad") else "Fine")(request)

    ui, started = open_chat(model), {}
    edit = said("mended", id="b") | {"messageId": "b"}
    for body in [*map(said, ("bad 1", "a", "bad 2", "bad 3", "b")), edit, said("bad 4"), said("c")]:
        started[body["messages"][0]["id"]] = (await read(await ui.post(body)))[0]["messageId"]
    assert len(set(started.values())) == 7
    fork = UIChat(await ui.chat.fork("copy"))
    for messages in ((await ui.load())["messages"], (await fork.load())["messages"], to_ui(await ui.chat.history())):
        assert len({each["id"] for each in messages}) == len(messages)
        answers = [each["id"] for each in messages if "Fine" in json.dumps(each)]
        assert answers == [started[each] for each in "abc"]


async def test_a_refused_prompt_without_an_id_stays_marked(open_chat):
    ui = open_chat(scripted(gx.BadRequest("no"), "Fine"))
    for text in ("bad", "good"):
        await ui.chat.result(await ui.chat.send(text))
    prompts = [each for each in (await ui.load())["messages"] if each["role"] == "user"]
    assert [each.get("metadata") for each in prompts] == [{"refused": True}, None]


async def test_a_stages_note_stays_private_in_a_plain_history_and_in_a_chat_seeded_with_it(open_chat):
    stage = gx.prepare(lambda step: gx.Feedback(gx.user("Private")))
    history = (await gx.generate(scripted("One"), "a", stages=[stage])).history
    assert history[1] == gx.user("Private")
    stored = gx.load_messages(gx.dump_messages(history))
    ui = open_chat(scripted("Two"), messages=stored)
    await read(await ui.post(said("Private")))  # The same words, from the user.
    for messages in (to_ui(history), to_ui(stored)):
        assert [each["parts"][-1]["text"] for each in messages] == ["a", "One"]
    for messages in ((await ui.load())["messages"], to_ui(await ui.chat.history())):
        assert [each["parts"][-1]["text"] for each in messages] == ["a", "One", "Private", "Two"]


@pytest.mark.parametrize("approved", [True, False])
async def test_each_decision_is_sent_once(open_chat, approved):
    pay, look = Pay(), Gate("look", is_open=True)
    ui = open_chat(scripted([call("pay", amount=1), call("look")], "Done."), tools=[*pay.tools, look.tool])
    await read(await ui.post(said("a")))
    look.open.clear()
    continued = await ui.post(deciding((await ui.load())["messages"], approved))
    await look.begun.wait()
    resumed = await open_chat(scripted()).resume()
    look.open.set()
    streams = [await read(continued), await read(resumed)]
    sent = [[each["approved"] for each in chunks if each["type"] == "tool-approval-response"] for chunks in streams]
    assert (len(sent[0]) <= 1, sent[1]) == (True, [True, approved])
