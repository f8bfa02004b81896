"""Samples, details, the projected cost, and what a job says of its failures."""

import csv
import json
import math
import random
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import golato_rx as gx
from golato_rx.testing import reply, scripted

ASK = gx.Instruct("Sum this up: {{text}}")


def priced(asked=None, price=gx.Price(1, 5), output=lambda text: 8):  # noqa: B008
    @gx.custom_model("fake", price=price)
    async def model(request, reply):
        text = request.messages[-1].text
        reply.text(f"answer {len(asked or ())}")
        if asked is not None:
            asked.append(text)
        reply.finish(usage=gx.Usage(40 + round(len(text) / 3.6), output(text)))

    return model


def table(folder, texts):
    (path := folder / "in.csv").write_text("id,text\n" + "".join(f"{n},{each}\n" for n, each in enumerate(texts)))
    return path


def rows_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_sample_is_fixed_in_order_from_the_whole_table_and_holds_any_smaller_one(kind, tmp_path):
    frame = kind({"id": list(range(500)), "text": [f"row {n}" for n in range(500)]})
    small, large, whole = (pa.table(gx.enrich(priced(), ASK, frame, sample=n))["id"].to_pylist() for n in (5, 40, 600))
    assert len(small) == 5 and set(small) < set(large) and large == sorted(large) and whole == list(range(500))
    assert large[0] < 100 and large[-1] > 400
    gx.enrich_file(priced(), ASK, table(tmp_path, map(str, range(500))), tmp_path / "out.csv", sample=5)
    assert [int(row["id"]) for row in rows_in(tmp_path / "out.csv")] == small


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_each_format_gets_only_the_sample_with_its_details(tmp_path, suffix):
    pd.DataFrame({"text": [f"row {n}" for n in range(30)]}).to_excel(source := tmp_path / "in.xlsx", index=False)
    gx.enrich_file(priced(), ASK, source, target := tmp_path / f"out{suffix}", sample=4, details=True)
    readers = {".xlsx": pd.read_excel, ".parquet": pd.read_parquet, ".jsonl": lambda at: pd.read_json(at, lines=True)}
    out = readers[suffix](target)
    assert list(out.columns) == ["text", "answer", "error", "_model", "_cost", "_confidence"]
    assert len(out) == 4 and out["_cost"].min() > 0 and openpyxl.load_workbook(source).active.max_row == 31


def test_the_full_run_does_not_pay_for_the_sample_again_and_details_say_so(tmp_path):
    asked, source, target = [], table(tmp_path, [*map(str, range(30)), "7"]), tmp_path / "out.csv"
    trial = gx.enrich_file(priced(asked), ASK, source, target, sample=10)
    assert gx.enrich_file(priced(asked), ASK, source, target, sample=10).projected_cost == trial.projected_cost
    full = gx.enrich_file(priced(asked), ASK, source, target, details=True)
    costs = [float(row["_cost"]) for row in rows_in(target)]
    assert (trial.rows, len(asked), costs.count(0), full.failed) == (10, 30, 11, 0)
    assert sum(costs) == pytest.approx(float(full.cost))
    assert full.projected_cost == trial.cost + full.cost
    assert float(trial.projected_cost) == pytest.approx(float(full.projected_cost), rel=0.01)


def test_details_have_the_model_and_confidence_and_a_failed_rows_cost():
    usage = gx.Usage(1000, 0)
    model = scripted(reply("3", logprobs=[math.log(0.5)], usage=usage), reply("?", usage=usage), price=gx.Price(1, 1))
    frame, keywords = pl.DataFrame({"text": ["a", "b", None]}), {"concurrency": 1, "options": gx.Options(logprobs=True)}
    out = gx.enrich(model, gx.Instruct("{{text}}", int), frame, details=True, prefix="ai", **keywords)
    assert out.select("ai_model", "ai_cost", "ai_confidence").rows() == [
        ("scripted", 0.001, 0.5),
        ("scripted", 0.001, None),
        (None, 0, None),
    ]


