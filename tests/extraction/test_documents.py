import asyncio
import html
import json
import random
import re

import pytest
import reactivex as rx
from pydantic import BaseModel

import golato_rx as gx
from golato_rx.testing import reply, scripted


class Mention(BaseModel):
    quote: gx.Quote
    note: str = ""


FIND = gx.Instruct("Find the codes.", list[Mention])
CODE = r"code \d+(?:\s+part \d+)*"


def finder(pattern=CODE, more=(), seen=None, note=None):
    """A model that quotes each match in its chunk."""

    @gx.custom_model("finder")
    async def model(request, reply):
        chunk = request.messages[0].parts[-1].split("\n", 2)[2].rpartition("\n")[0]
        if seen is not None:
            seen.append(chunk)
        if "FAIL" in chunk:
            raise gx.BadRequest("no")
        quotes = [*re.findall(pattern, chunk), *more]
        reply.text(json.dumps([{"quote": each.upper(), "note": note or f"<{len(chunk)}>"} for each in quotes]))
        reply.finish()

    return model


def spans(items):
    return [(each.value.quote.start, each.value.quote.end) for each in items if isinstance(each, gx.Record)]


def planted(seed, words=600):
    draw = random.Random(seed)
    pieces = ["word ", "ßø🌊 ", "end. ", "\r\n", "\n\n", "code 7 ", "code 7\npart 1 part 2 ", "code 12 "]
    return "".join(draw.choices(pieces, [20, 3, 2, 1, 1, 1, 1, 1], k=words))


@pytest.mark.parametrize(("size", "overlap"), [(60, 50), (100, 50), (300, 60), (8000, 400)])
@pytest.mark.parametrize("seed", range(4))
def test_each_finding_comes_once_in_order_with_its_place_in_the_whole(seed, size, overlap):
    document, chunks = planted(seed), []
    items = list(
        gx.find_all(finder(r"code 12|code 7\npart 1 part 2", seen=chunks), FIND, document, size=size, overlap=overlap)
    )
    assert spans(items) == [each.span() for each in re.finditer(r"code 12|code 7\npart 1 part 2", document)]
    assert ([each.index for each in items], max(map(len, chunks)) <= size) == (list(range(len(items))), True)


@pytest.mark.parametrize("pad", range(0, 60, 3))
def test_a_finding_that_a_border_cut_is_not_found_again_in_part(pad):
    document = f"{'x ' * pad}Ada King Of Lovelace {'x ' * 60}"
    items = gx.find_all(finder(r"[A-Z]\w+(?: [A-Z]\w+)*"), FIND, document, size=60, overlap=25)
    assert [each.value.quote.text for each in items] == ["Ada King Of Lovelace"]


def test_chunks_end_at_natural_breaks_or_else_anywhere():
    chunks = []
    list(
        gx.find_all(
            finder(seen=chunks),
            FIND,
            "One two. Three.\n\nFour five six. Seven " + "x" * 40,
            size=22,
            overlap=0,
            concurrency=1,
        )
    )
    assert chunks == ["One two. Three.\n\n", "Four five six. ", "Seven " + "x" * 16, "x" * 22, "xx"]


async def test_a_bad_finding_costs_its_chunk_nothing_else():
    found = gx.find_all(finder(more=["made up"]), FIND, "code 1 here. " * 30, size=13, overlap=0)
    items = [each async for each in found]
    assert [type(each) for each in items] == [gx.Record, gx.Rejected] * 30
    assert spans(items) == [(start, start + 6) for start in range(0, 390, 13)]
    assert ("MADE UP" in items[1].raw, "not in the text" in str(items[1].error)) == (True, True)


def test_it_can_be_the_source_of_an_observable():
    items = []
    rx.from_iterable(gx.find_all(finder(more=["made up"]), FIND, "code 1")).subscribe(items.append)
    assert [type(each) for each in items] == [gx.Record, gx.Rejected]


