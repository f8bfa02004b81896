"""Teams and calls that wait, with the npm package `ai` as the client of a stored chat."""

import asyncio
import json

import pytest

import golato_rx as gx
from golato_rx.integrations.ai_sdk import UIChat, from_ui, to_ui, ui_stream
from golato_rx.testing import call, pause, scripted
from tests.grammar import assert_sendable
from tests.integrations.node import node

LOCATED = {"locate": {"output": {"lat": 60}}}


def locate() -> str:
    raise gx.Pending({"ticket": "PRIVATE"})


def webhook() -> str:
    raise gx.Pending("PRIVATE")


def weather() -> str:
    return "Sunny"


class Client:
    """`useChat`, with a `UIChat` as its server. `received` is all that was sent to it."""

    def __init__(self, peer, store):
        self._peer, self._store = peer, store
        self.received, self.posts, self.paid = "", [], []

        @gx.tool(approval=True)
        def pay(amount: int) -> str:
            self.paid.append(amount)
            return "PRIVATE receipt"

        self.pay = pay

    def serve(self, model, *tools, **settings):
        self.ui = UIChat(gx.Conversation(model, "chat", store=self._store, tools=tools), **settings)
        return model

    async def act(self, **action):
        state, before = await asyncio.to_thread(self._peer.exchange, action), len(self.posts)
        while "request" in state:
            self.posts.append(state["request"])
            assert len(self.posts) < before + 5, "the client posts by itself without end"
            frames = "".join([each async for each in gx.iterate(await self.ui.post(state["request"]))])
            self.received += frames
            state = await asyncio.to_thread(self._peer.exchange, frames)
        assert state["status"] == "ready", state.get("error")
        self.state, self.parts = state, state["messages"][-1]["parts"]
        self.received += json.dumps([await self.ui.load(), to_ui(await self.ui.chat.history())])

    async def say(self, text="Hi", **more):
        await self.act(send={"text": text}, **more)

    async def decide(self, approved=True):
        asked = [each["approval"]["id"] for each in self.parts if each.get("state") == "approval-requested"]
        await self.act(decide=[{"id": id, "approved": approved} for id in asked])

    async def reload(self):
        await self.act(load=(await self.ui.load())["messages"])

    @property
    def steps(self):
        """Each step that is not empty, as the text or the name and state of its parts."""
        steps = [[]]
        for part in self.parts:
            if part["type"] == "step-start":
                steps.append([])
            elif part["type"] != "data-nested":
                steps[-1].append(part.get("text") or f"{part['type'][5:]}: {part['state']}")
        return [each for each in steps if each]


@pytest.fixture
async def client(tmp_path):
    store = gx.Store(tmp_path / "chats.db")
    with node("chat.mjs", needs="ai") as peer:
        yield Client(peer, store)
    await store.aclose(grace=0)


def agent(name, *replies, tools):
    return gx.as_tool(scripted(*replies), name=name, description="Helps.", tools=tools, system="PRIVATE")


def told(model):
    return [each.text for each in model.requests[-1].messages[-1].results]


async def test_three_workers_show_apart_and_the_planner_not_at_all(client):
    async def research(request):
        await gx.delegate(scripted("PRIVATE plan"), "PRIVATE", name="planner")
        workers = [scripted([f"{name}1 ", pause(0.01), f"{name}2"]) for name in "abc"]
        await asyncio.gather(*[gx.delegate(each, "PRIVATE", name="worker") for each in workers])
        return scripted("Report")(request)

    client.serve(gx.flow(research), nested={"worker"})
    await client.say()
    workers = [part["data"] for part in client.parts if part["type"] == "data-nested"]
    assert [(each["name"], each["text"], each["state"]) for each in workers] == [
        ("worker", f"{name}1 {name}2", "done") for name in "abc"
    ]
    deltas = [each["data"] for each in client.state["data"] if each.get("transient")]
    for worker in workers:
        assert "".join(each["delta"] for each in deltas if each["id"] == worker["id"]) == worker["text"]
    assert (client.steps, client.parts) == ([["Report"]], (await client.ui.load())["messages"][1]["parts"])
    assert "PRIVATE" not in client.received
    assert "planner" not in client.received


@pytest.mark.parametrize(
    ("given", "text", "state"),
    [
        ({"output": {"lat": 60}}, '{"lat":60}', "output-available"),
        ({"state": "output-error", "errorText": "No signal"}, "No signal", "output-error"),
    ],
)
async def test_the_browser_answers_its_tool_once(client, given, text, state):
    model = client.serve(
        scripted([call("locate"), call("weather")], "Oslo."), locate, weather, browser_tools={"locate"}
    )
    await client.say(outputs={"locate": given})
    assert client.steps == [[f"locate: {state}", "weather: output-available"], ["Oslo."]]
    assert (told(model), client.state["called"].count("locate")) == ([text, "Sunny"], 1)
    assert client.parts[1].get("output") == given.get("output")
    again = "".join([each async for each in gx.iterate(await client.ui.post(client.posts[-1]))])
    assert ("Oslo." in again, len(model.requests)) == (True, 2)
    assert "PRIVATE" not in client.received


