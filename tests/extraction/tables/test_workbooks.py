"""From xlsx to xlsx, the target is the source with more columns."""

import json
import re
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet.table import Table

import golato_rx as gx
from tests.extraction.tables.test_reading import edited, saved, workbook

ROWS = [["review", "fee"], ["a", 1], ["b", 2]]
ENRICHED = [("review", "fee", "answer", "error"), ("a", 1, "a", None), ("b", 2, "b", None)]
SHEET = "xl/worksheets/sheet1.xml"


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def enriched(convert):
    def run(book, **keywords):
        content = book if isinstance(book, bytes) else saved(book)
        return openpyxl.load_workbook(convert("in.xlsx", content, ".xlsx", **keywords)).worksheets[0]

    return run


def test_only_new_cells_are_added(enriched, tmp_path):
    book = workbook(
        Data=[["Title"], [], [*ROWS[0], "twice"], ["a", 100, "=B4*2"], [], ["b"], [], ["A note"]], More=[[1]]
    )
    sheet, chart = book["Data"], BarChart()
    chart.add_data(Reference(sheet, 2, 4, 2, 6))
    sheet.add_chart(chart, "H2")
    sheet.merge_cells("B4:B6")
    sheet.column_dimensions["B"].hidden, sheet["C3"].font = True, Font(bold=True)
    result = enriched(edited(book, b"<v />", b"<v>200</v>"))
    assert [cell.value for cell in result["D"]] == [None, None, "answer", "a", None, "b", None, None]
    assert result["E3"].font.bold
    before, after = parts(tmp_path / "in.xlsx"), parts(tmp_path / "out.xlsx")
    after[SHEET] = re.sub(rb'<c r="[DE].*?</c>', b"", after[SHEET]).replace(b'ref="A1:E8"', b'ref="A1:C8"')
    assert after == before


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: re.sub(rb"<(/?)(?=[a-z])", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
        lambda xml: re.sub(rb' r="\w+"', b"", xml),
        lambda xml: xml.replace(b"><", b">\n  <").replace(b'"', b"'"),
        lambda xml: xml.replace(b"<row ", b'<row spans="1:2" ').replace(
            b"</row>", b'<c s="0"/><c/><c s="0"></c></row>'
        ),
    ],
    ids=["prefixed", "no-addresses", "indented", "empty-cells"],
)
def test_xml_as_other_programs_write_it(change, enriched, tmp_path):
    workbook(A=ROWS).save(path := tmp_path / "plain.xlsx")
    content = parts(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in content.items():
            archive.writestr(name, change(xml) if name == SHEET else xml)
    assert [row[:4] for row in enriched(path.read_bytes()).values] == ENRICHED


def test_a_filter_is_widened(enriched, tmp_path):
    book = workbook(A=ROWS)
    book["A"].auto_filter.ref = "A1:B3"
    assert enriched(book).auto_filter.ref == "A1:D3"
    assert b"$A$1:$D$3" in parts(tmp_path / "out.xlsx")["xl/workbook.xml"]


def test_an_excel_table_is_widened_also_over_a_gap_and_its_totals_are_no_row(enriched, echo):
    book = workbook(A=[*ROWS, ["Total", 3]])
    book["A"]["D2"] = "aside"
    book["A"].add_table(Table(displayName="Fees", ref="A1:B4", totalsRowCount=1))
    sheet = enriched(book)
    table, names = sheet.tables["Fees"], ["review", "fee", "Column 3", "Column 4", "answer", "error"]
    assert (table.ref, table.column_names, [cell.value for cell in sheet[1]]) == ("A1:F4", names, names)
    assert (table.autoFilter.ref[:4], len({each.id for each in table.tableColumns})) == ("A1:F", 6)
    assert (sorted(echo.asked), sheet["E4"].value) == (["a", "b"], None)


@pytest.mark.parametrize(("target", "keywords"), [("out.csv", {}), ("out.xlsx", {"sample": 5})])
def test_totals_are_no_row_of_a_new_file_either(echo, tmp_path, target, keywords):
    book = workbook(A=[*ROWS, ["Total", 3]])
    book["A"].add_table(Table(displayName="Fees", ref="A1:B4", totalsRowCount=1))
    book.save(source := tmp_path / "in.xlsx")
    summary = gx.enrich_file(echo.model, gx.Instruct("{{review}}"), source, tmp_path / target, **keywords)
    assert (sorted(echo.asked), summary.rows, summary.notes) == (["a", "b"], 2, ("Total 3",))


def test_an_excel_table_cannot_have_one_name_in_two_cases(enriched, echo):
    book = workbook(A=[["review", "Answer"], ["a", "b"]])
    book["A"].add_table(Table(displayName="Fees", ref="A1:B2"))
    with pytest.raises(gx.OptionsError, match=r"named 'answer'.*prefix"):
        enriched(book)
    assert echo.asked == []


def test_new_columns_are_never_hidden(enriched):
    book = workbook(A=ROWS)
    book["A"].column_dimensions.group("C", "XFD", hidden=True, outline_level=0)
    sheet = enriched(book)
    assert [*sheet.values] == ENRICHED
    assert [(each.min, each.max) for each in sheet.column_dimensions.values() if each.hidden] == [(5, 16384)]


@pytest.mark.parametrize("counts_from_1904", [False, True])
def test_a_date_answer_is_a_date(counts_from_1904, enriched):
    book = workbook(A=[["review"], [json.dumps("2024-02-29")]])
    book.epoch = CALENDAR_MAC_1904 if counts_from_1904 else book.epoch
    assert enriched(book, instruct=gx.Instruct("{{review}}", date))["B2"].value == datetime(2024, 2, 29)


def test_a_formula_needs_a_result_only_if_the_prompt_names_it(enriched):
    book = workbook(A=[["review", "fee"], ["a", "=1+1"]])
    assert [*enriched(book).values][1] == ("a", "=1+1", "a", None)
    with pytest.raises(gx.OptionsError, match="B2 has no stored result"):
        enriched(book, instruct=gx.Instruct("{{review}} {{fee}}"))


@pytest.mark.parametrize(
    ("formula", "column"), [("=SUM(C2:$E$2)", 6), ("=SUM(C:D)", 5), ('=LOG10(More!C2:Z2)&"Z9"&Fees[Q1]', 3)]
)
def test_empty_columns_that_a_formula_reads_stay_empty(formula, column, enriched):
    assert enriched(workbook(A=[["review", "sum"], ["a", formula]])).cell(2, column).value == "a"


def test_damage_in_another_sheet_is_found_before_anything_is_sent(enriched, echo):
    content = saved(workbook(A=ROWS, B=[["x"]]))
    at = content.index(b"sheet2.xml") + 30
    with pytest.raises(gx.OptionsError, match="damaged"):
        enriched(content[:at] + b"\xff\xff" + content[at + 2 :], sheet="A")
    assert echo.asked == []


def test_an_error_of_any_length_fits_its_cell(echo, enriched):
    echo.special["a"] = gx.BadRequest("\U0001f600" * 40_000)
    error = enriched(workbook(Data=ROWS))["D2"].value
    assert error.startswith("BadRequest: \U0001f600") and len(error.encode("utf-16-le")) // 2 <= 32_767


@pytest.mark.parametrize("stored", [b"<v />", b"<v>0</v>"])
def test_a_trial_is_refused_for_a_formula_only_if_its_full_run_would_be(stored, enriched, convert):
    book = edited(workbook(A=[["review", "fee"], ["a", "=1+1"], ["b", 0]]), b"<v />", stored)
    assert [*enriched(book, sample=2).values][1:] == [("a", None, "a", None), ("b", 0, "b", None)]
    assert [*enriched(book).values][1] == ("a", "=1+1", "a", None)
    for sample in (2, None):
        with pytest.raises(gx.OptionsError, match="B2 has no stored result: open"):
            enriched(book, instruct=gx.Instruct("{{fee}}"), sample=sample)
        with pytest.raises(gx.OptionsError, match="B2 has no stored result"):  # A CSV file would lose the formula.
            convert("in.xlsx", book, ".csv", sample=sample)
