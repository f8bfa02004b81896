"""Inner runs share one stream, and the raw events of overlapping runs are refused."""

import asyncio
import json
from pathlib import Path

import pytest
import reactivex as rx
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import call, hang, reply, scripted
from tests.marbles import REQUEST

DOLLAR = gx.Price(1_000_000, 0)
SAMPLE = Path(__file__).parents[1] / "samples" / "events-v2.jsonl"


def talker(name):
    @gx.custom_model(name, price=DOLLAR)
    async def model(request, response):
        for number in range(3):
            response.text(f"{name}{number} ")
            await asyncio.sleep(0)
        response.finish(usage=gx.Usage(1, 3))

    return model


async def items(observable):
    return [each async for each in gx.iterate(observable)]


def results_in(events):
    inner = [each for each in events if isinstance(each, gx.Nested)]
    return [(each.name, each.event) for each in inner if isinstance(each.event, gx.Ok | gx.Err)]


async def test_merged_inner_runs_stay_apart_and_each_token_counts_once():
    team = rx.merge(*[gx.observe(talker(name), "Hi").pipe(gx.nested("worker")) for name in "AB"])
    writer = gx.flow(lambda request: team.concat(talker("W")(request)))
    *events, result = await items(gx.observe(writer, "Go").pipe(gx.with_result()))
    assert [each.final.text for _, each in results_in(events)] == ["A0 A1 A2 ", "B0 B1 B2 "]
    assert len({each.id for each in events if isinstance(each, gx.Nested)}) == 2
    assert (result.final.text, len(result.history), result.cost, result.usage) == ("W0 W1 W2 ", 2, 3, gx.Usage(3, 9))
    assert sum(each.dollars for each in await items(team.pipe(gx.spending()))) == 2


@pytest.mark.parametrize("place", ["before", "beside", "after", "prepare"])
async def test_an_inner_run_can_go_in_a_stage(place):
    inner = gx.observe(talker("A"), "Hi").pipe(gx.nested("side"))
    stage = {
        "before": lambda step: inner.concat(step),
        "beside": lambda step: step.merge(inner),
        "after": lambda step: step.concat(inner),
        "prepare": gx.prepare(lambda _: inner),
    }[place]
    *events, result = await items(gx.observe(talker("W"), "Go", stages=[stage]).pipe(gx.with_result()))
    assert (result.unwrap().text, result.cost, results_in(events)[0][1].ok) == ("W0 W1 W2 ", 2, True)


async def test_a_failed_inner_run_completes_with_its_error_in_the_result():
    model = scripted(reply("Hal", gx.BadRequest("no"), usage=gx.Usage(4, 1)))
    events = await items(gx.observe(model, "Hi").pipe(gx.nested("a")))
    assert (type(events[-1].event.error), events[-1].event.final.text) == (gx.BadRequest, "Hal")
    assert [each.usage for each in events if isinstance(each, gx.Spent)] == [gx.Usage(4, 1)]


@pytest.mark.parametrize("cut", ["deadline", "timeout", "race", "failure"])
def test_an_inner_run_that_is_cut_from_outside_still_ends_on_its_result(time, cut):
    deepest = gx.observe(time.marble("deep", "ab-----|"), "Hi").pipe(gx.nested("deep"))
    middle = gx.observe(gx.flow(lambda _: deepest), "Hi").pipe(gx.nested("middle"))
    slow = gx.flow(lambda _: middle)
    model = {
        "timeout": gx.timeout(slow, total=3),
        "race": gx.race(slow, time.marble("fast", "---x|")),
        "failure": lambda request: rx.merge(middle, time.marble("down", "---#")(request)),
    }.get(cut, slow)
    run = gx.observe(model, "Go", max_retries=0, deadline=3 if cut == "deadline" else None)
    events = [event for _, event in time.run(run.pipe(gx.with_result()))]
    [(_, middle_result)] = results_in(events)
    [(_, deep_result)] = results_in([each.event for each in events if isinstance(each, gx.Nested)])
    assert [type(each.error) for each in (middle_result, deep_result)] == [gx.Aborted] * 2
    assert (deep_result.final.text, time.open) == ("ab", 0)


