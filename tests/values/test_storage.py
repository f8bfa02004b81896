import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import golato_rx as gx
from golato_rx.integrations.ai_sdk import to_ui

SAMPLE = Path(__file__).parents[1] / "samples" / "messages-v1.json"
OWN = gx.Continuity("anthropic:anthropic:00000000", {"signature": "c2ln", "nested": [1, None]})
MESSAGES = [
    gx.user(
        "Look 🌊",
        gx.File.from_bytes(b"\x89PNG\xff\xfe", "image/png", "a.png"),
        gx.File.from_url("https://example.com/a.pdf"),
        gx.File.deferred({"bucket": "b", "key": 1}, "text/plain"),
    ),
    gx.AssistantMessage(
        [
            gx.Thinking("raw", "summary", OWN),
            gx.ProviderToolCall("s1", "web_search", {"query": "tides"}, "out", None, OWN),
            gx.Text("High tide", (gx.Citation("https://example.com", "Tides", "at six", 0, 4),)),
            gx.ToolCall("c1", "tide", {"port": "Brest"}, '{"port": "Brest"}', OWN),
            gx.ToolCall("c2", "tide", None, '{"po'),
        ],
        id="msg_1",
        model="m",
        stop_reason="error",
        usage=gx.Usage(5, 4, 3, 2, 1),
        error="cut",
        sources=(gx.Citation("https://example.org"),),
        continuity=OWN,
        response_model="m-1",
        response_id="r1",
    ),
    gx.ToolMessage(
        [
            gx.ToolResult("c1", "tide", ("see", gx.File.from_bytes(b"", "image/png"))),
            gx.ToolResult("c2", "tide", "no", is_error=True, denied=True),
        ],
        id="results_1",
    ),
]
NOT_OFFERED = gx.AssistantMessage([gx.ToolCall("c3", "hidden", {}, offered=False)], "msg_3")
WAITING = gx.Waiting(gx.ToolCall("c5", "ask", {}), "answer", {"ticket": [7, None]})
INNER = (
    gx.user("Ask", gx.File.from_bytes(b"\xff", "image/png")),
    gx.AssistantMessage([WAITING.call], "msg_6"),
    gx.ToolMessage([gx.ToolResult("c5", "ask", "Not yet.", waiting=(WAITING,))], "results_3"),
)
NEWEST = [
    *MESSAGES,
    NOT_OFFERED,
    gx.AssistantMessage(
        [gx.Text("Yes")],
        "msg_4",
        usage=gx.Usage(5, 2, extras=(("web_searches", 1),)),
        time=1e9,
        logprobs=gx.Logprobs.of("Yes", [b"Y", b"es"], [-0.5, 0]),
        vote_share=0.5,
        first_usage=gx.Usage(7, 3),
    ),
    gx.AssistantMessage([gx.ToolCall("c4", "clerk", {"prompt": "Ask"})], "msg_5"),
    gx.ToolMessage([gx.ToolResult("c4", "clerk", "Not yet.", waiting=(WAITING,), inner_history=INNER)], "results_2"),
]


def test_the_stored_sample_of_version_1_opens_whole():
    assert gx.load_messages(SAMPLE.read_bytes()) == MESSAGES


def test_the_stored_sample_of_version_2_opens_whole():
    assert gx.load_messages(SAMPLE.with_name("messages-v2.json").read_bytes()) == [*MESSAGES, NOT_OFFERED]


def test_what_we_write_is_the_sample_of_version_3():
    sample = SAMPLE.with_name("messages-v3.json").read_bytes()
    assert json.loads(gx.dump_messages(NEWEST)) == json.loads(sample)
    assert gx.load_messages(sample) == NEWEST
    loaded = gx.load_messages(sample)[len(MESSAGES) + 1]
    assert (loaded.time, loaded.first_usage) == (1e9, gx.Usage(7, 3))


def test_a_file_that_an_editor_saved_reads_like_a_clean_one():
    saved = "\ufeff" + SAMPLE.read_text(encoding="utf-8").replace("\n", "\r\n")
    assert gx.load_messages(saved) == gx.load_messages(saved.encode()) == MESSAGES


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"version": 4, "messages": [{"role": "new"}]}', "format version 4"),
        ('{"messages": []}', "version"),
        ('{"version": "1", "messages": []}', "version"),
        ('{"version": 1, "messages": [{"role": "user", "parts": [3]}]}', "messages.0"),
        ('{"version": 1, "messages": [{"role": "user", "parts": [], "more": 1}]}', "more"),
        ("[]", "object"),
        ("", "JSON"),
        ("[" * 100_000, "JSON"),
        (b"\xff", "UTF-8"),
        (None, "text"),
    ],
    ids=range(10),
)
def test_text_that_cannot_be_loaded_names_the_cause(text, complaint):
    with pytest.raises(gx.ParseError, match=complaint):
        gx.load_messages(text)


@given(st.text(st.characters(codec=None, categories=["Cs", "L", "Cc", "So"])))
def test_any_text_can_be_stored(text):
    messages = [gx.user(text), gx.ToolMessage([gx.ToolResult("1", "f", text)])]
    assert gx.load_messages(gx.dump_messages(messages)) == messages
    assert gx.load_messages(gx.dump_messages([gx.AssistantMessage([gx.Text(text)])]))[0].text == messages[0].text


def test_a_reference_that_is_no_json_is_refused():
    with pytest.raises(gx.OptionsError, match="cannot be stored"):
        gx.dump_messages([gx.user(gx.File.deferred(object(), "image/png"))])


def test_the_complaint_is_about_the_part_as_it_is_tagged():
    with pytest.raises(gx.ParseError, match=r"provider-tool-call\.output"):
        gx.load_messages(gx.dump_messages(MESSAGES).replace('"output":"out"', '"output":0'))


def test_a_reask_in_a_dump_of_version_2_loads_as_a_note():
    reask = "Your answer could not be used: it is no JSON\nSend the whole answer again."
    answer = gx.AssistantMessage([gx.Text("Three")])
    stored = json.loads(gx.dump_messages([gx.user(reask), answer, gx.user(reask), answer, gx.user("Thanks")]))

    def notes():
        return [at for at, each in enumerate(gx.load_messages(json.dumps(stored))) if getattr(each, "is_note", False)]

    assert notes() == []
    stored["version"] = 2
    for message in stored["messages"]:
        message.pop("is_note", None)
    assert notes() == [2]
    assert [each["role"] for each in to_ui(gx.load_messages(json.dumps(stored)))] == ["user", "assistant", "user"]
