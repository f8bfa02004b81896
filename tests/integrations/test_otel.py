"""Spans as the real OpenTelemetry SDK records them."""

import asyncio
import json
import subprocess
import sys
from decimal import Decimal

import pytest
import reactivex
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode
from reactivex import operators

import golato_rx as gx
from golato_rx.integrations.otel import traced
from golato_rx.testing import call, hang, reply, scripted
from tests.loopback import Response, answer, eventually

REQUEST = gx.Request([gx.user("go")])


class Spans(SimpleSpanProcessor):
    def __init__(self):
        super().__init__(InMemorySpanExporter())
        self.started = []

    def on_start(self, span, parent_context=None):
        self.started.append(span)

    def named(self, start):
        return [span for span in self.span_exporter.get_finished_spans() if span.name.startswith(start)]

    def paths(self):
        """Each span's name after those of its ancestors, sorted."""
        by_id = {span.context.span_id: span for span in self.started}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, self.started))

    def text(self):
        return "".join(span.to_json() for span in self.started)


@pytest.fixture
def spans(monkeypatch):
    """A global provider can be set only once, so this one is patched in."""
    provider, spans = TracerProvider(shutdown_on_exit=False), Spans()
    provider.add_span_processor(spans)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    yield spans
    assert [span.name for span in spans.started if span.end_time is None] == []
    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
    assert {key for span in spans.started for key in span.attributes if key.startswith("gen_ai.")} <= known


def opened(name):
    return trace.get_tracer("test").start_as_current_span(name)


def look(city: str) -> str:
    with opened(f"in {city}"):
        return f"{city} is cold"


async def look_async(city: str) -> str:
    await asyncio.sleep(0)
    with opened(f"in {city}"):
        await asyncio.sleep(0)
    return city


async def forever() -> str:
    await asyncio.Event().wait()


def two_tools(city):
    return scripted([call("look", city=f"{city} 1"), call("look_async", city=f"{city} 2")], "done", name=city)


def paths_of_two_tools(city):
    below = [f"chat {city}", f"chat {city}", "execute_tool look", f"execute_tool look > in {city} 1"]
    below += ["execute_tool look_async", f"execute_tool look_async > in {city} 2"]
    return [city, f"{city} > invoke_agent", *[f"{city} > invoke_agent > {each}" for each in below]]


async def test_attributes(spans):
    usage = gx.Usage(10, 5, cached_input_tokens=4, cache_write_tokens=2, reasoning_tokens=1)
    model = scripted(reply(call("look", city="Oslo"), usage=usage), reply("cold", usage=gx.Usage(20, 1)), name="m")
    result = await gx.generate(model, "go", tools=[look], options=gx.Options(temperature=0, max_output_tokens=9))
    [run], [first, second], [tool] = map(spans.named, ("invoke_agent", "chat", "execute_tool"))
    facts = dict(first.attributes)
    assert 0 <= facts.pop("gen_ai.response.time_to_first_chunk") <= (first.end_time - first.start_time) / 1e9
    assert facts == {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.request.stream": True,
        "gen_ai.request.temperature": 0,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "gen_ai.usage.cache_creation.input_tokens": 2,
        "gen_ai.usage.reasoning.output_tokens": 1,
    }
    assert first.kind is SpanKind.CLIENT
    assert "gen_ai.response.time_to_first_chunk" in second.attributes
    assert tool.attributes["gen_ai.tool.call.id"] == result.messages[1].tool_calls[0].id
    assert run.attributes["gen_ai.usage.input_tokens"] == 30
    assert run.attributes["gen_ai.response.finish_reasons"] == ("stop",)
    assert run.instrumentation_scope.schema_url.endswith("/1.41.0")
    times = [time for span in (first, tool, second) for time in (span.start_time, span.end_time)]
    assert [run.start_time, *times, run.end_time] == sorted([run.start_time, *times, run.end_time])
    assert all(span.status.is_ok and "golato_rx.cancelled" not in span.attributes for span in spans.started)


async def test_a_models_own_options_are_recorded_under_the_runs(spans, server):
    model = gx.chat("m", base_url=server(answer("ok")).url, options=gx.Options(temperature=1, top_p=1, stream=False))
    await gx.generate(model, "go", options=gx.Options(temperature=0))
    facts = spans.named("chat")[0].attributes
    assert [facts[f"gen_ai.request.{name}"] for name in ("temperature", "top_p", "stream")] == [0, 1, False]


