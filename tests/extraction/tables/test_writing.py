import csv
import json
import os
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel

import golato_rx as gx
from tests.extraction.tables.echo import ECHO, Echo

SUFFIXES = [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"]


class Order(BaseModel):
    who: str
    count: int
    price: Decimal
    due: date
    items: list[dict[str, int]]


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            return list(map(json.loads, file))
        return list(csv.DictReader(file, delimiter="," if path.suffix == ".csv" else "\t"))


@pytest.mark.parametrize("second", SUFFIXES)
@pytest.mark.parametrize("first", SUFFIXES)
def test_cells_stay_as_they_were_through_any_two_formats(first, second, convert, tmp_path):
    cells = {
        "zip": "007",
        "id": "1234567890123456789",
        "sum": "=1+1",
        "na": "#N/A",
        "odd": " a\x0b\r\n_x0041_ ",
        "review": "ø",
    }
    path = convert("in.jsonl", json.dumps(cells), first).rename(tmp_path / f"a{first}")
    path = convert(path.name, None, second, prefix="b_").rename(tmp_path / f"b{second}")
    assert cells.items() <= rows_of(convert(path.name, None, ".jsonl", prefix="c_"))[0].items()


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (".csv", ["'=cmd()", "-5", "-1.50", "2024-02-29", '[{"a":1}]', ""]),
        (".tsv", ["'=cmd()", "-5", "-1.50", "2024-02-29", '[{"a":1}]', ""]),
        (".jsonl", ["=cmd()", -5, "-1.50", "2024-02-29", [{"a": 1}], None]),
        (".parquet", ["=cmd()", -5, Decimal("-1.5"), date(2024, 2, 29), ['{"a":1}'], None]),
        (".xlsx", ["=cmd()", -5, -1.5, openpyxl.utils.datetime.from_excel(45351), '[{"a":1}]', None]),
    ],
)
def test_answers_take_each_formats_types(suffix, expected, convert):
    order = {"who": "=cmd()", "count": -5, "price": "-1.50", "due": "2024-02-29", "items": [{"a": 1}]}
    target = convert("in.jsonl", json.dumps({"review": json.dumps(order)}), suffix, gx.Instruct("{{review}}", Order))
    assert list(rows_of(target)[0].values())[1:] == expected


