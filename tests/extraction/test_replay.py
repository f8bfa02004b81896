"""A row is replayed exactly when this job could have produced it."""

import contextlib
import functools
import multiprocessing
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import golato_rx as gx
from golato_rx.testing import call, reply, scripted
from tests.extraction import sample_job
from tests.extraction.test_extract import DOUBLE, Doubler
from tests.extraction.test_pack import Provider
from tests.loopback import answer

SAMPLES = Path(__file__).parents[1] / "samples"
ASK = gx.Instruct("Read: {{text}}")


def says(name, text="stored", fails=False):
    async def respond(request, reply):
        if fails:
            raise gx.BadRequest("no")
        reply.text(text)
        reply.finish(usage=gx.Usage(10, 50))

    return gx.custom_model(name)(respond)


A, B = says("a"), says("b")
BROKEN_A = says("a", fails=True)


def routed(model, version=1):
    return gx.flow(lambda request: model(request), model, version=version)


def look() -> str:
    return "Oslo"


def limit(tokens):
    return {"options": gx.Options(max_output_tokens=tokens)}


async def refuse(message):
    return False


@pytest.fixture
def is_replayed(tmp_path):
    def run(model=A, instruct=ASK, **keywords):
        [item] = gx.extract(model, instruct, [{"id": 1, "text": "x"}], key="id", checkpoint=tmp_path / "db", **keywords)
        return item.replayed

    return run


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"model": gx.timeout(gx.retry(gx.rate_limit(A, concurrency=1)), idle=9)}),
        ({}, {"model": gx.fallback(A, B)}),
        ({}, {"model": gx.race(B, A)}),
        ({}, {"model": gx.metered(gx.pool(B, gx.cache(A)), gx.Budget())}),
        ({"model": gx.fallback(gx.cache(A), B)}, {}),
        ({"model": gx.fallback(A, B)}, {}),
        ({"model": gx.fallback(BROKEN_A, B)}, {"model": B}),
        ({}, {"model": gx.validate(A, lambda message: message.text == "stored")}),
        ({}, {"model": gx.fallback(gx.validate(A, refuse), A)}),
        ({}, {"model": gx.fallback(gx.validate(B, refuse), A)}),
        ({"model": gx.validate(A, bool)}, {}),
        ({"model": routed(A)}, {"model": gx.fallback(routed(gx.retry(A)), B)}),
        (limit(100), limit(4000)),
        (limit(100), {}),
        (limit(100), limit(50)),
        (limit(20), limit(20)),
        ({}, {"options": gx.Options(stream=True, cache=True)}),
        ({}, {"max_steps": 1, "max_retries": 9, "deadline": 9, "reasks": 2, "session_id": "s", "patience": 0}),
        ({"reasks": 2}, {}),
        ({"tools": [look]}, {"registry": gx.ToolRegistry([look]), "on_tool_call": lambda *_: None}),
        ({"stages": [gx.max_steps(9)], "version": 1}, {"stages": [gx.max_steps(9)], "version": 1}),
        ({}, {"share": True}),
    ],
)
def test_a_row_that_this_job_could_have_produced_is_replayed(is_replayed, before, after):
    assert [is_replayed(**before), is_replayed(**after)] == [False, True]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"model": B}),
        ({"model": gx.fallback(BROKEN_A, B)}, {}),
        ({"model": gx.fallback(A, B)}, {"model": B}),
        ({}, {"model": gx.fallback(gx.validate(A, refuse), B)}),
        ({}, {"model": gx.validate(says("a", "7"), lambda message: int(message.text))}),
        ({}, {"model": routed(A)}),
        ({"model": routed(A)}, {}),
        ({"model": routed(A)}, {"model": routed(A, version=2)}),
        ({"model": routed(A)}, {"model": routed(B)}),
        ({"model": gx.fallback(routed(A), A)}, {}),
        (limit(100), limit(49)),
        ({}, limit(49)),
        ({}, {"options": gx.Options(temperature=0)}),
        ({}, {"options": gx.Options(extra_body={"seed": 1})}),
        ({}, {"tools": [look]}),
        ({"tools": [look]}, {"tools": [gx.tool(description="Another use")(look)]}),
        ({}, {"provider_tools": [gx.ProviderTool("web_search")]}),
        ({}, {"version": 2}),
        ({"version": 1}, {"stages": [gx.max_steps(9)], "version": 1}),
    ],
)
def test_any_other_row_is_asked_for_and_both_are_kept(is_replayed, before, after):
    assert [is_replayed(**each) for each in (before, after, before, after)] == [False, False, True, True]