async def test_parents_under_concurrency(spans):
    async def ask(city):
        with opened(city) as own:
            if int(city) % 3 == 0:
                await gx.generate(two_tools(city), "go", tools=[look, look_async])
            elif int(city) % 3 == 1:
                await asyncio.to_thread(gx.generate_sync, two_tools(city), "go", tools=[look, look_async])
            else:
                await gx.observe(two_tools(city), "go", tools=[look, look_async], tool_concurrency=1, deadline=60)
            assert trace.get_current_span() is own

    cities = [str(number) for number in range(30)]
    await asyncio.gather(*map(ask, cities))
    assert spans.paths() == sorted(path for city in cities for path in paths_of_two_tools(city))


@pytest.mark.parametrize("given", [lambda span: span, trace.set_span_in_context])
async def test_the_span_parameter_wins_over_the_current_span(spans, given):
    with opened("Oslo") as parent:
        pass
    with opened("other"):
        await gx.generate(two_tools("Oslo"), "go", tools=[look, look_async], span=given(parent))
    assert spans.paths() == sorted(["other", *paths_of_two_tools("Oslo")])
    with pytest.raises(gx.OptionsError, match="span must be"):
        gx.observe(scripted(), "go", span="parent")


def test_an_agent_nests_under_its_call(spans):
    agent = gx.as_tool(scripted("inner", name="small"), name="helper", description="Helps.")
    gx.generate_sync(scripted(call("helper", prompt="x"), "done"), "go", tools=[agent])
    assert "invoke_agent > execute_tool helper > invoke_agent > chat small" in spans.paths()
    assert len(spans.started) == 6


def test_each_extracted_row_is_a_run(spans):
    with opened("job"):
        list(gx.extract(scripted("a", "b", name="m"), gx.Instruct("{{x}}"), [{"x": 1}, {"x": 2}]))
    assert spans.paths() == ["job", *["job > invoke_agent"] * 2, *["job > invoke_agent > chat m"] * 2]


async def test_discarded_attempts(spans):
    down = scripted(reply(gx.ServerError("down", status=503), usage=gx.Usage(3, 0)), name="down")
    await gx.generate(gx.fallback(down, gx.race(scripted(hang(), name="slow"), scripted("hi", name="fast"))), "go")
    failed, lost, won = spans.named("chat")
    assert [span.name for span in (failed, lost, won)] == ["chat down", "chat slow", "chat fast"]
    assert [span.status.status_code for span in (failed, lost, won)] == [StatusCode.ERROR, *[StatusCode.UNSET] * 2]
    assert ["golato_rx.discarded" in span.attributes for span in (failed, lost, won)] == [True, True, False]
    assert (failed.attributes["error.type"], failed.attributes["gen_ai.usage.input_tokens"]) == ("ServerError", 3)
    assert failed.end_time < lost.start_time <= won.start_time < lost.end_time
    assert spans.named("invoke_agent")[0].status.is_ok


async def test_a_refused_request_names_its_model_and_provider(spans, server):
    provider = server(Response(b'{"error": {"message": "SECRET"}}', status=401), answer("hi"))
    model = gx.model("xai:grok", base_url=provider.url, api_key="SECRET-KEY")
    await gx.generate(model, "go")
    await gx.generate(model, "go")
    refused, answered = spans.named("chat grok")
    assert refused.attributes["gen_ai.provider.name"] == answered.attributes["gen_ai.provider.name"] == "x_ai"
    assert refused.attributes["http.response.status_code"] == 401
    assert spans.named("invoke_agent")[0].attributes["error.type"] == "AuthenticationFailed"
    assert "SECRET" not in spans.text()


async def test_each_attempt_has_its_own_provider_and_times(spans, server):
    down, up = server(Response(b"{}", status=503, headers={"retry-after": "0.05"})), server(answer("hi"))
    first, second = (
        gx.model(f"{name}:llama", base_url=at.url, api_key="k") for name, at in [("groq", down), ("together", up)]
    )
    await gx.generate(gx.fallback(gx.retry(first, max_retries=1), second), "go")
    chats = spans.named("chat llama")
    assert [span.attributes["gen_ai.provider.name"] for span in chats] == ["groq", "groq", "together"]
    assert chats[1].start_time - chats[0].end_time > 0.04e9
    assert "gen_ai.provider.name" not in spans.named("invoke_agent")[0].attributes


