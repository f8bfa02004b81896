"""Counts and costs that providers report in ways of their own."""

from decimal import Decimal

import pytest

import golato_rx as gx
from tests.loopback import delta, sse
from tests.wires.wires import Provider, gemini_stream


async def test_mistrals_older_name_for_cached_tokens():
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "num_cached_tokens": 4}
    result = await Provider("mistral:m", sse(delta(content="So", finish="stop") | {"usage": usage})).ask()
    assert result.final.usage == gx.Usage(9, 1, 4)


async def test_anthropics_compaction_is_counted():
    answer = {"input_tokens": 6, "output_tokens": 2}
    compaction = {"type": "compaction", "input_tokens": 600, "output_tokens": 50, "cache_read_input_tokens": 7}
    usage = answer | {"iterations": [compaction, answer | {"type": "message"}]}
    response = sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage})
    assert (await Provider("anthropic", response).ask()).final.usage == gx.Usage(613, 52, 7)


ENDINGS = {
    "chat": lambda usage: delta(content="So", finish="stop") | {"usage": usage},
    "responses": lambda usage: {"type": "response.completed", "response": {"usage": usage}},
    "anthropic": lambda usage: {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
}


@pytest.mark.parametrize("wire", ENDINGS)
@pytest.mark.parametrize(
    ("stated", "dollars"),
    [
        ({"cost": 0.00012, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.00012}}, "0.00012"),
        ({"cost": 0}, "0"),
        ({"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}, "0.021"),
        ({"cost": 0.001, "is_byok": True}, None),
        ({"cost_in_usd_ticks": 1_497_500}, "0.00014975"),
        ({"cost": {"request_cost": 0.006, "total_cost": 0.01}}, "0.01"),
        *(({"cost": odd}, None) for odd in (None, True, -1, "free", [], {})),
    ],
)
async def test_the_cost_that_a_provider_reports(wire, stated, dollars):
    usage = {"prompt_tokens": 9, "input_tokens": 9, **stated}
    result = await gx.generate(Provider(wire, sse(ENDINGS[wire](usage))).model, "Hi")
    assert [(each.usage.input_tokens, each.cost) for each in result.spent] == [(9, dollars and Decimal(dollars))]


@pytest.mark.parametrize(
    "ending", [[{"candidates": [{"finishReason": "STOP"}]}], [{"error": {"message": "No."}}], [{"candidates": 7}], []]
)
async def test_geminis_running_count_is_reported_seldom_and_ends_exact(ending):
    text = {"candidates": [{"content": {"parts": [{"text": "a"}]}}]}
    chunks = [text | {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": n}} for n in range(1, 1001)]
    run, events = gx.stream(Provider("gemini", sse(*chunks, *ending)).model, "Hi"), []
    run.on(events.append)
    result = await run.result()
    counts = [each.usage.output_tokens for each in events if isinstance(each, gx.UsageReported)]
    assert (counts[0], counts[-1], len(counts) < 100, result.usage) == (1, 1000, True, gx.Usage(9, 1000))


@pytest.mark.parametrize("usage", [7, "many", [1]])
async def test_malformed_counts_are_the_providers_fault_and_keep_the_text(usage):
    result = await Provider("gemini", gemini_stream("So", usage=usage)).ask()
    assert isinstance(result.error, gx.InvalidStreamEvent)
    assert result.final.text == "So"
