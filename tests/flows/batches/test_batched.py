import asyncio
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import golato_rx as gx
from golato_rx.flows.batches.anthropic import AnthropicBatches
from golato_rx.flows.batches.gemini import GeminiBatches
from golato_rx.flows.batches.openai import OpenAiBatches
from tests.flows.batches.providers import KEY, Anthropic, Gemini, OpenAi
from tests.loopback import eventually, eventually_sync

APIS = {OpenAi: OpenAiBatches, Anthropic: AnthropicBatches, Gemini: GeminiBatches}
QUICK = {"wait": 0.05, "poll": 0.01}
ASK = gx.Instruct("{{text}}")


@pytest.fixture(params=APIS)
def provider(request):
    with request.param() as provider:
        yield provider


@pytest.fixture
def batched(provider, tmp_path):
    """Each call is a new flow on the same file, as in a rerun."""
    return lambda **keywords: gx.batched(provider.model(), tmp_path / "batches.db", **QUICK | keywords)


def only(*providers):
    return pytest.mark.parametrize("provider", providers, indirect=True)


async def ask(model, *prompts, **params):
    return await asyncio.gather(*(gx.generate(model, each, **params) for each in prompts))


def outcomes(results):
    return [each.response.text if each.ok else type(each.error) for each in results]


async def test_requests_go_in_one_batch_and_each_gets_its_own_answer(provider, batched):
    assert outcomes(await ask(batched(), "a", "ø\u2028\n", "c")) == ["A", "Ø\u2028\n", "C"]
    assert provider.submitted == [["a", "ø\u2028\n", "c"]]


async def test_a_response_plays_as_ordinary_events(batched):
    kinds = [type(event) async for event in gx.stream(batched(), "a")]
    wanted = [gx.AttemptStart, gx.StepStart, gx.TextStart, gx.TextDelta, gx.TextEnd, gx.StepComplete]
    assert [each for each in kinds if each in wanted] == wanted


async def test_a_full_batch_goes_at_once(provider, batched):
    assert outcomes(await ask(batched(size=2, wait=3600), *"abcd")) == [*"ABCD"]
    assert sorted(provider.submitted) == [["a", "b"], ["c", "d"]]


async def test_a_failed_request_is_its_own_error_and_only_a_rerun_sends_it_again(provider, batched):
    results = await ask(batched(), "bad", "a", "busy")
    assert outcomes(results) == [gx.BadRequest, "A", gx.ServerError]
    assert "it is busy" in str(results[2].error)
    await ask(batched(), "a", "busy")
    assert provider.submitted == [["bad", "a", "busy"], ["busy"]]


async def test_an_expired_request_is_timed_out_and_not_retried(provider, batched):
    assert outcomes(await ask(batched(), "late", "a")) == [
        gx.TimedOut,
        gx.TimedOut if type(provider) is Gemini else "A",
    ]
    assert len(provider.batches) == 1


async def test_a_batch_that_was_cancelled_says_so(provider, batched):
    provider.verdict = "cancelled"
    assert "was cancelled" in str((await gx.generate(batched(), "a")).error)


@only(OpenAi)
async def test_a_batch_that_is_over_the_accounts_queue_limit_is_a_spent_quota(provider, batched):
    provider.verdict = "failed"
    error = (await gx.generate(batched(), "a")).error
    assert (type(error), "smaller size" in str(error)) == (gx.QuotaExceeded, True)


async def test_batches_stay_within_the_providers_limits(provider, batched, monkeypatch):
    api = APIS[type(provider)]
    assert api.most_requests <= provider.most_requests and api.most_bytes <= provider.most_bytes
    for holder in api, provider:
        monkeypatch.setattr(holder, "most_requests", 3)
        monkeypatch.setattr(holder, "most_bytes", 10_000)
    prompts = [*"abcd", "é" * 3000, "ü" * 3000]
    assert outcomes(await ask(batched(), *prompts, "x" * 10_000)) == [*map(str.upper, prompts), gx.UnsupportedRequest]
    assert sorted(map(len, provider.submitted)) == [1, 2, 3]


async def test_an_answer_is_paid_for_and_counted_once_at_half_the_list_price(provider, batched):
    first, second = await ask(batched(), "a", "a")
    [again] = await ask(batched(), "a")
    assert (outcomes([first, second, again]), provider.submitted) == (["A"] * 3, [["a"]])
    assert [each.usage.total_tokens if each.usage else 0 for each in (first, second, again)] == [1100, 0, 0]
    dollars = {OpenAi: (0.05, 0.4), Anthropic: (1, 5), Gemini: (0.3, 2.5)}[type(provider)]
    assert float(first.cost) == pytest.approx((1000 * dollars[0] + 100 * dollars[1]) / 1e6 / 2)
    assert second.cost == again.cost == 0


