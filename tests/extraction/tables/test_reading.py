"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import io
import json
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import golato_rx as gx

ROWS = [
    ["id", "review", "note"],
    ["007", "Lovely boots, warm; dry", "it's"],
    ["1234567890123456789", 'A "great" coat for Tromsø', ""],
    ["3", "Two\nlines", "'tis"],
]
EXPECTED = [[*ROWS[0], "answer", "error"], *([*row, row[1], ""] for row in ROWS[1:])]


def text(rows=ROWS, **dialect):
    csv.writer(file := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def read(path):
    content = path.read_bytes().decode("utf-8-sig")
    separator = content.partition("error")[0][-1]  # The source's.
    return list(csv.reader(io.StringIO(content, newline=""), delimiter=separator))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def edited(book, old, new):
    with zipfile.ZipFile(io.BytesIO(saved(book))) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        assert old in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


LINES = "".join(json.dumps(dict(zip(ROWS[0], row, strict=True)), ensure_ascii=False) + "\n" for row in ROWS[1:])
SAME = {
    "clean.csv": text(),
    "semicolons.csv": text(delimiter=";"),
    "tabs.csv": text(delimiter="\t"),
    "tabs.TSV": text(delimiter="\t"),
    "pipes.csv": text(delimiter="|"),
    "crlf.csv": text(lineterminator="\r\n"),
    "no-last-newline.csv": text().rstrip(),
    "all-quoted.csv": text(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "unicode-text.tsv": text(delimiter="\t").encode("utf-16"),
    "blank-rows.csv": text([[], ROWS[0], ["", "", ""], ROWS[1], [], [" "], *ROWS[2:], ["", "", ""]]),
    "title.csv": "Reviews, as exported\n" + text(delimiter=";"),
    "title-like-a-column.csv": "Review\n" + text(),
    "padded-titles.csv": text([["Reviews", "", ""], ["Exported", "2024-01-01", ""], ["", "", ""], *ROWS]),
    "wide-title.csv": "Reviews, north, March 2024\n" + text(),
    "separator-line.csv": "sep=;\n" + text(delimiter=";"),
    "empty-columns.csv": text([["", *row, "", ""] for row in ROWS]),
    "trailing-separators.csv": text([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "separator-after-the-header.csv": text([[*ROWS[0], ""], *ROWS[1:]]),
    "spaced.csv": "".join(", ".join(text([[cell]]).strip() for cell in row) + "\n" for row in ROWS),
    "spaced-but-for-quotes.csv": text().replace(",review,note", ", review, note").replace(",it's", ", it's"),
    "clean.xlsx": saved(workbook(Reviews=ROWS)),
    "untidy.xlsx": saved(workbook(About=[["Read me"]], Data=[["Reviews"], [], *([None, *row] for row in ROWS)])),
    "understated-size.xlsx": edited(workbook(Reviews=ROWS), b"A1:C4", b"A1:B2"),
    "notes.csv": text() + "\nSource: a survey\nPage 1",
    "padded-notes.csv": text([*ROWS, ["", "", ""], ["Source: a survey", "", ""]]),
    "notes.xlsx": saved(workbook(A=[[None, *row] for row in (*ROWS, [], ["Source: a survey"])])),
    "short-row.csv": text([ROWS[0], ROWS[1], ROWS[2][:2], ROWS[3]]),
    "strict.xlsx": edited(workbook(A=ROWS), b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/x"),
    "clean.jsonl": LINES,
    "untidy.ndjson": ("\n" + LINES.replace("}\n", "} \r\n\r\n")).encode("utf-8-sig"),
}
REFUSED = {
    "windows.csv": (text().encode("cp1252"), 'Troms.*encoding="cp1252"'),
    "windows.jsonl": (LINES.encode("cp1252"), 'encoding="cp1252"'),
    "empty.csv": ("", "it is empty"),
    "other-columns.csv": ("Title\nid;text\n1;a\n", r"'review': the columns are \['id', 'text'\]"),
    "too-many.csv": (text() + "4,Good, warm,x\n", "line 6 has 4 cells, but the header has 3"),
    "too-many-though-empty.csv": (text() + "4,Good, warm,\n", "line 6 has 4 cells"),
    "cut-off.csv": (text() + "4,Goo", "line 6 has too few cells, 2 of the header's 3.*no line end"),
    "halves.csv": (text() + "4,Good\nbut tight,x\n", "line 6 has too few cells.*join its neighbour"),
    "thirds.csv": ("id,review,note\n4,Good\n\nbut\ntight,x\n", "line 2 has too few cells.*join its neighbour"),
    "broken-first-cell.csv": ("review,id\nGood\nbut tight,1\n", "line 2 has too few cells"),
    "spanning.tsv": ('review\n"Good\nbad"\n', "line 2 could begin a quoted cell"),
    "unquoted-line-break.csv": ("id,review\n1,Good\nbut tight\n", "line 3 has too few cells"),
    "always-too-many.csv": ("id,review\n1,a,b\n2,c,d\n", "line 2 has 3 cells"),
    "unclosed.csv": (text() + '4,"Good,x\n5,Bad,y\n', "line 6 has a stray or unclosed quote"),
    "stray.csv": ('id,review\n1,"Good\n2,"Bad"\n', "line 2 has a stray or unclosed quote"),
    "twins.csv": ("Review,REVIEW\na,b\n", "'review' could be column 1"),
    "name-in-the-data.csv": ("kind,text\nnote,a\nreview,b\nnote,c\n", "the header could be line 1"),
    "joined-files.csv": (text() * 2, "line 6 repeats the header"),
    "two-sheets.xlsx": (saved(workbook(May=ROWS, June=ROWS)), "'May', 'June'.*sheet="),
    "uncalculated.xlsx": (saved(workbook(A=[*ROWS, ["4", "x", "=1+1"]])), "C5 has no stored result"),
    "really-csv.xlsx": (text(), "not an xlsx workbook"),
    "really-csv.parquet": (text(), "cannot be read as Parquet"),
    "encrypted.xlsx": (b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted with a password"),
    "cut.xlsx": (saved(workbook(A=ROWS))[:900], "damaged"),
    "bad-xml.xlsx": (edited(workbook(A=ROWS), b"</sheetData>", b""), "damaged"),
    "doctype.xlsx": (edited(workbook(A=ROWS), b"<worksheet", b"<!DOCTYPE a><worksheet"), "document type"),
    "zeros.xlsx": (edited(workbook(A=[*ROWS, ["4", "=B2"]]), b"<v />", b"<v>0</v>"), "B5 has no stored result"),
    "cut.jsonl": (LINES + '{"id": "4", "rev', "line 4 must be one whole JSON object"),
    "array.jsonl": ('[{"review": "a"}]', "line 1 must be one whole JSON object"),
    "repeated-field.jsonl": ('{"review": "a", "review": "b"}', "'review' twice"),
    "old.xls": ("", "must end in one of"),
}


@pytest.mark.parametrize("name", SAME)
def test_an_ordinary_variant_gives_the_clean_result(name, convert):
    assert read(convert(name, SAME[name])) == EXPECTED


@pytest.mark.parametrize("name", ["semicolons.csv", "padded-titles.csv", "blank-rows.csv", "untidy.ndjson"])
def test_also_with_a_function_whose_columns_are_unknown(name, convert):
    content = SAME[name].replace("Exported,2024-01-01", "Exported,") if "titles" in name else SAME[name]
    assert read(convert(name, content, instruct=lambda row: gx.Instruct(row["review"]))) == EXPECTED


@pytest.mark.parametrize("name", REFUSED)
def test_anything_else_is_named_before_anything_is_sent(name, convert, echo, tmp_path):
    with pytest.raises(gx.OptionsError, match=REFUSED[name][1]):
        convert(name, REFUSED[name][0])
    assert (echo.asked, [each.name for each in tmp_path.iterdir()]) == ([], [name])


@pytest.mark.parametrize("heading", ["Review Text", " review_text ", "REVIEW\xa0TEXT", "reviewText"])
@pytest.mark.parametrize("name", ["in.csv", "in.xlsx", "in.jsonl"])
def test_a_heading_may_differ_in_case_and_spacing_and_stays_as_it_was(heading, name, convert):
    rows = [["id", heading], ["1", "a"]]
    content = {
        "in.csv": text(rows),
        "in.xlsx": saved(workbook(A=rows)),
        "in.jsonl": json.dumps({"id": 1, heading: "a"}),
    }
    target = convert(name, content[name], instruct=gx.Instruct("{{review_text}}"))
    assert read(target) == [["id", heading, "answer", "error"], ["1", "a", "a", ""]]


def test_an_encoding_can_be_given_and_a_byte_order_mark_overrules_it(convert):
    for encoding in "cp1252", "utf-8-sig":
        assert read(convert("in.csv", text().encode(encoding), encoding="cp1252")) == EXPECTED


@pytest.mark.parametrize("sheet", ["June", 1])
def test_a_sheet_can_be_chosen(sheet, convert):
    assert read(convert("in.xlsx", saved(workbook(May=ROWS[:2], June=ROWS)), sheet=sheet)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "keyword", "message"),
    [
        ("clean.csv", {"sheet": "A"}, "only for xlsx"),
        ("clean.csv", {"encoding": "ansi-ish"}, "not an encoding"),
        ("clean.xlsx", {"encoding": "utf-8"}, "only for text"),
        ("clean.xlsx", {"sheet": "A"}, "its sheets are .'Reviews'"),
    ],
)
def test_a_keyword_that_cannot_be_honoured_is_refused(name, keyword, message, convert):
    with pytest.raises(gx.OptionsError, match=message):
        convert(name, SAME[name], **keyword)


def test_a_single_column_is_never_split(convert):
    rows = read(convert("in.csv", 'review\nGood, review, warm\n"Bad; cold"\nFine\n'))
    assert [row[:2] for row in rows[1:]] == [[each, each] for each in ("Good, review, warm", "Bad; cold", "Fine")]


def test_a_column_with_no_name_is_kept_and_a_long_cell_is_whole(convert):
    assert read(convert("in.csv", f",review\n0,{'x' * 200_000}\n"))[1][:2] == ["0", "x" * 200_000]


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_a_blank_cell_is_empty_text_unless_the_prompt_would_have_no_data(name, convert, echo):
    rows = [["id", "a", "b"], ["1", "x", ""], ["2", "", ""]]
    content = text(rows) if name == "in.csv" else saved(workbook(A=rows))
    written = read(convert(name, content, instruct=gx.Instruct("{{a}}|{{b}}")))
    assert (echo.asked, written[2][4].partition(":")[0]) == (["x|"], "OptionsError")


def test_a_sheets_cells_are_read_as_it_shows_them(convert):
    book = workbook(
        A=[["review", "code", "day", "at", "sum"], ["a_x000D_b", 7, date(2024, 2, 1), datetime(2024, 2, 1), "=1+1"]]
    )
    book.active["B2"].number_format = "000"
    content = edited(book, b"<v />", b"<v>2</v>")
    assert read(convert("in.xlsx", content))[1][:5] == ["a\rb", "007", "2024-02-01", "2024-02-01T00:00:00", "2"]


def test_a_cell_that_is_merged_down_belongs_to_each_of_its_rows(convert, echo):
    book = workbook(A=[["Title"], ["shop", "review"], ["Oslo", "a"], [None, "b"], [], ["Bergen", "c"]])
    for cells in "A1:B1", "A3:A5", "D9:D12":
        book.active.merge_cells(cells)
    convert("in.xlsx", saved(book), instruct=gx.Instruct("{{shop}} {{review}}"))
    assert echo.asked == ["Oslo a", "Oslo b", "Bergen c"]


def test_the_summary_counts_short_rows_and_lists_notes(echo, tmp_path):
    (tmp_path / "in.csv").write_text("id,review,a,b\n1,x,y\n2,z,,\n\n3,w\n\nSource: us\n\n* estimated\n")
    summary = gx.enrich_file(echo.model, gx.Instruct("{{review}}{{b}}"), tmp_path / "in.csv", tmp_path / "out.csv")
    assert (summary.rows, summary.short_rows, summary.notes) == (3, 2, ("Source: us", "* estimated"))
    assert sorted(echo.asked) == [*"wxz"]


def test_a_last_row_with_one_value_is_no_note_if_other_rows_look_like_it(convert):
    book = workbook(A=[["review", "note"], ["a"], ["b", "x"], [], ["c"]])
    assert [row[2] for row in read(convert("in.xlsx", saved(book)))[1:]] == [*"abc"]


@pytest.mark.parametrize("reviews", [['"Wow" she said', "ok"], ['"Big', "so", '9"'], ['"open', "end"], ['"a', 'b"']])
def test_quotation_marks_are_text_in_a_tab_separated_file_that_does_not_quote(reviews, convert, echo):
    convert("in.tsv", "id\treview\tnote\n" + "".join(f"{n}\t{each}\tx\n" for n, each in enumerate(reviews)))
    assert sorted(echo.asked) == sorted(reviews)


def test_with_a_function_one_column_is_told_from_a_title(convert):
    def reviews(content):
        return [
            row[-2] for row in read(convert("in.csv", content, instruct=lambda row: gx.Instruct(row["review"])))[1:]
        ]

    assert reviews("review\nwarm, dry\ncold\n") == ["warm, dry", "cold"]
    assert reviews("Boots\nid;review\n1;warm\n") == reviews("Boots\n\nwho,review\nAnn,warm\n") == ["warm"]
    with pytest.raises(gx.OptionsError, match="could be the header of one column"):
        reviews("review\nwarm|dry\ncold|wet\n")


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        *[
            (0.07, "0%", "7%"),
            (0.12345, "0.0%", "12.345%"),
            (-1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "-$1,234.50"),
        ],
        *[(9, "#,##0.00\\ [$€-407]", "9.00 €"), (2.5, 'General" kg"', "2.5 kg"), (1500, '0.0,"K"', "1.5K")],
        *[(0, '_("£"* #,##0_);_("£"* \\(#,##0\\);_("£"* "-"_)', "£0"), (3, '0" days"', "3 days")],
        *[(5550100123, "\\(000\\)\\ 000\\-0000", "(555) 010-0123"), (2e6, '[>=1000000]0,,"M";0', "2M")],
        *[(1234.5, "#,##0.00", "1234.5"), (1500, "0.00E+00", "1500"), (0.75, "h:mm", "18:00:00")],
        *[(1.5, "[h]:mm", "1 day, 12:00:00"), (45351, '[$-411]ggge"年"m"月"d"日"', "2024-02-29")],
    ],
)
def test_a_number_reaches_the_model_with_its_unit(value, code, shown, convert, echo):
    book = workbook(A=[["review"], [value]])
    book.active["A2"].number_format = code
    convert("in.xlsx", saved(book))
    assert echo.asked == [shown]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_number_with_a_unit_stays_a_number_in_the_target(suffix, convert, tmp_path):
    book = workbook(A=[["review", "fee"], [0.25, 40]])
    book.active["A2"].number_format, book.active["B2"].number_format = "0%", '"$"0'
    target = convert("in.xlsx", saved(book), suffix).rename(tmp_path / f"next{suffix}")
    assert read(convert(target.name, prefix="b_"))[1][:3] == ["0.25", "40", "25%"]


cells = st.text(" ,;|\t\"'\n\rab1é=", max_size=6)


@given(st.lists(st.tuples(cells, cells.filter(str.strip)), max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_comes_back(convert, rows, separator):
    content = text([("note", "review"), *rows], delimiter=separator, lineterminator="\r\n")
    # A tab-separated row of which two lines look like whole rows is read as those.
    assume(separator != "\t" or not any("\t" in "".join(row) and {"\n", "\r"} & set("".join(row)) for row in rows))
    assert [tuple(row[:2]) for row in read(convert("in.csv", content))[1:]] == rows
