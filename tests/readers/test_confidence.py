"""Token probabilities: how they are asked for, kept and read."""

import json
import math
from dataclasses import replace

import httpx
import pytest
from pydantic import BaseModel
from reactivex import operators as ops

import golato_rx as gx
from golato_rx.testing import recorded, reply, scripted, serve
from tests.loopback import delta, sse
from tests.wires.wires import NOVA, Provider, gemini_stream, message_item, responses_stream

ASKED = gx.Options(logprobs=True)
PIECES = ['{"city":', ' "Os', 'lo"', ', "size":', " 7", "}"]
CHANCES = [0.1, 0.5, 0.8, 0.1, 0.25, 0.1]
FIELDS = {"city": 0.4, "size": 0.25}


class Town(BaseModel):
    city: str
    size: int


ASK = gx.Instruct("Name a town in {{land}}.", Town)


def saying(pieces=PIECES, chances=CHANCES):
    return scripted(reply(pieces, logprobs=[math.log(each) for each in chances]))


def is_as_expected(result):
    found = gx.confidence(result)
    return (found.overall, found.fields) == (pytest.approx(0.1), pytest.approx(FIELDS))


def tokens(pieces=PIECES, chances=CHANCES):
    return [{"token": each, "logprob": math.log(chance)} for each, chance in zip(pieces, chances, strict=True)]


def test_a_field_has_the_probability_of_the_tokens_that_overlap_its_value():
    result = gx.generate_sync(saying(), ASK.fill(land="Norway"))
    assert is_as_expected(result) and is_as_expected(result.final)


@pytest.mark.parametrize(
    ("pieces", "fields"),
    [
        (["Voilà:\n```json\n{", '"a": ', '"x,}"', "}\n```"], {"a": 0.5}),
        (['{"é\\u00e9": ', '[{"b": 1}', ", 2]", "}"], {"éé": 0.25}),
        (['{"a": ', '1, "b": 2', "}"], {"a": 0.5, "b": 0.5}),
        (["{a: ", "'x, y'", ",}"], {"a": 0.5}),
    ],
)
def test_the_values_are_found_in_untidy_answers(pieces, fields):
    found = gx.confidence(gx.generate_sync(saying(pieces, [0.5] * len(pieces)), "Hi"))
    assert (found.fields, found.overall) == (pytest.approx(fields), pytest.approx(math.prod(fields.values())))


def test_of_several_values_the_answer_is_the_one_that_was_parsed():
    model = saying(['{"note": "I looked through a long list of towns"}\n', *PIECES], [0.1, *CHANCES])
    assert is_as_expected(gx.generate_sync(model, ASK.fill(land="Norway")))


@pytest.mark.parametrize(("pieces", "output"), [(["go", "od"], str), (["[1", "]"], list[int]), (['{"a"', ":1}"], str)])
def test_an_answer_that_is_no_object_has_no_fields(pieces, output):
    found = gx.confidence(gx.generate_sync(saying(pieces, [0.5, 0.5]), gx.Instruct("Hi", output)))
    assert (found.overall, found.fields) == (pytest.approx(0.25), {})


def test_there_is_none_without_probabilities_after_a_failure_or_after_an_edit():
    assert gx.confidence(gx.generate_sync(scripted("Hi"), "Hi")) is None
    assert gx.confidence(gx.generate_sync(saying(["No"], [0.5]), ASK.fill(land="Norway"))) is None
    edited = gx.generate_sync(gx.map_text(saying(), ops.map(lambda text: text.replace("Os", "**"))), "Hi")
    assert gx.confidence(edited) is None and "Os" not in gx.dump_messages(edited.history)
    with pytest.raises(gx.OptionsError, match="confidence"):
        gx.confidence("text")


def test_the_winner_of_a_vote_has_its_share():
    message = replace(gx.generate_sync(saying(), "Hi").final, vote_share=0.6)
    assert gx.confidence(message) == gx.Confidence(0.6, {"city": 0.6, "size": 0.6})


def test_a_part_of_an_answer_has_its_own_probabilities():
    message = gx.generate_sync(saying(['{"é": ', *PIECES, "}"], [0.1, *CHANCES, 0.1]), "Hi").final
    inner = message.text[6:-1]
    assert is_as_expected(gx.AssistantMessage([gx.Text(inner)], logprobs=message.logprobs.part(message.text, 6, -1)))


def test_a_script_needs_one_logarithm_for_each_text():
    for wrong in ([-1], [-1, 0.5]):
        with pytest.raises(gx.OptionsError, match="logprobs"):
            reply("a", "b", logprobs=wrong)


def chat_stream(text, listed):
    chunks = [delta(text), *[{"choices": [{"delta": {}, "logprobs": {"content": [each]}}]} for each in listed]]
    return sse(*chunks, delta(finish="stop"), "[DONE]")


