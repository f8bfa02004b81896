import asyncio
import json
import re

import pytest
from pydantic import BaseModel

import golato_rx as gx


class Deal(BaseModel):
    total: gx.Quote
    buyer: gx.Quote


ASK = gx.Instruct("Who buys, and for how much?", Deal)
FILLER = "Nothing of note is said here, not even 500. " * 10
TEXT = f"{FILLER}The buyer is Wren. {FILLER}The total is 500. {FILLER}"
SMALL = {"size": 200, "overlap": 40}


def reader(sent, pick=lambda text: re.findall(r"buyer is \w+|total is \d+", text), context=None):
    """A model that picks passages from a part, and answers the question. It adds each attached text to `sent`."""

    @gx.custom_model("reader", price=gx.Price(1, 1))
    async def model(request, reply):
        text = request.messages[0].parts[-1].split("\n", 2)[2].rpartition("\n")[0]
        if context and len(text) > context:
            raise gx.ContextOverflow("too long")
        sent.append(text)
        reply.text(json.dumps({"total": "500", "buyer": "Wren"} if request.output is Deal else pick(text)))
        reply.finish(usage=gx.Usage(3, 1))

    return model


async def test_it_asks_once_about_the_passages_and_places_quotes_in_the_whole():
    sent = []
    result = await gx.find_one(reader(sent), ASK, gx.Document(TEXT, "deal.pdf", page_starts=(0, 600)), **SMALL)
    start = TEXT.index("total is 500") + 9
    assert (result.unwrap().total, result.unwrap().buyer.page) == (gx.Quote("500", start, start + 3, "deal.pdf", 2), 1)
    assert sent[-1] == "The buyer is Wren. \n[...]\nThe total is 500. "
    assert result.usage == result.usage_by_model["reader"] == gx.Usage(3 * len(sent), len(sent))
    assert result.cost * 10**6 == 4 * len(sent)


async def test_a_short_text_is_one_request():
    sent = []
    assert ((await gx.find_one(reader(sent), ASK, TEXT)).unwrap().buyer.start, sent) == (TEXT.index("Wren"), [TEXT])


@pytest.mark.parametrize("error", [gx.BadRequest("no"), gx.QuotaExceeded("spent")])
async def test_a_failed_chunk_makes_it_an_err_and_ends_the_search(error):
    def pick(text):
        if "Wren" in text:
            raise error
        return []

    sent = []
    result = await gx.find_one(reader(sent, pick), ASK, TEXT, concurrency=1, **SMALL)
    assert (type(result.error), "Wren" in sent[-1], result.usage.output_tokens) == (type(error), True, len(sent) - 1)


async def test_a_passage_in_the_models_own_words_keeps_its_whole_chunk():
    sent = []
    model = reader(sent, lambda text: ["Made up"] * ("Wren" in text or "total" in text))
    assert (await gx.find_one(model, ASK, TEXT, **SMALL)).ok
    assert ("Made up" in sent[-1], "The buyer is Wren." in sent[-1], len(sent[-1]) < len(TEXT)) == (False, True, True)


@pytest.mark.parametrize("full", [json.dumps([*"abcdefghijkl"]), gx.testing.reply('["a", "b', stop_reason="length")])
async def test_a_chunk_whose_list_is_full_or_cut_is_kept_whole(full):
    model = gx.testing.scripted(full, "[]", "Done")
    await gx.find_one(model, gx.Instruct("Sum up."), ". ".join("abcdefghijklmnop"), size=40, overlap=0, concurrency=1)
    assert "l. m. \n" in model.requests[-1].messages[0].text


async def test_passages_that_overflow_the_context_are_narrowed_down_again():
    def pick(text):
        return re.findall(r"buyer is \w+|total is \d+" + "|Clue" * ("Nothing" in text), text)

    document = TEXT.replace("500. ", "500. Clue and so on and on. ")
    assert (await gx.find_one(reader([], pick, context=200), ASK, document, **SMALL)).ok
    result = await gx.find_one(reader([], lambda text: [text], context=220), ASK, document, **SMALL)
    assert isinstance(result.error, gx.ContextOverflow)


async def test_with_no_passage_the_question_is_still_asked():
    model = gx.testing.scripted("[]", "[]", '{"value": null}')
    result = await gx.find_one(model, gx.Instruct("Who?", Deal | None), "a b", size=2, overlap=0)
    assert (result.unwrap(), "There are none" in model.requests[-1].messages[0].text) == (None, True)


async def test_a_checkpoint_replays_it_all(tmp_path):
    sent, keywords = [], {"checkpoint": tmp_path / "job.db", **SMALL}
    first = await gx.find_one(reader([]), ASK, TEXT, **keywords)
    again = await gx.find_one(reader(sent), ASK, TEXT, **keywords)
    assert (again.unwrap(), sent, again.cost) == (first.unwrap(), [], 0)


@pytest.mark.parametrize(
    ("instruct", "document", "keywords"),
    [("Who?", "a", {}), (gx.Instruct("{{a}}"), "a", {}), (ASK, b"a", {}), (ASK, "a", {"temperature": 0})],
)
async def test_a_wrong_parameter_is_refused(instruct, document, keywords):
    with pytest.raises(gx.OptionsError):
        await gx.find_one(gx.testing.scripted(), instruct, document, **keywords)


async def test_a_question_that_overflows_with_no_passage_is_an_err():
    model = gx.testing.scripted("[]", "[]", gx.ContextOverflow("too long"))
    result = await gx.find_one(model, ASK, "a b", size=2, overlap=0)
    assert (type(result.error), len(model.requests)) == (gx.ContextOverflow, 3)


@pytest.mark.parametrize("ordered", [False, True])
async def test_an_error_that_ends_the_job_leaves_no_request_uncounted(ordered):
    begun, all_begun = [], asyncio.Event()

    @gx.custom_model("spent", price=gx.Price(1, 1))
    async def model(request, reply):
        begun.append(place := len(begun))
        reply.usage(gx.Usage(3, 1))
        reply.text("[]")
        if place == 2:
            all_begun.set()
            return reply.finish()
        await all_begun.wait()
        await (asyncio.sleep(0.01) if place else asyncio.Event().wait())  # The first is cancelled.
        raise gx.QuotaExceeded("spent")

    result = await gx.find_one(model, ASK, "a b c", size=2, overlap=0, ordered=ordered)
    assert (type(result.error), result.usage, result.cost * 10**6) == (gx.QuotaExceeded, gx.Usage(9, 3), 12)


async def test_a_small_size_needs_no_overlap_of_its_own():
    assert (await gx.find_one(reader([]), ASK, TEXT, size=300)).ok