async def test_the_browser_runs_its_tool_only_after_the_batch_is_approved(client):
    calls = [call("locate"), call("pay", amount=1)]
    model = client.serve(scripted(calls, "Done."), locate, client.pay, browser_tools={"locate"})
    await client.say(outputs=LOCATED)
    assert "locate" not in client.state["called"]
    await client.decide()
    assert client.steps == [["locate: output-available", "pay: output-available"], ["Done."]]
    assert (told(model)[0], client.paid) == ('{"lat":60}', [1])


async def test_the_browser_can_neither_answer_nor_deny_another_tool(client):
    client.serve(scripted(call("webhook")), webhook, browser_tools={"locate"})
    await client.say(outputs={})
    assert client.steps == [["webhook: input-available"]]
    [waiting], response = (await client.ui.chat.status()).pending, (await client.ui.chat.history())[1]
    part = {"type": "tool-locate", "toolCallId": waiting.call.id}
    denial = {"state": "approval-responded", "approval": {"id": f"{response.id}.{waiting.call.id}", "approved": False}}
    for forged in ({"state": "output-available", "output": "Paid"}, denial):
        with pytest.raises(gx.OptionsError, match="answers no request"):
            await client.ui.post({"message": {"role": "assistant", "parts": [part | forged]}})
    assert (await client.ui.chat.status()).pending == (waiting,)


async def test_a_browsers_answer_is_stored_while_a_webhook_still_waits(client):
    model = client.serve(
        scripted([call("locate"), call("webhook")], "Done."), locate, webhook, browser_tools={"locate"}
    )
    await client.say(outputs=LOCATED)
    await client.reload()
    assert client.steps == [["locate: output-available", "webhook: input-available"]]
    [waiting] = (await client.ui.chat.status()).pending
    await client.ui.chat.decide({waiting.call.id: gx.Answer("Confirmed")})
    await client.ui.chat.result()
    assert told(model) == ['{"lat":60}', "Confirmed"]


async def test_an_approved_call_that_then_waits_is_not_approved_again_and_again(client):
    client.serve(scripted(call("webhook")), gx.tool(approval=True)(webhook))
    await client.say()
    await client.decide()
    assert (len(client.posts), [each.kind for each in (await client.ui.chat.status()).pending]) == (2, ["answer"])


async def test_an_output_may_come_before_the_run_has_paused(client):
    may_end = asyncio.Event()

    async def slow() -> str:
        await may_end.wait()
        return "Late"

    model = client.serve(scripted([call("locate"), call("slow")], "Done."), locate, slow, browser_tools={"locate"})
    await client.ui.chat.send("Hi")
    while "input-available" not in json.dumps(messages := (await client.ui.load())["messages"]):
        await asyncio.sleep(0.005)
    while len(await client.ui.chat.history()) < 2:
        await asyncio.sleep(0.005)
    messages[1]["parts"][1].update(state="output-available", output="Oslo")
    frames = await client.ui.post({"messages": messages})
    may_end.set()
    assert "Done." in "".join([each async for each in gx.iterate(frames)])
    assert told(model) == ["Oslo", "Late"]


async def test_an_old_output_does_not_answer_a_later_call_with_the_same_id(client):
    @gx.custom_model("asker")
    async def asker(request, reply):
        reply.tool_call("call_0", "locate", "{}")
        reply.finish()

    client.serve(asker, locate, browser_tools={"locate"})
    await client.say(outputs={})
    await client.act(output={"toolCallId": client.parts[1]["toolCallId"], "output": "Oslo"})
    before = await client.ui.chat.status()
    [each async for each in gx.iterate(await client.ui.post(client.posts[-1]))]
    assert (await client.ui.chat.status(), len(before.pending)) == (before, 1)


@pytest.mark.parametrize(("approved", "state"), [(True, "output-available"), (False, "output-denied")])
@pytest.mark.parametrize("reloads", [False, True])
async def test_a_call_two_agents_deep_is_decided_in_a_step_of_its_own(client, approved, state, reloads):
    clerk = agent("clerk", call("pay", amount=5), "Settled.", tools=[client.pay])
    desk = agent("desk", call("clerk", prompt="PRIVATE"), "All done.", tools=[clerk])
    client.serve(scripted([call("desk", prompt="Pay"), call("weather")], "Bye."), desk, weather)
    await client.say()
    if reloads:
        await client.reload()
    assert client.steps == [["desk: input-available", "weather: output-available"], ["pay: approval-requested"]]
    assert client.parts[-1]["input"] == {"amount": 5}
    await client.decide(approved)
    live = client.steps
    assert live == [["desk: output-available", "weather: output-available"], [f"pay: {state}"], ["Bye."]]
    assert client.paid == ([5] if approved else [])
    await client.reload()
    assert client.steps == live
    assert [word for word in ("PRIVATE", "clerk", "Settled") if word in client.received] == []


