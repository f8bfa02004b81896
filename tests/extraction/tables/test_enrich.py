import enum
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel, Field, computed_field

import golato_rx as gx
from tests.extraction.tables.echo import ECHO, Echo

KINDS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "table": pa.table, "batch": pa.record_batch}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


class Verdict(BaseModel):
    stars: int
    fair: bool
    tags: list[str]


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Tree(BaseModel):
    children: list["Tree"]


@dataclass
class Point:
    x: float


class Named(BaseModel):
    full_name: str = Field(alias="Full Name")

    @computed_field
    def initial(self) -> str:
        return self.full_name[0]


def answered(echo, output, *answers):
    frame = pa.table({"review": pa.array(map(json.dumps, answers), pa.string())})
    return gx.enrich(echo.model, gx.Instruct("{{review}}", output), frame).drop_columns("review")


@every_kind
def test_a_frame_keeps_its_kind_and_order_and_gains_typed_columns(make):
    reviews = ['{"stars": 5, "fair": true, "tags": ["a"]}', "no JSON", None, '{"stars": 1, "fair": false, "tags": []}']
    echo, frame = Echo(**{reviews[0]: 0.05}), make({"id": [7, 8, 9, 10], "review": reviews})
    enriched = gx.enrich(echo.model, gx.Instruct("{{review}}", Verdict), frame, prefix="ai_")
    assert type(enriched) is type(frame)
    assert frame.shape == (4, 2)
    table = pa.table(enriched).to_pydict()
    assert [each and each.partition(":")[0] for each in table.pop("ai_error")] == [
        None,
        "ParseError",
        "OptionsError",
        None,
    ]
    assert list(table.items()) == [
        ("id", [7, 8, 9, 10]),
        ("review", reviews),
        ("ai_stars", [5, None, None, 1]),
        ("ai_fair", [True, None, None, False]),
        ("ai_tags", [["a"], None, None, []]),
    ]
    assert len(echo.asked) == 3


@every_kind
@pytest.mark.parametrize("reviews", [[], ["no JSON"]])
def test_types_do_not_depend_on_the_answers(make, reviews, echo):
    schema = pa.table(gx.enrich(echo.model, gx.Instruct("{{review}}", Verdict), make({"review": reviews}))).schema
    assert (schema.field("stars").type, schema.field("fair").type) == (pa.int64(), pa.bool_())


def test_pandas_keeps_an_index_with_repeats_and_its_dtypes(echo, tmp_path):
    reviews = [json.dumps({"stars": 2**60 + n, "fair": True, "tags": ["x"]}) for n in range(3)]
    frame = pd.DataFrame(
        {"review": [*reviews, pd.NA], 0: pd.Categorical(list("abab"))}, index=pd.Index([5, 5, 1, 0], name="i")
    )
    enriched = gx.enrich(echo.model, gx.Instruct("{{review}}", Verdict), frame)
    pd.testing.assert_frame_equal(enriched[["review", 0]], frame)
    assert enriched.stars.tolist() == [2**60, 2**60 + 1, 2**60 + 2, pd.NA]
    assert enriched.error.isna().tolist() == [True, True, True, False]
    enriched.drop(columns=0).to_parquet(tmp_path / "saved.parquet")
    assert list(pd.read_parquet(tmp_path / "saved.parquet").tags.iloc[0]) == ["x"]


def test_an_integer_beside_a_float_is_asked_about_as_an_integer(echo):
    gx.enrich(echo.model, gx.Instruct("{{id}} {{x}}"), pd.DataFrame({"id": [2**60 + 1], "x": [0.5]}))
    assert echo.asked == [f"{2**60 + 1} 0.5"]


@pytest.mark.parametrize(
    ("output", "answer", "kind", "cell"),
    [
        (int | None, None, pa.int64(), None),
        (int | float, 3, pa.float64(), 3.0),
        (Literal["a", "b"], "a", pa.string(), "a"),
        (int | Literal["unknown"], 3, pa.string(), "3"),
        (Size, 2, pa.int64(), 2),
        (date, "2024-02-29", pa.date32(), date(2024, 2, 29)),
        (datetime, "2024-02-29T10:00:00+02:00", pa.timestamp("us", "UTC"), datetime(2024, 2, 29, 8, tzinfo=UTC)),
        (Decimal, "19.99", pa.decimal128(38, 2), Decimal("19.99")),
        (list[Point], [{"x": 1}], pa.list_(pa.struct({"x": pa.float64()})), [{"x": 1.0}]),
        (tuple[int, int], [1, 2], pa.list_(pa.int64()), [1, 2]),
        (dict[str, Any], {"a": [1, "b"]}, pa.string(), '{"a":[1,"b"]}'),
        (
            list[Tree],
            [{"children": [{"children": []}]}],
            pa.list_(pa.struct({"children": pa.list_(pa.string())})),
            [{"children": ['{"children":[]}']}],
        ),
    ],
)
def test_an_answer_that_is_no_object_is_one_typed_column(echo, output, answer, kind, cell):
    table = answered(echo, output, answer if isinstance(answer, dict) else {"value": answer})
    assert (table.schema.types[0], table.to_pylist()) == (kind, [{"answer": cell, "error": None}])


