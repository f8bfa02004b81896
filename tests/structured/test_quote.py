import pickle
from typing import Literal

import pytest
from pydantic import BaseModel, ValidationError, field_validator

import golato_rx as gx
from golato_rx.testing import scripted
from golato_rx.values.jsontext import dumps


class Mention(BaseModel):
    quote: gx.Quote


class Town(Mention):
    kind: Literal["town"]


class River(Mention):
    kind: Literal["river"]


def answered(instruct, answer, **params):
    return gx.generate_sync(scripted(dumps(answer).decode()), instruct, **params)


def spans(source, *written):
    quotes = answered(gx.Instruct("Quote.", list[gx.Quote]).attach(source), written).unwrap()
    assert all(each.text == source[each.start : each.end] for each in quotes)
    return [(each.start, each.end) for each in quotes]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("New\r\n   York", "new york "),
        ("5\u00a0mg", "5mg"),
        ("“it\u2019s so”", "'it's so'"),
        ("1914\u20131918 — war", "1914-1918--war"),
        ("Straße", "STRASSE"),
        ("cafe\u0301", "CAFÉ"),
        ("\ufb01ne\u00adly…", "finely..."),
        ("東京\n都", "東京都"),
        ("a\n```\nb", "a ``` b"),
        ("Oslo", '"Oslo"'),
    ],
)
def test_a_quote_is_found_however_it_was_typed(text, written):
    before = "İß🌊 \ufb01 "
    assert spans(f"{before}{text} and on", written) == [(len(before), len(before) + len(text))]


def test_repeats_take_successive_matches_and_then_share_the_last():
    assert spans("Ann, annual, ANN", "Ann", "ann", "Ann") == [(0, 3), (13, 16), (13, 16)]


def bracketed(text, written):
    """The text with brackets around the quote, or `None` if that is refused."""
    try:
        [(start, end)] = spans(text, written)
    except gx.ParseError:
        return None
    return f"{text[:start]}[{text[start:end]}]{text[end:]}"


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *[("unkindly", "kind"), ("незаконно", "законно"), ("un\u00adfit", "fit"), ("un-\nfit", "fit")],
        *[("to main-\ntain", "to main"), ("**un**fit", "fit"), ("de\u0301fait", "fait"), ("we can't go", "we can")],
        *[("2\u00a0750 zł", "750 zł"), ("2'750", "750"), ("3,20,000", "20,000"), ("by .75", "75"), ("٢٬٣٤٦", "٣٤٦")],
        *[("2.5e-3", "2.5"), ("2½ cups", "2"), ("3/4 cup", "4 cup")],
        *[("at -7 °C", "7 °C"), ("\u22127", "7"), ("(\u20137)", "7"), ("-$70", "$70"), ("$-70", "70"), ("+7%", "7%")],
        *[("10-\n50", "1050"), ("2*3*4", "234"), ("max_steps", "maxsteps"), ("well-known", "wellknown")],
    ],
)
def test_a_quote_that_would_say_something_else_is_refused(text, written):
    assert bracketed(text, written) is None


@pytest.mark.parametrize(
    ("expected", "written"),
    [
        *[("10-[50]", "50"), ("5%-[9%]", "9%"), ("B-[52]", "52"), ("- [7 pears]", "7 pears"), ("[Ann]'s", "Ann")],
        *[("東[京]都", "京"), ("Oslo-\n[Bergen]", "Bergen"), ("at [-7 °C]", "-7 °C"), ("[Oslo]-based", "Oslo")],
        ("a [well-\nknown mis-\r\n  take]", "well-known mistake"),
        ("[a mis-\ntake]", "a mis-take"),
        ("so _[very_ **bold** and `plain` a ~~move]~~", "very bold and plain a move"),
        ("so [**bold** a *move]*", "**bold** a move"),
        ("It is [2 750 zł].", "750 zł"),
        ("2 750 or [750]", "750"),
    ],
)
def test_a_quote_is_found_as_a_reader_sees_the_text(expected, written):
    assert bracketed(expected.replace("[", "").replace("]", ""), written) == expected


def test_a_quote_names_its_source():
    instruct = gx.Instruct("{{a}} {{b}}", list[gx.Quote]).fill(a="Oslo", b=gx.Document("Alta", "b.txt"))
    instruct = instruct.attach("Bodo").attach("Voss", "notes").attach(gx.File.from_bytes(b"Moss", "text/plain", "m"))
    quotes = answered(instruct, ["Oslo", "Alta", "Bodo", "Voss", "Moss"]).unwrap()
    assert [(each.source, each.page) for each in quotes] == [
        (name, None) for name in ("a", "b.txt", None, "notes", "m")
    ]


@pytest.mark.parametrize("output", [gx.Quote, Mention | None, dict[str, list[Town]]])
def test_a_quote_with_nothing_to_quote_is_refused_at_the_call(output):
    picture = gx.File("image/png", b"\x89PNG")
    for instruct in gx.Instruct("Quote.", output).attach(picture), gx.Instruct("{{a}}", output).fill(a=picture):
        with pytest.raises(gx.OptionsError, match="no text to look it up in"):
            gx.generate_sync(scripted(), instruct)


