import json
from decimal import Decimal
from pathlib import Path
from typing import Literal, get_args

import pytest
import reactivex as rx
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import call, reply, scripted
from tests.loopback import answer, tool_call

SAMPLE = Path(__file__).parents[1] / "samples" / "events-v1.jsonl"
REQUEST = gx.Request([gx.user("Hi")])
through_json = rx.compose(gx.dump_events(), ops.map(json.dumps), ops.map(json.loads), gx.load_events())


def look(city: str) -> str:
    """Look at the sky."""
    return f"{city} is cold"


def played(observable):
    """Its items, and its error or `None`."""
    items = []
    try:
        items.extend(gx.iterate(observable))
    except gx.GolatoError as error:
        return items, error
    return items, None


def dumped(events, **keywords):
    items, error = played(events.pipe(gx.dump_events(**keywords)))
    assert error is None
    return json.loads(json.dumps(items, allow_nan=False))


def loaded(items, **keywords):
    return played(rx.from_iterable(items).pipe(gx.load_events(**keywords)))


def facts(value):
    """What can be compared of an event or a result, since errors compare by identity."""
    values = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if error := values.get("error"):
        values["error"] = type(error), str(error), {"retryable": getattr(error, "retryable", None)} | vars(error)
    return type(value), values


def one_of_each():
    usage, signed, source = gx.Usage(9, 4, 2, 1, 3), gx.Continuity("p", {"sig": "x"}), gx.Citation("https://a.example")
    asked = gx.ToolCall("c1", "look", {"city": "Tromsø"})
    result, failure = (
        gx.ToolResult("c1", "look", ("cold", gx.File.deferred({"id": 1}, "image/png"))),
        gx.ToolError("no"),
    )
    earlier, prompt = gx.user("Earlier"), gx.user("Hi", gx.File.from_bytes(b"\xff\xfe\x00", "image/png"))
    message = gx.AssistantMessage([gx.Text("ab", (source,)), asked], "m1", "m", "tool_calls", usage)
    options = gx.Options(0.5, stop=["x"], tool_choice=gx.Named("look"), extra_body={"a": [1]})
    tools, search = [gx.ToolDefinition("look", "Look.")], [gx.ProviderTool("web_search", {"n": 1})]
    request = gx.Request([earlier, prompt], "Be brief.", tools, search, {"type": "object"}, options, "s1")
    return [
        gx.RunStart((earlier,), (prompt,)),
        gx.StepRequest(1, request),
        gx.AttemptStart("m0", gx.ModelInfo("down", price=gx.Price(1, 2.5)), 1.5),
        gx.AttemptDiscarded("down", gx.RateLimited("wait", status=429, retry_after=2.0), id="m0"),
        gx.AttemptStart("m1", gx.ModelInfo("m", "openai", "ab12", "chat", options), 2.5),
        gx.Allowance("m1", requests=5, tokens_reset=0.5),
        gx.StepStart("m1", "m"),
        gx.ThinkingStart(signed),
        gx.ThinkingRawDelta("h", "h"),
        gx.ThinkingSummaryDelta("s", "s"),
        gx.ThinkingRawDelta("m", "hm"),
        gx.ThinkingUpdate(signed),
        gx.ThinkingEnd("s", "hm"),
        gx.ProviderToolStart("p1", "web_search"),
        gx.ProviderToolInput("p1", "web_search", {"query": "sky"}),
        gx.ProviderToolComplete("p1", "web_search", "found"),
        gx.ProviderToolError("p1", "web_search", failure),
        gx.TextStart(),
        gx.TextDelta("a", "a"),
        gx.TextCitation(source, (source,)),
        gx.TextDelta("b", "ab"),
        gx.TextEnd("ab"),
        gx.Citations((source,)),
        gx.ToolRequest("c1", "look"),
        gx.ToolArgsDelta("c1", "look", '{"city":', '{"city":'),
        gx.ToolArgsDelta("c1", "look", '"Tromsø"}', '{"city":"Tromsø"}'),
        gx.ToolCallEnd(asked),
        gx.UsageReported("m1", "m", usage, Decimal("0.0012")),
        gx.StepComplete(message, usage),
        gx.ToolResultsStart("r1", (asked,), ("c1",)),
        gx.ToolExecStart("c1", "look", {"city": "Tromsø"}),
        gx.ToolExecDelta("c1", "look", {"done": 0.5}),
        gx.Spent("helper", usage, cost=Decimal("0.5"), call_id="c1"),
        gx.ToolExecError("c1", "look", failure),
        gx.ToolExecComplete("c1", "look", result, usage),
        gx.ToolResultsComplete(gx.ToolMessage((result,), "r1")),
        gx.Feedback(gx.user("Again")),
        gx.Compacted([gx.user("Summary"), prompt]),
        gx.StepRequest(2, gx.Request([gx.user("Summary"), prompt]), usage),
        gx.Stopped("approval", (asked,)),
        gx.Failed(gx.Aborted("left")),
    ]


