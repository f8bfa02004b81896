"""A folder or a glob as a source."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

import golato_rx as gx
from benchmarks.contract import pdf_of
from tests.formats.test_document import docx, paragraph
from tests.loopback import answer

EXAMPLES = Path(__file__).parents[3] / "examples"
READ = gx.Instruct("{{file}}")
SCAN = pdf_of([["Text"], b"q 595 0 0 842 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q"])


@gx.custom_model("describer")
async def describer(request, reply):
    last = request.messages[0].parts[-1]
    reply.text(last if isinstance(last, str) else last.media_type)
    reply.finish()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {"b.pdf": pdf_of([["Bill"]]), "a.txt": b"Note", "c.jpeg": b"\x89PNG", "d.pdf": SCAN, "e.pdf": b"%PDF-1"}
    files |= {"more/f.txt": b"Deep", ".hidden": b"x", ".git/g.txt": b"x", "~$a.docx": b"x", "Thumbs.db": b"x"}
    for name, content in files.items():
        (path := tmp_path / "in [1]" / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    monkeypatch.chdir(tmp_path)
    return Path("in [1]")


def rows_for(source, instruct=READ, target="out.csv", model=describer, **keywords):
    gx.enrich_file(model, instruct, source, target, **keywords)
    return list(csv.reader(Path(target).read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("instruct", [READ, lambda row: READ.fill(**row)], ids=["prompt", "function"])
def test_each_file_is_a_row_and_the_jobs_own_are_left_out(instruct, folder):
    for _ in range(2):
        header, *rows = rows_for(folder, instruct, folder / "out.csv")
        assert header == ["path", "answer", "error"]
        assert [(Path(path).relative_to(folder).as_posix(), text) for path, text, _ in rows] == [
            *[("a.txt", "Note"), ("b.pdf", "Bill"), ("c.jpeg", "image/png"), ("d.pdf", "application/pdf")],
            *[("e.pdf", ""), ("more/f.txt", "Deep")],
        ]
        assert ["e.pdf cannot be read: it is a damaged PDF" in error for *_, error in rows] == [
            *[False] * 4,
            True,
            False,
        ]


@pytest.mark.parametrize(
    ("pattern", "texts"), [("*.txt", ["Note"]), ("**/*.txt", ["Note", "Deep"]), ("m*/*", ["Deep"])]
)
def test_a_glob_picks_its_files(pattern, texts, folder):
    assert [row[1] for row in rows_for(folder / pattern)[1:]] == texts


def test_a_path_that_exists_is_no_glob(folder):
    Path("t[1].csv").write_text("file\nCell\n")
    assert rows_for("t[1].csv")[1] == ["Cell", "Cell", ""]


@pytest.mark.parametrize(
    ("source", "instruct", "message"),
    [
        *[("*.docx", READ, "no file matches"), ("none", READ, "no such file"), ("empty", READ, "has no files")],
        ("in [1]", gx.Instruct("{{text}}"), r"columns are \['path', 'file'\]"),
    ],
)
def test_a_source_with_nothing_to_read_is_refused(source, instruct, message, folder):
    Path("empty").mkdir()
    with pytest.raises(gx.OptionsError, match=message):
        rows_for(source, instruct)


def test_a_file_that_cannot_be_quoted_fails_its_row_alone(folder):
    model = gx.testing.scripted('"bill"')
    _, bill, scan = rows_for(folder / "[bd].pdf", gx.Instruct("{{file}}", gx.Quote), model=model)
    assert (bill[1:], "no text to look it up in" in scan[-1]) == (["Bill", "0", "4", "b.pdf", "1", ""], True)


def test_the_example_gives_a_row_for_each_line_item(server, tmp_path):
    items = [{"description": "Bread", "amount": "18.00"}, {"description": "Buns", "amount": 42.5}]
    provider = server(answer(json.dumps({"supplier": "Bakery", "items": items})))
    environment = os.environ | {"GOLATO_MODEL": "llamacpp:m", "LLAMACPP_BASE_URL": provider.url}
    command = [sys.executable, "invoices.py", "invoices", tmp_path / "items.xlsx"]
    subprocess.run(command, env=environment, cwd=EXAMPLES, check=True)
    header, *rows = openpyxl.load_workbook(tmp_path / "items.xlsx").active.values
    assert header == ("path", "supplier", "description", "amount", "error")
    assert [(Path(row[0]).name, row[3]) for row in rows] == [
        (name, amount) for name in ("bakery.pdf", "dairy.txt") for amount in (18, 42.5)
    ]


def test_a_globs_suffix_matches_in_either_letter_case(folder):
    (folder / "z.TXT").write_text("Loud")
    assert [row[1] for row in rows_for(folder / "*.txt")[1:]] == ["Note", "Loud"]


def test_trials_and_other_jobs_checkpoints_are_no_rows(folder):
    whole = rows_for(folder, target=folder / "out.csv")
    assert gx.enrich_file(describer, READ, folder, folder / "out.csv", sample=2).trial_path == folder / "out.trial.csv"
    (folder / "earlier.csv.checkpoint").write_bytes(b"SQLite format 3\0")
    assert rows_for(folder, target=folder / "out.csv") == whole


@pytest.mark.parametrize("name", ["b.pdf", "a.txt", "c.jpeg", "d.pdf", "e.pdf"])
def test_a_single_document_is_the_row_that_it_is_in_its_folder(folder, name):
    _, row = rows_for(folder / name)
    assert row in rows_for(folder, target="all.csv")


def test_a_single_word_file_is_read_also_by_a_function(folder):
    Path("letter.DOCX").write_bytes(docx(paragraph("Dear Ann")))
    assert "Dear Ann" in rows_for("letter.DOCX", lambda row: READ.fill(**row))[1][1]


@pytest.mark.parametrize("name", ["b.pdf", "a.txt"])
def test_a_single_document_with_a_tables_prompt_is_refused_with_the_slot_to_use(folder, name):
    with pytest.raises(gx.OptionsError, match=r"{{file}}|'file'"):
        rows_for(folder / name, gx.Instruct("{{review}}"))