async def test_the_last_of_several_models_is_named_though_it_never_answered(spans):
    await gx.generate(gx.fallback(*[scripted(gx.BadRequest("no"), name=name) for name in "ab"]), "go")
    assert [span.name for span in spans.named("chat")] == ["chat a", "chat b"]


async def test_a_span_opened_by_a_model_is_under_its_attempt_and_one_opened_between_steps_is_not(spans):
    @gx.custom_model("m")
    async def model(request, reply):
        with opened("POST"):
            reply.tool_call(None, "f", "{}")
        reply.finish()

    def between(step):
        with opened("prepare"):
            pass

    await gx.generate(model, "go", max_steps=2, stages=[gx.prepare(between)])
    assert spans.paths().count("invoke_agent > chat m > POST") == spans.paths().count("prepare") == 2


async def test_a_model_that_announces_itself_as_it_is_subscribed_to_leaves_the_current_span_alone(spans):
    announcing = reactivex.never().start_with(gx.AttemptStart("id", gx.ModelInfo("m"), 0))
    with opened("own") as own, announcing.pipe(traced()).subscribe():
        assert trace.get_current_span() is own


async def test_a_hand_written_model_gets_a_span_too(spans):
    message = gx.AssistantMessage([gx.Text("hi")], "id", "plain", usage=gx.Usage(2, 1))
    await gx.generate(lambda _: reactivex.of(gx.StepStart("id", "plain"), gx.StepComplete(message)), "go")
    assert spans.named("chat plain")[0].attributes["gen_ai.usage.input_tokens"] == 2


async def test_spans_show_the_cost_where_it_is_known(spans):
    @gx.custom_model("billed")
    async def billed(request, reply):
        reply.usage(gx.Usage(1, 1), Decimal("0.25"))
        raise gx.ServerError("down")

    await gx.generate(gx.fallback(billed, billed), "go", max_retries=0)
    await gx.generate(scripted(reply("hi", usage=gx.Usage(1, 1))), "go")
    assert [span.attributes.get("golato_rx.cost") for span in spans.named("")] == [0.25, 0.25, 0.5, None, None]


async def test_a_given_price_is_on_the_span_and_a_cache_hit_is_free(spans):
    model = gx.cache(scripted(reply("hi", usage=gx.Usage(1000, 500)), price=gx.Price(1, 2)))
    for _ in range(2):
        await gx.generate(model, "go")
    assert [run.attributes["golato_rx.cost"] for run in spans.named("invoke_agent")] == [0.002, 0]
    paid, hit = (span.attributes for span in spans.named("chat"))
    assert (paid["golato_rx.cost"], hit["gen_ai.provider.name"]) == (0.002, "cache")


async def test_a_resumed_run_records_only_what_is_new(spans):
    first = gx.loop(
        scripted(call("look", city="Oslo"), name="old"),
        gx.Request(REQUEST.messages, tools=[look]),
        gx.run_tools([look]),
    )
    past = await first.take_while(lambda event: not isinstance(event, gx.ToolResultsComplete), inclusive=True).to_list()
    await gx.generate(scripted("done", name="new"), resume=past, tools=[look])
    assert spans.paths() == ["in Oslo", "invoke_agent", "invoke_agent > chat new"]


async def test_content_does_not_reach_a_run_inside_a_tool(spans):
    agent = gx.as_tool(scripted("inner", name="small"), name="helper", description="Helps.")
    await gx.observe(scripted(call("helper", prompt="x"), "done"), "go", tools=[agent]).pipe(traced(content=True))
    assert ["gen_ai.input.messages" in span.attributes for span in spans.named("chat")] == [True, False, True]


def leaky_run():
    def tell(word: str) -> str:
        if word == "SECRET error":
            raise gx.ToolError("SECRET complaint")
        return "SECRET result"

    calls = [call("tell", word="SECRET argument"), call("tell", word="SECRET error")]
    model = scripted(["SECRET answer", *calls], ["SECRET partial", gx.BadRequest("SECRET failure")])
    prompt = gx.user("SECRET prompt", gx.File.from_bytes(b"SECRET bytes", "image/png"))
    return gx.observe(model, prompt, system="SECRET system", tools=[tell], tool_concurrency=1)


async def test_no_content_by_default(spans):
    await leaky_run().pipe(gx.accumulate())
    assert "SECRET" not in spans.text()
    assert [span.attributes.get("error.type") for span in spans.named("execute_tool")] == [None, "ToolError"]