@pytest.mark.parametrize("start", "=+-@")
def test_a_models_text_is_never_a_formula(start, convert):
    assert rows_of(convert("in.csv", f"review\n{start}A1\n")) == [
        {"review": f"{start}A1", "answer": f"'{start}A1", "error": ""}
    ]
    sheet = openpyxl.load_workbook(convert("in.csv", None, ".xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet[2][:2]] == [(f"{start}A1", "s")] * 2


def test_json_lines_keep_their_numbers_and_gain_no_field(convert):
    lines = [
        '{"review":"a","id":12345678901234567890123,"price":19.90,"deep":{"x":[1e400]}',
        '{"review":"b","late":null',
    ]
    target = convert("in.jsonl", "".join(line + "}\n" for line in lines), ".jsonl")
    assert [line.partition(',"answer"')[0] for line in target.read_text().splitlines()] == lines
    assert rows_of(convert("in.jsonl", None, ".xlsx"))[0]["id"] == "12345678901234567890123"


def test_parquet_gives_a_column_the_type_that_changes_none_of_its_cells(convert):
    first = {
        "review": "a",
        "n": 1,
        "x": 1,
        "big": 2**60 + 1,
        "mixed": 1,
        "flag": True,
        "list": [],
        "keys": {"a": 1},
        "none": {},
    }
    last = {"review": "a", "x": 0.5, "big": 0.5, "mixed": "b", "flag": 0.5, "list": ["c"], "keys": {"b": 2}, "none": {}}
    lines = [first, *[{"review": None}] * 8200, last]
    rows = rows_of(convert("in.jsonl", "\n".join(map(json.dumps, lines)), ".parquet"))
    assert [list(row.values())[1:-2] for row in (rows[0], rows[-1])] == [
        [1, 1.0, str(2**60 + 1), "1", "true", [], '{"a":1}', "{}"],
        [None, 0.5, "0.5", "b", "0.5", ["c"], '{"b":2}', "{}"],
    ]


def test_parquet_columns_pass_through_with_their_types(convert, tmp_path):
    columns = {"review": pa.array(["a"]).dictionary_encode(), "at": pa.array([1], pa.timestamp("ns", "Europe/Oslo"))}
    table = pa.table(columns | {"n": pa.array([1], pa.int8()), "raw": [b"\xff"]}, metadata={"owner": "me"})
    pq.write_table(table, tmp_path / "in.parquet")
    assert pq.read_table(convert("in.parquet", None, ".parquet")).select(range(4)).equals(table)
    assert pq.read_schema(tmp_path / "out.parquet").metadata[b"owner"] == b"me"
    assert rows_of(convert("in.parquet"))[0]["raw"] == "/w=="


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_header_alone_gives_an_empty_table(suffix, convert):
    assert rows_of(convert("in.csv", "id,review\n", suffix)) == []


def test_what_a_format_cannot_hold_is_refused_and_never_cut(convert, echo):
    with pytest.raises(gx.OptionsError, match="'review' in row 1 is too long"):
        convert("in.csv", f"review\n{'x' * 40_000}", ".xlsx")
    with pytest.raises(gx.OptionsError, match="both named 'a'"):
        convert("in.csv", "a,a,review\n1,2,3", ".parquet")
    assert echo.asked == []
    [row] = rows_of(convert("in.csv", f"review\n{'x' * 20_000}", ".xlsx", gx.Instruct("{{review}}{{review}}")))
    assert row["answer"] is None
    assert "at most 32,767 characters" in row["error"]


@pytest.mark.parametrize(
    ("target", "message"), [("in.csv", "source too"), ("no/out.csv", "folder that exists"), ("out.txt", "must end in")]
)
def test_a_bad_target_is_refused_before_anything_is_sent(target, message, echo, tmp_path):
    (tmp_path / "in.csv").write_text("review\na\n")
    with pytest.raises(gx.OptionsError, match=message):
        gx.enrich_file(echo.model, ECHO, tmp_path / "in.csv", tmp_path / target)
    assert (echo.asked, os.listdir(tmp_path)) == ([], ["in.csv"])


def test_a_slow_row_holds_up_no_other_and_keeps_its_place(tmp_path):
    (tmp_path / "in.csv").write_text("review\nslow\n" + "".join(f"{n}\n" for n in range(40)))
    echo = Echo(slow=0.2)
    gx.enrich_file(echo.model, ECHO, tmp_path / "in.csv", tmp_path / "out.csv", concurrency=2, checkpoint=None)
    assert [row["answer"] for row in rows_of(tmp_path / "out.csv")] == ["slow", *map(str, range(40))]


def test_a_target_is_replaced_through_its_link_and_keeps_its_permissions(convert, tmp_path):
    (real := tmp_path / "real.csv").write_text("old")
    real.chmod(0o640)
    (tmp_path / "out.csv").symlink_to(real)
    assert convert("in.csv", "review\na\n").is_symlink()
    assert (rows_of(real)[0]["answer"], real.stat().st_mode & 0o777) == ("a", 0o640)


def test_a_source_that_changes_meanwhile_is_not_matched_with_the_answers(convert, tmp_path):
    def instruct(row):
        (tmp_path / "in.csv").write_text("review\nb\n")
        return gx.Instruct(row["review"])

    with pytest.raises(gx.OptionsError, match="changed while the job ran"):
        convert("in.csv", "review\naa\n", instruct=instruct)
    assert os.listdir(tmp_path) == ["in.csv"]


@pytest.mark.parametrize(
    ("name", "content", "suffix", "expected"),
    [
        ("in.csv", b'n|review\n"\r"|a\n', ".csv", b'n|review|answer|error\n"\r"|a|a|\n'),
        (
            "in.csv",
            "n;review\r\n1;é\r\n".encode("cp1252"),
            ".csv",
            "\ufeffn;review;answer;error\r\n1;é;é;\r\n".encode(),
        ),
        ("in.tsv", "n\treview\n1\ta".encode("utf-16"), ".csv", "\ufeffn,review,answer,error\n1,a,a,\n".encode()),
        ("in.csv", b'"a\nb",review\r\n1,a', ".csv", b'"a\nb",review,answer,error\r\n1,a,a,\r\n'),
        ("in.csv", b"n;review\r1;a\r", ".tsv", b"n\treview\tanswer\terror\r1\ta\ta\t\r"),
    ],
)
def test_a_text_target_keeps_the_sources_form(name, content, suffix, expected, convert):
    assert convert(name, content, suffix, encoding="cp1252" if b"\xe9" in content else None).read_bytes() == expected


def test_int96_times_keep_both_far_dates_and_nanoseconds(convert, tmp_path):
    far, fine = pa.array([[datetime(1, 1, 1)]], pa.list_(pa.timestamp("us"))), pa.array([7], pa.timestamp("ns"))
    table = pa.table({"review": ["a"], "far": far, "fine": fine})
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    written = pq.read_table(convert("in.parquet", None, ".parquet"))
    assert (written["far"].to_pylist(), written["fine"].combine_chunks()) == (far.to_pylist(), fine)


def test_a_date_that_python_cannot_hold_is_written_as_text(convert, tmp_path):
    pq.write_table(
        pa.table({"review": ["a"], "ends": pa.array([[3_000_000]], pa.list_(pa.date32()))}), tmp_path / "in.parquet"
    )
    assert rows_of(convert("in.parquet"))[0]["ends"] == '["10183-09-21"]'


class Item(BaseModel):
    name: str
    count: int


class Basket(BaseModel):
    shop: str
    items: list[Item]
    tags: list[str] = []


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("source", ["in.xlsx", "in.parquet"])
def test_explode_gives_a_row_to_each_element(source, suffix, echo, tmp_path):
    items = [{"name": "tea", "count": 2}, {"name": "jam", "count": 1}]
    reviews = [json.dumps({"shop": "A", "items": items}), json.dumps({"shop": "B", "items": []}), "no JSON"]
    frame = pd.DataFrame({"id": [*"xyz"], "review": reviews})
    (frame.to_excel if source == "in.xlsx" else frame.to_parquet)(tmp_path / source, index=False)
    target, instruct = tmp_path / f"out{suffix}", gx.Instruct("{{review}}", Basket)
    summary = gx.enrich_file(echo.model, instruct, tmp_path / source, target, explode="items")
    rows = rows_of(target)
    assert (summary.rows, summary.failed, [*rows[0]]) == (
        4,
        1,
        ["id", "review", "shop", "name", "count", "tags", "error"],
    )
    found = ["".join(str(row[name] or "") for name in ("id", "shop", "name", "count")) for row in rows]
    assert (found, [bool(row["error"]) for row in rows]) == (["xAtea2", "xAjam1", "yB", "z"], [False] * 3 + [True])


def test_a_list_of_scalars_explodes_into_its_own_column(convert):
    target = convert("in.csv", 'review\n"[1, 2]"\n', instruct=gx.Instruct("{{review}}", list[int]), explode="answer")
    assert [row["answer"] for row in rows_of(target)] == ["1", "2"]


class Clash(Basket):
    name: str


@pytest.mark.parametrize(
    ("output", "explode", "header", "message"),
    [
        (Basket, "shop", "id", r"lists, \['items', 'tags'\]"),
        (Clash, "items", "id", "both have a field named 'name'"),
        (Basket, "items", "count", "already has a column named 'count'"),
    ],
)
def test_what_cannot_be_exploded_is_refused(output, explode, header, message, convert, echo):
    with pytest.raises(gx.OptionsError, match=message):
        convert("in.csv", f"{header},review\n1,a\n", instruct=gx.Instruct("{{review}}", output), explode=explode)
    assert echo.asked == []