def test_columns_are_the_fields_of_every_choice_by_their_own_names(echo):
    table = answered(echo, Named | Point | None, *({"value": each} for each in ({"Full Name": "Wren"}, {"x": 2}, None)))
    assert table.to_pydict() == {
        "full_name": ["Wren", None, None],
        "initial": ["W", None, None],
        "x": [None, 2.0, None],
        "error": [None] * 3,
    }


def test_an_answer_too_large_for_its_column_fails_its_row_alone(echo):
    first, second = answered(echo, int, 2**63, 1).to_pylist()
    assert str(2**63) in first["error"]
    assert (first["answer"], second) == (None, {"answer": 1, "error": None})


@every_kind
@pytest.mark.parametrize(
    ("columns", "message"),
    [(["review", "answer"], "'answer'.*prefix"), (["review", "error"], "'error'"), (["text"], "'review'.*'text'")],
)
def test_wrong_columns_are_refused_before_anything_is_sent(make, columns, message, echo):
    with pytest.raises(gx.OptionsError, match=message):
        gx.enrich(echo.model, ECHO, make({name: ["x"] for name in columns}))
    assert echo.asked == []


@pytest.mark.parametrize("frame", [[{"review": "x"}], "reviews.csv", pl.LazyFrame({"review": ["x"]}), pd.Series(["x"])])
def test_anything_else_is_not_a_frame(frame, echo):
    with pytest.raises(gx.OptionsError, match="frame must be"):
        gx.enrich(echo.model, ECHO, frame)


@every_kind
def test_an_error_carries_the_partial_frame(make):
    echo, frame = Echo(b=gx.QuotaExceeded("spent")), make({"review": ["a", "b", "c"]})
    with pytest.raises(gx.QuotaExceeded) as raised:
        gx.enrich(echo.model, ECHO, frame, concurrency=1)
    assert type(raised.value.partial) is type(frame)
    table = pa.table(raised.value.partial).to_pydict()
    assert (table["answer"], [bool(each) for each in table["error"]]) == (["a", None, None], [False, True, True])


def test_a_function_may_give_each_row_its_own_output_if_the_columns_stay(echo):
    outputs = {"a": Literal["a", "z"], "b": Literal["b"], "1": int}
    frame = pa.table({"review": [None, *outputs]})

    def instruct(row):
        if row["review"] is None:
            raise gx.OptionsError("no review")
        return gx.Instruct(json.dumps({"value": row["review"]}), outputs[row["review"]])

    table = gx.enrich(echo.model, instruct, frame).to_pydict()
    assert table["answer"] == [None, "a", "b", None]
    assert "needs other columns" in table["error"][3]
    assert len(echo.asked) == 2


async def test_it_blocks_inside_a_running_loop_as_in_a_notebook(echo):
    assert gx.enrich(echo.model, ECHO, pd.DataFrame({"review": ["a"]})).answer.tolist() == ["a"]


def test_a_json_schema_types_its_columns_too(echo):
    properties = {
        "age": {"type": ["integer", "null"]},
        "mood": {"enum": ["glad", None]},
        "code": {"type": "string", "anyOf": [{"pattern": "^a"}, {"pattern": "^b"}]},
        "home": {"allOf": [{"$ref": "#/$defs/Place"}, {"properties": {"x": {"type": "number"}}}]},
        "friend": {"$ref": "#"},
        "left_out": {"type": "boolean"},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "$defs": {"Place": {"properties": {"y": {"type": "integer"}}}},
    }
    table = answered(echo, schema, {"age": 3.0, "mood": "glad", "code": "a", "home": {"x": 1}, "friend": {"age": 4}})
    assert [*map(str, table.schema.types)] == [
        "int64",
        "string",
        "string",
        "struct<y: int64, x: double>",
        "string",
        "bool",
        "string",
    ]
    assert [*table.to_pylist()[0].values()] == [3, "glad", "a", {"y": None, "x": 1.0}, '{"age":4}', None, None]


