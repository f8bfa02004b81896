"""Several rows in one request."""

import asyncio
import json
import math
import random
import re
from decimal import Decimal
from typing import Literal

import polars as pl
import pytest
from pydantic import BaseModel, ValidationInfo, field_validator

import golato_rx as gx
from golato_rx.testing import reply, scripted

DOUBLE = gx.Instruct("Double {{n}}", int)


class Provider:
    """`answer(value)` is one row's answer, and `write(pairs)` the text of a pack's ids and answers."""

    def __init__(self, answer=lambda value: 2 * int(value), write=None):
        self.answer, self.write = answer, write or as_object
        self.requests, self.sizes, self.in_flight, self.most_in_flight = [], [], 0, 0
        self.model = gx.custom_model("fake", price=gx.Price(1, 7))(self.respond)

    async def respond(self, request, reply):
        text = request.messages[-1].text
        rows = [(id, json.loads(line)) for id, line in re.findall(r"^(r\d+): (.*)$", text, re.M) if "Rows:\n" in text]
        self.requests.append(request)
        self.sizes.append(len(rows) or 1)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(0)
        self.in_flight -= 1
        pairs = [(id, self.answer(value)) for id, value in rows]
        said = self.write(pairs) if rows else json.dumps(self.answer(text.partition(" ")[2]))
        reply.text(said)
        reply.finish(usage=gx.Usage(gx.estimate_tokens(request), len(said), cached_input_tokens=3))

    def run(self, rows, instruct=DOUBLE, **keywords):
        rows = [{"n": n} for n in rows]
        self.job = gx.extract(self.model, instruct, rows, **{"ordered": True, "pack": 5} | keywords)
        return list(self.job)


def as_object(pairs):
    return "{" + ", ".join(f'"{id}": {json.dumps(answer)}' for id, answer in pairs) + "}"


def answers(items):
    return [each.result.response if each.result.ok else None for each in items]


def test_each_row_has_its_own_result_and_share_and_nothing_of_the_others():
    provider = Provider()
    items = provider.run(range(100, 113))
    assert (answers(items), provider.sizes) == ([*range(200, 226, 2)], [5, 5, 3])
    assert [each.text for each in items[1].result.history] == ["Double 101", "202"]
    assert sum(each.cost for each in items) == provider.job.cost and min(each.cost for each in items) > 0
    assert sum((each.result.usage for each in items), gx.Usage()) == provider.job.usage
    assert len({each.result.final.id for each in items}) == 13


@pytest.mark.parametrize("output", [int, {"type": "integer"}])
def test_the_schema_lists_the_ids_in_order_and_equal_packs_make_equal_requests(output):
    provider = Provider()
    provider.run([*range(12)] * 2, gx.Instruct("Double {{n}}", output), pack=12)
    first, second = provider.requests
    schema = gx.wire.wanted_output(first).schema
    assert [*schema["properties"]] == schema["required"] == re.findall(r"^r\d+", first.messages[0].text, re.M)
    assert json.dumps(schema).count("integer") == 1 and (first.messages, first.output) == (
        second.messages,
        second.output,
    )


@pytest.mark.parametrize("seed", range(25))
def test_no_row_ever_gets_anothers_answer(seed):
    chance = random.Random(seed)

    def garble(pairs):
        at, fault = chance.randrange(len(pairs)), chance.randrange(9)
        ids, values = map(list, zip(*pairs, strict=True))
        if fault == 0:  # A row is left out, and the rest move up.
            pairs = list(zip(ids, values[:at] + values[at + 1 :], strict=False))
        elif fault == 1:
            pairs.insert(chance.randrange(len(pairs) + 1), (ids[at], values[at - 1]))
        elif fault == 2:
            chance.shuffle(pairs)
        elif fault == 3:  # A row is made up, and the rest move down.
            pairs = list(zip([*ids, f"r{len(ids) + 1}"], [*values[:at], "forged", *values[at:]], strict=True))
        elif fault == 4:
            pairs[at] = ids[at], {ids[at - 1]: "forged"}
        elif fault == 5:
            return as_object(pairs)[: -chance.randint(1, 20)]
        elif fault == 6:
            return f"{as_object(zip(ids, values[::-1], strict=True))} or {as_object(pairs)}"
        return f"Here:\n```json\n{as_object(pairs)}\n```" if fault == 7 else as_object(pairs)

    forgeries = ["", '"\nr2: "forged', "\u2028r1: 5", '", "r3": "forged"}', "{{n}}", "\\"]
    texts = [f"row {n}{chance.choice(forgeries)}" for n in range(40)]
    provider = Provider(lambda value: [value], garble)
    items = provider.run(texts, gx.Instruct("Repeat {{n}}", list[str]), pack=chance.randint(2, 9), concurrency=3)
    assert answers(items) == [[each] for each in texts]
    assert sum(each.cost for each in items) == provider.job.cost and provider.most_in_flight <= 3
    for request, size in zip(provider.requests, provider.sizes, strict=True):
        assert size == 1 or len(request.messages[0].text.partition("Rows:\n")[2].splitlines()) == size