@pytest.mark.parametrize(
    "stages",
    [
        [traced(content=True)],
        [traced(), traced(content=True), traced()],
        [operators.delay(0), operators.filter(lambda event: True), traced(content=True)],
        [operators.retry(1), traced(content=True)],
    ],
)
async def test_piping_it_on_adds_content_and_no_spans(spans, stages):
    await leaky_run().pipe(*stages, gx.accumulate())
    assert len(spans.started) == 5
    for word in ("prompt", "system", "answer", "argument", "result", "complaint", "partial", "failure"):
        assert f"SECRET {word}" in spans.text()
    assert "SECRET bytes" not in spans.text()
    sent = json.loads(spans.named("chat")[1].attributes["gen_ai.input.messages"])
    assert [message["role"] for message in sent] == ["user", "assistant", "tool"]


async def test_the_events_of_a_live_run_are_not_traced_again(spans):
    await gx.stream(scripted("SECRET"), "go").events.pipe(traced(content=True))
    assert spans.paths() == ["invoke_agent", "invoke_agent > chat scripted"]
    assert "SECRET" in spans.text()


async def test_a_loop_and_a_bare_model_are_traced_only_on_request(spans):
    await gx.loop(scripted("hi"), REQUEST)
    assert spans.started == []
    tools = [look, look_async]
    with opened("Oslo"):
        await gx.loop(two_tools("Oslo"), gx.Request(REQUEST.messages, tools=tools), gx.run_tools(tools)).pipe(traced())
    assert spans.paths() == sorted(paths_of_two_tools("Oslo"))
    await scripted("hi", name="bare")(REQUEST).pipe(traced())
    assert len(spans.named("chat bare")) == 1


async def test_a_traced_model_does_not_silence_the_run_around_it(spans):
    model = two_tools("Oslo")
    await gx.generate(lambda request: model(request).pipe(traced()), "go", tools=[look, look_async])
    assert "invoke_agent > execute_tool look > in Oslo 1" in spans.paths()


async def test_replayed_events_leave_the_current_span_alone(spans):
    events = await gx.loop(two_tools("Oslo"), REQUEST, gx.run_tools([look, look_async])).pipe(operators.to_list())
    with opened("own") as own:
        reactivex.from_iterable(events).pipe(traced()).subscribe()
        assert trace.get_current_span() is own


async def test_a_resumed_batch(spans):
    guarded = gx.tool(approval=True)(look)
    paused = await gx.generate(scripted(call("look", city="Oslo")), "go", tools=[guarded])
    assert spans.named("invoke_agent")[0].attributes["golato_rx.stopped"] == "approval"
    approvals = {paused.final.tool_calls[0].id: True}
    await gx.generate(scripted("done"), messages=paused.history, tools=[guarded], approvals=approvals)
    assert "invoke_agent > execute_tool look > in Oslo" in spans.paths()


@pytest.mark.parametrize("how", ["cancel", "dispose", "dispose in a thread"])
@pytest.mark.parametrize(
    ("script", "interrupted"),
    [
        (hang(), ["chat m"]),
        (reply("partial", hang(), usage=gx.Usage(7, 1)), ["chat m"]),
        ([call("forever"), call("forever")], ["execute_tool forever"] * 2),
        (gx.RateLimited("wait", retry_after=100), []),
    ],
)
async def test_every_span_ends_when_the_run_is_stopped(spans, how, script, interrupted):
    model = scripted(script, name="m")
    events = gx.observe(model, "go", tools=[forever])
    handle = gx.start(events) if how == "cancel" else events.subscribe()
    for _ in range(20):
        await asyncio.sleep(0)
    if how == "cancel":
        handle.cancel("SECRET")
        usage = (await handle.result()).usage
        assert spans.named("invoke_agent")[0].attributes.get("gen_ai.usage.input_tokens") == (usage and 7)
    elif how == "dispose":
        handle.dispose()
    else:
        await asyncio.to_thread(handle.dispose)
    cancelled = [span.name for span in spans.named("") if "golato_rx.cancelled" in span.attributes]
    assert cancelled == [*interrupted, "invoke_agent"]
    assert "SECRET" not in spans.text()


