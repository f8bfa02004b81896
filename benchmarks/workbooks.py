"""`enrich_file` from xlsx to xlsx, beside loading and saving with openpyxl: `python benchmarks/workbooks.py 100000`.

The requests' own cost is the CPU of `extract` on the same rows. They share 50 responses, so that it is small, and its
noise does not hide the rest.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date
from multiprocessing import get_context
from pathlib import Path
from typing import Any

REVIEW = "Review {}: lovely boots, warm and dry."


def make(source: Path, rows: int) -> None:
    import openpyxl  # type: ignore[import-untyped]

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["id", "review", "shop", "price", "day", "count"])
    for n in range(rows):
        sheet.append([n, REVIEW.format(n), f"Shop {n % 50}", n % 997 / 10, date(2024, n % 12 + 1, 1), n % 7])
    book.save(source)


def load_and_save(source: Path, rows: int) -> None:
    import openpyxl

    openpyxl.load_workbook(source).save(source.with_name("saved.xlsx"))


def job() -> tuple[Any, Any]:
    import golato_rx as gx

    @gx.custom_model("instant")
    async def instant(request: gx.Request, reply: gx.Reply) -> None:
        reply.text("glad")
        reply.finish(usage=gx.Usage(20, 10))

    return instant, gx.Instruct("Judge: {{shop}}")


def enrich(source: Path, rows: int) -> None:
    import golato_rx as gx

    done = gx.enrich_file(*job(), source, source.with_name("out.xlsx"), progress=False)
    assert (done.rows, done.failed) == (rows, 0)


def requests_alone(source: Path, rows: int) -> None:
    import golato_rx as gx

    shops = ({"shop": f"Shop {n % 50}"} for n in range(rows))
    for done in gx.extract(*job(), shops, share=True, checkpoint=source.with_name("job.db"), progress=False):
        assert done.result.ok


def measured(work: Callable[[Path, int], None], source: Path, rows: int) -> tuple[float, float]:
    work(source, rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return time.process_time(), peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        _, theirs, ours, requests = (
            pool.apply(measured, (work, Path(folder, "in.xlsx"), int(sys.argv[1])))
            for work in (make, load_and_save, enrich, requests_alone)
        )
    print(f"openpyxl: {theirs[0]:.1f} s of CPU, peak {theirs[1]:.0f} MiB")
    print(f"enrich_file: {ours[0] - requests[0]:.1f} s beside {requests[0]:.1f} s of requests, peak {ours[1]:.0f} MiB")