LENGTHS = {
    "even": lambda chance: chance.uniform(20, 2000),
    "skewed": lambda chance: 20 * 100 ** chance.random(),
    "few long": lambda chance: chance.uniform(30, 50) * (100 if chance.random() < 0.01 else 1),
    "two sizes": lambda chance: 4000 if chance.random() < 0.03 else 40,
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("lengths", LENGTHS)
def test_a_sample_of_50_projects_the_cost_of_rows_whose_lengths_differ_a_hundredfold(tmp_path, lengths, seed):
    chance = random.Random(seed)
    texts = [f"{n:04} " + "x" * int(LENGTHS[lengths](chance)) for n in range(2000)]

    def output(text):
        return random.Random(text).randint(5, 15)

    trial = gx.enrich_file(priced(output=output), ASK, table(tmp_path, texts), tmp_path / "out.csv", sample=50)
    prompts = [f"Sum this up: {each}" for each in texts]
    truth = sum(40 + round(len(each) / 3.6) + 5 * output(each) for each in prompts) / 1e6
    assert float(trial.projected_cost) == pytest.approx(truth, rel=0.15)


def test_the_projection_counts_neither_shared_nor_blank_rows_and_needs_a_price(tmp_path):
    source, target = table(tmp_path, ["", *"abcde"] * 100), tmp_path / "out.csv"
    trial, full = (gx.enrich_file(priced(), ASK, source, target, sample=n, checkpoint=None) for n in (8, None))
    assert trial.projected_cost == full.cost
    assert gx.enrich_file(priced(price=None), ASK, source, target, sample=8).projected_cost is None


@pytest.mark.parametrize("on_model", [False, True])
def test_equal_rows_with_a_temperature_have_their_own_answers_also_in_a_checkpoint(tmp_path, on_model):
    warm, source, target = gx.Options(temperature=0.7), table(tmp_path, ["same"] * 4), tmp_path / "out.csv"
    asked, answers = [], []
    with gx.testing.serve(priced(asked)) as url:
        model = gx.chat("m", base_url=url, options=warm) if on_model else gx.chat("m", base_url=url)
        for share in ({"share": True}, {}, {}):
            gx.enrich_file(model, ASK, source, target, options=None if on_model else warm, **share)
            answers.append([row["answer"] for row in rows_in(target)])
    assert (len(asked), len(set(answers[0])), len(set(answers[1])), answers[2]) == (4, 1, 4, answers[1])


def test_a_notebook_shows_progress_and_the_commonest_cause_of_failure(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1)))
    errors = [gx.BadRequest("rude"), *[gx.BadRequest(f"{n} tokens are too many for 'req_{n}'") for n in (10, 200)]]
    gx.enrich(scripted(*errors, "fine"), ASK, pl.DataFrame({"text": [*"abcd"]}), concurrency=1)
    shown = capsys.readouterr().err
    assert "4/4" in shown and "3 of 4 rows failed. The commonest cause: BadRequest: 10 tokens are too many" in shown


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_sample_replaces_an_earlier_sample_but_never_a_finished_target(tmp_path, name, caplog):
    asked, source, target = [], table(tmp_path, map(str, range(12))), tmp_path / name
    for size in 5, 3, 12:
        assert gx.enrich_file(priced(asked), ASK, source, target, sample=size).trial_path == target
    assert gx.enrich_file(priced(asked), ASK, source, target).trial_path is None and not caplog.text
    finished, beside = target.read_bytes(), target.with_stem("out.trial")
    for size in 5, 3:
        assert gx.enrich_file(priced(asked), ASK, source, target, sample=size).trial_path == beside
    assert (target.read_bytes(), len(asked)) == (finished, 12) and str(beside) in caplog.text


