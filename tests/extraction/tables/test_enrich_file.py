"""Whole jobs from file to file: the summary, a rerun, a kill and the example."""

import csv
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import golato_rx as gx
from tests.extraction.tables.echo import ECHO, Echo
from tests.loopback import HANG, Response, answer, eventually_sync

EXAMPLES = Path(__file__).parents[3] / "examples"


def example(provider, *arguments):
    environment = os.environ | {"GOLATO_MODEL": "llamacpp:m", "LLAMACPP_BASE_URL": provider.url}
    command = [sys.executable, EXAMPLES / "reviews.py", *arguments]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def test_a_rerun_pays_only_for_the_rows_that_failed_or_are_new(tmp_path):
    source, target, echo = tmp_path / "in.csv", tmp_path / "out.jsonl", Echo(b=gx.BadRequest("no"))
    source.write_text("review\na\nb\na\nc\n")
    assert gx.enrich_file(echo.model, ECHO, source, target) == gx.FileSummary(4, 1, gx.Usage(6, 2), Decimal("0.000008"))
    source.write_text("review\nd\nc\nb\na\n")
    echo.special.clear()
    assert gx.enrich_file(echo.model, ECHO, source, target) == gx.FileSummary(4, 0, gx.Usage(6, 2), Decimal("0.000008"))
    assert sorted(echo.asked) == [*"abbcd"]
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.jsonl", "out.jsonl.checkpoint"]


def test_a_job_that_raises_leaves_the_old_target(tmp_path):
    (tmp_path / "in.csv").write_text("review\na\nb\n")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(gx.AuthenticationFailed):
        gx.enrich_file(Echo(b=gx.AuthenticationFailed("no")).model, ECHO, tmp_path / "in.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_job_that_ends_early_leaves_its_rows_beside_the_target_until_one_finishes(tmp_path):
    source, target, echo = tmp_path / "in.csv", tmp_path / "out.parquet", Echo(c=gx.QuotaExceeded("spent"))
    source.write_text("review\na\nb\nc\n")
    with pytest.raises(gx.QuotaExceeded) as raised:
        gx.enrich_file(echo.model, ECHO, source, target, concurrency=1)
    assert (raised.value.partial, target.exists()) == (tmp_path / "out.unfinished.parquet", False)
    assert str(raised.value.partial) in raised.value.__notes__[-1]
    rows = pq.read_table(raised.value.partial).to_pydict()
    assert (rows["answer"], rows["error"][2].partition(":")[0]) == (["a", "b", None], "Aborted")
    echo.special.clear()
    gx.enrich_file(echo.model, ECHO, source, target)
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.parquet", "out.parquet.checkpoint"]


def test_a_kill_leaves_the_old_target_and_loses_only_what_was_in_flight(server, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.parquet"
    source.write_text("review\n" + "".join(f"number {n}\n" for n in range(100)))
    target.write_text("old")
    provider = server(*[answer('{"value": "positive"}')] * 40, Response(HANG))
    with example(provider, source, target) as job:
        try:
            eventually_sync(lambda: len(provider.requests) == 40 + 16)
        finally:
            job.kill()
    assert target.read_text() == "old"
    (tmp_path / ".out.parquet.123.partial").write_text("as a kill while writing leaves it")
    provider.responses = [answer('{"value": "positive"}')]
    with example(provider, source, target) as job:
        assert job.communicate() == (None, "")
    assert (pq.read_table(target)["answer"].to_pylist(), len(provider.requests)) == (["positive"] * 100, 100 + 16)
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.parquet", "out.parquet.checkpoint"]


def test_the_example_fails_while_any_row_does(server, tmp_path):
    provider, endings = server(Response(b"{}", status=400), answer('{"value": "positive"}')), []
    for _ in range(2):
        with example(provider, EXAMPLES / "reviews.csv", tmp_path / "out.csv") as job:
            endings.append((job.communicate()[1].partition(":")[0], job.returncode))
    assert (endings, len(provider.requests)) == ([("1 of 4 rows failed", 1), ("", 0)], 5)
    rows = list(csv.reader((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines(keepends=True)))
    assert rows[3] == ["3", 'A great coat for Tromsø, and "cheap" too.', "positive", ""]


def test_a_frame_needs_no_key_for_its_checkpoint(echo, tmp_path):
    for reviews in "aba", "cba":
        table = gx.enrich(echo.model, ECHO, pa.table({"review": [*reviews]}), checkpoint=tmp_path / "rows.db")
        assert table["answer"].to_pylist() == [*reviews]
    assert sorted(echo.asked) == [*"abc"]


def test_the_target_cannot_take_the_checkpoints_place(tmp_path):
    (tmp_path / "in.csv").write_text("review\na\n")
    with pytest.raises(gx.OptionsError, match="is the checkpoint too"):
        gx.enrich_file(Echo().model, ECHO, tmp_path / "in.csv", tmp_path / "out.csv", checkpoint=tmp_path / "out.csv")
