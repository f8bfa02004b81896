"""The Ray adapter on a real local cluster. Its driver is a process of its own, so Ray changes nothing in this one."""

import importlib.util
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, PlainSerializer

import golato_rx as gx
from tests.loopback import HANG, Response, answer, eventually_sync

ROOT = Path(__file__).parents[2]


def loopback_environment(home):
    """The variables that keep Ray on 127.0.0.1. `home` is an empty folder with a short path: it will hold sockets."""
    # Without this file Ray asks the clouds' metadata addresses where it is, even with usage statistics off.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system: use loopback, and do not look up an outside address.
    }


def start_ray(environment):
    os.environ.update(environment)
    import ray.data

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=200 << 20, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False


def stop_ray():
    import ray

    ray.shutdown()


@pytest.fixture(scope="module")
def driver():
    if importlib.util.find_spec("ray") is None:
        pytest.skip('Ray is not installed: pip install ".[ray]"')
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        process.submit(start_ray, loopback_environment(home) | {"PYTHONPATH": str(ROOT)}).result()
        yield process
        process.submit(stop_ray).result()


def job(rows, model, instruct, blocks=2, **keywords):
    import ray.data

    from golato_rx.integrations.ray import extract

    return extract(ray.data.from_items(rows, override_num_blocks=blocks), model, instruct, **keywords)


def take(*args, **keywords):
    return sorted(job(*args, **keywords).take_all(), key=lambda row: row["id"])


def take_every_way(folder, *args, **keywords):
    done = job(*args, **keywords).materialize()
    done.write_json(folder)
    written = [json.loads(line) for file in Path(folder).iterdir() for line in file.read_text().splitlines()]
    derived = [done, done.repartition(1), done.filter(lambda row: True), done.sort("id")]
    ways = [written, *[each.take_all() for each in derived]]
    return [sorted(rows, key=lambda row: row["id"]) for rows in ways]


def take_from_parquet(folder, *args, **keywords):
    import ray.data

    job(*args, **keywords).write_parquet(folder)
    return ray.data.read_parquet(folder).take_all()


def refusal(*args, run=False, **keywords):
    try:
        dataset = job(*args, **keywords)
        return dataset.take_all() if run else None
    except Exception as error:  # As text, since what Ray raises cannot be pickled.
        return f"{error!r}: {error}"


async def repeat(request, reply):
    text = request.messages[-1].text
    if text == "refuse":
        raise gx.BadRequest("refused")
    reply.text(text)
    reply.finish()


parrot = gx.custom_model("parrot")(repeat)


class Visit(BaseModel):
    day: date
    guests: list[str]


OUTPUTS = {
    "any": Any,
    "dict": dict[str, Any],
    "visit": Visit,
    "text": str,
    "hex": Annotated[int, PlainSerializer(hex)],
    "lists": list[list[int]],
}


def instruct_of(row):
    return gx.Instruct("{{text}}", OUTPUTS[row["output"]]).fill(text=row["text"])


def test_a_response_is_exact_json_data_for_any_type_and_beside_a_failed_block(driver, tmp_path):
    failures = [("dict", "refuse", None), ("dict", "no JSON", None), ("visit", "{}", None)]
    objects = [{"a": 1}, {"b": 1.0}, {}, {"a": [1, "x", None, {"c": True}]}, {"a": 2**60 + 1}, {"é": "😀"}]
    cases = [
        *failures,
        *[("dict", json.dumps(each), each) for each in objects],
        *[("any", json.dumps({"value": each}), each) for each in (None, 1, [])],
        *[("lists", json.dumps(each), each) for each in ([[1, 2], [3, 4]], [[5, 6], [7, 8]], [[9, 0], [1, 2]])],
        ("visit", '{"day": "2020-02-29", "guests": []}', {"day": "2020-02-29", "guests": []}),
        ("text", "plain words", "plain words"),
        ("hex", '{"value": 255}', "0xff"),
    ]
    rows = [{"id": id, "output": output, "text": text} for id, (output, text, _) in enumerate(cases)]
    for got in driver.submit(take_every_way, str(tmp_path), rows, parrot, instruct_of, blocks=6).result():
        assert repr([row.pop("response") for row in got]) == repr([expected for *_, expected in cases])
        errors = [row.pop("error") for row in got]
        assert errors[0] == "BadRequest: refused"
        assert all(error.startswith("ParseError: ") for error in errors[1:3])
        assert set(errors[3:]) == {None}
        assert got == rows


def test_a_response_survives_parquet(driver, tmp_path):
    rows = [{"id": 0, "output": "lists", "text": "[[1], []]"}]
    got = driver.submit(take_from_parquet, str(tmp_path), rows, parrot, instruct_of, blocks=1, workers=1).result()
    assert got == [rows[0] | {"response": [[1], []], "error": None}]


