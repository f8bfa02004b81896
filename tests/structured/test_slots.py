import datetime
import decimal
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import golato_rx as gx


def written(value):
    return gx.Instruct("{{cell}}").fill(cell=value).render().text


@pytest.mark.parametrize(
    "name", ["Price ($)", "2024", "टिप्पणी", "a|b", 'say "hi"', "size {cm}", "two\nlines", "%", "a}b"]
)
def test_any_name_is_a_slot(name):
    instruct = gx.Instruct("<{{" + name + "}}> <{{ " + name + " }}>")
    assert (instruct.slots, instruct.fill(**{name: "x"}).render().text) == ([name], "<x> <x>")


def test_braces_that_name_no_variable_stay():
    instruct = gx.Instruct('{{"a": {{n}}}} {{{n}}} {{#each rows}} {{ x|upper }} {{c1::cloze}} {{...}} {{}}').fill(n=1)
    assert instruct.render().text == '{{"a": 1}} {1} {{#each rows}} {{ x|upper }} {{c1::cloze}} {{...}} {{}}'
    assert instruct.unfilled_columns == []


def test_slots_that_look_like_columns_are_told_from_code():
    instruct = gx.Instruct('{{Price ($)}} {{2024}} {{# of items}} {{Q1: Why?}} {{टिप्पणी}} {{"a": 1}} {{b}}').fill(b=1)
    assert instruct.unfilled_columns == ["Price ($)", "2024", "# of items", "Q1: Why?", "टिप्पणी"]
    assert instruct.unfilled == ["टिप्पणी"]


@pytest.mark.parametrize(
    "value",
    [
        *(None, float("nan"), decimal.Decimal("NaN"), pd.NaT, pd.NA, pa.scalar(None, pa.string())),
        *(np.float32("nan"), np.float16("nan"), np.datetime64("NaT"), np.timedelta64("NaT", "s"), np.ma.masked),
        *(b"\xff\xd8", [b"\xff"]),
    ],
    ids=repr,
)
def test_missing_and_binary_values_are_refused(value):
    with pytest.raises(gx.OptionsError, match=r"\{\{cell\}\}"):
        written(value)


def test_a_variable_with_no_slot_may_be_missing():
    assert gx.Instruct("{{a}}").fill(a=0, b=None).render().text == "0"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("café".encode(), "café"),
        (bytearray(b"a"), "a"),
        (np.bytes_(b"a"), "a"),
        (np.str_("a"), "a"),
        (np.float32(0.1), "0.1"),
        (np.array([0.1], dtype="float32"), "[0.1]"),
        (np.array(["2027-01-02", "NaT"], dtype="datetime64[ns]"), '["2027-01-02T00:00:00.000000000",null]'),
        (datetime.date(2027, 1, 2), "2027-01-02"),
        ({"at": pd.NaT, "n": np.int64(3), "b": b"x", "v": np.eye(1)}, '{"at":null,"n":3,"b":"x","v":[[1.0]]}'),
        (pd.Series({"a": 1}), '{"a":1}'),
        (pd.DataFrame({"a": [1, None]}), '[{"a":1.0},{"a":null}]'),
        (pa.scalar("a"), "a"),
        (False, "False"),
        ("", ""),
    ],
    ids=lambda each: type(each).__name__,
)
def test_values_as_text(value, text):
    assert written(value) == text


@pytest.mark.parametrize("kind", [np.array, pd.Series, pd.Index, pd.array, pl.Series, pa.array, iter])
def test_a_long_array_is_whole(kind):
    assert json.loads(written(kind(list(range(2000))))) == list(range(2000))


@pytest.mark.parametrize("value", [object(), [object()], {"scan": lambda: 1}], ids=["alone", "list", "dict"])
def test_a_value_that_shows_only_its_address_is_refused(value):
    with pytest.raises(gx.OptionsError, match="no text but its address"):
        written(value)


def test_a_file_in_a_slot_is_attached_under_the_slots_name():
    old, front, back = (gx.File("image/png", each) for each in (b"0", b"1", b"2"))
    instruct = gx.Instruct("Compare {{a}} with {{b}}.").fill(a=old).attach("note").fill(a=front, b=[back, front])
    prompt, *rest = instruct.render().parts
    assert prompt == "Compare [attached below: a] with [attached below: b]."
    assert rest == ["a:", front, "b:", back, "b:", front, "Attachment:\n```\nnote\n```"]
    with pytest.raises(gx.OptionsError, match="not a mix"):
        written({"scan": gx.File.from_url("https://example.com/a.png")})


def test_a_document_in_a_slot_is_its_text():
    document = gx.Document("Dear Wren", "letter.txt")
    assert (written(document), written({"letter": document})) == ("Dear Wren", '{"letter":"Dear Wren"}')
