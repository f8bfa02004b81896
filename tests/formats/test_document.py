"""A PDF, a Word file or a text file gives its text, or an error with the true cause."""

import io
import json
import zipfile
import zlib

import pypdf
import pytest
from pypdf.generic import DictionaryObject, NameObject, TextStringObject

import golato_rx as gx
from benchmarks.contract import clauses_in, contract, pdf_of, text_of
from golato_rx.testing import scripted

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def picture(width, height):
    return b"q %d 0 0 %d 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q\n" % (width, height)


def changed(content, change):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(content))
    change(writer)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def docx(body, **parts):
    def links(targets):
        each = (f'<Relationship Id="{kind}" Type="x/{kind}" Target="{part}"/>' for kind, part in targets.items())
        return f"<Relationships>{''.join(each)}</Relationships>"

    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", links({"officeDocument": "/word/main.xml"}))
        archive.writestr("word/_rels/main.xml.rels", links({kind: f"{kind}.xml" for kind in parts}))
        archive.writestr("word/main.xml", f"<w:document {WORD}><w:body>{body}</w:body></w:document>")
        for kind, xml in parts.items():
            archive.writestr(f"word/{kind}.xml", f"<w:part {WORD}>{xml}</w:part>")
    return file.getvalue()


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def paragraph(text, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{run(text)}</w:p>"


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content, **keywords):
        (tmp_path / name).write_bytes(content)
        return gx.Document.from_path(tmp_path / name, **keywords)

    return write_and_read


def quoted(instruct, *written):
    return gx.generate_sync(scripted(json.dumps(written)), instruct)


def test_a_pdf_keeps_repeated_lines_and_knows_its_pages(read):
    document = read("a.pdf", pdf_of([["Acme", "same", "same"], [], ["Acme", "last"]]))
    assert (document.name, document.text.split()) == ("a.pdf", ["Acme", "same", "same", "Acme", "last"])
    assert [document.page_at(each) for each in (0, document.text.rindex("same"), len(document.text) - 1)] == [1, 1, 3]


@pytest.mark.parametrize("footer_first", [False, True])
@pytest.mark.parametrize("way", ["attached", "slot"])
def test_a_quote_is_found_across_a_header_and_a_footer(way, footer_first, read):
    bodies = [["Lot 5 costs 70 and is deliv-"], ["ered by Acme on Monday.", "Lot 9 costs"], ["20 a day.", "Signed"]]
    pages = []
    for n, body in enumerate(bodies, 1):
        header, footer = ["Acme"], [f"Page {n + 6} of 9"]
        pages.append([*header, *footer, *body] if footer_first else [*header, *body, *footer])
    document, ask = read("a.pdf", pdf_of(pages)), gx.Instruct("{{text}}", list[gx.Quote])
    ask = ask.fill(text=document) if way == "slot" else ask.fill(text="Quote.").attach(document)
    quotes = quoted(ask, "is delivered by", "Lot 9 costs 20 a day", "Acme", "Page 9").unwrap()
    assert [(each.source, each.page) for each in quotes] == [("a.pdf", page) for page in (1, 2, 2, 3)]
    assert all(each.text == document.text[each.start : each.end] for each in quotes)
    assert [quoted(ask, each).ok for each in ("ered by Acme", "on Monday. 20 a day")] == [False, False]


def test_a_long_contract_gives_each_clause_once_with_its_page(read):
    content, starts = contract(20)
    assert clauses_in(read("contract.pdf", content)) == list(starts.items())


def test_a_form_gives_its_values(read):
    def fill(writer):
        for kind, fields in ("/Widget", {"/T": "Name", "/V": "Wren"}), ("/FreeText", {"/Contents": "Approved"}):
            entries = {NameObject(key): TextStringObject(value) for key, value in fields.items()}
            writer.add_annotation(0, DictionaryObject(entries | {NameObject("/Subtype"): NameObject(kind)}))

    assert read("a.pdf", changed(pdf_of([["Form"]]), fill)).text == "Form\nName: Wren\nApproved"