READERS = [gx.accumulate, gx.with_result, gx.text, gx.show, gx.spending, gx.dump_events]
READERS += [lambda: gx.records(int), lambda: gx.partials(list[int]), lambda: gx.nested("both")]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("source", [gx.observe, lambda model, _: model(REQUEST)])
async def test_overlapping_runs_are_refused(reader, source):
    with pytest.raises(gx.OptionsError, match=r"gx\.nested"):
        await items(rx.merge(source(talker("A"), "Hi"), source(talker("B"), "Hi")).pipe(reader()))


@pytest.mark.parametrize("second", ["x|", "-----x|", "Sx----|"])
@pytest.mark.parametrize("begins", [0, 1, 2.5])
def test_an_overlap_is_found_wherever_the_second_run_begins(time, second, begins):
    late = rx.timer(float(begins)).flat_map(lambda _: gx.observe(time.marble("b", second), "Hi"))
    time.run(rx.merge(gx.observe(time.marble("a", "--ab|"), "Hi"), late).pipe(gx.accumulate()))
    assert isinstance(time.ending, gx.OptionsError)


def test_a_run_that_takes_anothers_place_is_no_overlap(time):
    model = time.marble("m", "ab---|", "xy|")
    runs = rx.timer(0.0, 2.5).take(2).map(lambda _: gx.observe(model, "Hi")).pipe(ops.switch_latest())
    shown = time.run(runs.concat(gx.observe(model, "Again")).pipe(gx.text()))
    assert ([text for _, text in shown], time.ending) == (["a", "ab", "x", "xy", "x", "xy"], "completed")


def look() -> str:
    """Look at the sky."""
    return "Grey."


def team_run(workers):
    async def research(request):
        model = scripted(*[reply(call("look"), usage=gx.Usage(2, 1)), "[1]"] * workers, price=DOLLAR)
        for number in range(workers):
            asking = gx.Instruct(f"TOPIC{number}.", list[int])
            await gx.delegate(model, asking, name="worker", messages=request.messages, system="SYSTEM", tools=[look])
        await gx.delegate(scripted(["So", hang()]), "Slow", name="slow", deadline=0.01)
        return scripted("Done.")(request)

    return gx.observe(gx.flow(research), "PROMPT")


async def test_inner_runs_come_back_from_a_dump_and_from_the_stored_sample():
    events = await items(team_run(2))
    dump = json.loads(json.dumps(await items(rx.from_iterable(events).pipe(gx.dump_events()))))
    loaded = await items(rx.from_iterable(dump).pipe(gx.load_events()))
    assert list(map(gx.dump_event, loaded)) == list(map(gx.dump_event, events))
    assert results_in(loaded) == results_in(events)
    assert await items(rx.from_iterable(loaded).pipe(gx.dump_events())) == dump
    loader = gx.EventLoader()
    stored = results_in([loader.load(json.loads(line)) for line in SAMPLE.read_text(encoding="utf-8").splitlines()])
    assert [(name, each.ok, len(each.history), each.cost) for name, each in stored] == [
        ("worker", True, 5, 2),
        ("slow", False, 2, None),
    ]


async def test_a_dump_writes_each_message_once_and_one_event_has_no_inner_prompt():
    sizes = []
    for workers in 5, 20:
        events = await items(team_run(workers))
        text = json.dumps(list(map(gx.EventDumper().dump, events)))
        assert [text.count(word) for word in ("PROMPT", "TOPIC3.", "SYSTEM", "Look at the sky")] == [1, 1, 1, 1]
        sizes.append(len(text))
    assert sizes[1] < 4.05 * sizes[0]
    brief = json.dumps(list(map(gx.dump_event, events)))
    assert [word for word in ("PROMPT", "TOPIC", "SYSTEM", "accumulated") if word in brief] == []
