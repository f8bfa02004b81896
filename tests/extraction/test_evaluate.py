"""Scoring against labels, and the intervals of the scores."""

import enum
import json
import math
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

import golato_rx as gx
from golato_rx.extraction.evaluation.share import difference_of, share_of


class Verdict(BaseModel):
    mood: Literal["good", "bad"]
    stars: int | None


ASK = gx.Instruct("{{text}}", Verdict)


@pytest.fixture
def asked():
    return []


@pytest.fixture
def model(asked):
    """It says what it is sent."""

    @gx.custom_model("echo", price=gx.Price(1000, 0))
    async def echo(request, reply):
        asked.append(request.messages[-1].text)
        reply.text(asked[-1])
        reply.finish(usage=gx.Usage(1, 1))

    return echo


def said(mood, stars):
    return json.dumps({"mood": mood, "stars": stars})


ROWS = [
    {"text": said("good", 5), "mood": "Good", "stars": "5"},
    {"text": said("good", None), "mood": "bad", "stars": "null"},
    {"text": said("bad", 2), "mood": "bad", "stars": ""},
    {"text": "No idea.", "mood": "bad", "stars": "1"},
    {"text": "Unlabelled", "mood": " ", "stars": ""},
]


def saved(folder, suffix):
    frame, path = pd.DataFrame(ROWS), folder / f"rows{suffix}"
    frame.to_csv(path, index=False) if suffix == ".csv" else frame.to_excel(path, index=False)
    return path


@pytest.mark.parametrize("form", ["list", "iterator", "pandas", "polars", ".csv", ".xlsx"])
def test_a_failed_row_is_wrong_and_a_blank_label_is_left_out(model, asked, tmp_path, form):
    forms = {"list": list, "iterator": iter, "pandas": pd.DataFrame, "polars": pl.DataFrame}
    score = gx.evaluate(model, ASK, forms[form](ROWS) if form in forms else saved(tmp_path, form))
    assert {name: (each.value, each.count) for name, each in score.accuracy.items()} == {
        "mood": (2 / 4, 4),
        "stars": (2 / 3, 3),
    }
    assert (score.exact.value, score.failed, score.cost, len(asked)) == (0.5, 1, Decimal("0.004"), 4)
    assert ([each.key for each in score.wrong], [each.key for each in score.right]) == ([1, 3], [0, 2])
    assert all(part in str(score) for part in ("mood", "50.0%", "6.8% to 93.2%", "1 of 4 rows failed", "ParseError"))
    assert score.compare(gx.evaluate(model, ASK, ROWS[::-1]))["mood"].value == 0


def test_in_json_lines_null_is_a_label_where_the_field_can_be_none(model, tmp_path):
    lines = [{"text": said("good", None), "mood": None, "stars": None}, {"text": said("good", 1), "mood": "good"}]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert [(each.value, each.count) for each in gx.evaluate(model, ASK, path).accuracy.values()] == [(1, 1), (1, 1)]


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Cited:
    evidence: gx.Quote


