import asyncio
import subprocess
import sys

import reactivex as rx

import golato_rx as gx
from golato_rx.testing import call, hang, pause, scripted
from tests.manual import ROOT


def test_deltas_are_the_pieces_of_the_text(time):
    run = gx.observe(scripted(["Hel", pause(1), "lo."]), "Hi")
    assert time.run(run.pipe(gx.deltas())) == [(0, "Hel"), (1, "lo.")]


def test_text_that_only_an_end_event_has_is_a_piece_too():
    @gx.custom_model("late")
    async def model(_, reply):
        reply.thinking("Hm.")
        reply.text("Hel")
        reply.end_part("Hello.")
        reply.end_part(" Bye.")
        reply.finish()

    assert list(gx.iterate(gx.observe(model, "Hi").pipe(gx.deltas()))) == ["Hel", "lo.", " Bye."]


async def test_the_words_before_a_call_are_a_sentence_before_the_tool_ends():
    heard, has_heard = [], asyncio.Event()

    async def weather() -> str:
        await has_heard.wait()
        return "snow"

    run = gx.observe(scripted(["Let me check", " that", call("weather")], "Snow. Wear boots"), "Hi", tools=[weather])
    async for sentence in gx.iterate(run.pipe(gx.sentences())):
        heard.append(sentence)
        has_heard.set()
    assert heard == ["Let me check that", "Snow. ", "Wear boots"]


def test_the_unfinished_sentence_of_a_discarded_response_is_dropped(time):
    model = gx.fallback(scripted(["Hello. It is", gx.ServerError("down")]), scripted("Good day."), midstream=True)
    assert [each for _, each in time.run(gx.observe(model, "Hi").pipe(gx.sentences()))] == ["Hello. ", "Good day."]


async def test_an_interrupted_turn_leaves_no_words_in_the_next():
    async def microphone():
        yield "Hi"
        await has_heard.wait()
        yield "Stop"

    has_heard, heard = asyncio.Event(), []
    chat = gx.converse(scripted(["Hello. It is", hang()], "Sorry."), on_busy="interrupt")
    async for sentence in gx.iterate(gx.from_async(microphone).pipe(chat, gx.sentences())):
        heard.append(sentence)
        has_heard.set()
    assert heard == ["Hello. ", "Sorry."]


def test_sentences_refuses_what_is_neither_text_nor_an_event(time):
    assert time.run(rx.of(b"Hello.").pipe(gx.sentences())) == []
    assert isinstance(time.ending, gx.OptionsError)


def test_the_voice_examples_history_holds_exactly_what_was_spoken():
    command = [sys.executable, ROOT / "examples/flows/barge_in.py"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines() == [
        "Spoke: Let me check that.",
        "Looking up the timetable",
        "Spoke: Take the train at 8 a.m. from Oslo. ",
        "Spoke: Seven hours.",
        "History: ['Let me check that.', 'Take the train at 8 a.m. from Oslo. ', 'Seven hours.']",
    ]
