"""A job has the provider cache what its rows share, and lets one request write that before the others go."""

import asyncio
import json

import httpx
import pytest

import golato_rx as gx
from tests.wires.test_cache_marks import marked
from tests.wires.wires import anthropic_stream

RULES = "Weigh every word. " * 400
LONG, SHORT = gx.Instruct(RULES + "{{word}}"), gx.Instruct("Weigh {{word}}")
ROWS = [{"word": word} for word in "abcd"]


class Claude:
    """It answers after a moment, and notes how many requests it had answered when each came."""

    def __init__(self, first_status=200):
        self.bodies, self.answered_before, self._answered, self._first_status = [], [], 0, first_status
        client = httpx.AsyncClient(transport=httpx.MockTransport(self._respond))
        self.model = gx.anthropic("claude-sonnet-5", api_key="made-up", client=client)

    async def _respond(self, request):
        self.bodies.append(json.loads(request.content))
        self.answered_before.append(self._answered)
        status = self._first_status if len(self.bodies) == 1 else 200
        for _ in range(50):
            await asyncio.sleep(0)
        self._answered += 1
        return httpx.Response(status, content=anthropic_stream("ok"))

    @property
    def marks(self):
        return [marked(each) for each in self.bodies]


async def run(model, instruct, rows=ROWS, **keywords):
    return [each.result.ok async for each in gx.extract(model, instruct, rows, **keywords)]


@pytest.mark.parametrize("first_status", [200, 400])
async def test_the_others_wait_until_the_first_is_answered_or_fails(first_status):
    claude = Claude(first_status)
    assert sorted(await run(claude.model, LONG)) == [first_status == 200, True, True, True]
    assert (claude.marks, claude.answered_before) == ([[RULES]] * 4, [0, 1, 1, 1])


@pytest.mark.parametrize(("instruct", "cache", "marks"), [(SHORT, None, ["Weigh "]), (LONG, False, [])])
async def test_nobody_waits_for_what_cannot_be_cached(instruct, cache, marks):
    claude = Claude()
    await run(claude.model, instruct, options=gx.Options(cache=cache))
    assert (claude.marks, claude.answered_before) == ([marks] * 4, [0] * 4)


async def test_a_job_with_one_request_to_send_is_not_marked(tmp_path):
    claude, stored = Claude(), {"key": "word", "checkpoint": tmp_path / "job.db"}
    await run(claude.model, LONG, iter(ROWS[:1]))
    await run(claude.model, LONG, ROWS[:1] * 3, share=True)
    assert claude.marks == [[], []]
    await run(claude.model, LONG, ROWS[1:], **stored)
    await run(claude.model, LONG, **stored, options=gx.Options(cache=None))
    assert claude.marks[2:] == [[RULES]] * 3 + [[]]


async def test_one_row_at_a_time_is_marked_from_the_first():
    claude = Claude()
    await run(claude.model, LONG, concurrency=1)
    assert claude.marks == [[RULES]] * 4


@pytest.mark.parametrize(
    ("instruct", "marks"),
    [
        (gx.Instruct('{{rules}} As {{"a": 1}}: {{word}}.').fill(rules=RULES), [RULES + ' As {{"a": 1}}: ']),
        (lambda row: LONG.fill(**row), [RULES]),
        (lambda row: gx.Instruct(RULES).attach(row["word"]), [RULES]),
        (gx.Instruct("{{word}}" + RULES), ["System"]),
    ],
)
async def test_the_shared_start_ends_at_the_first_slot_that_a_row_fills(instruct, marks):
    claude = Claude()
    await run(claude.model, instruct, system="System")
    assert claude.marks == [marks] * 4


async def test_a_prompt_that_a_function_writes_for_each_row_is_never_marked():
    claude = Claude()
    await run(claude.model, lambda row: gx.Instruct(RULES + row["word"]), system=RULES, options=gx.Options(cache=True))
    assert claude.marks == [[RULES]] * 4
    assert all(isinstance(each["system"], list) for each in claude.bodies)


async def test_a_request_that_a_cache_replays_writes_nothing_so_the_next_goes_ahead():
    claude = Claude()
    model = gx.cache(claude.model)
    await run(model, LONG, ROWS[:1])
    assert await run(model, LONG) == [True] * 4
    assert claude.answered_before == [0, 1, 2, 2]


async def test_packs_share_their_instructions():
    claude, rows = Claude(), [{"word": number} for number in range(6)]
    await run(claude.model, gx.Instruct(LONG.prompt, int), rows, pack=2, give_up_after=None)
    [first], [second], [third] = claude.marks[:3]
    assert RULES in first == second == third
    assert claude.answered_before[:2] == [0, 1]