@pytest.mark.parametrize(
    ("pages", "named"),
    [
        ([["Text"], picture(595, 842), ["More"]], "page 2 is"),
        ([["Acme", "Text"], picture(500, 700) + text_of(["Acme"])], "page 2 is"),
        ([picture(595, 842) + text_of(["Scanned by an app"])], "page 1 is"),
        ([picture(9, 9), ["Text"], b"0 0 m " + b"1 1 l " * 500 + b"f"], "pages 1, 3 are"),
    ],
)
def test_a_page_that_is_only_a_picture_is_refused_by_its_number(pages, named, read):
    with pytest.raises(gx.OptionsError, match=rf"a\.pdf.*{named} only.*gx\.File"):
        read("a.pdf", pdf_of(pages))
    document = read("a.pdf", pdf_of(pages), skip_scans=True)
    assert document.page_at(len(document.text)) == len(pages)


def test_a_logo_or_a_cover_is_no_scan(read):
    pages = [picture(595, 842) + text_of(["Report"]), ["Acme", "Text"], picture(50, 50) + text_of(["Acme"])]
    assert read("a.pdf", pdf_of(pages)).text.split() == ["Report", "Acme", "Text", "Acme"]


def test_a_pdf_that_only_forbids_changes_is_read(read):
    content = changed(pdf_of([["Text"]]), lambda writer: writer.encrypt("", "owner", algorithm="AES-128"))
    assert read("a.pdf", content).text == "Text"


def test_a_word_file_reads_as_with_its_changes_accepted(read):
    cell = "<w:tc>{}</w:tc>".format
    body = (
        f"<w:p>{run('Pay ')}<w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins>{run('20')}</w:ins>"
        f'<w:moveFrom>{run("soon")}</w:moveFrom><w:r><w:footnoteReference w:id="2"/></w:r></w:p>'
        f"<w:tbl><w:tr>{cell(paragraph('Tea'))}{cell('<w:p/>')}{cell(paragraph('3') + paragraph('cups'))}</w:tr>"
        f"<w:tr><w:trPr><w:del/></w:trPr>{cell(paragraph('Gin'))}</w:tr></w:tbl>"
        f"<w:sdt><w:sdtContent>{paragraph('Wren')}</w:sdtContent></w:sdt>"
        "<w:p><w:r><w:fldChar><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:fldChar></w:r></w:p>"
    )
    notes = f'<w:footnote w:type="separator">{paragraph("-")}</w:footnote>'
    notes += f'<w:footnote w:id="2">{paragraph("Net")}</w:footnote>'
    document = read("a.docx", docx(body, header=paragraph("Acme"), footnotes=notes))
    assert (document.text, document.page_at(0)) == ("Acme\n\nPay 20[2]\nTea\t\t3 cups\nWren\n\u2612\n\n[2]Net", None)


def test_words_lists_have_their_numbers(read):
    level = '<w:lvl w:ilvl="{}"><w:start w:val="1"/><w:numFmt w:val="{}"/><w:lvlText w:val="{}"/></w:lvl>'.format
    design = level(0, "upperRoman", "%1.") + level(1, "lowerLetter", "%1(%2)")
    numbering = (
        f'<w:abstractNum w:abstractNumId="7">{design}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="7"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="7"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>'
    )
    item = '<w:numPr><w:ilvl w:val="{}"/><w:numId w:val="{}"/></w:numPr>'.format
    styles = f'<w:style w:styleId="Heading"><w:pPr>{item(0, 1)}</w:pPr></w:style>'
    settings = [item(0, 1), item(1, 1), item(1, 1), '<w:pStyle w:val="Heading"/>', item(1, 1), "", item(0, 2)]
    document = read(
        "a.docx", docx("".join(paragraph("x", each) for each in settings), numbering=numbering, styles=styles)
    )
    assert document.text.split("\n") == ["I. x", "I(a) x", "I(b) x", "II. x", "II(a) x", "x", "IX. x"]


@pytest.mark.parametrize(
    ("encoding", "stated"), [("utf-8", None), ("utf-8-sig", None), ("utf-16", None), ("cp1252",) * 2]
)
def test_a_text_file_is_read_as_it_is(encoding, stated, read):
    assert read("NOTES", "Tromsø\r\n".encode(encoding), encoding=stated) == gx.Document("Tromsø\r\n", "NOTES")


def packed_page(size):
    packed = zlib.compress(b" " * size)
    return pdf_of([packed]).replace(b"<</Length", b"<</Filter/FlateDecode/Length")


def overstated_zip():
    content = docx(paragraph("x"))
    at = content.rindex(b"PK\x01\x02") + 24
    return content[:at] + (2 * 10**9).to_bytes(4, "little") + content[at + 4 :]