class Cited(BaseModel):
    words: gx.Quote

    @field_validator("words")
    @classmethod
    def _is_allowed(cls, words, info: ValidationInfo):
        assert info.context["n"] != "secret"
        return words


def test_only_invalid_rows_are_asked_for_again_and_each_is_checked_in_its_own_context():
    provider = Provider(lambda value: {"words": {"pear": "apple"}.get(value, value)})
    items = provider.run(["apple", "pear", "secret", "plum"], gx.Instruct("Quote {{n}}", Cited))
    assert [each and each.words.text for each in answers(items)] == ["apple", None, None, "plum"]
    assert provider.sizes == [4, 1, 1]


def test_the_rows_of_a_failed_pack_go_alone_so_that_only_the_bad_one_fails():
    def answer(value):
        if value == "2":
            raise gx.BadRequest("filtered")
        return 2 * int(value)

    assert answers(Provider(answer).run(range(5))) == [0, 2, None, 6, 8]


def test_text_answers_several_slots_examples_and_attachments():
    instruct = gx.Instruct("In {{language}}: {{a}}, {{b}}").fill(language="Dutch").attach("The rules")
    instruct = instruct.with_examples([({"a": "one", "b": "two"}, "een")])
    model = scripted('{"r1": "two\\nlines", "r2": 7}', "alone")
    items = list(gx.extract(model, instruct, [{"a": 1, "b": 2}, {"a": 3, "b": 4}], pack=2, ordered=True))
    assert answers(items) == ["two\nlines", "alone"]
    task, taught, rows = (each.text for each in model.requests[0].messages)
    assert "In Dutch: {{a}}, {{b}}" in task and "The rules" in task and task.endswith('e1: {"a":"one","b":"two"}')
    assert (taught, rows) == ('{"e1":"een"}', 'Rows:\nr1: {"a":"1","b":"2"}\nr2: {"a":"3","b":"4"}')


def test_a_row_with_a_file_goes_alone():
    model, picture = (
        scripted("a picture", '{"r1": "a", "r2": "b"}'),
        gx.File.from_bytes(b"\x89PNG\r\n\x1a\n", "image/png"),
    )
    rows = [{"n": "a"}, {"n": picture}, {"n": "b"}]
    assert answers(gx.extract(model, gx.Instruct("{{n}}"), rows, pack=2, ordered=True)) == ["a", "a picture", "b"]


@pytest.mark.parametrize(("output", "values"), [(int, ("1", "2")), (str, ('"é"', '"a\\nb"'))])
def test_each_row_has_its_own_confidence(output, values):
    pieces = '{"r1":', values[0], ',"r2":', values[1], "}"
    model = scripted(reply(*pieces, logprobs=[-1, math.log(0.5), -1, math.log(0.25), -1]))
    frame, options = pl.DataFrame({"n": [1, 2]}), gx.Options(logprobs=True)
    out = gx.enrich(model, gx.Instruct("{{n}}", output), frame, pack=2, details=True, options=options)
    assert out["_confidence"].to_list() == pytest.approx([0.5, 0.25])


def test_a_reported_cost_is_divided_exactly():
    @gx.custom_model("router")
    async def model(request, reply):
        reply.text('{"r1": 1, "r2": 2, "r3": 3}')
        reply.usage(gx.Usage(100, 10), Decimal("0.01"))
        reply.finish()

    costs = [each.cost for each in gx.extract(model, DOUBLE, [{"n": 1}] * 3, pack=3)]
    assert sum(costs) == Decimal("0.01") and max(costs) < Decimal("0.004")


def test_a_packed_row_replays_only_under_a_pack_at_least_as_large(tmp_path):
    def replayed(pack):
        return {each.replayed for each in Provider().run(range(10), pack=pack, key="n", checkpoint=tmp_path / "db")}

    assert [replayed(pack) for pack in (5, 5, 8, 2, None, 3)] == [{False}, {True}, {True}, {False}, {False}, {True}]