@only(Anthropic)
async def test_a_budget_reserves_half_the_list_price(batched):
    budget = gx.Budget(dollars=0.004)  # 1,000 tokens out are 0.005 at the list price.
    results = await ask(gx.metered(batched(), budget), "a", options=gx.Options(max_output_tokens=1000))
    assert (outcomes(results), float(budget.cost)) == (["A"], 0.00075)


async def test_a_repeated_missing_or_misshapen_result_costs_no_other_its_answer(provider, batched, monkeypatch):
    def results(batch):
        (a, body), (odd, _), _ = batch.requests.items()
        misshapen = provider.result(odd, "odd", body) | {"result": {"type": "succeeded"}, "response": None}
        return [provider.result(a, "a", body), provider.result(a, "busy", body), misshapen]

    with monkeypatch.context() as patch:
        patch.setattr(provider, "_results", results)
        first = await ask(batched(), "a", "odd", "missing")
    assert outcomes(first) == ["A", gx.InvalidStreamEvent, gx.ProviderError]
    assert outcomes(await ask(batched(), "a", "odd", "missing")) == ["A", "ODD", "MISSING"]
    assert provider.submitted[1:] == [["odd", "missing"]]


@only(OpenAi)
async def test_answers_whose_file_is_not_named_yet_are_waited_for(provider, batched):
    status, early = provider.status, {"request_counts": {"completed": 1}, "output_file_id": None}
    provider.status = lambda batch: status(batch) | (early if batch.polls == 2 else {})
    assert outcomes(await ask(batched(), "a")) == ["A"]


@only(OpenAi)
async def test_what_a_response_repeats_of_its_request_is_not_stored(provider, batched, tmp_path):
    def echoing(*arguments, result=provider.result):
        line = result(*arguments)
        line["response"]["body"] |= {"instructions": "private", "tools": [{"type": "mcp", "authorization": "private"}]}
        return line

    provider.result, model = echoing, batched()
    assert outcomes(await ask(model, "a")) == ["A"]
    stored = b"".join(each.read_bytes() for each in tmp_path.iterdir())
    assert [each in stored for each in (b"output_text", b"private", KEY.encode())] == [True, False, False]


@only(OpenAi)
async def test_leaving_during_an_upload_creates_no_batch(provider, batched):
    has_left, route, before = threading.Event(), provider.route, asyncio.all_tasks()
    provider.route = lambda *call: has_left.wait() and route(*call)
    leaving = asyncio.create_task(ask(batched(size=2), *"abcdef"))
    await eventually(lambda: provider.calls)
    leaving.cancel()
    await asyncio.wait([leaving])
    has_left.set()
    await eventually(lambda: asyncio.all_tasks() == before)
    assert (len(provider.files), provider.batches) == (1, [])


@only(Anthropic)
async def test_leaving_after_a_refused_submission_leaves_no_task(provider, batched):
    provider.faults, before = [429], asyncio.all_tasks()
    leaving = asyncio.create_task(ask(batched(poll=3600), "a"))
    await eventually(lambda: not provider.faults)
    leaving.cancel()
    await eventually(lambda: asyncio.all_tasks() == before)


@only(OpenAi)
async def test_a_price_that_was_given_is_not_halved(provider, tmp_path):
    model = gx.batched(provider.model(price=gx.Price(1000, 0)), tmp_path / "b.db", **QUICK)
    assert (await gx.generate(model, "a")).cost == 1


@only(OpenAi)
async def test_openais_chat_wire_has_its_own_endpoint(provider, tmp_path):
    model = gx.batched(gx.chat("gpt-5-nano", base_url=provider.url, api_key=KEY), tmp_path / "b.db", **QUICK)
    assert outcomes(await ask(model, "a")) == ["A"]
    assert provider.batches[0].facts["endpoint"] == "/v1/chat/completions"


async def test_each_step_of_a_tool_loop_is_a_batch_and_is_replayed(provider, batched):
    def look() -> str:
        return "seen"

    for _ in range(2):
        assert outcomes(await ask(batched(), "call", tools=[look])) == ["SEEN"]
    assert provider.submitted == [["call"], ["seen"]]
    assert type(provider) is not Gemini or "c2lnbmVk" in str(provider.batches[1].requests)


async def test_leaving_cancels_no_batch_and_stops_the_polling(provider, batched):
    provider.is_held, before = True, asyncio.all_tasks()
    leaving = asyncio.create_task(ask(batched(), "a", "b"))
    await eventually(lambda: provider.batches and provider.batches[0].polls)
    leaving.cancel()
    await eventually(lambda: asyncio.all_tasks() == before)
    provider.is_held = False
    assert outcomes(await ask(batched(), "b", "c", "a")) == [*"BCA"]
    assert provider.submitted == [["a", "b"], ["c"]]