REFUSED = {
    "locked.pdf": (lambda: changed(pdf_of([["a"]]), lambda writer: writer.encrypt("secret")), "encrypted"),
    "cut.pdf": (lambda: pdf_of([["a"]])[:200], "damaged"),
    "garbled.pdf": (lambda: pdf_of([b"\xff" * 90]).replace(b"<</Length", b"<</Filter/FlateDecode/Length"), "damaged"),
    "empty.pdf": (lambda: b"", "it is empty"),
    "page.pdf": (lambda: b"<html>Not found</html>", "not a PDF"),
    "many.pdf": (lambda: pdf_of([["a"]]).replace(b"/Count 1>>", b"/Count 99999>>"), "99,999 pages.*limit"),
    "packed.pdf": (lambda: packed_page(31_000_000), "limit on its unpacked size"),
    "packed.docx": (overstated_zip, "unpacked, and the limit"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
    "cut.docx": (lambda: docx(paragraph("x"))[:300], "damaged"),
    "deep.docx": (lambda: docx("<w:p>" * 5000 + "</w:p>" * 5000), "damaged"),
    "pictures.docx": (lambda: docx("<w:p><blip/></w:p>"), "only pictures"),
    "photo.png": (lambda: b"\x89PNG\r\n\x1a\n\0", r"picture.*gx\.File"),
    "photo.JPG": (lambda: b"<html>Not found</html>", "damaged or is not a picture"),
    "data.bin": (lambda: bytes(range(9)), "not a PDF, a Word file or text"),
    "windows.txt": (lambda: "Tromsø".encode("cp1252"), 'encoding="cp1252"'),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unreadable_file_is_named_with_its_cause(name, read):
    with pytest.raises(gx.OptionsError, match=f"{name} cannot be read: .*{REFUSED[name][1]}"):
        read(name, REFUSED[name][0]())


def test_a_path_that_is_missing_a_folder_or_too_large_is_refused(tmp_path):
    with (tmp_path / "large.txt").open("wb") as file:
        file.truncate(500_000_001)
    for name, cause in ("none.pdf", "No such file"), (".", "folder"), ("large.txt", "the limit"):
        with pytest.raises(gx.OptionsError, match=cause):
            gx.Document.from_path(tmp_path / name)


def test_words_raised_digits_equations_and_merged_cells_keep_their_meaning(read):
    def cell(text, span=1):
        return f'<w:tc><w:tcPr><w:gridSpan w:val="{span}"/></w:tcPr>{paragraph(text)}</w:tc>'

    raised = '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>1</w:t></w:r>'
    half = f"<w:oMath><w:f><w:num>{run('1')}</w:num><w:den>{run('2')}</w:den></w:f></w:oMath>"
    rows = [cell("Item") + cell("Count") + cell("Price"), cell("Total", 2) + cell("9")]
    rows.append('<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("net"))
    table = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    text = read("a.docx", docx(f"<w:p>{run('Pay 500')}{raised}</w:p><w:p>{half}</w:p><w:tbl>{table}</w:tbl>")).text
    assert text.split("\n") == ["Pay 500¹", "(1)/(2)", "Item\tCount\tPrice", "Total\t\t9", "\t\tnet"]


@pytest.mark.parametrize(
    ("text", "written", "start"),
    [
        ("Tea\t2\t5\nTotal\t\t25", "25", 15),
        ("25 in all, from 2 5", "2 5", 16),
        ("Call 555 0100", "5550100", 5),
        ("A non-refundable fee and a refundable fee", "refundable fee", 27),
        ("A Lebanon-based firm", "based firm", 10),
    ],
)
def test_a_quote_is_placed_where_the_text_says_the_same(text, written, start):
    ask = gx.Instruct("Quote it.", gx.Quote).attach(text)
    assert gx.generate_sync(gx.testing.scripted(f'"{written}"'), ask).unwrap().start == start


def test_the_name_of_a_file_is_not_searched_as_its_text(tmp_path):
    (path := tmp_path / "lease.txt").write_text("The rent is 900.")
    ask = gx.Instruct("List the sums.", list[int])
    with pytest.raises(gx.OptionsError, match="from_path"):
        gx.find_all(gx.testing.scripted(), ask, str(path))
    assert [each.value for each in gx.find_all(gx.testing.scripted("[9]"), ask, "See 9 in lease.txt")] == [9]
