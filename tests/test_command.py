"""`golato enrich`, against a model on loopback."""

import asyncio
import csv
import json
import math
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import golato_rx as gx
from golato_rx.command import main
from tests.loopback import eventually_sync

FIELDS = ["--field", "mood:good,bad", "--field", "star count:int", "--field", "on:date"]
ANSWER = {"mood": "good", "star count": 4, "on": "2020-01-02"}


@pytest.fixture
def provider(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(gx.__file__).parent.parent))
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("id,review\n" + "".join(f"{n},café {n}\n" for n in range(40)), encoding="utf-8")
    state = SimpleNamespace(answered=[], hanging=[], hangs_after=None)

    @gx.custom_model("fake")
    async def model(request, reply):
        text = request.messages[-1].text
        if len(state.answered) == state.hangs_after:
            state.hanging.append(text)
            await asyncio.Event().wait()
        state.answered.append(text)
        reply.text("No idea." if "odd" in text else json.dumps(ANSWER))
        reply.finish(usage=gx.Usage(10, 5))

    with gx.testing.serve(model) as url:
        options = ["--model", "ollama:fake", "--base-url", url, "--prompt", "Judge {{review}}"]
        state.command = lambda *more, source="in.csv": ["enrich", source, "out.csv", *options, *more]
        yield state


def written():
    text = Path("out.csv").read_text(encoding="utf-8-sig")
    return list(csv.DictReader(text.splitlines(), delimiter=";" if ";" in text else ","))


def test_a_trial_and_then_the_rest(provider, capsys):
    assert main(provider.command(*FIELDS, "--sample", "5")) == 0
    assert len(written()) == 5 and "projected cost of all rows: $0" in capsys.readouterr().out
    assert main(provider.command(*FIELDS, "--budget", "1")) == 0
    assert written()[39] == {"id": "39", "review": "café 39", **ANSWER, "star count": "4", "error": ""}
    assert main(provider.command(*FIELDS, "--sample", "5")) == 0
    assert len(written()) == 40 and "Wrote 5 rows to out.trial.csv" in capsys.readouterr().out
    assert len(provider.answered) == 40


def test_a_schema_and_ordinary_variants_of_a_file_give_the_same_rows(provider):
    Path("schema.json").write_text('\ufeff{"properties": {"mood": {"enum": ["good"]}}}', encoding="utf-8")
    text, results = Path("in.csv").read_text(encoding="utf-8"), []
    variants = [text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.replace(",", ";").encode("utf-16")]
    for data in [*variants, f"Reviews\n\n{text}\n\n".encode()]:
        Path("in.csv").write_bytes(data)
        assert main(provider.command("--schema", "schema.json")) == 0
        results.append(written())
    assert results == results[:1] * 4 and results[0][0]["mood"] == "good" and len(provider.answered) == 40


def test_failed_rows_give_status_1_and_their_cause(provider, capsys):
    Path("in.csv").write_text("review\nfine\nodd\n")
    assert main(provider.command(*FIELDS)) == 1
    assert "1 of 2 rows failed. The commonest cause: ParseError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--field", "mood"], "NAME:TYPE"),
        (["--field", "mood:integer"], "NAME:TYPE"),
        (["--field", "a:int", "--field", "a:text"], "one name"),
        (["--field", "id:int"], "already has a column"),
        (["--field", "a:int", "--schema", "in.csv"], "either"),
        (["--schema", "in.csv"], "JSON Schema"),
        (["--schema", "absent.json"], "absent.json"),
        (["--prompt", "{{reveiw}}"], "reveiw"),
        (["--prompt", "No slot"], "slot"),
        (["--model", "gpt"], "preset"),
        (["--sample", "0"], "sample"),
        (["--sample", "few"], "--sample"),
        (["--budget", "-1"], "dollars"),
        (["--encoding", "klingon"], "klingon"),
        (["--unknown"], "--unknown"),
    ],
)
def test_bad_input_gives_status_2_and_one_line(provider, capsys, more, cause):
    assert main(provider.command(*more)) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and provider.answered == []


def test_advice_names_the_commands_options_and_not_pythons_keywords(provider, capsys):
    Path("excel.csv").write_bytes("review\ncafé\n".encode("cp1252"))
    with pd.ExcelWriter("two.xlsx") as writer:
        for name in "ab":
            pd.DataFrame({"review": ["fine"]}).to_excel(writer, sheet_name=name, index=False)
    Path("odd.csv").write_text("review\n" + "".join(f"odd {n}\n" for n in range(60)))
    for source, field, advice in [
        ("excel.csv", "n:int", "--encoding cp1252"),
        ("two.xlsx", "n:int", "with --sheet"),
        ("in.csv", "id:int", "--prefix ai_"),
        ("odd.csv", "n:int", "failures in a row. The rows so far are in out.unfinished.csv."),
    ]:
        assert main(provider.command("--field", field, source=source)) != 0
        assert advice in capsys.readouterr().err


def test_logprobs_fill_the_column_of_confidence(provider, monkeypatch):
    model = gx.testing.scripted(gx.testing.reply("Fine.", logprobs=[math.log(0.5)]))
    monkeypatch.setattr(gx, "model", lambda *_, **__: model)
    assert main(provider.command("--sample", "1", "--details", "--logprobs")) == 0
    assert model.requests[0].options.logprobs and float(written()[0]["_confidence"]) == pytest.approx(0.5)


def test_a_missing_source_is_bad_input(provider, capsys):
    assert main(provider.command(source="absent.csv")) == 2
    assert "absent.csv" in capsys.readouterr().err


def test_the_help_has_an_example(capsys):
    with pytest.raises(SystemExit):
        main(["enrich", "--help"])
    assert "golato enrich reviews.csv" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_and_a_rerun_lose_nothing(provider):
    provider.hangs_after, arguments = 15, provider.command(*FIELDS, "--concurrency", "2")
    with subprocess.Popen(
        [sys.executable, "-m", "golato_rx", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            eventually_sync(lambda: len(provider.hanging) == 2, 90)
        finally:
            process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 1 and "out.unfinished.csv" in said and "Traceback" not in said
    assert "partial" not in said
    provider.hangs_after = None
    assert main(arguments) == 0
    assert (len(written()), len(provider.answered), len(set(provider.answered))) == (40, 40, 40)


def test_a_field_may_be_a_list(provider, monkeypatch):
    monkeypatch.setitem(ANSWER, "topics", ["fit", "price"])
    monkeypatch.setitem(ANSWER, "sizes", ["41"])
    assert main(provider.command("--field", "topics:list[price, fit]", "--field", "sizes:list[int]")) == 0
    assert [json.loads(written()[0][name]) for name in ("topics", "sizes")] == [["fit", "price"], [41]]


@pytest.mark.parametrize("kind", ["list", "list[]", "list[price,fit", "set[price,fit]", "[price,fit]"])
def test_a_misspelt_list_is_not_taken_for_labels(provider, capsys, kind):
    assert main(provider.command("--field", f"topics:{kind}")) == 2
    assert "list[text]" in capsys.readouterr().err and provider.answered == []


def test_a_price_and_an_output_limit_keep_a_job_within_its_budget(provider, capsys):
    limits = ["--price", "0", "1000", "--max-output-tokens", "5", "--budget", "0.052"]
    assert main(provider.command(*FIELDS, *limits)) == 1
    assert len(provider.answered) == 10 and " is left. " in capsys.readouterr().err
