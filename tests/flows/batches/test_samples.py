"""With a temperature above 0, equal requests each get their own answer, and a rerun pays for none of them."""

import asyncio

import pytest

import golato_rx as gx
from golato_rx.testing import scripted
from tests.flows.batches.providers import Anthropic

WARM, ASK = gx.Options(temperature=0.8), gx.Instruct("{{text}}")


def submitted(provider):
    return sum(len(each.requests) for each in provider.batches)


def job(model, rows, **keywords):
    results = gx.extract(model, ASK, [{"text": "poem"}] * rows, options=WARM, ordered=True, **keywords)
    return [each.result.unwrap() for each in results]


def test_a_jobs_equal_rows_are_each_submitted_once(tmp_path):
    with Anthropic() as provider:
        model = gx.batched(provider.model(), tmp_path / "batches.db", size=2, wait=0.05, poll=0.01)
        for rows in (3, 3, 4):
            assert job(model, rows) == ["POEM"] * rows
            assert submitted(provider) == rows


@pytest.mark.parametrize(("temperature", "expected"), [(0.8, 3), (0, 1), (None, 1)])
async def test_equal_runs_are_each_submitted_once(tmp_path, temperature, expected):
    with Anthropic() as provider:
        for _ in range(2):
            inner = provider.model(options=gx.Options(temperature=temperature))
            model = gx.batched(inner, tmp_path / "batches.db", wait=0.05, poll=0.01)
            assert all(each.ok for each in await asyncio.gather(*[gx.generate(model, "poem") for _ in range(3)]))
            assert submitted(provider) == expected


async def test_a_run_that_was_cancelled_leaves_its_batch_to_the_next(tmp_path):
    with Anthropic() as provider:
        provider.is_held, model = True, gx.batched(provider.model(), tmp_path / "batches.db", wait=0, poll=0.01)
        async with gx.stream(model, "poem", options=WARM) as run:
            while not any(each.polls for each in provider.batches):
                await asyncio.sleep(0.01)
        assert not (await run.result()).ok
        provider.is_held = False
        assert (await gx.generate(model, "poem", options=WARM)).ok and submitted(provider) == 1


def test_a_cache_keeps_an_answer_for_each_equal_row_also_behind_a_checkpoint(tmp_path):
    model = gx.cache(scripted("a", "b", "c"))
    stored = {"checkpoint": tmp_path / "rows.db", "share": "auto", "concurrency": 1}
    assert job(model, 2, **stored) == ["a", "b"]
    assert job(model, 3, **stored) == job(model, 3) == ["a", "b", "c"]