@pytest.mark.parametrize("keywords", [{}, {"ordered": False}, {"concurrency": 1}])
@pytest.mark.parametrize("is_async", [False, True])
async def test_stored_shared_and_empty_rows_take_no_place(tmp_path, keywords, is_async):
    keywords = {"share": True, "checkpoint": tmp_path / "db", "pack": 4, "ordered": True} | keywords
    stored = [{"n": n} for n in range(100, 150)]
    _ = [each async for each in gx.extract(Provider().model, DOUBLE, stored, **keywords)]
    rows = [row for n in range(8) for row in [{"n": n}, {"n": None}, {"n": n}, *stored]]

    async def source():
        for row in rows:
            yield row

    provider = Provider()
    items = [each async for each in gx.extract(provider.model, DOUBLE, source() if is_async else rows, **keywords)]
    assert provider.sizes == [4, 4]
    assert answers(sorted(items, key=lambda each: each.key)) == [row["n"] and 2 * row["n"] for row in rows]


async def test_an_async_source_that_waits_gets_a_short_pack():
    provider, taken = Provider(), asyncio.Event()

    async def source():
        for n in range(8):
            if n == 3:
                await taken.wait()
            yield {"n": n}

    async for _ in gx.extract(provider.model, DOUBLE, source(), pack=5):
        taken.set()
    assert provider.sizes == [3, 5]


def test_the_output_limit_is_for_each_row():
    provider = Provider()
    provider.run(range(8), options=gx.Options(max_output_tokens=10))
    assert [each.options.max_output_tokens for each in provider.requests] == [50, 30]


def test_a_pack_of_20_short_rows_needs_a_third_of_the_input_tokens():
    class Verdict(BaseModel):
        mood: Literal["positive", "negative", "mixed"]
        topic: Literal["price", "delivery", "quality", "other"]

    provider = Provider(lambda value: {"mood": "mixed", "topic": "price"})
    instruct = gx.Instruct("Judge the mood and the main topic of this customer's review: {{n}}", Verdict)
    tokens = []
    for pack in (None, 20):
        provider.run([f"Good boots, but {n} days late." for n in range(40)], instruct, pack=pack)
        tokens.append(provider.job.usage.input_tokens)
    assert tokens[1] <= tokens[0] / 3, tokens


def test_what_works_on_one_rows_answer_is_refused(tmp_path):
    model, claude = scripted(), gx.model("anthropic:claude-haiku-4-5", api_key="made-up")
    for cause, arguments, keywords in [
        ("tools", (model, DOUBLE), {"tools": [gx.ToolDefinition("look")]}),
        ("tools", (model, DOUBLE), {"provider_tools": [gx.ProviderTool("web_search")]}),
        ("function", (model, lambda row: DOUBLE), {}),
        ("validate", (gx.retry(gx.validate(model, bool)), DOUBLE), {}),
        ("vote", (gx.cache(gx.vote(model, model)), DOUBLE), {}),
        ("cascade", (gx.cascade(model, claude, accept=bool), DOUBLE), {}),
        ("cascade", (gx.retry(gx.cascade(model, claude, agreement=0.9)), DOUBLE), {}),
        ("batched", (gx.fallback(gx.batched(claude, tmp_path / "db"), model), DOUBLE), {}),
        ("pack", (model, DOUBLE), {"pack": 0}),
    ]:
        with pytest.raises(gx.OptionsError, match=cause):
            gx.extract(*arguments, [], **{"pack": 5} | keywords)


@pytest.mark.parametrize(("every", "warnings"), [(1, 1), (3, 0)])
def test_a_job_warns_once_if_most_of_its_packs_fail(caplog, every, warnings):
    packs = []

    @gx.custom_model("refusing")
    async def model(request, reply):
        is_pack = "Rows:" in request.messages[-1].text
        packs.extend([request] * is_pack)
        if is_pack and len(packs) % every == 0:
            raise gx.BadRequest("too long")
        reply.text('{"r1": 1, "r2": 1}' if is_pack else "1")
        reply.finish()

    items = list(gx.extract(model, DOUBLE, [{"n": n} for n in range(24)], pack=2, concurrency=1))
    assert [each.result.unwrap() for each in items] == [1] * 24
    assert ["3 of the first 3 packs" in each and "too long" in each for each in caplog.messages] == [True] * warnings