def test_a_failed_chunk_is_rejected_in_its_place():
    first, failed, last = gx.find_all(finder(), FIND, "code 1 a. FAIL now. code 2 b.", size=10, overlap=0)
    assert (spans([first, last]), failed.raw, type(failed.error)) == ([(0, 6), (20, 26)], "FAIL now. ", gx.BadRequest)


def test_an_answer_that_was_cut_keeps_its_whole_findings():
    model = scripted(reply('[{"quote": "a"}, {"quo', stop_reason="length"))
    assert [type(each) for each in gx.find_all(model, FIND, "a b")] == [gx.Record, gx.Rejected]


def test_it_has_the_jobs_usage():
    found = gx.find_all(scripted(*[reply("[]", usage=gx.Usage(3, 1))] * 2), FIND, "a b", size=2, overlap=0)
    assert (list(found), found.usage) == ([], gx.Usage(6, 2))


def test_equal_chunks_that_share_a_response_have_their_own_places():
    assert spans(gx.find_all(finder(), FIND, "code 1. " * 2, size=8, overlap=0, share=True)) == [(0, 6), (8, 14)]


async def test_leaving_early_cancels_the_chunks_in_flight():
    cancelled = asyncio.Event()

    @gx.custom_model("slow")
    async def model(request, reply):
        if "\nb" in request.messages[0].text:
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()
        await asyncio.sleep(0.01)
        reply.text('[{"quote": "a"}]')
        reply.finish()

    async for _ in gx.find_all(model, FIND, "a b", size=2, overlap=0):
        break
    await asyncio.wait_for(cancelled.wait(), 10)


def test_reasks_apply():
    assert spans(gx.find_all(scripted('[{"quote": "c"}]', '[{"quote": "b"}]'), FIND, "a b", reasks=1)) == [(2, 3)]


def test_it_gives_up_when_chunk_after_chunk_fails():
    chunks = []
    with pytest.raises(gx.BadRequest):
        list(gx.find_all(finder(seen=chunks), FIND, "FAIL. " * 500, size=6, overlap=0))
    assert len(chunks) <= 50


def test_two_findings_in_one_chunk_may_quote_the_same_words():
    model = scripted('[{"quote": "b", "note": "x"}, {"quote": "b", "note": "y"}, {"quote": "a"}]')
    assert [each.value.note for each in gx.find_all(model, FIND, "a b")] == ["", "x", "y"]


def test_only_the_document_is_quoted():
    instruct = gx.Instruct("Find {{what}}.", list[Mention]).fill(what="towns").attach("Oslo is one.")
    items = list(gx.find_all(scripted('[{"quote": "Oslo"}, {"quote": "towns"}]'), instruct, "In Oslo"))
    assert (spans(items), type(items[1])) == ([(3, 7)], gx.Rejected)


def test_a_checkpoint_replays_with_the_same_places(tmp_path):
    document, chunks = planted(0), []
    model, keywords = finder(seen=chunks), {"size": 500, "overlap": 50, "checkpoint": tmp_path / "job.db"}
    first = list(gx.find_all(model, FIND, document, **keywords))
    chunks.clear()
    assert (list(gx.find_all(model, FIND, document, **keywords)), chunks) == (first, [])


def test_a_blank_document_sends_nothing():
    assert list(gx.find_all(scripted(), FIND, " \n")) == []


def test_the_notebook_view_highlights_and_escapes():
    document, chunks = '<script>"a"</script> code 1 & <b>', []
    found = gx.find_all(finder(more=["1 & <b>", "<i>"], seen=chunks), FIND, document)
    view = found._repr_html_()
    assert set(re.findall(r"</?(\w+)", view)) == {"div", "p", "mark", "ul", "li"}
    assert re.findall(r"<mark [^>]*>([^<]*)", view) == ["code ", "1", " &amp; &lt;b&gt;"]
    assert document in html.unescape(re.sub(r"<[^>]*>", "", view))
    assert (len(list(found)), len(chunks)) == (3, 1)


