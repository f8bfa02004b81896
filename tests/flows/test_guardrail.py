"""A check of the prompt runs beside the model, and nothing of the response gets out before it has passed."""

import asyncio
import threading

import pytest

import golato_rx as gx
from golato_rx.testing import call, hang, reply, scripted
from tests.grammar import assert_run
from tests.marbles import REQUEST


async def events_of(model, **params):
    *events, result = [each async for each in gx.iterate(gx.observe(model, "Hi", **params).pipe(gx.with_result()))]
    assert_run(events)
    return events, result


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def test_a_check_that_is_faster_adds_no_wait_and_a_refusal_sends_nothing_more(time):
    assert time.draw(gx.guardrail(time.marble("a", "-xy|"), lambda _: True)(REQUEST)) == "1:S(a) 1:x 2:y 3:|"
    assert time.draw(gx.guardrail(time.marble("b", "-xy|"), lambda _: False)(REQUEST)) == "3:#ValidationFailed"
    assert time.open == 0


@pytest.mark.parametrize("verdict", [True, False])
async def test_no_call_runs_and_nothing_is_shown_before_the_verdict(verdict):
    happened = []
    inner = scripted(reply("SECRET", call("pay"), usage=gx.Usage(7, 2)), "Paid.")

    def pay() -> None:
        happened.append("paid")

    async def check(request):
        await until(lambda: inner.requests)
        await asyncio.sleep(0.01)
        happened.append("verdict")
        return verdict

    events, result = await events_of(gx.guardrail(inner, check), tools=[pay])
    assert (happened, result.usage) == (["verdict", "paid"] if verdict else ["verdict"], gx.Usage(7, 2))
    if not verdict:
        assert isinstance(result.error, gx.ValidationFailed) and result.error.of_prompt
        assert "SECRET" not in str([*map(gx.dump_event, events), gx.dump_messages(result.history)])


async def test_a_sync_check_does_not_hold_the_model_up_and_a_refusal_cancels_it():
    began, ended = threading.Event(), []

    @gx.custom_model("slow")
    async def slow(request, response):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    def check(request):
        assert began.wait(20)
        raise ValueError("off topic")

    _, result = await events_of(gx.guardrail(slow, check))
    await until(lambda: ended)
    assert "off topic" in str(result.error)


@pytest.mark.parametrize("verdict", [True, False])
async def test_the_models_inner_runs_are_held_and_the_checks_own_are_counted(verdict):
    worked = asyncio.Event()

    async def research(request):
        await gx.delegate(scripted(reply("Notes", usage=gx.Usage(1, 0))), "Look", name="worker")
        worked.set()
        return scripted("Done" if verdict else hang())(request)

    async def check(request):
        await worked.wait()
        judge = scripted(reply(str(verdict), usage=gx.Usage(10, 0)))
        return (await gx.delegate(judge, gx.Instruct("Fine?", bool), name="judge")).unwrap()

    events, result = await events_of(gx.guardrail(gx.flow(research), check))
    names = [*dict.fromkeys(each.name for each in events if isinstance(each, gx.Nested))]
    assert (names, result.usage) == (["judge", "worker"] if verdict else ["judge"], gx.Usage(11, 0))


async def test_another_error_of_the_check_fails_the_request_as_itself():
    def failing(error):
        def check(request):
            raise error

        return gx.guardrail(scripted("SECRET"), check)

    _, result = await events_of(failing(error := gx.AuthenticationFailed("the judge has no key")))
    assert (result.error, len(result.history)) == (error, 1)
    with pytest.raises(KeyError):
        await events_of(failing(KeyError()))


async def test_a_failure_of_the_model_waits_for_the_verdict():
    async def check(request):
        await asyncio.sleep(0.01)

    _, result = await events_of(gx.guardrail(scripted(["SECRET", gx.BadRequest("no")]), check))
    assert (type(result.error), len(result.history)) == (gx.ValidationFailed, 1)


@pytest.mark.parametrize("around", [gx.fallback, gx.pool, gx.race])
async def test_no_other_model_answers_a_refused_prompt(around):
    guarded = gx.guardrail(scripted(hang()), lambda _: False)
    with pytest.raises(gx.OptionsError, match="guardrail"):
        around(gx.retry(guarded), scripted("Sure."))
    _, result = await events_of(around(lambda request: guarded(request), scripted(hang())))
    assert result.error.of_prompt


async def test_a_cache_asks_the_guardrail_again_before_it_replays(tmp_path):
    assert (await gx.generate(gx.cache(scripted("Sure."), tmp_path / "c.db"), "Hi")).ok
    for verdict in True, False:
        model = gx.cache(gx.guardrail(scripted(hang()), lambda _, verdict=verdict: verdict), tmp_path / "c.db")
        assert (await gx.generate(model, "Hi")).ok == verdict
