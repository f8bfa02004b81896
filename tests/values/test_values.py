import copy
import dataclasses
import json
import pickle
import typing

import pytest

import golato_rx as gx
from golato_rx.testing import call, reply, scripted

ERRORS = [each for each in vars(gx).values() if isinstance(each, type) and issubclass(each, gx.GolatoError)]


@gx.tool(timeout=5)
def add(a: int, context: gx.ToolContext) -> int:
    context.emit({"at": object(), "nan": float("nan")})
    return a


@pytest.mark.parametrize("cls", ERRORS)
def test_each_error_can_be_built_from_a_message_and_pickled(cls):
    error = pickle.loads(pickle.dumps(cls("down")))
    assert (type(error), str(error), error.message) == (cls, "down", "down")
    assert error.kind in ("model", "tool", "parse", "aborted")


def test_which_errors_are_retryable():
    retryable = {cls.__name__ for cls in ERRORS if getattr(cls("x"), "retryable", False)}
    assert retryable == {
        "RateLimited",
        "ServerError",
        "ConnectionFailed",
        "TimedOut",
        "StreamClosedBeforeTerminal",
        "LeakedToolCall",
    }
    assert pickle.loads(pickle.dumps(gx.RateLimited("x", status=429, retry_after=2))).retry_after == 2


def test_usage_adds_up():
    assert gx.Usage(1, 2, 3, 4, 5) + gx.Usage(10, 20, 30, 40, 50) == gx.Usage(11, 22, 33, 44, 55)


@pytest.mark.parametrize(
    "fields",
    [
        {"max_output_tokens": 0},
        {"thinking": "lots"},
        {"tool_choice": "weather"},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_p": 1.5},
        {"stop": [""]},
        {"cache": "yes"},
        {"extra_body": {"a": object()}},
    ],
)
def test_options_validate_themselves(fields):
    with pytest.raises(gx.OptionsError, match=next(iter(fields))):
        gx.Options(**fields)


def test_one_stop_string_is_one_sequence():
    assert gx.Options(stop="END").stop == ("END",)


def test_events_have_the_types_and_fields_of_the_reference():
    fields = {cls.type: [each.name for each in dataclasses.fields(cls)] for cls in typing.get_args(gx.Event)}
    assert fields == {
        "step:start": ["id", "model"],
        "step:complete": ["message", "usage"],
        "tool-results:start": ["id", "calls", "approved", "results", "resumed"],
        "tool-results:complete": ["message"],
        "text:start": [],
        "text:delta": ["delta", "accumulated"],
        "text:citation": ["citation", "citations"],
        "text:end": ["final", "continuity"],
        "citation": ["citations", "provider_metadata"],
        "thinking:start": ["continuity", "provider_metadata"],
        "thinking:raw-delta": ["delta", "accumulated"],
        "thinking:summary-delta": ["delta", "accumulated"],
        "thinking:update": ["continuity", "provider_metadata"],
        "thinking:end": ["summary", "raw"],
        "tool:request": ["id", "name", "kind"],
        "tool:args-delta": ["id", "name", "delta", "accumulated"],
        "tool:exec-start": ["id", "name", "parameters"],
        "tool:exec-delta": ["id", "name", "chunk"],
        "tool:exec-complete": ["id", "name", "result", "usage"],
        "tool:exec-error": ["id", "name", "error", "usage"],
        "provider-tool:start": ["id", "name"],
        "provider-tool:input": ["id", "name", "input", "continuity"],
        "provider-tool:complete": ["id", "name", "output", "continuity"],
        "provider-tool:error": ["id", "name", "error", "output", "continuity"],
        "error": ["error", "message", "retried", "attempt_error"],
        "tool:call-end": ["call"],
        "attempt:discarded": ["model", "error", "usage", "shown", "id"],
        "step:request": ["number", "request", "usage"],
        "run:start": ["history", "messages"],
        "nested": ["name", "id", "event"],
        "compacted": ["messages", "replaces"],
        "attempt:start": ["id", "info", "time"],
        "attempt:usage": ["id", "model", "usage", "cost"],
        "attempt:allowance": [
            "id",
            "requests",
            "tokens",
            "requests_limit",
            "tokens_limit",
            "requests_reset",
            "tokens_reset",
        ],
        "spent": ["model", "usage", "price", "cost", "time", "response_model", "id", "call_id"],
        "feedback": ["message", "is_steering"],
        "stopped": ["reason", "pending"],
    }


@pytest.fixture
async def run():
    model = scripted(
        reply("x" * 10_000, call("add", a=1), usage=gx.Usage(1, 2)), ["b", gx.BadRequest("no", status=400)]
    )
    return await gx.observe(model, "Hi", tools=[add]).pipe(gx.with_result()).to_list()


def test_events_and_results_are_frozen_slotted_picklable_and_short(run):
    for value in run:
        assert not hasattr(value, "__dict__")
        assert len(repr(value)) < 400
        assert repr(pickle.loads(pickle.dumps(value)))[:40] == repr(copy.copy(value))[:40] == repr(value)[:40]
        for field in dataclasses.fields(value):
            with pytest.raises(dataclasses.FrozenInstanceError):
                setattr(value, field.name, None)
    assert pickle.loads(pickle.dumps(run[6])) == gx.TextDelta(delta="x" * 10_000, accumulated="x" * 10_000)
    assert dataclasses.replace(run[6], delta="y").accumulated == "x" * 10_000


def test_dump_event_gives_json_data(run):
    dumped = [gx.dump_event(event) for event in run[:-1]]
    assert json.loads(json.dumps(dumped, allow_nan=False)) == dumped
    assert dumped[:2] == [{"type": "run:start"}, {"type": "step:request", "number": 1, "usage": None}]
    assert dumped[-2] == {"type": "text:delta", "delta": "b"}
    assert (
        dumped[-1]["error"].items() >= {"type": "BadRequest", "kind": "model", "message": "no", "status": 400}.items()
    )
    assert dumped[-1]["message"]["parts"][0]["text"] == "b"


@pytest.mark.parametrize(
    ("name", "media_type"),
    [("a.PNG", "image/png"), ("a.webp", "image/webp"), ("a.md", "text/markdown"), ("a.pdf", "application/pdf")],
)
def test_a_file_takes_its_type_from_its_name(tmp_path, name, media_type):
    (tmp_path / name).write_bytes(b"data")
    assert gx.File.from_path(tmp_path / name) == gx.File(media_type, data=b"data", name=name)
    assert gx.File.from_url(f"https://example.com/{name}?v=1").media_type == media_type


@pytest.mark.parametrize(
    "build",
    [
        lambda: gx.File.from_url("https://example.com/picture"),
        lambda: gx.File.from_url("https://example.com/a.csv.gz"),
        lambda: gx.File.from_url("a.png"),
        lambda: gx.File.from_bytes("text", "text/plain"),
        lambda: gx.File.from_bytes(b"", "png"),
        lambda: gx.user(b"bytes"),
        lambda: gx.Request([]),
        lambda: gx.Request([gx.user("Hi")], provider_tools=["web_search"]),
    ],
)
def test_wrong_values_are_refused(build):
    with pytest.raises(gx.OptionsError):
        build()