@pytest.mark.parametrize(
    ("instruct", "document", "keywords"),
    [
        (gx.Instruct("Find.", Mention), "a", {}),
        (gx.Instruct("Find {{what}}.", list[Mention]), "a", {}),
        (FIND, b"a", {}),
        (FIND, "a", {"size": 400, "overlap": 400}),
        (FIND, "a", {"key": "id"}),
        (FIND, "a", {"temperature": 0}),
    ],
)
def test_a_wrong_parameter_is_refused_at_the_call(instruct, document, keywords):
    with pytest.raises(gx.OptionsError):
        gx.find_all(scripted(), instruct, document, **keywords)


def test_in_a_job_each_row_is_its_own_source():
    rows = [{"text": "Oslo"}, {"text": "In Oslo"}, {"text": "Alta"}]
    job = gx.extract(scripted(*['{"quote": "oslo"}'] * 3), gx.Instruct("Read {{text}}", Mention), rows, ordered=True)
    assert [each.result.ok and each.result.response.quote.end for each in job] == [4, 7, False]


@pytest.mark.parametrize("seed", range(5))
def test_findings_with_no_quote_come_once_for_each_mention(seed):
    document, ask = planted(seed), gx.Instruct("Find the codes.", list[dict[str, str]])
    items = gx.find_all(finder(r"code 12|code 7", note="seen"), ask, document, size=200, overlap=60)
    assert [each.value["quote"].lower() for each in items] == re.findall(r"code 12|code 7", document)


@pytest.mark.parametrize(
    "second", ["No.", "[]", '[{"quote": "c"}]', '[{"quote": "a"}, {"quote": "b"}]', gx.BadRequest("no")], ids=str
)
def test_a_reask_never_loses_the_findings_that_were_valid(second):
    model = scripted('[{"quote": "a"}, {"quote": "z"}, {"quote": "b"}]', second)
    items = list(gx.find_all(model, FIND, "a b c", reasks=1))
    assert spans(items) == [(0, 1), (2, 3), *[(4, 5)] * ('"c"' in str(second))]
    assert sum(isinstance(each, gx.Rejected) for each in items) == (not str(second).startswith("["))


@pytest.mark.parametrize("longer_first", [True, False])
@pytest.mark.parametrize(("note", "count"), [("", 1), ("another", 2)])
def test_one_place_quoted_at_two_lengths_is_one_finding_if_all_else_is_equal(longer_first, note, count):
    quotes = ["a big red fox", "red fox"][:: 1 if longer_first else -1]
    model = scripted(json.dumps([{"quote": quotes[0]}]), json.dumps([{"quote": quotes[1], "note": note}]))
    document = "x " * 14 + "saw a big red fox go " + "y " * 8
    items = list(gx.find_all(model, FIND, document, size=50, overlap=25, concurrency=1))
    assert (len(spans(items)), len(items), items[0].value.quote.text) == (count, count, "a big red fox")


def test_after_a_success_chunks_that_fail_for_their_own_reasons_do_not_end_it():
    document = "code 1. " + "FAIL it " * 30 + "code 2. "
    items = list(gx.find_all(finder(), FIND, document, size=8, overlap=0))
    assert (len(items), spans(items)) == (32, [(0, 6), (248, 254)])


def test_giving_up_names_the_keyword_that_lifts_it():
    with pytest.raises(gx.BadRequest, match="give_up_after=None"):
        list(gx.find_all(finder(), FIND, "FAIL. " * 5, size=6, overlap=0, give_up_after=2))


def test_pack_is_refused_with_what_to_do_instead():
    with pytest.raises(gx.OptionsError, match="larger size"):
        gx.find_all(finder(), FIND, "code 1.", pack=5)


@pytest.mark.parametrize(("size", "overlap"), [(1, 0), (300, 75), (400, 100), (450, 400), (2000, 400)])
def test_the_default_overlap_fits_any_size_and_is_400_wherever_that_fits(size, overlap):
    text, by_default, as_given = planted(1)[: 4 * size], [], []
    list(gx.find_all(finder(seen=by_default), FIND, text, size=size, concurrency=1))
    list(gx.find_all(finder(seen=as_given), FIND, text, size=size, overlap=overlap, concurrency=1))
    assert by_default == as_given and len(by_default) > 1