def test_every_event_comes_back_and_the_stored_sample_still_loads():
    events = one_of_each()
    assert {*map(type, events), gx.Nested} == set(get_args(gx.Event))
    items = dumped(rx.from_iterable(events).concat(rx.throw(events[-1].error)))
    assert len(items) == len(events)
    for data in items, map(json.loads, SAMPLE.read_text(encoding="utf-8").splitlines()):
        back, error = loaded(data)
        assert list(map(facts, back)) == list(map(facts, events))
        assert error is back[-1].error


@pytest.mark.parametrize("last", ["Cold.", ["Co", gx.QuotaExceeded("spent", status=429, code="quota")]])
def test_a_loaded_run_folds_to_the_same_result(last):
    model = scripted(
        gx.ServerError("down", retry_after=0), reply(call("look", city="Oslo"), usage=gx.Usage(3, 1)), last
    )
    events, error = played(gx.observe(model, "Hi", messages=[gx.user("Earlier")], tools=[look]))
    original = rx.from_iterable(events).concat(rx.throw(error) if error else rx.empty())
    results = [each.pipe(gx.accumulate()).run() for each in (original, original.pipe(through_json))]
    assert facts(results[0]) == facts(results[1])
    assert (results[1].ok, len(results[1].history)) == (error is None, 5)


def test_a_loaded_run_costs_the_same():
    model = scripted(reply("Hello", usage=gx.Usage(1000, 500)), price=gx.Price(Decimal("0.1"), 0.2))
    assert gx.observe(model, "Hi").pipe(through_json, gx.accumulate()).run().cost == Decimal("0.0002")


class Refused(gx.ModelError):
    def __init__(self, rule, limit):
        super().__init__(f"{rule} allows {limit}", retryable=True)
        self.limit = limit


def test_a_users_error_keeps_its_class_or_else_takes_its_nearest_base():
    [item] = dumped(rx.throw(Refused("ours", 3)))
    for expected in Refused, gx.ModelError:
        _, error = loaded([item])
        assert (type(error), str(error), error.limit, error.retryable) == (expected, "ours allows 3", 3, True)
        item["error"]["classes"][0] = "gone.Refused"


def test_a_stream_ends_as_it_did_and_a_bug_stays_an_exception():
    failed = gx.Failed(gx.TimedOut("slow"))
    assert loaded(dumped(rx.of(failed)))[1] is None
    assert type(loaded(dumped(rx.of(failed).concat(rx.throw(gx.BadRequest("other")))))[1]) is gx.BadRequest
    with pytest.raises(KeyError):
        dumped(rx.throw(KeyError()))
    assert "must be an event" in str(played(rx.of("text").pipe(gx.dump_events()))[1])


def test_what_has_no_json_form_is_stored_as_text():
    events = rx.of(gx.ToolExecDelta("c", "f", {"at": range}), gx.Failed(gx.Aborted(KeyError("why"))))
    progress, failed = loaded(dumped(events))[0]
    assert (progress.chunk, str(failed.error)) == ({"at": str(range)}, "'why'")


def test_a_message_that_would_come_back_changed_is_refused():
    prompt = gx.user(gx.File.deferred(object(), "image/png"))
    assert "cannot be stored" in str(played(rx.of(gx.RunStart((), (prompt,))).pipe(gx.dump_events()))[1])


