"""What holds for every SQLite file of ours: across forks, on a full disk, and as entries expire."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import httpx
import pytest
from reactivex.testing import TestScheduler

import golato_rx as gx
from golato_rx.sqlite import file_lock
from golato_rx.testing import scripted

SAMPLES = Path(__file__).parent / "samples"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, fcntl or a limit on the size of files")
JOB = """
import golato_rx as gx, os, pytest
def job(count, **keywords):
    model, rows = gx.testing.scripted(*["ok"] * count), [{"n": n} for n in range(count)]
    return gx.extract(model, gx.Instruct("{{n}}"), rows, key="n", checkpoint="job.db", concurrency=1, **keywords)
"""


def run_script(folder, *sources):
    source = "\n".join(map(textwrap.dedent, sources))
    done = subprocess.run([sys.executable, "-c", source], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@posix_only
def test_a_job_keeps_its_checkpoint_through_a_fork_and_the_child_cannot_take_it(tmp_path):
    script = """
        for item in job(60):
            if item.key == 0:
                if (child := os.fork()) == 0:
                    try:
                        list(job(1))
                    except gx.OptionsError as error:
                        os._exit("in use" not in str(error))
                    os._exit(1)
                assert os.waitpid(child, 0)[1] == 0
        assert [item.replayed for item in job(60)] == [True] * 60
    """
    run_script(tmp_path, JOB, script)


@posix_only
def test_a_checkpoint_is_locked_on_a_python_built_with_old_headers(tmp_path):
    old_python = "import fcntl; [delattr(fcntl, name) for name in dir(fcntl) if name.startswith('F_OFD')]"
    script = """
        next(first := iter(job(500)))
        with pytest.raises(gx.OptionsError, match="in use"):
            list(job(1))
    """
    run_script(tmp_path, old_python, JOB, script)


@posix_only
def test_a_full_disk_is_a_store_error_at_the_start_of_a_job_and_during_it(tmp_path):
    script = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        room = resource.getrlimit(resource.RLIMIT_FSIZE)
        for size in (0, 100_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, room[1]))
            with pytest.raises(gx.StoreError, match="job.db cannot be used as a checkpoint: .*disk"):
                list(job(200))
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
        assert {item.replayed for item in job(200)} == {True, False}
    """
    run_script(tmp_path, JOB, script)


def test_a_file_on_a_windows_share_is_opened_by_its_path(monkeypatch):
    monkeypatch.setattr(file_lock.sys, "platform", "win32")
    assert file_lock.address_when_locked(path := r"\\server\share\job.db") == (path, False)


def ask(model, prompt, at):
    """Give the model's answer at that second of virtual time."""
    scheduler, events = TestScheduler(), []
    scheduler.advance_to(float(at))
    model(gx.Request((gx.user(prompt),))).subscribe(events.append, scheduler=scheduler)
    scheduler.advance_by(0.001)
    return events[-1].message.text


def count_entries(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(*) FROM responses").fetchone()[0]


def test_each_entry_of_a_cache_file_has_its_own_expiry_and_is_removed_after_it(tmp_path):
    model, path = scripted(*"12345"), tmp_path / "cache.db"
    brief, long, lasting = [gx.cache(model, path, ttl=ttl) for ttl in (10, 1000, None)]
    assert [ask(brief, "a", 1), ask(long, "b", 1), ask(lasting, "c", 1), ask(lasting, "a", 9)] == ["1", "2", "3", "1"]
    assert (ask(brief, "d", 20), count_entries(path)) == ("4", 3)
    assert [ask(long, "b", 40), ask(lasting, "c", 40), ask(lasting, "d", 40)] == ["2", "3", "5"]


def test_a_cache_in_memory_lets_go_of_what_has_expired():
    cached = gx.cache(scripted(*["x" * 200_000] * 20), ttl=10)
    tracemalloc.start()
    try:
        for number in range(20):
            ask(cached, str(number), at=1 + 20 * number)
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*storage.py")])
    finally:
        tracemalloc.stop()
    assert 200_000 < sum(trace.size for trace in held.traces) < 600_000


@pytest.mark.parametrize("version", [1, 2])
def test_a_cache_of_each_version_keeps_its_entries(tmp_path, version):
    shutil.copy(SAMPLES / f"cache-v{version}.sqlite", path := tmp_path / "cache.db")
    cached = gx.cache(scripted("New."), path, ttl=3e9)
    assert gx.generate_sync(cached, "Another").unwrap().text == "New."
    assert gx.generate_sync(cached, "Hi", system="Be brief").unwrap().text == "Kept."


def test_only_a_cache_entry_of_format_1_answers_a_model_with_any_headers(tmp_path):
    def asking(prompt, route=None, check=lambda message: True):
        body = {"choices": [{"message": {"content": f"Route {route}."}, "finish_reason": "stop"}]}
        client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=body)))
        model = gx.chat("m", base_url="http://gateway.test/v1", headers=route and {"x-route": route}, client=client)
        result = gx.generate_sync(gx.validate(gx.cache(model, path), check), prompt, options=gx.Options(stream=False))
        return result.ok and result.unwrap().text

    shutil.copy(SAMPLES / "cache-v1-headers.sqlite", path := tmp_path / "cache.db")
    assert asking("Hi", "a") == "Kept."
    assert [asking("New"), asking("New", "a")] == ["Route None.", "Route a."]
    assert [asking("Hi", "a", lambda message: False), asking("Hi", "a")] == [False, "Route a."]