async def test_cancelling_a_race_ends_a_span_for_each_runner(spans):
    models = [scripted(hang(), name=name) for name in "ab"]
    async with gx.stream(gx.race(*models), "go"):
        await eventually(lambda: models[1].requests)
    assert [span.name for span in spans.named("chat")] == ["chat a", "chat b"]


async def test_a_deadline_a_fatal_tool_and_a_bug_are_errors(spans):
    def stop() -> str:
        raise gx.ToolError("no", fatal=True)

    await gx.generate(scripted(hang()), "go", deadline=0.01)
    await gx.generate(scripted([call("forever"), call("stop")]), "go", tools=[forever, stop])
    with pytest.raises(KeyError):
        await gx.generate(scripted(["partial", KeyError("SECRET")]), "go")
    assert [run.attributes["error.type"] for run in spans.named("invoke")] == ["TimedOut", "ToolError", "KeyError"]
    assert [chat.attributes.get("error.type") for chat in spans.named("chat")] == ["TimedOut", None, "KeyError"]
    assert "SECRET" not in spans.text()


def test_nothing_is_imported_until_the_application_sets_a_provider():
    code = """
import sys
import golato_rx as gx

def run():
    gx.generate_sync(gx.testing.scripted("hi"), "go").unwrap()
    return {name.split(".")[0] for name in sys.modules}, "golato_rx.readers.tracing" in sys.modules

libraries, is_loaded = run()
assert not libraries & {"opentelemetry", "mcp", "ray"} and not is_loaded
from opentelemetry import trace
assert not run()[1]
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
assert run()[1]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def ask(name, **params):
    return gx.delegate(scripted("inner", name=name), "x", name=name, **params)


async def test_inner_runs_nest_wherever_they_begin(spans):
    outer = scripted(call("deep"), "done", name="outer")

    async def plan(request):
        await asyncio.gather(ask("planner"), ask("planner"))
        return outer(request)

    async def deep() -> str:
        async def before(step):
            await ask("leaf")

        return (await ask("middle", stages=[gx.prepare(before)])).unwrap().text

    def stage(step):
        return gx.observe(scripted("inner", name="aside"), "x").pipe(gx.nested("aside"))

    with opened("request"):
        await gx.generate(gx.flow(plan, outer), "go", tools=[deep], stages=[gx.prepare(stage)])
    run, inner = "request > invoke_agent", "invoke_agent > chat"
    assert [each for each in spans.paths() if "chat" in each.rpartition(" > ")[2]] == [
        *[f"{run} > chat outer"] * 2,
        f"{run} > execute_tool deep > {inner} middle",
        f"{run} > execute_tool deep > invoke_agent > {inner} leaf",
        *[f"{run} > {inner} aside"] * 2,
        *[f"{run} > {inner} planner"] * 4,
    ]
    names = [span.attributes.get("gen_ai.agent.name", "") for span in spans.named("invoke_agent")]
    assert sorted(names) == ["", "aside", "aside", "leaf", "middle", *["planner"] * 4]


async def test_a_run_that_a_subscriber_begins_is_no_inner_run(spans):
    ends = gx.observe(scripted("a"), "go").pipe(gx.only(gx.StepComplete))
    await ends.flat_map(lambda _: gx.observe(scripted("b"), "go"))
    assert spans.paths().count("invoke_agent") == 2


async def test_tracing_overlapping_runs_as_one_is_refused(spans):
    runs = [gx.loop(scripted(["a", gx.testing.pause(0.01), "b"]), REQUEST) for _ in range(2)]
    with pytest.raises(gx.OptionsError, match=r"gx\.nested"):
        await reactivex.merge(*runs).pipe(traced())


async def test_each_run_of_a_conversation_is_under_its_own_request_and_all_spans_name_the_chat(spans, tmp_path):
    store, may_end = gx.Store(tmp_path / "chats.db"), asyncio.Event()

    async def wait() -> str:
        await may_end.wait()
        return (await ask("helper")).unwrap().text

    chat = gx.Conversation(scripted(call("wait"), "One", "Two"), "chat-1", store=store, tools=[wait])
    for name in ("first", "second"):
        with opened(name):
            await chat.send(name)
    may_end.set()
    await chat.result()
    await store.aclose()
    assert {"first > invoke_agent > execute_tool wait", "second > invoke_agent > chat scripted"} <= set(spans.paths())
    ours = [span for span in spans.started if span.name not in ("first", "second")]
    assert [span.attributes.get("gen_ai.conversation.id") for span in ours] == ["chat-1"] * 8
