"""What is refused is kept nowhere, and each failure belongs to the attempt that had it."""

import functools
import os
import re
import subprocess
import sys

import httpx
import pytest
from pydantic import BaseModel, ValidationInfo, field_validator

import golato_rx as gx
from golato_rx.testing import call, reply, scripted
from tests.loopback import answer


async def events_of(model, **params):
    return [each async for each in gx.iterate(gx.observe(model, "Hi", **params).pipe(gx.with_result()))]


@pytest.mark.parametrize("ending", [[], [gx.BadRequest("cut")]])
async def test_text_that_validate_has_not_passed_is_in_no_event_but_its_usage_counts(ending):
    model = scripted(reply("SECRET", *ending, usage=gx.Usage(3, 1)))
    *events, result = await events_of(gx.validate(model, lambda _: False))
    assert "SECRET" not in str([*map(gx.EventDumper().dump, events), gx.dump_messages([*result.history, result.final])])
    assert result.usage == gx.Usage(3, 1)


def only_raises(message, words="") -> None:
    pass


async def awaited(message) -> "None":
    pass


def may_find(message) -> re.Match | None:
    return re.search("x", message.text)


@pytest.mark.parametrize(
    ("check", "passes"),
    [(only_raises, True), (functools.partial(only_raises), True), (awaited, True), (may_find, False), (print, False)],
)
async def test_none_passes_only_from_a_check_that_is_annotated_to_return_it(check, passes):
    model = gx.validate(scripted("Fine."), check)
    result = await gx.generate(model, "Hi")
    assert result.ok == passes == await gx.origins_of(model)[0].accepts(gx.AssistantMessage([gx.Text("Fine.")]))


async def test_a_result_is_no_verdict():
    model = gx.validate(scripted("Fine."), lambda _: gx.delegate(scripted("no"), gx.Instruct("OK?", bool), name="j"))
    with pytest.raises(gx.OptionsError, match="unwrap"):
        await gx.generate(model, "Hi")


@pytest.mark.parametrize("flow", [gx.fallback, gx.race, gx.pool])
@pytest.mark.parametrize("by_catch", [False, True])
async def test_a_discarded_attempt_has_its_own_error(flow, by_catch):
    model = flow(scripted(gx.ServerError("down"), name="a"), scripted(gx.AuthenticationFailed("key"), name="b"))
    last = scripted("Fine.")
    outer = (lambda request: model(request).catch(last(request))) if by_catch else gx.fallback(model, last)
    discards = [each for each in await events_of(outer) if isinstance(each, gx.AttemptDiscarded)]
    assert [(each.model, str(each.error)) for each in discards] == [("a", "down"), ("b", "key")]


@pytest.mark.parametrize("place", ["function", "operator"])
async def test_a_parse_error_inside_a_flow_is_its_attempts_failure(place):
    question = gx.Instruct("How hard?", int)

    async def route(request):
        (await gx.generate(scripted("It depends."), question)).unwrap()

    def route_by_operators(request):
        judged = gx.observe(scripted("It depends."), question).pipe(gx.accumulate(), gx.parse(int))
        return judged.map(lambda result: result.unwrap())

    router = gx.flow(route if place == "function" else route_by_operators, scripted(name="large"))
    *events, result = await events_of(gx.fallback(router, scripted("Backup.")))
    assert result.unwrap().text == "Backup."
    assert [each.model for each in events if isinstance(each, gx.AttemptDiscarded)] == [None]
    assert isinstance((await gx.generate(router, "Hi")).error, gx.ParseError)


async def test_a_fallback_goes_on_only_when_asked():
    model = gx.fallback(scripted(gx.BadRequest(), gx.TimedOut()), scripted("B"), when=lambda error: error.retryable)
    assert [(await gx.generate(model, "Hi")).ok for _ in range(2)] == [False, True]


class Pick(BaseModel):
    fruit: str

    @field_validator("fruit")
    @classmethod
    def is_listed(cls, fruit, info: ValidationInfo):
        assert fruit in info.context
        return fruit


async def test_a_cache_reads_an_answer_with_the_runs_context():
    inner = scripted('{"fruit": "fig"}', '{"fruit": "pear"}', '{"fruit": "plum"}')
    model, results = gx.cache(inner), []
    for listed in ["pear"], ["pear"], ["pear", "fig"], ["plum"]:
        results.append(await gx.generate(model, gx.Instruct("Pick.", Pick).with_context(listed)))
    assert [each.ok and each.response.fruit for each in results] == [False, "pear", "pear", "plum"]


@pytest.mark.parametrize("in_file", [False, True])
async def test_a_cache_drops_what_a_validate_around_it_refuses(tmp_path, in_file):
    cached = gx.cache(scripted("Bad", "Good"), tmp_path / "c.db" if in_file else None)
    model = gx.validate(gx.retry(cached), lambda message: message.text == "Good")
    assert [(await gx.generate(model, "Hi")).ok for _ in range(3)] == [False, True, True]


async def test_a_cache_keeps_no_blank_response_but_does_keep_a_call():
    model = gx.cache(scripted(reply(), " \n", call("look")))
    ends = [(await gx.start(model(gx.Request([gx.user("Hi")]))).result()).final.stop_reason for _ in range(4)]
    assert ends == ["stop", "stop", "tool_calls", "tool_calls"]


@pytest.mark.parametrize("on_client", [False, True])
@pytest.mark.parametrize(
    ("name", "requests"),
    [
        *[("X-Route", 2), ("x-portkey-provider", 2), ("x-routing-key", 2), ("X-Model-Key", 2)],
        *[("x-portkey-virtual-key", 2), ("x-virtual-api-key", 2), ("x-route-token", 2), ("x-upstream-key", 2)],
        *[("Authorization", 1), ("x-api-key", 1), ("x-portkey-api-key", 1), ("x-openrouter-api-key", 1)],
        *[("Ocp-Apim-Subscription-Key", 1), ("cf-access-client-secret", 1), ("Idempotency-Key", 1), ("traceparent", 1)],
    ],
)
async def test_a_header_is_part_of_the_caches_key_unless_it_only_authenticates_or_traces(
    server, tmp_path, on_client, name, requests
):
    provider = server(answer("Hi"))
    for value in ["hunter-a", "hunter-b", "hunter-a"]:
        async with httpx.AsyncClient(headers={name: value}) as client:
            how = {"client": client} if on_client else {"headers": {name: value}}
            model = gx.cache(gx.chat("m", base_url=provider.url, **how), tmp_path / "c.db")
            assert (await gx.generate(model, "Hi")).ok
    assert len(provider.requests) == requests
    assert not any(b"hunter" in each.read_bytes() for each in tmp_path.glob("c.db*"))


FORKING = """
import os, golato_rx as gx
budget = gx.Budget(tokens=10_000)
model = gx.metered(gx.testing.scripted("Answered."), budget)
if os.fork() == 0:
    try:
        gx.generate_sync(model, "Hi")
    except gx.OptionsError as error:
        print("forked" in str(error), flush=True)
    os._exit(0)
os.wait()
print(gx.generate_sync(model, "Hi").unwrap().text)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_budget_with_a_limit_is_refused_in_a_forked_child_and_still_serves_its_parent():
    assert subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True).stdout == "True\nAnswered.\n"