def test_a_quote_that_was_dumped_without_a_source_loads():
    assert Mention.model_validate_json('{"quote": {"text": "a", "start": 1, "end": 2}}').quote == gx.Quote("a", 1, 2)
    pickled = b"cgolato_rx.structured.quote\nQuote\n)\x81](Va\nK\x01K\x02eb."
    assert pickle.loads(pickled) == gx.Quote("a", 1, 2)


@pytest.mark.parametrize("written", ["50", "15", "50 crowns", "paid 1"])
def test_part_of_a_number_is_not_in_the_text(written):
    with pytest.raises(gx.ParseError, match="not in the text"):
        spans("She paid 150 crowns", written)


@pytest.mark.parametrize(
    ("number", "written"),
    [
        *[("1,500", "500"), ("1,500", "1"), ("1,000", "1"), ("2,500,000", "2,500"), ("2,500,000", "500,000")],
        *[("1.5", "5"), ("1.5", "1"), ("1,5", "5"), ("1.500.000", "500.000"), ("1.000", "1"), ("12.00", "00")],
        *[("1,500.25", "1,500"), ("1,500.25", "500.25"), ("1.500,25", "1.500"), ("1.500,25", "500,25")],
    ],
)
@pytest.mark.parametrize("sentence", ["It cost {}.", "${}, she said", "{}"])
def test_a_separator_does_not_end_a_number(sentence, number, written):
    with pytest.raises(gx.ParseError, match="not in the text"):
        spans(sentence.format(number), written)
    start = sentence.index("{")
    assert spans(sentence.format(number), number) == [(start, start + len(number))]


@pytest.mark.parametrize(
    ("text", "written", "start"),
    [
        *[("1,500 or 500", "500", 9), ("$1,500.00", "$1,500", 0), ("3,00 kr", "3", 0), ("on 12.05.2020", "2020", 9)],
        *[("1,2,3", "2", 2), ("Oslo,12,345", "345", 8), ("12,345,Oslo", "12", 0), ("1.5,2.5", "2.5", 4)],
    ],
)
def test_a_number_is_found_among_others(text, written, start):
    assert spans(text, written) == [(start, start + len(written))]


def test_a_number_is_found_beside_its_unit():
    assert spans("150kg,50kg", "50") == [(6, 8)]


def test_the_types_that_a_union_tried_use_up_no_match():
    answer = [{"quote": "Alta", "kind": kind} for kind in ("River", "town", "river")]
    found = answered(gx.Instruct("Find.", list[Town | River]).attach("Alta Alta Alta Alta"), answer).unwrap()
    assert [each.quote.start for each in found] == [0, 5, 10]


@pytest.mark.parametrize(
    "written", ["", " \n", "Bergen", "cafe", "Quote", "102", {"text": "Oslo", "start": 0, "end": 4}]
)
def test_one_that_is_empty_or_not_there_is_asked_for_again(written):
    model = scripted(dumps({"quote": written}).decode(), '{"quote": "oslo"}')
    result = gx.generate_sync(model, gx.Instruct("Quote.", Mention).attach("Oslo café 10²"), reasks=1)
    assert (result.unwrap().quote, "quote: " in model.requests[1].messages[-1].text) == (gx.Quote("Oslo", 0, 4), True)


def test_attached_text_comes_before_the_slots():
    instruct = gx.Instruct("{{a}}", list[gx.Quote]).fill(a="Oslo, Alta").attach("In Oslo")
    instruct = instruct.attach(gx.File.from_bytes(b"To Bodo", "text/plain"))
    assert [each.start for each in answered(instruct, ["Oslo", "Alta", "Bodo"]).unwrap()] == [3, 6, 3]


def test_readers_that_have_only_the_type_find_the_attached_text():
    instruct = gx.Instruct("Oslo?", list[gx.Quote]).attach("Oslo, Oslo")
    model = scripted(*[['["Oslo", ', '"Bergen", "Oslo"]']], '["Oslo"]')
    items = list(gx.iterate(gx.observe(model, instruct).pipe(gx.records(gx.Quote))))
    assert [each.value.start if isinstance(each, gx.Record) else None for each in items] == [0, None, 6]
    [result] = gx.iterate(gx.observe(model, instruct).pipe(gx.accumulate(), gx.parse(list[gx.Quote])))
    assert result.unwrap() == [gx.Quote("Oslo", 0, 4)]


def test_validators_see_the_placed_quote_and_their_own_context():
    class Late(Mention):
        @field_validator("quote")
        @classmethod
        def is_late(cls, quote, info):
            assert quote.start >= info.context
            return quote

    instruct = gx.Instruct("Quote.", Late).attach("In Oslo")
    assert [answered(instruct.with_context(each), {"quote": "Oslo"}).ok for each in (3, 4)] == [True, False]


def test_a_quote_is_a_string_to_the_model_and_keeps_its_place_in_storage():
    assert Mention.model_json_schema()["properties"]["quote"]["type"] == "string"
    assert [*Mention.model_json_schema(mode="serialization")["properties"]["quote"]["properties"]] == [
        "text",
        "start",
        "end",
        "source",
        "page",
    ]
    mention = Mention(quote=gx.Quote("Oslo", 3, 7, "map.pdf", 2))
    assert Mention.model_validate_json(mention.model_dump_json()) == Mention(**mention.model_dump()) == mention
    with pytest.raises(ValidationError, match="model's answer"):
        Mention(quote="Oslo")