def test_models_with_one_name_are_told_apart_by_who_answered(is_replayed, server):
    first, second = (gx.chat("m", base_url=server(answer("hi")).url) for _ in range(2))
    warm = gx.chat("m", base_url=server(answer("hi")).url, options=gx.Options(temperature=1))
    models = (gx.fallback(first, second), first, second, warm)
    assert [is_replayed(each) for each in models] == [False, True, False, False]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"max_steps": 2}, True),
        ({"max_steps": 1}, False),
        ({"max_context_tokens": 1000}, True),
        ({"max_context_tokens": 100}, False),
        ({"on_tool_call": lambda *_: "Rome"}, False),
        ({"on_tool_batch_complete": lambda _: "finish"}, False),
        ({"tools": [gx.tool(approval=True)(look)]}, False),
    ],
)
def test_a_row_that_used_tools_needs_the_same_handling_and_enough_room(is_replayed, change, expected):
    def run(**keywords):
        model = scripted(reply("Wait.", call("look"), usage=gx.Usage(100, 5)), "Oslo")
        return is_replayed(model, **{"tools": [look]} | keywords)

    assert [run(), run(**change)] == [False, expected]


@pytest.mark.parametrize("keywords", [{"max_steps": 1}, {"tools": [gx.tool(approval=True)(look)]}])
def test_a_row_that_was_cut_short_is_not_stored(is_replayed, keywords):
    keywords = {"tools": [look]} | keywords
    assert [is_replayed(scripted(["Wait.", call("look")]), **keywords) for _ in range(2)] == [False, False]


def test_a_row_that_was_asked_again_needs_reasks(is_replayed):
    number = gx.Instruct("{{text}}", int)
    assert [is_replayed(scripted("?", "1"), number, reasks=each) for each in (2, 1, 0)] == [False, True, False]


@pytest.mark.parametrize("keywords", [{"model": lambda request: A(request)}, {"stages": [gx.max_steps(9)]}])
def test_code_that_a_checkpoint_cannot_see_into_needs_a_version(is_replayed, keywords, tmp_path):
    with pytest.raises(gx.OptionsError, match="version=1"):
        is_replayed(**keywords)
    assert list(tmp_path.iterdir()) == []


def sample_run(path, model=None, **keywords):
    model = model or scripted(*[sample_job.visit("Anew")] * 3)
    items = gx.extract(model, sample_job.ASK, sample_job.ROWS, checkpoint=path, **sample_job.KEYWORDS | keywords)
    return [item.result.unwrap().town for item in items]


@pytest.mark.parametrize("name", ["checkpoint-v1-tools.sqlite", "checkpoint-v2.sqlite"])
def test_the_stored_samples_are_replayed_and_then_know_their_job(tmp_path, name):
    shutil.copy(SAMPLES / name, path := tmp_path / "db")
    assert sample_run(path) == sample_run(path) == ["Oslo", "Rome", "Bern"]
    assert sample_run(path, options=gx.Options(temperature=1)) == ["Anew"] * 3


@pytest.mark.parametrize(
    ("keywords", "towns"),
    [
        ({"model": gx.fallback(scripted(), B)}, ["Oslo", "Rome", "Bern"]),
        ({"tools": []}, ["Oslo", "Anew", "Bern"]),
        ({"max_steps": 1}, ["Oslo", "Anew", "Bern"]),
        (limit(9), ["Anew"] * 3),
        (
            {"model": gx.validate(scripted(sample_job.visit("Anew")), lambda m: "Bern" not in m.text)},
            ["Oslo", "Rome", "Anew"],
        ),
    ],
)
def test_rows_of_version_1_keep_to_the_rule_as_far_as_they_show(tmp_path, keywords, towns):
    shutil.copy(SAMPLES / "checkpoint-v1-tools.sqlite", path := tmp_path / "db")
    assert sample_run(path, **keywords) == towns