def test_a_sample_replaces_neither_one_that_was_labelled_nor_its_source(tmp_path):
    source, target = table(tmp_path, map(str, range(12))), tmp_path / "out.csv"
    gx.enrich_file(priced(), ASK, source, target, sample=4)
    target.write_text(labelled := target.read_text().replace("answer 0", "right"))
    first = gx.enrich_file(priced(), ASK, source, target, sample=3).trial_path
    second = gx.enrich_file(priced(), ASK, first, target, sample=2, prefix="new_").trial_path
    assert (target.read_text(), len(rows_in(first)), len(rows_in(second))) == (labelled, 3, 2)


def test_the_stored_mark_of_version_1_still_marks_a_trial(tmp_path):
    (target := tmp_path / "out.csv").write_text("old trial")
    mark = Path(__file__).parents[2] / "samples" / "trial-mark-v1.txt"
    (tmp_path / ".out.csv.trial").write_bytes(mark.read_text().encode())
    assert gx.enrich_file(priced(), ASK, table(tmp_path, "abc"), target, sample=1).trial_path == target


def test_a_sample_keeps_the_rows_of_a_full_run_that_ended_early(tmp_path):
    source, target = table(tmp_path, map(str, range(12))), tmp_path / "out.csv"

    def ended_early(**keywords):
        model = scripted("one", gx.AuthenticationFailed("no key"))
        with pytest.raises(gx.AuthenticationFailed) as raised:
            gx.enrich_file(model, ASK, source, target, concurrency=1, checkpoint=None, **keywords)
        return raised.value.partial

    of_full_run, of_trial = ended_early(), ended_early(sample=3)
    assert len(rows_in(of_trial)) == 3
    gx.enrich_file(priced(), ASK, source, target, sample=3)
    assert (len(rows_in(of_full_run)), of_trial.exists()) == (12, False)


def test_a_blank_rows_error_names_the_blank_column():
    [row] = gx.enrich(priced(), ASK, pa.table({"id": [1], "Text": [""]})).to_pylist()
    assert row["error"] == "OptionsError: the row has no value for 'text', which is blank"


@pytest.mark.parametrize("pack", [None, 4])
@pytest.mark.parametrize("sample", [8, None])
def test_rows_from_a_cache_project_the_cost_that_they_did_at_first(tmp_path, sample, pack):
    @gx.custom_model("fake", price=gx.Price(1, 5))
    async def model(request, reply):
        ids = re.findall(r"^(r\d+): ", request.messages[-1].text, re.MULTILINE)
        reply.text(json.dumps(dict.fromkeys(ids, "fine")) if ids else "fine")
        reply.finish(usage=gx.Usage(40 + len(request.messages[-1].text), 80, reasoning_tokens=60))

    cached, source = gx.cache(model, tmp_path / "cache.db"), table(tmp_path, map(str, range(40)))
    paid, from_cache, from_checkpoint = (
        gx.enrich_file(cached, ASK, source, tmp_path / name, sample=sample, pack=pack)
        for name in ("a.csv", "b.csv", "b.csv")
    )
    assert (from_cache.cost, from_cache.usage, from_cache.failed) == (0, None, 0)
    assert paid.projected_cost == from_cache.projected_cost == from_checkpoint.projected_cost > 0


@pytest.mark.parametrize("is_cache_inside", [False, True])
def test_a_cached_cascade_projects_no_cost_rather_than_that_of_its_last_answer_alone(tmp_path, is_cache_inside):
    members = [gx.cache(priced()) if is_cache_inside else priced() for _ in range(2)]
    model = gx.cascade(*members, accept=lambda result: False)
    model, source = model if is_cache_inside else gx.cache(model), table(tmp_path, "abcdef")
    paid, again = (gx.enrich_file(model, ASK, source, tmp_path / "a.csv", sample=3, checkpoint=None) for _ in range(2))
    assert (paid.projected_cost > 0, again.cost, again.projected_cost) == (True, 0, None)