def test_a_killed_worker_loses_no_row(driver, server):
    """Each of two workers has two rows in flight, no more, when one of them is killed."""
    killed = threading.Event()
    pids = []

    def respond(request):
        pid, text = request.body["messages"][-1]["content"].split()
        pids.append(pid)
        return answer(text) if killed.is_set() else Response(HANG) if pid == pids[0] else Response(0.2, answer(text))

    provider = server(respond)
    rows = [{"id": id} for id in range(40)]
    model = gx.chat("m", base_url=provider.url)
    result = driver.submit(take, rows, model, signed_by_worker, blocks=8, workers=2, concurrency=2)
    while len(set(pids)) < 2 and not result.done():
        killed.wait(0.01)
    eventually_sync(lambda: Counter(pids)[pids[0]] >= 2)
    in_flight = Counter(pids)[pids[0]]
    killed.set()
    os.kill(int(pids[0]), signal.SIGKILL)
    assert result.result() == [{"id": id, "response": str(id), "error": None} for id in range(40)]
    assert in_flight == 2
    assert len(set(pids)) == 3


def signed_by_worker(row):
    return gx.Instruct(f"{os.getpid()} {row['id']}")


def take_counts():
    """The model is a closure, which plain pickle could not send."""
    requests = []

    @gx.custom_model("counter")
    async def counter(request, reply):
        requests.append(request)
        reply.text(f"{request.system} {len(requests)}")
        reply.finish()

    rows = [{"id": id, "word": None if id == 5 else "x"} for id in range(6)]
    model = gx.rate_limit(counter, concurrency=1)
    return take(rows, model, gx.Instruct("{{word}}"), blocks=3, workers=1, system="number")


def test_a_worker_keeps_its_model_between_blocks_and_an_empty_cell_fails_alone(driver):
    *filled, empty = driver.submit(take_counts).result()
    assert sorted(row["response"] for row in filled) == [f"number {count}" for count in range(1, 6)]
    assert empty["response"] is None
    assert "no value for 'word'" in empty["error"]


def test_a_bad_key_fails_the_job(driver, server):
    model = gx.chat("m", base_url=server(Response(b"{}", status=401)).url)
    message = driver.submit(refusal, [{"id": 1}], model, gx.Instruct("{{id}}"), workers=1, run=True).result()
    assert "AuthenticationFailed" in message


@pytest.mark.parametrize(
    ("keywords", "says"),
    [
        ({"checkpoint": "job.db"}, "checkpoint cannot be used across Ray workers"),
        ({"key": "id"}, "key cannot"),
        ({"ordered": True}, "preserve_order"),
        ({"progress": True}, "progress cannot"),
        ({"span": "parent"}, "span cannot"),
        ({"workers": 0}, "workers must be"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"sytem": "x"}, "did you mean system"),
    ],
)
def test_wrong_keywords_are_refused_at_the_call(driver, keywords, says):
    message = driver.submit(refusal, [{"id": 1}], parrot, gx.Instruct("x"), **keywords).result()
    assert message.startswith("OptionsError")
    assert says in message


def refusal_of_a_lock():
    return refusal([{"id": 1}], parrot, gx.Instruct("x"), deps=threading.Lock())


def test_what_cannot_reach_a_worker_or_would_lose_a_column_is_refused(driver):
    assert "must be picklable" in driver.submit(refusal_of_a_lock).result()
    message = driver.submit(refusal, [{"response": "mine"}], parrot, gx.Instruct("x")).result()
    assert "already has a column named response" in message


def run_the_documented_job(folder):
    names = {"__name__": "documented"}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/ray.md").read_text(), re.DOTALL)[1], names)

    @gx.custom_model("judge")
    async def judge(request, reply):
        reply.text('{"mood": "good"}')
        reply.finish()

    names["label"](judge, f"{folder}/reviews.csv", f"{folder}/labels")


def test_the_documented_job(driver, tmp_path):
    (tmp_path / "reviews.csv").write_text("id,text\n1,Fine\n2,Lovely\n")
    driver.submit(run_the_documented_job, str(tmp_path)).result()
    lines = [line for file in (tmp_path / "labels").iterdir() for line in file.read_text().splitlines()]
    assert [json.loads(line)["response"] for line in lines] == [{"mood": "good"}] * 2


@pytest.mark.parametrize(("extra", "library"), [("ray", "ray"), ("mcp", "mcp"), ("otel", "opentelemetry")])
def test_a_missing_extra_names_the_install_command(extra, library):
    code = f"import sys; sys.modules[{library!r}] = None; import golato_rx.integrations.{extra}"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert f'pip install ".[{extra}]"' in last_line
