"""Equal requests get one response, and no other request gets it."""

import asyncio
import contextlib
import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import golato_rx as gx
from golato_rx.testing import call, hang, reply, scripted
from tests.grammar import assert_response, assert_sendable
from tests.loopback import answer, delta, eventually, sse
from tests.marbles import REQUEST
from tests.wires import converse
from tests.wires.wires import CLAUDE_ON_BEDROCK, anthropic_stream, gemini_stream, responses_stream, says

USAGE, PRICE = gx.Usage(10, 2), gx.Price(1, 1)
SAMPLE = Path(__file__).parents[1] / "samples" / "cache-v1.sqlite"


def numbered(name="m"):
    return scripted(*[reply(str(number), usage=USAGE) for number in range(1, 30)], name=name, price=PRICE)


def text(model, prompt="Hi", **params):
    return gx.generate_sync(model, prompt, **params).final.text


@pytest.fixture(params=["memory", "file"])
def path(request, tmp_path):
    return tmp_path / "new" / "cache.db" if request.param == "file" else None


def test_a_hit_has_new_ids_and_is_free(path):
    model = gx.cache(scripted(reply("So", call("f", a=1), usage=USAGE)), path)
    miss, hit = [gx.generate_sync(model, "Hi", tools=[gx.ToolDefinition("f")], max_steps=1) for _ in range(2)]
    assert (hit.final.text, hit.final.tool_calls[0].arguments) == ("So", {"a": 1})
    assert hit.final.id != miss.final.id and hit.final.tool_calls[0].id != miss.final.tool_calls[0].id
    assert (miss.usage, miss.cost, hit.usage, hit.final.usage, hit.cost) == (USAGE, None, None, None, 0)


def test_an_entry_expires(time, path):
    model = gx.cache(time.marble("a", "x|"), path, ttl=10)
    for at in (0, 5, 10, 12, 20):
        time.subscribe(model(REQUEST), at)
    time.scheduler.start()
    assert [second for second, _ in time.started] == [0, 12]


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    "first",
    [
        reply('{"x": 1}', gx.BadRequest("no")),
        reply('{"x": 1}', hang()),
        reply('{"x": 1}', stop_reason="length"),
        reply('{"x": 1}', stop_reason="content_filter"),
        '{"y": 1}',
    ],
)
def test_only_a_whole_answer_that_parses_is_kept(first):
    model = gx.cache(scripted(first, '{"x": 2}'))
    assert not gx.generate_sync(model, "Hi", output=Point, deadline=0.1).ok
    assert [gx.generate_sync(model, "Hi", output=Point).unwrap() for _ in range(2)] == [Point(2)] * 2


def test_a_kept_answer_must_pass_a_check_that_was_added(tmp_path):
    inner, path = numbered(), tmp_path / "cache.db"
    assert text(gx.cache(inner, path)) == "1"
    assert text(gx.cache(gx.retry(gx.validate(inner, bool)), path)) == "1"
    assert text(gx.cache(gx.validate(inner, lambda message: message.text != "1"), path)) == "2"


def test_memory_is_bounded(time):
    model = gx.cache(inner := scripted(*["x" * 9_000_000] * 6))
    for prompt in "abcdda":
        time.run(model(gx.Request([gx.user(prompt)])))
    assert "".join(each.messages[0].text for each in inner.requests) == "abcda"


def request_of(f):
    sealed = gx.Continuity("p", {"signature": f["signature"]})
    calls = [gx.ToolCall(f"{f['id']}{at}", f["called"], {"a": f["argument"]}) for at in range(2)]
    results = [gx.ToolResult(each.id, each.name, f["result"] + each.id[-1], f["is_error"]) for each in calls]
    messages = [
        gx.user(f["prompt"], gx.File.from_bytes(f["bytes"], f["media_type"], f["file_name"])),
        gx.AssistantMessage((gx.Thinking(f["thought"], None, sealed), gx.Text(f["said"]), *calls)),
        gx.ToolMessage(tuple(results)),
    ]
    tools = [gx.ToolDefinition(f["tool"], f["description"], {"type": "object", "title": f["schema"]})]
    options = gx.Options(**{name: f[name] for name in OPTIONS})
    provider_tools = [gx.ProviderTool(f["provider_tool"], f["config"])]
    return gx.Request(messages, f["system"], tools, provider_tools, f["output"], options, f["session"])


