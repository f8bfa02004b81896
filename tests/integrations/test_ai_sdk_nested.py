"""Inner runs, as `ui_stream` and `UIChat` send them."""

import asyncio
import json

import pytest
import reactivex

import golato_rx as gx
from golato_rx.integrations.ai_sdk import UIChat, ui_stream
from golato_rx.testing import call, hang, pause, scripted


async def read(frames):
    return [json.loads(each[6:]) async for each in gx.iterate(frames) if "[DONE]" not in each]


def worker(name, *replies, **params):
    return gx.observe(scripted(*replies), "A private prompt", max_retries=0, **params).pipe(gx.nested(name))


def parts_of(chunks):
    return [(each["data"]["text"], each["data"]["state"]) for each in chunks if each["type"] == "data-nested"]


def deltas_of(chunks):
    return [each["data"]["delta"] for each in chunks if each["type"] == "data-nested-delta" and each["transient"]]


async def test_a_stream_of_inner_runs_alone_finishes_and_shows_only_those_named():
    runs = [worker("shown", ["a", "b"]), worker("hidden", "private"), worker("shown", ["c", gx.BadRequest("private")])]
    chunks = await read(reactivex.concat(*runs).pipe(ui_stream(nested={"shown"})))
    assert parts_of(chunks) == [("", "running"), ("ab", "done"), ("", "running"), ("c", "failed")]
    assert (deltas_of(chunks), chunks[-1]) == (["a", "b", "c"], {"type": "finish", "finishReason": "stop"})
    assert "private" not in json.dumps(chunks)
    assert [each["type"] for each in await read(worker("hidden", "private").pipe(ui_stream()))] == ["start", "finish"]


async def test_a_name_counts_at_any_depth_and_shows_nothing_above_or_below_it():
    def agent(name, *tools):
        steps = [[f"{name} asks", call(tools[0][0], prompt="private")]] if tools else []
        model = scripted(*steps, f"{name} says")
        return name, gx.as_tool(model, name=name, description="Helps.", tools=[each[1] for each in tools])

    async def plan(request):
        top = scripted(call("middle", prompt="private"), "top says")
        await gx.delegate(top, "private", name="top", tools=[agent("middle", agent("leaf"))[1]])
        return scripted("Done")(request)

    chunks = await read(gx.observe(gx.flow(plan), "Hi").pipe(ui_stream(nested={"middle"})))
    assert parts_of(chunks)[1:] == [("middle asks\n\nmiddle says", "done")]
    assert "".join(deltas_of(chunks)) == "middle asks\n\nmiddle says"
    assert [word for word in ("top", "leaf", "private") if word in json.dumps(chunks).replace("stop", "")] == []


async def test_a_discarded_response_of_an_inner_run_is_taken_back():
    model = gx.fallback(scripted(["Wrong", gx.ServerError("down")]), scripted("Right"), midstream=True)
    chunks = await read(gx.observe(model, "Hi").pipe(gx.nested("w"), ui_stream(nested={"w"})))
    assert parts_of(chunks) == [("", "running"), ("", "running"), ("Right", "done")]


async def test_an_inner_run_ends_on_the_page_when_the_stream_breaks():
    broken = reactivex.concat(worker("w", ["Half", hang()]).take_while(lambda each: "Half" not in repr(each), True))
    chunks = await read(reactivex.concat(broken, reactivex.throw(KeyError())).pipe(ui_stream(nested={"w"})))
    assert (parts_of(chunks)[-1][1], chunks[-1]["type"]) == ("aborted", "error")


async def test_raw_events_of_overlapping_runs_are_refused():
    runs = [gx.observe(scripted(["a", pause(0.01), "b"]), "Hi") for _ in range(2)]
    with pytest.raises(gx.OptionsError, match=r"gx\.nested"):
        await read(reactivex.merge(*runs).pipe(ui_stream()))


@pytest.mark.parametrize("names", ["worker", None, [1]])
def test_names_of_the_wrong_shape_are_refused(names):
    with pytest.raises(gx.OptionsError, match="nested"):
        ui_stream(nested=names)


async def test_a_stored_chat_loads_an_inner_run_with_its_text_so_far(tmp_path):
    async def plan(request):
        await gx.delegate(scripted("private"), "private", name="judge")
        await gx.delegate(scripted(["Ha", "lf", hang()]), "private", name="worker")

    store = gx.Store(tmp_path / "chats.db")
    ui = UIChat(gx.Conversation(gx.flow(plan), "one", store=store), nested={"worker"})
    frames = await ui.post({"message": {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}})
    while "Half" not in json.dumps(state := await ui.load()):
        await asyncio.sleep(0.005)
    [part] = state["messages"][1]["parts"]
    assert part == {
        "type": "data-nested",
        "id": part["id"],
        "data": part["data"] | {"text": "Half", "state": "running"},
    }
    await ui.chat.stop()
    chunks = await read(frames)
    assert parts_of(chunks) == [("", "running"), ("Half", "aborted")]
    assert "private" not in json.dumps([chunks, await ui.load()])
    assert (await UIChat(ui.chat).load())["messages"][1]["parts"] == []
    await store.aclose()