async def test_a_named_agent_waits_and_goes_on_in_one_part(client):
    desk = agent("desk", ["Paying.", call("pay", amount=5)], "Paid.", tools=[client.pay])
    client.serve(scripted(call("desk", prompt="Pay"), "Bye."), desk, nested={"desk"})

    def shown():
        return [(each["data"]["text"], each["data"]["state"]) for each in client.parts if "data" in each]

    await client.say()
    assert shown() == [("Paying.", "waiting")]
    await client.decide()
    assert shown() == [("Paying.\n\nPaid.", "done")]


async def test_the_browser_answers_an_inner_call_but_sees_none_that_it_cannot(client):
    desk = agent("desk", [call("locate"), call("webhook")], "Found.", tools=[locate, webhook])
    client.serve(scripted(call("desk", prompt="Where?")), desk, browser_tools={"locate"})
    await client.say(outputs=LOCATED)
    assert client.steps == [["desk: input-available"], ["locate: output-available"]]
    assert [each.call.name for each in (await client.ui.chat.status()).pending] == ["webhook"]
    assert "webhook" not in client.received


async def test_an_output_that_comes_after_an_inner_approval_is_posted_too(client):
    desk = agent("desk", call("pay", amount=5), "Paid.", tools=[client.pay])
    model = scripted([call("locate"), call("desk", prompt="Pay")], "Bye.")
    client.serve(model, locate, desk, browser_tools={"locate"})
    await client.say(outputs={})
    await client.decide()
    await client.act(output={"toolCallId": client.parts[1]["toolCallId"], "output": "Oslo"})
    assert (told(model), client.paid, client.state["called"].count("locate")) == (["Oslo", "Paid."], [5], 1)


@pytest.mark.parametrize("how", ["stop", "message"])
async def test_waits_that_are_given_up_are_closed_on_the_page(client, how):
    desk = agent("desk", call("pay", amount=5), tools=[client.pay])
    client.serve(scripted([call("desk", prompt="Pay"), call("webhook")], "Fine."), desk, webhook, nested={"desk"})
    await client.say()
    await (client.ui.chat.stop() if how == "stop" else client.ui.chat.send("Never mind"))
    await client.ui.chat.result()
    await client.act(load=(await client.ui.load())["messages"][:2])
    assert client.steps == [["desk: output-error", "webhook: output-error"], ["pay: output-error"]]
    assert [each["data"]["state"] for each in client.parts if "data" in each] == ["aborted"]
    assert client.paid == []


def test_behind_from_ui_a_paused_agent_is_given_up_and_a_waiting_tool_is_the_browsers():
    paid = []
    desk = agent("desk", call("pay"), tools=[gx.tool(name="pay", approval=True)(lambda: paid.append(1))])
    model = scripted([call("desk", prompt="Pay"), call("locate")], "Sorry.")
    received = ""
    with node("chat.mjs", needs="ai") as peer:
        state = peer.exchange({"send": {"text": "Hi"}, "outputs": LOCATED})
        while "request" in state:
            run = gx.observe(model, tools=[desk, locate], **from_ui(state["request"]["messages"]))
            received += (frames := "".join(gx.iterate(run.pipe(ui_stream()))))
            state = peer.exchange(frames)
    assert told(model) == ["This call was interrupted and may have taken effect.", '{"lat":60}']
    assert (paid, "PRIVATE" in received, "approval" in received) == ([], False, False)
    assert_sendable(model.requests[-1].messages)


def test_to_ui_shows_nothing_that_a_paused_history_keeps_for_later():
    desk = agent("desk", call("webhook"), tools=[webhook])
    model = scripted([call("desk", prompt="Ask"), call("locate")])
    shown = to_ui(gx.generate_sync(model, "Hi", tools=[desk, locate]).history)
    assert [each["state"] for each in shown[1]["parts"][1:]] == ["output-error", "input-available"]
    assert "PRIVATE" not in json.dumps(shown)


async def test_an_inner_browser_tool_that_needs_approval_is_one_part(client):
    desk = agent("desk", call("locate"), "Found.", tools=[gx.tool(approval=True)(locate)])
    client.serve(scripted(call("desk", prompt="Where?"), "Bye."), desk, browser_tools={"locate"})
    await client.say(outputs=LOCATED)
    assert "locate" not in client.state["called"]
    await client.decide()
    assert client.steps == [["desk: output-available"], ["locate: output-available"], ["Bye."]]


async def test_what_an_agent_was_told_before_it_was_given_up_stays_on_the_server(client):
    desk = agent("desk", [call("webhook"), call("locate")], tools=[webhook, locate])
    model = client.serve(scripted(call("desk", prompt="Ask"), "Fine."), desk)
    await client.say()
    await client.ui.chat.decide({(await client.ui.chat.status()).pending[0].call.id: gx.Answer("PRIVATE")})
    await client.say("Never mind")
    assert ("PRIVATE" in model.requests[1].messages[2].results[0].text, "PRIVATE" in client.received) == (True, False)