def responses_body():
    item = message_item("".join(PIECES))
    item["content"][0]["logprobs"] = tokens()
    return httpx.Response(200, json={"object": "response", "status": "completed", "output": [item]})


def responses_deltas():
    events = [
        {"type": "response.output_text.delta", "output_index": 0, "delta": each["token"], "logprobs": [each]}
        for each in tokens()
    ]
    return sse(*events) + responses_stream(message_item("".join(PIECES)))


CHOSEN = [{"token": each["token"], "logProbability": each["logprob"]} for each in tokens()]


@pytest.mark.parametrize(
    ("name", "response", "asks"),
    [
        ("chat", chat_stream("".join(PIECES), tokens()), '"logprobs":true'),
        ("responses", responses_body(), "message.output_text.logprobs"),
        ("responses", responses_deltas(), "message.output_text.logprobs"),
        ("gemini", gemini_stream("".join(PIECES), logprobsResult={"chosenCandidates": CHOSEN}), "responseLogprobs"),
    ],
    ids=["chat", "responses", "responses-deltas", "gemini"],
)
async def test_each_wire_asks_for_them_and_reads_them(name, response, asks):
    provider = Provider(name, response)
    assert is_as_expected(await provider.ask(logprobs=True))
    assert gx.confidence(await provider.ask()) is None
    assert [asks in each.text for each in provider.sent] == [True, False]


@pytest.mark.parametrize("name", ["anthropic", NOVA, "vertex:claude-haiku-4-5"])
async def test_the_wires_that_have_none_refuse(name):
    provider = Provider(name)
    assert (type((await provider.ask(logprobs=True)).error), provider.sent) == (gx.UnsupportedRequest, [])


@pytest.mark.parametrize(
    ("text", "listed", "overall"),
    [
        ("end", tokens(["<think>", "end", "</think>", " end", "<|im_end|>", ""], [0.1, 0.1, 0.1, 0.5, 0.1, 0.1]), 0.5),
        ("é", [{"token": "?", "bytes": [byte], "logprob": math.log(0.5)} for byte in "é".encode()], 0.25),
        ("yes", [{"token": "yes", "bytes": None, "logprob": -9999}], 0),
        ("yes", tokens(["no"], [0.5]), None),
        ("yes", [{"token": "yes", "logprob": "much"}], None),
    ],
)
async def test_tokens_around_the_text_are_passed_over_and_the_rest_must_spell_it(text, listed, overall):
    result = await Provider("chat", chat_stream(text, listed)).ask(logprobs=True)
    found = gx.confidence(result.unwrap())
    assert (found and found.overall) == (overall and pytest.approx(overall))


def test_storage_caches_recordings_and_checkpoints_keep_them(tmp_path):
    ask = ASK.fill(land="Norway")
    result = gx.generate_sync(saying(), ask)
    assert is_as_expected(gx.load_messages(gx.dump_messages(result.history))[-1])
    for model in (saying(), scripted()):
        assert is_as_expected(gx.generate_sync(gx.cache(model, tmp_path / "cache.db"), ask, options=ASKED))
    for model in (saying(), scripted()):
        assert is_as_expected(gx.generate_sync(recorded(model, tmp_path / "town.json"), ask, options=ASKED))
    for model in (saying(), scripted()):
        [row] = gx.extract(model, ASK, [{"land": "N"}], key="land", checkpoint=tmp_path / "job.db", options=ASKED)
        assert is_as_expected(row.result)


async def test_stored_events_keep_them():
    items = [each async for each in gx.iterate(gx.observe(saying(), "Hi").pipe(gx.dump_events()))]
    loader = gx.EventLoader(())
    events = [loader.load(each) for each in json.loads(json.dumps(items))]
    assert is_as_expected(events[-1].message)


@pytest.mark.parametrize("stream", [True, False])
def test_the_test_server_passes_them_on(stream):
    with serve(saying()) as url:
        assert is_as_expected(gx.generate_sync(gx.chat("m", base_url=url), "Hi", options=replace(ASKED, stream=stream)))


@pytest.mark.parametrize(
    ("output", "pieces", "fields"),
    [
        (int, ['{"value":', " 7", "}"], {}),
        (list[int], ['{"value":', " [7]", "}"], {}),
        (Town | None, ['{"value": {"city":', ' "Oslo"', ', "size": 7}}'], {"city": 0.5, "size": 1}),
        ({"type": "object", "properties": {"value": {}}}, ['{"value":', " 7", "}"], {"value": 0.5}),
    ],
)
def test_the_wrapper_of_an_answer_that_is_no_object_is_no_field(output, pieces, fields):
    found = gx.confidence(gx.generate_sync(saying(pieces, [0.1, 0.5, 1]), "Say it.", output=output))
    assert (found.overall, found.fields) == (pytest.approx(0.5), pytest.approx(fields))