def test_version_1_rows_of_a_plain_function_are_replayed_once_it_has_a_version(tmp_path):
    shutil.copy(SAMPLES / "checkpoint-v1.sqlite", path := tmp_path / "db")

    def doubler(request):
        return Doubler().model(request)

    doubler.__qualname__ = "doubler"
    items = gx.extract(gx.flow(doubler, version=1), DOUBLE, [{"n": 1}], key="n", checkpoint=path)
    assert [item.replayed for item in items] == [True]


READ = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('SELECT * FROM answers')"


@pytest.mark.skipif(sys.platform == "win32", reason="a locked file cannot be copied there")
def test_the_lock_outlasts_a_copy_and_a_fork_but_not_the_job(tmp_path):
    path, doubler = tmp_path / "a 100% odd?name.db", Doubler()
    job = functools.partial(gx.extract, doubler.model, DOUBLE, [{"n": n} for n in range(4)], key="n", checkpoint=path)
    child = multiprocessing.get_context("fork").Process(target=multiprocessing.Event().wait, args=(20,))
    for item in job(concurrency=1):
        if item.key == 1:
            shutil.copy(path, tmp_path / "copy.db")
            with pytest.raises(gx.OptionsError, match="in use"):
                list(job())
            assert b"locked" in subprocess.run([sys.executable, "-c", READ, path], capture_output=True).stderr
            with pytest.warns(DeprecationWarning) if sys.version_info >= (3, 12) else contextlib.nullcontext():
                child.start()
    try:
        assert [item.replayed for item in job()] == [True] * 4
    finally:
        child.kill()
        child.join()


def test_a_damaged_row_is_named(is_replayed, tmp_path):
    is_replayed()
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as db, db:
        db.execute("UPDATE answers SET messages = '{'")
    with pytest.raises(gx.StoreError, match="damaged row for the key 1"):
        is_replayed()


def test_a_row_that_came_from_a_cache_belongs_to_the_model_that_first_answered(tmp_path):
    cached, rows, stored = gx.cache(gx.fallback(A, B)), [{"text": "a"}], {"key": "text", "checkpoint": tmp_path / "db"}
    list(gx.extract(cached, ASK, rows))
    list(gx.extract(cached, ASK, rows, **stored))
    assert [item.replayed for model in (A, B) for item in gx.extract(model, ASK, rows, **stored)] == [True, False]


def test_a_guardrail_is_asked_again_before_a_replay(tmp_path):
    def outcomes(check):
        model, rows = gx.guardrail(scripted("a", "b"), check), [{"text": "kind"}, {"text": "rude"}]
        job = gx.extract(model, gx.Instruct("{{text}}"), rows, key="text", checkpoint=tmp_path / "db", ordered=True)
        return [(each.replayed, each.result.ok) for each in job]

    assert outcomes(lambda request: True) == [(False, True)] * 2
    assert outcomes(lambda request: request.messages[-1].text != "rude") == [(True, True), (False, False)]


def test_a_header_that_routes_counts_and_a_secret_does_not(tmp_path):
    with gx.testing.serve(scripted("a", "b", "c")) as url:

        def is_replayed(**headers):
            model = gx.chat("m", base_url=url, headers=headers)
            [done] = gx.extract(model, gx.Instruct("{{n}}"), [{"n": 1}], key="n", checkpoint=tmp_path / "db")
            return done.replayed

        tried = [{}, {"x-route": "a"}, {"x-route": "b"}, {"x-route": "a", "authorization": "Bearer new"}]
        assert [is_replayed(**each) for each in tried] == [False, False, False, True]


async def test_a_packed_row_that_a_guardrail_now_refuses_ends_as_an_err(tmp_path):
    async def outcomes(check):
        model = gx.guardrail(Provider().model, check)
        rows = [{"n": n} for n in (10, 11, 12)]
        job = gx.extract(model, DOUBLE, rows, pack=3, key="n", checkpoint=tmp_path / "job.db", ordered=True)
        return [(each.result.ok, each.replayed) async for each in job]

    assert await outcomes(lambda _: True) == [(True, False)] * 3
    again = await outcomes(lambda request: "11" not in request.messages[-1].text)
    assert again == [(True, True), (False, False), (True, True)]
