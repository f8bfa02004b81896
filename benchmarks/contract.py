"""`find_all` on a PDF contract with headers, footers and broken words: `python benchmarks/contract.py 300 3000`.

It checks that each clause comes once and with its page. The model quotes as a reader would, without any of those three.
"""

import json
import random
import re
import resource
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

from pydantic import BaseModel

import golato_rx as gx

WORDS = ["the", "supplier", "shall", "maintain", "insurance", "throughout", "delivery", "of", "non-standard", "goods"]
FURNITURE = re.compile(r"^(?:Supply Agreement|Private and confidential|Page \d+ of \d+)\n", re.MULTILINE)
CLAUSE = re.compile(r"Clause (\d+)\. [^.]+\.")
LINES_ON_A_PAGE, LINE_LENGTH = 45, 80


class Clause(BaseModel):
    number: int
    wording: gx.Quote


FIND = gx.Instruct("List the clauses.", list[Clause])


def pdf_of(pages: list[list[str] | bytes]) -> bytes:
    """Write a PDF. A page is its lines of ASCII text, or else its drawing instructions."""
    font = b"<</Font<</F <</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>> >> >>"
    kids = b" ".join(b"%d 0 R" % (3 + 2 * number) for number in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[%b]/Count %d>>" % (kids, len(pages))]
    for page in pages:
        content = page if isinstance(page, bytes) else text_of(page)
        settings = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources %b/Contents %d 0 R>>"
        objects.append(settings % (font, len(objects) + 2))
        objects.append(b"<</Length %d>>\nstream\n%b\nendstream" % (len(content), content))
    file, index = bytearray(b"%PDF-1.4\n"), bytearray(b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1))
    for number, each in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    return bytes(file + index) + b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (number + 1, len(file))


def text_of(lines: list[str]) -> bytes:
    return ("BT /F 11 Tf 16 TL 50 810 Td\n" + "".join(f"({line}) Tj T*\n" for line in lines) + "ET").encode()


def contract(page_count: int) -> tuple[bytes, dict[int, int]]:
    """Give a contract, and the page on which each of its clauses begins."""
    draw, lines, starts = random.Random(29), list[str](), {}
    while len(lines) < page_count * LINES_ON_A_PAGE - 5:
        starts[len(starts) + 1] = len(lines) // LINES_ON_A_PAGE + 1
        rest = f"Clause {len(starts)}. {' '.join(draw.choices(WORDS, k=draw.randrange(10, 40)))}."
        while len(rest) > LINE_LENGTH:
            cut = LINE_LENGTH if rest[LINE_LENGTH - 2 : LINE_LENGTH + 2].isalpha() else rest.rindex(" ", 0, LINE_LENGTH)
            lines.append(rest[:cut] + "-" * rest[cut].isalpha())
            rest = rest[cut:].lstrip()
        lines.append(rest)
    pages: list[list[str] | bytes] = [
        ["Supply Agreement", *lines[at : at + LINES_ON_A_PAGE], "Private and confidential", f"Page {n} of {page_count}"]
        for n, at in enumerate(range(0, len(lines), LINES_ON_A_PAGE), 1)
    ]
    return pdf_of(pages), starts


@gx.custom_model("reader")
async def reader(request: gx.Request, reply: gx.Reply) -> None:
    prompt = request.messages[0]
    assert isinstance(prompt, gx.UserMessage)
    text = FURNITURE.sub("", prompt.text).replace("-\n", "").replace("\n", " ")
    reply.text(json.dumps([{"number": int(each[1]), "wording": each[0]} for each in CLAUSE.finditer(text)]))
    reply.finish()


def clauses_in(document: gx.Document) -> list[tuple[int, int | None] | gx.Rejected]:
    items = gx.find_all(reader, FIND, document, progress=False)
    return [(each.value.number, each.value.wording.page) if isinstance(each, gx.Record) else each for each in items]


def measure(page_count: int) -> None:
    content, starts = contract(page_count)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "contract.pdf").write_bytes(content)
        began = time.process_time()
        document = gx.Document.from_path(Path(folder, "contract.pdf"))
    read = time.process_time()
    assert clauses_in(document) == list(starts.items())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(
        f"{page_count:,} pages, {len(starts):,} clauses: {read - began:.1f} s of CPU to read, "
        f"{time.process_time() - read:.1f} s to find, peak {peak:.0f} MiB"
    )


if __name__ == "__main__":
    for count in sys.argv[1:]:
        process = get_context("spawn").Process(target=measure, args=(int(count),))  # Each has a peak of its own.
        process.start()
        process.join()
