"""A batch's requests have cache marks, which are no part of their keys."""

import json
import shutil
from pathlib import Path

import httpx
import pytest

import golato_rx as gx
from tests.flows.batches.providers import Anthropic

QUICK = {"wait": 0.2, "poll": 0.01}
RULES = "Weigh every word. " * 400


def test_a_jobs_batch_is_marked_and_holds_all_its_rows(tmp_path):
    ask, rows = gx.Instruct("{{text}}"), [{"text": each} for each in "abc"]
    with Anthropic() as provider:
        for cache in (None, False, True):
            model = gx.batched(provider.model(), tmp_path / "batches.db", size=3, wait=5, poll=0.01)
            job = gx.extract(model, ask, rows, system=RULES, options=gx.Options(cache=cache))
            assert [each.result.ok for each in job] == [True] * 3
    [batch] = provider.batches
    for body in batch.requests.values():
        assert ["cache_control" in json.dumps(body[name]) for name in ("system", "messages")] == [True, False]


@pytest.mark.parametrize("cache", [True, None])
def test_an_answer_that_release_0_2_0_stored_under_a_mark_is_not_paid_for_again(tmp_path, cache):
    path = shutil.copy(Path(__file__).parents[2] / "samples" / "batches-v1-marked.sqlite", tmp_path)
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda _: httpx.Response(400)))
    model = gx.batched(gx.anthropic("claude-sonnet-4-6", api_key="made-up", client=client), path, **QUICK)
    result = gx.generate_sync(model, "Hi", system="Rules", options=gx.Options(cache=cache, temperature=0.5))
    assert result.unwrap().text == '{"ok":true}'
