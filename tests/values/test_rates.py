"""A cost has every rate and fee that applied, or is unknown."""

import json
import sys
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest
import reactivex as rx

import golato_rx as gx
from golato_rx.testing import reply, scripted
from golato_rx.values import price
from tests.loopback import delta, sse
from tests.wires import converse
from tests.wires.wires import CLAUDE_ON_BEDROCK, Provider, gemini_stream, message_item

HAIKU, GPT, GEMINI = "anthropic:claude-haiku-4-5", "openai:gpt-5.4", "google:gemini-3.1-pro-preview"
SEARCH, CODE = {"type": "web_search_call", "id": "ws"}, {"type": "code_interpreter_call", "id": "ci"}
PROMPT = {"promptTokenCount": 1_000}


def claude(**usage):
    body = {"type": "message", "content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 1_000, **usage}}
    return httpx.Response(200, json=body)


def gpt(*items, **fields):
    body = {"object": "response", "status": "completed", "output": [*items, message_item("Hi")], **fields}
    return httpx.Response(200, json=body | {"usage": {"input_tokens": 1_000}})


FOR_AN_HOUR = claude(cache_creation_input_tokens=2_000, cache_creation={"ephemeral_1h_input_tokens": 1_000})
SEARCHED = claude(server_tool_use={"web_search_requests": 2})


@pytest.mark.parametrize(
    ("name", "response", "dollars"),
    [
        (HAIKU, claude(service_tier="standard", inference_geo="global"), "0.001"),
        (HAIKU, FOR_AN_HOUR, "0.00425"),
        (HAIKU, SEARCHED, "0.021"),
        (HAIKU, claude(service_tier="priority"), None),
        (HAIKU, claude(inference_geo="us"), None),
        (GPT, gpt(service_tier="priority"), "0.005"),
        (GPT, gpt(service_tier="scale"), None),
        (GPT, gpt(SEARCH, SEARCH), "0.0225"),
        (GPT, gpt(CODE), None),
        (
            "chat/gpt-5.4",
            sse(delta("Hi", "stop"), {"usage": {"prompt_tokens": 1_000}, "service_tier": "flex"}),
            "0.00125",
        ),
        (GEMINI, gemini_stream("Hi", usage=PROMPT, groundingMetadata={"webSearchQueries": ["a", "b"]}), "0.03"),
        ("vertex:gemini-3.1-pro-preview", gemini_stream("Hi", usage=PROMPT | {"trafficType": "ON_DEMAND"}), "0.002"),
        ("vertex:gemini-3.8-flash", gemini_stream("Hi", usage=PROMPT | {"trafficType": "ON_DEMAND_PRIORITY"}), None),
        (
            "google:gemini-3-flash-preview",
            gemini_stream("Hi", usage=PROMPT | {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 1_000}]}),
            "0.001",
        ),
        (
            CLAUDE_ON_BEDROCK,
            converse.stream(
                "Hi",
                inputTokens=0,
                outputTokens=0,
                cacheWriteInputTokens=1_000,
                cacheDetails=[{"ttl": "1h", "inputTokens": 1_000}],
            ),
            "0.0022",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_response_is_priced_at_the_rates_that_it_reports(name, response, dollars):
    provider = Provider(name, response)
    events = [each async for each in gx.iterate(gx.observe(provider.model, "Hi").pipe(gx.dump_events()))]
    loader = gx.EventLoader(())
    result = await gx.start(rx.from_iterable([loader.load(each) for each in json.loads(json.dumps(events))])).result()
    assert result.cost == (dollars and Decimal(dollars))


@pytest.mark.parametrize(
    ("own", "response", "dollars"),
    [
        (gx.Price(1, 5, cache_write=1.25), FOR_AN_HOUR, "0.00425"),
        (gx.Price(1, 5, search=10), SEARCHED, "0.021"),
        (gx.Price(1, 5), SEARCHED, None),
        (gx.Price(0, 0), SEARCHED, "0"),
    ],
)
async def test_your_own_price_is_never_too_low_either(own, response, dollars):
    assert (await Provider(HAIKU, response, price=own).ask()).cost == (dollars and Decimal(dollars))


def test_a_sum_of_several_tiers_has_no_price():
    flex = gx.Usage(1_000, extras=(("service_tier:flex", 1_000),))
    assert gx.Spent(GPT, flex + flex).dollars == Decimal("0.0025")
    assert gx.Spent(GPT, flex + gx.Usage(1_000)).dollars is None
    assert flex + gx.Usage(5) - flex == gx.Usage(5)


def test_a_batch_has_its_listed_rate_or_none():
    batch, usage = gx.ListPrice("google", batch=True), gx.Usage(1_000, 0, 1_000)
    assert gx.Spent("gemini-3.1-pro-preview", usage, price=batch).dollars == Decimal("0.0002")
    assert gx.Spent("deepseek-chat", usage, price=gx.ListPrice("deepseek", batch=True)).dollars is None


def test_a_price_list_that_is_too_old_leaves_the_cost_unknown(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "genai_prices", SimpleNamespace(Usage=lambda input_tokens, output_tokens: None))
    price._genai_prices.cache_clear()
    request.addfinalizer(price._genai_prices.cache_clear)
    model = scripted(reply("Hi", usage=gx.Usage(9, 1)))
    model.info = gx.ModelInfo("gpt-5.4", price=gx.ListPrice("openai"))
    job = gx.extract(model, gx.Instruct("{{n}}"), [{"n": 1}], progress=True)
    assert ([each.result.cost for each in job], job.cost) == ([None], None)