def redacting(step):
    rebuilt = gx.load_messages(gx.dump_messages(step.request.messages).replace("Oslo", "X"))
    return gx.Request(rebuilt, step.request.system, step.request.tools)


@pytest.mark.parametrize("stages", [[], [gx.prepare(redacting)]])
def test_the_data_grows_in_line_with_the_run(stages):
    def size(steps):
        model = scripted(*[call("look", city="Oslo") for _ in range(steps)], "Done")
        text = json.dumps(
            dumped(gx.observe(model, "PROMPT", system="SYSTEM", tools=[look], max_steps=99, stages=stages))
        )
        assert [text.count(word) for word in ("PROMPT", "SYSTEM", "Look at the sky", "accumulated")] == [1, 1, 1, 0]
        return len(text)

    assert size(80) < 4.05 * size(20)


def test_a_history_that_the_reader_has_is_not_written():
    history = [gx.user("EARLIER"), gx.AssistantMessage([gx.Text("EARLIER")])]
    items = dumped(gx.observe(scripted("Hello"), "Hi", messages=history), history=history)
    assert "EARLIER" not in json.dumps(items)
    assert gx.RunState(loaded(items, history=history)[0]).history[:3] == [*history, gx.user("Hi")]
    assert "a history of 2 messages, and 0 are given" in str(loaded(items)[1])


def test_another_process_can_go_on_with_a_dump():
    events, _ = played(gx.observe(scripted(*[call("look", city="Oslo")] * 2, "Done"), "Hi", tools=[look]))
    whole = dumped(rx.from_iterable(events))
    for cut in range(len(events)):
        assert dumped(rx.from_iterable(loaded(whole[:cut])[0] + events[cut:])) == whole


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


@pytest.mark.parametrize("output", [Tree, list[Tree], Literal["a", "b"], str])
@pytest.mark.parametrize("seam", ["model", "stage", "run"])
def test_a_trip_through_json_inside_a_live_run_changes_nothing(server, seam, output):
    text = {Tree: '{"name": "oak"}', list[Tree]: '{"value": []}'}.get(output, '{"value": "a"}')

    def run(trip):
        ran = []

        def f() -> str:
            """Do it."""
            ran.append("f")
            return "done"

        provider = server(tool_call("f"), answer(text))
        chat = gx.chat("m", base_url=provider.url)
        model = (lambda request: chat(request).pipe(trip)) if seam == "model" else chat
        events = gx.observe(model, gx.Instruct("Hi", output), tools=[f], stages=[trip] if seam == "stage" else [])
        result = (events.pipe(trip) if seam == "run" else events).pipe(gx.accumulate(), gx.parse(output)).run()
        return result.unwrap(), result.usage, len(result.history), ran, [each.content for each in provider.requests]

    assert run(through_json) == run(lambda events: events)


@pytest.mark.parametrize(
    ("item", "why"),
    [
        ("{}", "it is a str"),
        ({"type": "text:start"}, "no version"),
        ({"version": 3, "type": "text:start"}, "format version 3"),
        ({"version": 1}, "'type' is missing"),
        ({"version": 1, "type": "news"}, "no event has the type 'news'"),
        ({"version": 1, "type": "text:delta", "delta": 5}, "valid string"),
        ({"version": 1, "type": "text:start", "colour": 5}, "no field 'colour'"),
        ({"version": 1, "type": "run:start", "history": {"kept": 0, "more": [[0, 3]]}}, "refers to messages"),
    ],
)
def test_bad_data_is_a_parse_error(item, why):
    _, error = loaded([item])
    assert isinstance(error, gx.ParseError) and "item 1" in str(error) and why in str(error)


@settings(max_examples=300)
@given(st.data())
def test_damage_anywhere_is_a_parse_error_or_harmless(data):
    items = node = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3))):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, -1, "x", [], {}, [[]], 1e400]))
    errors = []
    rx.from_iterable(items).pipe(gx.load_events()).subscribe(on_error=errors.append)
    assert [isinstance(error, gx.GolatoError) for error in errors] == [True]