def test_a_quote_is_a_column_of_its_text_and_place():
    @dataclass
    class Finding:
        evidence: gx.Quote

    model = gx.testing.scripted('{"evidence": "WARM"}')
    table = gx.enrich(model, gx.Instruct("{{review}}", Finding), pa.table({"review": ["So warm"]}))
    assert table["evidence"].to_pylist() == [{"text": "warm", "start": 3, "end": 7, "source": "review", "page": None}]


def test_a_stop_iteration_for_the_first_row_cannot_end_the_callers_loop():
    with pytest.raises(RuntimeError, match="StopIteration"):
        gx.enrich(Echo().model, lambda row: next(iter(())), pl.DataFrame({"review": ["a"]}))


@every_kind
def test_a_blank_cell_fills_its_slot_with_nothing_unless_all_are_blank(make, echo):
    frame = make({"a": ["x", "", None], "b": [None, 1.5, float("nan")]})
    table = pa.table(gx.enrich(echo.model, gx.Instruct("{{a}}|{{b}}"), frame)).to_pydict()
    assert (table["answer"], table["error"][2].partition(":")[0]) == (["x|", "|1.5", None], "OptionsError")


@pytest.mark.parametrize("make", [pa.table, pl.from_arrow, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)])
def test_a_date_that_python_cannot_hold_does_not_stop_the_job(make, echo):
    table = pa.table({"review": ["a"], "ends": pa.array([3_000_000], pa.date32())})
    enriched = pa.table(gx.enrich(echo.model, gx.Instruct("{{review}} {{ends}}"), make(table)))
    assert (enriched["ends"], enriched["answer"].to_pylist()) == (table["ends"], ["a 10183-09-21"])


def test_pandas_saves_a_decimal_as_the_model_wrote_it(echo):
    frame = pd.DataFrame({"review": [json.dumps({"value": each}) for each in ("19.90", "0", "1e3")]})
    enriched = gx.enrich(echo.model, gx.Instruct("{{review}}", Decimal), frame)
    assert enriched.answer.to_csv(index=False, header=False).split() == ["19.90", "0", "1000"]


class InvoiceLine(BaseModel):
    price: Decimal


class Invoice(BaseModel):
    total: Decimal | None = Field(decimal_places=2)
    rate: Decimal
    lines: list[InvoiceLine]


@pytest.mark.parametrize("kind", [pa.table, pl.DataFrame, "parquet"])
def test_a_decimal_has_its_declared_places_or_else_the_most_of_any_answer(kind, echo, tmp_path):
    texts = [
        '{"total": "5", "rate": "0.125", "lines": [{"price": "1e3"}, {"price": "0.5"}]}',
        "no JSON",
        '{"total": "1.500", "rate": "2", "lines": []}',
    ]
    ask = gx.Instruct("{{review}}", Invoice)
    if kind == "parquet":
        pl.DataFrame({"review": texts}).write_csv(tmp_path / "in.csv")
        gx.enrich_file(echo.model, ask, tmp_path / "in.csv", tmp_path / "out.parquet")
        enriched = pl.read_parquet(tmp_path / "out.parquet")
    else:
        enriched = gx.enrich(echo.model, ask, kind({"review": texts}))
    first, failed, last = pa.table(enriched).to_pylist()
    numbers = [first["total"], last["total"], first["rate"], last["rate"], *[each["price"] for each in first["lines"]]]
    assert ([*map(str, numbers)], failed["rate"]) == (["5.00", "1.50", "0.125", "2.000", "1000.0", "0.5"], None)


@pytest.mark.parametrize(
    ("output", "text", "places"),
    [
        (Decimal, "1.5" + "0" * 25, 18),
        (Decimal, "0e-99", 0),
        (Annotated[Decimal, Field(decimal_places=0)], "1" * 30, 0),
        (Annotated[Decimal, Field(decimal_places=30)], "0." + "1" * 30, 30),
        (Annotated[Decimal, Field(decimal_places=1)] | Annotated[Decimal, Field(decimal_places=4)], "0.125", 3),
    ],
)
def test_no_digit_of_a_decimal_is_lost(output, text, places, echo):
    [cell] = gx.enrich(echo.model, gx.Instruct("{{review}}", output), pa.table({"review": [f'"{text}"']}))["answer"]
    assert (cell.as_py(), cell.type.scale) == (Decimal(text), places)
