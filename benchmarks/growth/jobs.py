"""Rows for jobs, tables and documents."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import Any

import openpyxl
import reactivex as rx
from pydantic import BaseModel

import golato_rx as gx
from benchmarks.contract import contract
from benchmarks.growth.common import DONE, NAMES, STORE, Row, Work, new_path
from golato_rx import command
from golato_rx.testing import reply, scripted, serve
from tests.formats.test_document import docx


class Order(BaseModel):
    items: list[int]


READ, ORDER = gx.Instruct("Read {{text}}", Order), '{"items": [1, 2]}'


@gx.custom_model("reader", price=gx.Price(1, 2))
async def reader(request: gx.Request, response: gx.Reply) -> None:
    ids = re.findall(r"^(r\d+)\b", request.messages[-1].text, re.MULTILINE)
    response.text(text := json.dumps(dict.fromkeys(ids, json.loads(ORDER))) if ids else ORDER)
    response.logprobs([(text.encode(), -0.1)])
    response.finish(usage=gx.Usage(9, 1))


def rows(count: int) -> list[dict[str, Any]]:
    return [{"text": f"order {number}", "items": "[1, 2]"} for number in range(count)]


def table(count: int, suffix: str) -> Path:
    path, lines = new_path(suffix), ["text", *[row["text"] for row in rows(count)]]
    if suffix == ".csv":
        path.write_text("\n".join(lines) + "\n")
    elif suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append([line])
        book.save(path)
    else:
        path.mkdir()
        for line in lines[1:]:
            (path / f"{line}.txt").write_text(line)
    return path


def under_a_budget(count: int) -> Work:
    model = gx.metered(reader, STORE.budget(next(NAMES), dollars=1_000))
    return job(model, count, options=gx.Options(max_output_tokens=50))


def job(model: gx.Model, count: int, is_async: bool = True, **keywords: Any) -> Work:
    async def awaited() -> bool:
        return sum([each.result.ok async for each in start()]) == count

    def start() -> Any:
        return gx.extract(model, READ, rows(count), progress=False, **keywords)

    return awaited if is_async else lambda: sum(each.result.ok for each in start()) == count


def enriching(count: int, suffix: str, **keywords: Any) -> Work:
    source, instruct = table(count, suffix), READ if suffix else gx.Instruct("Read {{file}}", Order)

    def work() -> bool:
        done = gx.enrich_file(reader, instruct, source, new_path(suffix or ".csv"), progress=False, **keywords)
        return (done.rows, done.failed) == (keywords.get("sample", 2 * count if "explode" in keywords else count), 0)

    return work


def commanding(count: int) -> Work:
    words = ["enrich", str(table(count, ".csv")), "--model", "vllm:m", "--prompt", "Read {{text}}"]

    def work() -> bool:
        with serve(DONE) as url, contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return command.main([*words, str(new_path(".csv")), "--base-url", url]) == 0

    return work


def reading_a_pdf(pages: int) -> Work:
    (path := new_path(".pdf")).write_bytes(contract(pages)[0])
    return lambda: (document := gx.Document.from_path(path)).page_at(len(document.text) - 1) == pages


def reading_a_word_file(paragraphs: int) -> Work:
    (path := new_path(".docx")).write_bytes(docx("<w:p><w:r><w:t>Rent is due.</w:t></w:r></w:p>" * paragraphs))
    return lambda: gx.Document.from_path(path).text.count("Rent") == paragraphs


def finding_one(kilobytes: int) -> Work:
    def model(request: gx.Request) -> rx.Observable[gx.StepEvent]:
        passages = json.dumps(re.findall(r"Rent \d+ is due", request.messages[-1].text))
        return scripted('"Rent 0 is due"' if request.output is gx.Quote else passages)(request)

    text = "".join(f"Rent {number} is due. {'The flat is bright. ' * 49}" for number in range(kilobytes))

    async def work() -> bool:
        return (
            await gx.find_one(model, gx.Instruct("Quote the rent.", gx.Quote), text, progress=False)
        ).unwrap().start == 0

    return work


def confidence(fields: int) -> Work:
    tokens = ["{", *[f'"{number}": 1,' for number in range(fields - 1)], '"last": 1}']
    result = gx.generate_sync(scripted(reply(*tokens, logprobs=[-0.01] * len(tokens))), "Go.", output=dict[str, int])
    return lambda: len(gx.confidence(result).fields) == fields


def with_examples(count: int) -> Work:
    examples = [({"text": row["text"]}, Order(items=[1])) for row in rows(count)]
    return lambda: gx.generate_sync(reader, READ.with_examples(examples).fill(text="this")).ok


# fmt: off
JOBS: list[Row] = [
    ("`store.budget`: requests", 10, under_a_budget),
    ("`Document`, from a PDF: pages", 2, reading_a_pdf),
    ("`Document`, from a Word file: paragraphs", 100, reading_a_word_file),
    ("`find_one`: kB", 30, finding_one),
    ("A folder: files", 10, lambda n: enriching(n, "")),
    ("`explode`, with `details`: rows", 10, lambda n: enriching(n, ".csv", explode="items", details=True)),
    ("A workbook: rows", 10, lambda n: enriching(n, ".xlsx")),
    ("`sample` of a tenth: rows", 50, lambda n: enriching(n, ".csv", sample=n // 10)),
    ("`confidence`: fields", 20, confidence),
    ("`with_examples`: examples", 10, with_examples),
    ("`evaluate`: rows", 20, lambda n: lambda: gx.evaluate(reader, READ, rows(n), progress=False).exact.value == 1),
    ("`golato enrich`, with its server: rows", 10, commanding),
    ("`pack=20`, in `async for`: rows", 40, lambda n: job(reader, n, pack=20)),
    ("`pack=20`, in `for`: rows", 40, lambda n: job(reader, n, False, pack=20)),
    ("One pack: rows", 5, lambda n: job(reader, n, pack=n)),
    ("`vote` of three: rows", 10, lambda n: job(gx.vote(reader, reader, reader), n)),
    ("`cascade` that tunes itself: rows", 30, lambda n: lambda: job(gx.cascade(reader, reader, agreement=0.9), n)()),
]
# fmt: on