async def test_a_request_that_leaves_in_time_is_not_sent(provider, batched):
    model = batched(wait=0.2)
    results = await asyncio.gather(gx.generate(model, "a", deadline=0.01), gx.generate(model, "b"))
    assert (outcomes(results), provider.submitted) == ([gx.TimedOut, "B"], [["b"]])


@pytest.mark.parametrize("fault", ["unconfirmed", "dropped", 429, 500])
async def test_a_submission_that_goes_wrong_ends_as_exactly_one_batch(provider, batched, tmp_path, fault):
    await asyncio.gather(*(ask(gx.batched(provider.model(), tmp_path / f"{n}.db", **QUICK), "a") for n in range(3)))
    provider.faults = [fault]
    assert outcomes(await ask(batched(), "a")) == ["A"]
    assert len(provider.batches) == 4
    assert provider.batches[3].polls > 1


@pytest.mark.parametrize(("faults", "error"), [([401], gx.AuthenticationFailed), ([429] * 20, gx.RateLimited)])
async def test_a_refused_submission_is_the_error_of_its_requests(provider, batched, faults, error):
    provider.faults = faults.copy()
    assert outcomes(await ask(batched(), "a", "b")) == [error] * 2
    assert outcomes(await ask(batched(), "a")) == ["A"]


async def test_a_submission_that_cannot_be_looked_up_is_reported_until_it_is_forgotten(provider, batched):
    provider.faults, provider.get_status = ["dropped"], 404
    for _ in range(2):
        message = str((await gx.generate(batched(), "a")).error)
        assert ("never confirmed" in message, provider.batches) == (True, [])
    batched().forget(message.partition("forget('")[2].partition("'")[0])
    provider.get_status = 200
    assert outcomes(await ask(batched(), "a")) == ["A"]


async def test_an_outage_while_polling_loses_nothing(provider, batched):
    provider.get_status = 503
    assert outcomes(await ask(batched(poll=0.001), "a")) == [gx.ServerError]
    calls, asking = len(provider.calls), asyncio.create_task(ask(batched(), "a"))
    await eventually(lambda: len(provider.calls) > calls + 1)
    provider.get_status = 200
    assert (outcomes(await asking), provider.submitted) == (["A"], [["a"]])


