"""The Ray adapter on a real local cluster. Its driver is a process of its own, so Ray changes nothing in this one."""

import functools
import importlib.util
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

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


def take_from_parquet(folder, *args, **keywords):
    import pyarrow.parquet

    job(*args, **keywords).write_parquet(folder)
    return pyarrow.parquet.read_table(folder).sort_by("id")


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
    share: float


def test_the_columns_are_those_of_enrich_also_beside_a_block_that_failed(driver, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    texts = ["refuse", "no JSON", '{"day": "2020-02-29", "guests": [], "share": 0.1234567890123456}']
    texts.append('{"day": "2021-01-01", "guests": ["é"], "share": 1}')
    rows, ask = [{"id": id, "text": text} for id, text in enumerate(texts)], gx.Instruct("{{text}}", Visit)
    got = driver.submit(take_from_parquet, str(tmp_path), rows, parrot, ask, prefix="ai_").result()
    expected = gx.enrich(parrot, ask, pyarrow.Table.from_pylist(rows), prefix="ai_")
    assert (got.to_pylist(), got.schema.types) == (expected.to_pylist(), expected.schema.types)
    assert got["ai_share"].to_pylist() == [None, None, 0.1234567890123456, 1.0]
    assert got["ai_error"][0].as_py() == "BadRequest: refused"


def echo(request):
    return answer(request.body["messages"][-1]["content"])


def test_a_rerun_in_other_blocks_pays_only_for_what_is_missing(driver, server, tmp_path):
    provider = server(lambda request: Response(b"{}", status=401) if len(provider.requests) == 13 else echo(request))
    job = [{"id": id} for id in range(20)], gx.chat("m", base_url=provider.url), gx.Instruct("{{id}}", int)
    keywords = {"checkpoint": str(tmp_path / "job.db"), "concurrency": 1}
    assert "AuthenticationFailed" in driver.submit(refusal, *job, blocks=1, workers=1, run=True, **keywords).result()
    got = driver.submit(take, *job, blocks=3, workers=2, **keywords).result()
    assert ([row["answer"] for row in got], len(provider.requests)) == (list(range(20)), 21)
    assert all(item.replayed for item in gx.extract(job[1], job[2], job[0], share=True, **keywords))


def take_twice(*args, **keywords):
    dataset = job(*args, **keywords)
    return [sorted(dataset.take_all(), key=lambda row: row["id"]) for _ in range(2)]


def test_with_a_temperature_equal_rows_of_different_blocks_share_no_cached_answer(driver, server, tmp_path):
    provider = server(lambda request: answer(uuid.uuid4().hex))
    model = gx.cache(gx.chat("m", base_url=provider.url, options=gx.Options(temperature=1)), tmp_path / "cache.db")
    rows = [{"id": id, "text": None if id == 2 else "poem" if id % 4 else "song"} for id in range(9)]
    ask = gx.Instruct("{{text}}")
    stored = gx.generate_sync(model, ask.fill(text="poem"), options=gx.Options(stream=False)).unwrap()
    first, again = driver.submit(take_twice, rows, model, ask, blocks=3, workers=2).result()
    answers = [row["answer"] for row in first]
    assert (list(first[0]), len(set(answers)), answers[1:3]) == (["id", "text", "answer", "error"], 9, [stored, None])
    assert first == again == driver.submit(take, rows, model, ask, blocks=2, workers=1).result()
    assert [item.result.response for item in gx.extract(model, ask, rows, ordered=True) if item.result.ok] == [
        each for each in answers if each
    ]
    assert len(provider.requests) == 8


def test_a_decimal_has_one_type_in_all_blocks(driver, tmp_path):
    rows = [{"id": 0, "text": '"1.5"'}, {"id": 1, "text": '"2.125"'}]
    got = driver.submit(take_from_parquet, str(tmp_path), rows, parrot, gx.Instruct("{{text}}", Decimal)).result()
    assert (got["answer"].to_pylist(), got["answer"].type.scale) == ([Decimal("1.5"), Decimal("2.125")], 18)


def test_patience_and_the_count_of_failed_rows_outlast_a_block(driver, server):
    provider = server(lambda request: Response(b"{}", status=503) if 2 < len(provider.requests) < 6 else echo(request))
    job = [{"id": id} for id in range(4)], gx.chat("m", base_url=provider.url), gx.Instruct("{{id}}", int)
    got = driver.submit(take, *job, blocks=2, workers=1, max_retries=0).result()
    assert [row["answer"] for row in got] == list(range(4))
    job = [{"text": "refuse"}] * 6, parrot, gx.Instruct("{{text}}")
    assert "BadRequest" in driver.submit(refusal, *job, blocks=3, workers=1, give_up_after=5, run=True).result()


def test_the_workers_share_a_stores_budget(driver, tmp_path):
    @gx.custom_model("a dime", price=gx.Price(input=0, output=10_000))
    async def model(request, reply):
        reply.text("ok")
        reply.finish(usage=gx.Usage(1, 10))

    budget, options = gx.Store(tmp_path / "store.db").budget("job", dollars=1), gx.Options(max_output_tokens=10)
    job = [{"id": id} for id in range(30)], gx.metered(model, budget), gx.Instruct("{{id}}")
    call = functools.partial(refusal, *job, blocks=6, workers=2, options=options, concurrency=2, run=True)
    pickled = pytest.importorskip("ray").cloudpickle.dumps(call)
    assert "BudgetExceeded" in driver.submit(call_pickled, pickled).result()
    assert 0.7 <= budget.cost <= 1


def call_pickled(data):
    return pickle.loads(data)()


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
    assert result.result() == [{"id": id, "answer": str(id), "error": None} for id in range(40)]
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
    assert sorted(row["answer"] for row in filled) == [f"number {count}" for count in range(1, 6)]
    assert empty["answer"] is None
    assert "no value for 'word'" in empty["error"]


def test_a_bad_key_fails_the_job(driver, server):
    model = gx.chat("m", base_url=server(Response(b"{}", status=401)).url)
    message = driver.submit(refusal, [{"id": 1}], model, gx.Instruct("{{id}}"), workers=1, run=True).result()
    assert "AuthenticationFailed" in message


@pytest.mark.parametrize(
    ("keywords", "says"),
    [
        ({"checkpoint": sys.executable + "/x"}, "cannot be used as a checkpoint"),
        ({"checkpoint": "job.db", "options": gx.Options(temperature=1)}, "a checkpoint needs key"),
        ({"ordered": True}, "preserve_order"),
        ({"progress": True}, "progress cannot"),
        ({"span": "parent"}, "span cannot"),
        ({"workers": 0}, "workers must be"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"sytem": "x"}, "did you mean system"),
    ],
)
def test_wrong_keywords_are_refused_at_the_call(driver, keywords, says):
    message = driver.submit(refusal, [{"id": 1}], parrot, gx.Instruct("{{id}}"), **keywords).result()
    assert message.startswith("OptionsError")
    assert says in message