@pytest.mark.parametrize(
    ("output", "answer", "label"),
    [
        (int, "3", 3.0),
        (str, "007", "007"),
        (str, "12", 12),
        (str | None, '"fine"', "fine"),
        (bool, "true", "Yes"),
        (bool, "false", 0),
        (Literal[1, 2], "2", "2"),
        (Colour, "red", "RED"),
        (date, "2020-01-02", pd.Timestamp("2020-01-02")),
        (list[int], "[1, 2]", "[1,2]"),
        (Decimal, "1.50", "1.5"),
        (Cited, '{"evidence": "evidence"}', "evidence"),
        (
            {"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}},
            '{"n": 3}',
            "3",
        ),
    ],
)
def test_a_label_is_read_as_its_fields_type(model, output, answer, label):
    rows = [{"text": answer, "answer": label, "n": label, "evidence": label}]
    assert gx.evaluate(model, gx.Instruct("{{text}}", output), rows).exact.value == 1


def test_expected_names_a_column_and_same_replaces_equality(model):
    rows = [{"text": said("good", n), "gold": 4, "mood": "bad"} for n in (3, 1, None)]
    score = gx.evaluate(
        model, ASK, rows, expected={"stars": "gold", "mood": None}, same={"stars": lambda a, b: b - a < 2}
    )
    assert {name: each.value for name, each in score.accuracy.items()} == {"stars": 1 / 3}


@pytest.mark.parametrize(
    ("instruct", "rows", "keywords", "cause"),
    [
        (gx.Instruct("{{text}} {{ Mood }}", Verdict), ROWS, {}, "reads the column 'mood'"),
        (lambda row: gx.Instruct(row["mood"], Verdict), ROWS, {}, "reads the column 'mood'"),
        (lambda row: gx.Instruct("{{stars}}", Verdict).fill(**row), ROWS, {}, "reads the column 'stars'"),
        (ASK, [{"text": "a", "label": "good"}], {}, "no labels"),
        (ASK, [{"text": "a", "mood": ""}], {}, "no labels"),
        (ASK, [], {}, "no labels"),
        (ASK, [*ROWS, {"text": "a", "stars": "many"}], {}, "'many' in row 6 of the column 'stars'"),
        (ASK, [{"text": "a", "mood": "null"}], {}, "'null' in row 1"),
        (ASK, ROWS, {"expected": {"mood": "gold"}}, "no column is named 'gold'"),
        (ASK, ROWS, {"same": {"star": max}}, "no field named 'star'"),
        (ASK, "absent.csv", {}, "no file"),
    ],
)
def test_what_would_give_a_false_score_is_refused_before_any_request(model, asked, instruct, rows, keywords, cause):
    with pytest.raises(gx.OptionsError, match=cause):
        gx.evaluate(model, instruct, rows, **keywords)
    assert asked == []


def test_a_function_that_shows_a_whole_row_shows_no_label(model, asked):
    gx.evaluate(model, lambda row: gx.Instruct(json.dumps(row), Verdict), ROWS[:1])
    assert json.loads(asked[0]).keys() == {"text"}


def test_answers_that_never_parse_score_nothing(model):
    score = gx.evaluate(model, ASK, [{"text": "?", "mood": "good"}] * 60)
    assert (score.exact.value, score.failed) == (0, 60)


def test_compare_pairs_the_rows_and_refuses_others(model):
    rows = [{"a": 1, "b": int(n >= 30), "id": n, "answer": 1} for n in range(100)]
    first, second = (gx.evaluate(model, gx.Instruct(each, int), rows) for each in ("{{a}}", "{{b}}"))
    share = first.compare(second)["answer"]
    assert (share.value, share.count) == (0.3, 100) and 0.19 < share.low < share.high < 0.4
    assert second.compare(first)["answer"].high == -share.low
    with pytest.raises(gx.OptionsError, match="different rows"):
        first.compare(gx.evaluate(model, gx.Instruct("{{a}}", int), [*rows[1:], rows[1]]))


@pytest.mark.parametrize("count", [1, 5, 20, 50, 300])
def test_the_interval_of_an_accuracy_covers_the_truth(count):
    shares = [share_of(right, count) for right in range(count + 1)]
    for truth in [0.001, 0.999, *[n / 200 for n in range(201)]]:
        chances = [math.comb(count, n) * truth**n * (1 - truth) ** (count - n) for n in range(count + 1)]
        assert sum(p for p, each in zip(chances, shares, strict=True) if each.low <= truth <= each.high) >= 0.95
    assert shares[count // 2].high - shares[count // 2].low < 2.2 / math.sqrt(count)


@pytest.mark.parametrize("count", [5, 20, 60])
def test_the_interval_of_a_difference_covers_the_truth(count):
    outcomes = [(a, b, difference_of(a, b, count)) for a in range(count + 1) for b in range(count + 1 - a)]
    rates = [0, 0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.85, 0.95]
    for first, second in [(p, q) for p in rates for q in rates if q <= p <= 1 - q]:
        covered = sum(
            math.comb(count, a)
            * math.comb(count - a, b)
            * first**a
            * second**b
            * (1 - first - second) ** (count - a - b)
            for a, b, each in outcomes
            if each.low <= first - second <= each.high
        )
        assert covered >= 0.93, (first, second)


@pytest.mark.parametrize(
    ("kind", "answer", "label", "is_right"),
    [
        (str, "Oslo\n", "Oslo", True),
        (str, " Oslo ", " Oslo ", True),
        (str, "Os lo", "Oslo", False),
        (str, "7.0", "7", False),
        (int | str, "5", "5", True),
        (float | str, "1.5", "1.50", True),
        (int | str, "5", "6", False),
        (int | str, "5", "five", False),
    ],
)
def test_a_label_of_text_is_right_if_it_spells_the_answer(model, kind, answer, label, is_right):
    score = gx.evaluate(model, gx.Instruct("{{text}}", kind), [{"text": answer, "answer": label}])
    assert (score.failed, score.exact.value) == (0, is_right)


def test_labels_are_read_in_the_encoding_and_from_the_sheet_that_are_given(model, tmp_path):
    ask, text, book = gx.Instruct("{{text}}"), tmp_path / "rows.csv", tmp_path / "rows.xlsx"
    text.write_bytes("text;answer\r\ncafé;café\r\n".encode("cp1252"))
    assert gx.evaluate(model, ask, text, encoding="cp1252").exact.value == 1
    with pd.ExcelWriter(book) as writer:
        for name in ("old", "new"):
            pd.DataFrame([{"text": "new", "answer": name}]).to_excel(writer, sheet_name=name, index=False)
    assert [gx.evaluate(model, ask, book, sheet=sheet).exact.value for sheet in (0, "new")] == [0, 1]
    with pytest.raises(gx.OptionsError, match="sheet"):
        gx.evaluate(model, ASK, ROWS, sheet=0)