@pytest.mark.parametrize("moment", ["stalled", "polling"])
async def test_a_kill_and_a_rerun_submit_nothing_twice(provider, batched, tmp_path, moment):
    provider.is_held, provider.faults = True, ["stalled"] if moment == "stalled" else []
    script = f"""import golato_rx as gx
model = gx.model({provider.name!r}, base_url={provider.url!r}, api_key={KEY!r})
model = gx.batched(model, {str(tmp_path / "batches.db")!r}, size=2, poll=0.01)
list(gx.extract(model, gx.Instruct("{{{{text}}}}"), [{{"text": "a"}}, {{"text": "b"}}]))"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        try:
            eventually_sync(lambda: provider.batches and (moment == "stalled" or provider.batches[0].polls))
        finally:
            process.kill()
    provider.is_held = False
    assert outcomes(await ask(batched(), "b", "a", "c")) == [*"BAC"]
    assert provider.submitted == [["a", "b"], ["c"]]


def test_threads_and_copies_share_one_file(provider, batched):
    model = batched()
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda each: asyncio.run(ask(each, "a")), [model, model, pickle.loads(pickle.dumps(model))])
        assert [*map(outcomes, runs)] == [["A"]] * 3
    assert provider.submitted == [["a"]]


@only(Anthropic)
async def test_a_failure_that_another_copy_collected_first_is_not_sent_again(provider, batched):
    provider.is_held = True
    slow = asyncio.create_task(ask(batched(poll=0.5), "late"))
    await eventually(lambda: provider.batches and provider.batches[0].polls)
    provider.is_held = False
    assert outcomes([*await ask(batched(), "late"), *await slow]) == [gx.TimedOut] * 2
    assert provider.submitted == [["late"]]


@only(OpenAi)
async def test_a_submission_outlasts_as_long_an_outage_as_a_check_does(provider, batched):
    provider.faults = [429] * 19
    assert (outcomes(await ask(batched(), "a")), provider.submitted) == (["A"], [["a"]])


def test_a_job_fills_its_batch_through_any_flow_and_outlasts_scattered_failures(provider, batched):
    rows = [{"text": f"row {n}" if n % 5 else f"bad {n}"} for n in range(200)]
    model = gx.retry(gx.timeout(batched(size=200, wait=3600), total=60))
    job = gx.extract(model, ASK, rows)
    assert sum(each.result.ok for each in job) == 160
    assert ([*map(len, provider.submitted)], job.usage.input_tokens) == ([200], 160_000)


def test_a_table_goes_in_one_batch(provider, batched, tmp_path):
    (tmp_path / "in.csv").write_text("text\n" + "".join(f"row {n % 40}\n" for n in range(50)))
    done = gx.enrich_file(batched(size=40, wait=3600), ASK, tmp_path / "in.csv", tmp_path / "out.csv")
    assert (done.failed, done.usage.input_tokens, [*map(len, provider.submitted)]) == (0, 40_000, [40])
    assert (tmp_path / "out.csv").read_text().splitlines()[-1] == "row 9,ROW 9,"


def test_to_a_checkpoint_it_is_the_same_model(provider, batched, tmp_path):
    rows, path = [{"text": "a"}], tmp_path / "rows.db"
    assert [
        each.replayed
        for model in (batched(), provider.model())
        for each in gx.extract(model, ASK, rows, key="text", checkpoint=path)
    ] == [False, True]


@only(Anthropic)
async def test_the_key_never_follows_a_results_url(provider, batched):
    with Anthropic() as elsewhere:
        provider.results_host = elsewhere.url
        assert (outcomes(await ask(batched(), "a")), elsewhere.calls) == (["A"], [])


@pytest.mark.parametrize(
    "model",
    [
        gx.model("groq:m", api_key=KEY),
        gx.model("ollama:m"),
        gx.testing.scripted(),
        gx.retry(gx.model("openai:m", api_key=KEY)),
    ],
)
def test_any_other_model_is_refused(model, tmp_path):
    with pytest.raises(gx.OptionsError, match="openai, anthropic or google"):
        gx.batched(model, tmp_path / "b.db")
    assert list(tmp_path.iterdir()) == []


@only(OpenAi)
@pytest.mark.parametrize("keyword", [{"size": 0}, {"size": 1.5}, {"wait": -1}, {"poll": 0}])
def test_a_bad_number_is_refused(batched, keyword):
    with pytest.raises(gx.OptionsError, match=next(iter(keyword))):
        batched(**keyword)


@only(OpenAi)
@pytest.mark.parametrize("kind", ["text", "checkpoint", "newer"])
def test_another_kind_of_file_is_refused_and_untouched(batched, tmp_path, kind):
    path, samples = tmp_path / "batches.db", Path(__file__).parents[2] / "samples"
    if kind == "text":
        path.write_text("x")
    else:
        shutil.copy(samples / ("checkpoint-v1.sqlite" if kind == "checkpoint" else "batches-v1.sqlite"), path)
    if kind == "newer":
        sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    with pytest.raises(gx.OptionsError, match="cannot be used to remember batches"):
        batched()
    assert path.read_bytes() == before


async def test_a_file_of_version_1_still_has_its_answer_and_its_running_batch(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "samples" / "batches-v1.sqlite", tmp_path / "b.db")
    calls = []
    transport = httpx.MockTransport(lambda call: calls.append((call.method, call.url.path)) or httpx.Response(400))
    model = gx.model(Gemini.name, api_key=KEY, client=httpx.AsyncClient(transport=transport))
    assert outcomes(await ask(gx.batched(model, tmp_path / "b.db"), "answered", "waiting")) == [
        "ANSWERED",
        gx.BadRequest,
    ]
    assert calls == [("GET", "/v1beta/batches/waiting")]


async def test_a_rerun_submits_again_only_what_did_not_parse_or_was_refused(provider, batched):
    for _ in range(2):
        parsed = await ask(batched(), gx.Instruct("1", int), gx.Instruct("one", int))
        checked = await ask(gx.validate(batched(), lambda message: message.text == "A"), "a", "b")
        assert [each.ok for each in parsed + checked] == [True, False, True, False]
    assert provider.submitted == [["1", "one"], ["a", "b"], ["one"], ["b"]]


async def test_an_answer_that_was_re_asked_is_kept_to_lead_to_the_re_ask(provider, batched):
    for _ in range(2):
        await ask(batched(), gx.Instruct("one", int), reasks=1)
    assert [each == ["one"] for each in provider.submitted] == [True, False, False]


async def test_a_stored_answer_is_free_and_says_what_it_used_at_first(batched):
    [paid], [again] = await ask(batched(), "a"), await ask(batched(), "a")
    assert (paid.final.first_usage, again.cost, again.final.first_usage) == (None, 0, paid.usage)
    assert paid.usage.total_tokens > 0


@only(Anthropic)
def test_a_trial_of_stored_answers_projects_the_cost_that_it_did_at_first(batched, tmp_path):
    (source := tmp_path / "in.csv").write_text("text\na\nb\nc\nd\n")
    paid, again = (gx.enrich_file(batched(), ASK, source, tmp_path / name, sample=2) for name in ("a.csv", "b.csv"))
    assert again.cost == 0 and again.projected_cost == paid.projected_cost > 0