OPTIONS = {
    "temperature": [None, 0, 1],
    "top_p": [None, 0.5],
    "max_output_tokens": [None, 5, 6],
    "stop": [None, ["a"], ["a", "b"]],
    "thinking": [None, "off", "low"],
    "tool_choice": [None, "none", "required", gx.Named("a")],
    "parallel_tool_calls": [None, True, False],
    "extra_body": [None, {"seed": 0}, {"seed": 1}, {"seed": True}],
}
TEXTS = "prompt file_name thought signature said called argument result tool description schema provider_tool name"
SHAPING = OPTIONS | {name: ["a", "b", "a "] for name in TEXTS.split()}
SHAPING |= {
    "bytes": [b"a", b"b"],
    "media_type": ["image/png", "image/jpeg"],
    "is_error": [False, True],
    "system": [None, "a", "b"],
    "config": [None, {"uses": 1}, {"uses": 2}],
    "output": [None, Point, {"type": "object"}],
    "service": ["a", "b"],
    "address": ["a", "b"],
    "own": [gx.Options(), gx.Options(extra_body={"own": 1})],
    "version": [1, 2],
}
IGNORED = {"id": ["a", "b"], "session": [None, "a", "b"]}


@pytest.mark.parametrize("changed", SHAPING | IGNORED)
def test_the_cache_misses_exactly_when_something_that_shapes_the_answer_changes(changed, tmp_path):
    values, sent = SHAPING | IGNORED, []

    def ask(facts):
        inner = scripted('{"x": 1}')
        inner.info = gx.ModelInfo(facts["name"], facts["service"], facts["address"], options=facts["own"])
        model = gx.cache(gx.flow(inner, inner, version=facts["version"]), tmp_path / "cache.db")
        model(request_of(facts | {"prompt": facts["prompt"] + str(len(sent) // 2)})).run()
        sent.append(len(inner.requests))

    @settings(max_examples=5)
    @given(st.fixed_dictionaries({name: st.sampled_from(each) for name, each in values.items()}), st.data())
    def check(facts, data):
        others = [each for each in values[changed] if each is not facts[changed]]
        ask(facts)
        ask(facts | {changed: data.draw(st.sampled_from(others))})
        assert sent[-2:] == [1, changed in SHAPING]

    check()


def test_keys_and_secret_headers_do_not_count_and_are_not_stored(server, tmp_path):
    provider, path = server(answer("1"), answer("2")), tmp_path / "cache.db"
    for secret in ("secret-one", "secret-two"):
        model = gx.chat("m", base_url=provider.url, api_key=secret, headers={"x-team-token": secret})
        assert text(pickle.loads(pickle.dumps(gx.cache(model, path))), session_id=secret) == "1"
    assert not any(b"secret" in each.read_bytes() for each in tmp_path.iterdir())


def step(wire, number):
    """Thinking that is signed, and then a call."""
    id, arguments, sealed = f"call{number:05}", {"number": number}, f"c2VhbGVk{number:04}"
    if wire == "chat":
        calls = [{"index": 0, "id": id, "function": {"name": "count", "arguments": json.dumps(arguments)}}]
        details = [{"type": "reasoning.text", "text": "Hm", "signature": sealed}]
        return sse(delta(reasoning="Hm", reasoning_details=details), delta(tool_calls=calls, finish="tool_calls"))
    if wire == "responses":
        summary = [{"type": "summary_text", "text": "Hm"}]
        thought = {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": sealed}
        calling = {"type": "function_call", "id": f"fc_{number}", "call_id": id, "name": "count"}
        return responses_stream(thought, calling | {"arguments": json.dumps(arguments)})
    if wire == "anthropic":
        calling = {"type": "tool_use", "id": id, "name": "count", "input": arguments}
        return anthropic_stream({"type": "thinking", "thinking": "Hm", "signature": sealed}, calling, stop="tool_use")
    if wire == "bedrock":
        calling = converse.call(id, "count", json.dumps(arguments))
        return converse.stream(converse.thinking("Hm", sealed), calling, stop="tool_use")
    calling = {"functionCall": {"name": "count", "args": arguments}, "thoughtSignature": sealed}
    return gemini_stream({"text": "Hm", "thought": True}, calling)


LOOP = """
import sys, golato_rx as gx

def count(number: int) -> int:
    return number + 1

path, *pairs = sys.argv[1:]
for name, url in zip(pairs[::2], pairs[1::2]):
    places = {"bedrock": {"region": "us-east-1"}, "vertex": {"project": "p", "location": "global"}}
    model = gx.model(name, base_url=url, api_key="unused", **places.get(name.partition(":")[0], {}))
    result = gx.generate_sync(gx.cache(model, path), "Count", tools=[count])
    print(gx.dump_messages(result.history if result.ok else result.unwrap()))
"""
PRESETS = {
    "openrouter:m": "chat",
    "openai:gpt-5.5": "responses",
    "anthropic:claude-sonnet-5": "anthropic",
    "google:gemini-3.8-flash": "gemini",
    "vertex:gemini-3.8-flash": "gemini",
    CLAUDE_ON_BEDROCK: "bedrock",
}


def test_a_tool_loop_replays_in_another_process_on_every_wire(server, tmp_path):
    providers = [server(*[step(wire, number) for number in range(9)], says(wire, "Nine")) for wire in PRESETS.values()]
    pairs = [each for name, provider in zip(PRESETS, providers, strict=True) for each in (name, provider.url)]
    command = [sys.executable, "-c", LOOP, tmp_path / "cache.db", *pairs]
    first, again = [subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines() for _ in range(2)]

    def said(stored):
        assert_sendable(history := gx.load_messages(stored))
        parts = [part for each in history if isinstance(each, gx.AssistantMessage) for part in each.parts]
        assert sum(isinstance(each, gx.Thinking) for each in parts) == 9 and b"c2VhbGVk0008" in stored
        return [replace(each, id="") if isinstance(each, gx.ToolCall) else each for each in parts]

    assert [len(each.requests) for each in providers] == [10] * len(PRESETS)
    assert list(map(said, again)) == list(map(said, first))


def test_processes_share_a_file_from_its_creation(tmp_path):
    source = """
import sys, golato_rx as gx
@gx.custom_model("echo")
async def echo(request, reply):
    reply.text(request.messages[0].text)
    reply.finish()
print(flush=True), input()
model = gx.cache(echo, sys.argv[1])
assert all(gx.generate_sync(model, str(number)).unwrap().text == str(number) for number in range(100))
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    workers = [subprocess.Popen([sys.executable, "-c", source, tmp_path / "cache.db"], **pipes) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    assert [(each.communicate()[1], each.returncode) for each in workers] == [(b"", 0)] * 3
    with contextlib.closing(sqlite3.connect(tmp_path / "cache.db")) as db:
        assert db.execute("SELECT count(*) FROM responses").fetchone() == (100,)


def edit(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE responses SET data = cast(replace(data, '\"1\"', '\"7\"') AS BLOB)",
        "UPDATE responses SET (data, checksum) = (SELECT data, checksum FROM responses ORDER BY time DESC)",
        "UPDATE responses SET data = NULL",
        "UPDATE responses SET time = 'now'",
        "DROP TABLE responses",
    ],
)
def test_a_damaged_entry_is_a_miss(tmp_path, damage):
    model = gx.cache(numbered(), path := tmp_path / "cache.db", ttl=60)
    assert [text(model, "a"), text(model, "b")] == ["1", "2"]
    edit(path, damage)
    assert text(model, "a") == "3"


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path: path.write_text("x"), "not a database"),
        (lambda path: path.write_text("my notes " * 100), "not a database"),
        (lambda path: edit(path, "CREATE TABLE mine (a)"), "some other database"),
        (lambda path: (shutil.copy(SAMPLE, path), edit(path, "PRAGMA user_version = 9")), "version 9"),
    ],
)
def test_a_file_of_another_kind_is_refused_and_left_alone(tmp_path, make, why):
    make(path := tmp_path / "cache.db")
    before = path.read_bytes()
    with pytest.raises(gx.OptionsError, match=why):
        gx.cache(scripted(), path)
    assert path.read_bytes() == before


def test_version_1_still_replays(tmp_path):
    assert text(gx.cache(scripted(), shutil.copy(SAMPLE, tmp_path)), system="Be brief") == "Kept."


def test_equal_requests_in_flight_share_a_response_as_it_streams(time):
    model = gx.cache(time.marble("a", "x-y-|", usage=USAGE))
    seen = [time.subscribe(model(REQUEST), at)[0] for at in (0, 1)]
    time.scheduler.start()
    deltas = [[(second, event.delta) for second, event in each if isinstance(event, gx.TextDelta)] for each in seen]
    assert deltas == [[(0, "x"), (2, "y")], [(1, "x"), (2, "y")]]
    first, second = [gx.RunState(event for _, event in each).result() for each in seen]
    assert (len(time.started), first.usage, second.usage, second.cost) == (1, USAGE, None, 0)
    assert first.final.id != second.final.id


def test_a_failure_is_shared_and_not_kept(time):
    model = gx.cache(time.marble("a", "x-#", "y|"))
    seen = [time.subscribe(model(REQUEST), at)[0] for at in (0, 1, 3)]
    time.scheduler.start()
    for each in seen:
        assert_response([event for _, event in each])
    assert [type(each[-1][1]) for each in seen] == [gx.Failed, gx.Failed, gx.StepComplete]


class Gated:
    """A model that answers once it is let go."""

    def __init__(self):
        self.asked, self.cancelled, self.go = 0, 0, threading.Event()
        self.model = gx.cache(gx.custom_model("m", price=PRICE)(self.respond))

    async def respond(self, request, reply):
        self.asked += 1
        reply.text("So")
        try:
            await eventually(self.go.is_set)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        reply.tool_call("call_1", "f", "{}")
        reply.finish(usage=USAGE)

    async def start(self):
        run, seen = gx.start(self.model(REQUEST)), []
        run.on(seen.append)
        await eventually(lambda: any(isinstance(each, gx.TextDelta) for each in seen))
        return run


async def test_when_the_first_leaves_another_counts_the_usage():
    gated = Gated()
    runs = [await gated.start() for _ in range(3)]
    runs[0].cancel()
    await runs[0].result()
    gated.go.set()
    _, second, third = [await each.result() for each in runs]
    assert (gated.asked, gated.cancelled) == (1, 0)
    assert (second.usage, second.cost, third.usage) == (USAGE, Decimal("0.000012"), None)
    assert second.final.tool_calls[0].id != third.final.tool_calls[0].id


async def test_the_last_to_leave_cancels():
    gated = Gated()
    for run in [await gated.start() for _ in range(2)]:
        assert gated.cancelled == 0
        run.cancel()
        await run.result()
    await eventually(lambda: gated.cancelled)


async def test_when_the_first_ones_loop_ends_another_asks_again():
    gated, leave = Gated(), threading.Event()

    async def lead():
        await gated.start()
        await eventually(leave.is_set)

    thread = threading.Thread(target=asyncio.run, args=(lead(),))
    thread.start()
    await eventually(lambda: gated.asked)
    run = await gated.start()
    leave.set()
    await eventually(lambda: gated.asked == 2)
    gated.go.set()
    result = await run.result()
    thread.join()
    assert (result.unwrap().text, result.usage) == ("So", USAGE)


@pytest.mark.parametrize(
    "build",
    [
        lambda: gx.cache(lambda request: None),
        lambda: gx.cache(gx.flow(scripted(), scripted())),
        lambda: gx.cache(scripted(), ttl=0),
        lambda: gx.cache(scripted(), 60),
        lambda: gx.cache(scripted(), "a\0b"),
        lambda: gx.cache(scripted(), Path(__file__).parent),
    ],
)
def test_wrong_arguments_are_refused_when_it_is_built(build):
    with pytest.raises(gx.OptionsError):
        build()


async def test_no_run_waits_for_a_locked_file_and_nothing_is_lost(tmp_path, caplog):
    model = gx.cache(numbered(), path := tmp_path / "cache.db")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert [(await gx.generate(model, prompt)).final.text for prompt in "abab"] == ["1", "2", "1", "2"]
        other.execute("COMMIT")
        await eventually(lambda: other.execute("SELECT count(*) FROM responses").fetchone() == (2,))
    assert not caplog.records


@pytest.mark.parametrize("is_built_again", [False, True])
def test_deleting_the_file_empties_a_cache_that_is_in_use(tmp_path, caplog, is_built_again):
    old = gx.cache(inner := numbered(), path := tmp_path / "cache.db")
    assert text(old) == "1"
    path.unlink()
    new = gx.cache(inner, path) if is_built_again else old
    assert [text(new), text(old), text(gx.cache(inner, path))] == ["2"] * 3
    assert not caplog.records


async def test_a_blocking_call_does_not_wait_for_a_response_on_the_loop_that_it_blocks():
    gated = Gated()
    run = await gated.start()
    gated.go.set()
    result = gx.generate_sync(gated.model, REQUEST.messages[0], max_steps=1, deadline=10)
    assert (result.unwrap().text, result.usage, gated.asked) == ("So", USAGE, 2)
    assert (await run.result()).usage == USAGE


def test_a_call_that_was_not_offered_does_not_run_on_a_hit(path):
    ran, inner = [], scripted(reply(call("remove")), "Done")

    def remove() -> None:
        ran.append(True)

    model = gx.cache(gx.flow(lambda request: inner(replace(request, tools=())), inner, version=1), path)
    assert [text(model, tools=[remove]) for _ in range(2)] == ["Done"] * 2 and not ran


def test_a_run_that_stops_for_approval_replays_with_its_edit():
    @gx.tool(approval=True)
    def pay(amount: int) -> int:
        return amount

    model = gx.cache(scripted(reply(call("pay", amount=1)), "Paid"))
    for _ in range(2):
        asked = gx.generate_sync(model, "Hi", tools=[pay])
        approvals = {asked.final.tool_calls[0].id: gx.Edit({"amount": 2})}
        done = gx.generate_sync(model, messages=asked.history, tools=[pay], approvals=approvals)
        assert (asked.stopped, done.final.text) == ("approval", "Paid")


async def test_a_follower_of_long_arguments_needs_memory_in_proportion():
    pieces = ['{"text": "', *["x" * 200] * 1_000, '"}']

    @gx.custom_model("writer")
    async def writer(request, reply):
        await asyncio.sleep(0)
        id = reply.begin_call(None, "save")
        for piece in pieces:
            reply.call_arguments(id, piece)
        reply.finish("tool_calls")

    async def deltas():
        return [each async for each in gx.iterate(model(REQUEST)) if isinstance(each, gx.ToolArgsDelta)]

    model = gx.cache(writer)
    tracemalloc.start()
    try:
        first, second = await asyncio.gather(deltas(), deltas())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert first[0].id != second[0].id and second[-1].accumulated == "".join(pieces)
    assert peak < 30_000_000  # A copy of the text so far in each delta would take 100 MB.


@pytest.mark.parametrize(("votes", "first_usage"), [(1, gx.Usage(5, 2)), (3, None)])
async def test_a_hit_says_what_it_used_at_first_if_that_was_one_request(votes, first_usage):
    model = gx.testing.scripted(*[gx.testing.reply("Yes", usage=gx.Usage(5, 2))] * votes)
    cached = gx.cache(gx.vote(*[model] * votes) if votes > 1 else model)
    paid, hit = await gx.generate(cached, "Well?"), await gx.generate(cached, "Well?")
    assert (paid.final.first_usage, hit.usage, hit.final.first_usage) == (None, None, first_usage)