def refusal_of_a_lock():
    return refusal([{"id": 1}], parrot, gx.Instruct("{{id}}"), deps=threading.Lock())


def test_what_cannot_reach_a_worker_or_would_lose_a_column_is_refused(driver):
    assert "must be picklable" in driver.submit(refusal_of_a_lock).result()
    message = driver.submit(refusal, [{"answer": "mine"}], parrot, gx.Instruct("{{id}}")).result()
    assert "already has a column named 'answer'" in message


def run_the_documented_job(folder):
    names = {"__name__": "documented"}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/ray.md").read_text(), re.DOTALL)[1], names)

    @gx.custom_model("judge")
    async def judge(request, reply):
        reply.text('{"mood": "good", "confidence": 0.1234567890123456}')
        reply.finish()

    names["label"](judge, f"{folder}/reviews.csv", f"{folder}/labels")


def test_the_documented_job(driver, tmp_path):
    (tmp_path / "reviews.csv").write_text("id,text\n1,Fine\n2,Lovely\n")
    driver.submit(run_the_documented_job, str(tmp_path)).result()
    written = pytest.importorskip("pyarrow.parquet").read_table(tmp_path / "labels")
    assert (
        written.select(["mood", "confidence"]).to_pylist() == [{"mood": "good", "confidence": 0.1234567890123456}] * 2
    )


@pytest.mark.parametrize(("extra", "library"), [("ray", "ray"), ("mcp", "mcp"), ("otel", "opentelemetry")])
def test_a_missing_extra_names_the_install_command(extra, library):
    code = f"import sys; sys.modules[{library!r}] = None; import golato_rx.integrations.{extra}"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert f'pip install ".[{extra}]"' in last_line
