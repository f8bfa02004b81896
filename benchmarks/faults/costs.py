"""Over stored responses: `result.cost` against genai-prices' own reading, and a cache hit against its miss.

Usage: python -m benchmarks.faults.costs FOLDER...
"""

import asyncio
import contextlib
import json
import sys
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import genai_prices
import httpx

import golato_rx as gx
from benchmarks.faults.cases import Case, cases_in
from tests.wires import converse

# The model that each wire's responses are played to, and genai-prices' names for its provider and its API.
MODELS = {
    "chat": ("openai", "gpt-5.2", "openai", "chat"),
    "responses": ("openai", "gpt-5.2", "openai", "responses"),
    "anthropic": ("anthropic", "claude-sonnet-4-5", "anthropic", "default"),
    "gemini": ("google", "gemini-2.5-pro", "google", "default"),
    "bedrock": ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws", "default"),
    "vertex": ("vertex", "gemini-2.5-pro", "google", "default"),
}
UNLISTED = (b'"code_interpreter_call"', b'"image_generation_call"', b"nova_grounding", b"PROVISIONED_THROUGHPUT")
PLACES: dict[str, Any] = {"bedrock": {"region": "us-east-1"}, "vertex": {"project": "p", "location": "global"}}


def raw_usage(case: Case) -> dict[str, Any]:
    """The provider's own usage object. Anthropic sends it in pieces."""
    if case.wire == "bedrock":
        payloads = [converse.parts_of(frame)[1] for frame in converse.frames_in(case.body)]
    else:
        payloads = [line.removeprefix(b"data:") for line in case.body.splitlines()]
    usage: dict[str, Any] = {}
    for payload in payloads:
        with contextlib.suppress(ValueError, AttributeError):
            event = json.loads(payload)
            event = event.get("response") or event.get("message") or event
            usage |= event.get("usage") or event.get("usageMetadata") or {}
    return usage


def their_cost(case: Case, result: gx.Ok[gx.AssistantMessage]) -> Decimal | None:
    """The list's price for the provider's own counts, or `None` where the response shows a rate that it lacks."""
    if any(mark in case.body for mark in UNLISTED):
        return None
    _, name, provider, api = MODELS[case.wire]
    usage = raw_usage(case)
    response = {"usage": usage, "usageMetadata": usage, "model": name, "modelVersion": name}
    tokens = genai_prices.extract_usage(response, provider_id=provider, api_flavor=api).usage
    if case.wire == "responses":  # Its usage does not count the searches, which are items of the output.
        ends = [line for line in case.body.splitlines() if b'"response.output_item.done"' in line]
        items = [json.loads(line.removeprefix(b"data:"))["item"]["type"] for line in ends]
        tokens.web_searches, tokens.storage_searches = items.count("web_search_call"), items.count("file_search_call")
    with contextlib.suppress(LookupError):
        return genai_prices.calc_price(tokens, result.final.response_model or name, provider_id=provider).total_price
    return genai_prices.calc_price(tokens, name, provider_id=provider).total_price


def without_ids(message: gx.AssistantMessage) -> gx.AssistantMessage:
    parts = [replace(each, id="") if isinstance(each, gx.ToolCall) else each for each in message.parts]
    return replace(message, parts=tuple(parts), id="", usage=None)


async def check(case: Case) -> list[str]:
    sent = []
    transport = httpx.MockTransport(lambda request: sent.append(request) or httpx.Response(200, content=case.body))
    async with httpx.AsyncClient(transport=transport) as client:
        preset, name, *_ = MODELS[case.wire]
        connection = {"api_key": "unused", "client": client} | PLACES.get(preset, {})
        model = gx.cache(
            gx.chat(name, **connection) if case.wire == "chat" else gx.model(f"{preset}:{name}", **connection)
        )
        miss, hit = [await gx.start(model(gx.Request([gx.user("Hi")]))).result() for _ in range(2)]
    if not miss.ok:
        return ["failed response"]
    verdicts = []
    if miss.final.is_whole and (miss.final.text.strip() or miss.final.tool_calls):  # A cache keeps nothing blank.
        is_same = len(sent) == 1 and hit.ok and without_ids(hit.final) == without_ids(miss.final) and hit.cost == 0
        verdicts.append("equal replay" if is_same else "WRONG replay")
    if miss.usage is None or miss.spent[0].cost is not None:
        return [*verdicts, "no usage" if miss.usage is None else "cost stated by the provider"]
    if any(each["type"] == "compaction" for each in raw_usage(case).get("iterations") or ()):
        return [*verdicts, "with a compaction, whose tokens genai-prices leaves out"]
    theirs = their_cost(case, miss)
    agreement = "a rate that the list lacks" if theirs is None else "equal cost"
    return [*verdicts, agreement if miss.cost == theirs else f"WRONG cost {miss.cost}, not {theirs}"]


async def main() -> int:
    counts: Counter[str] = Counter()
    for case in cases_in(*map(Path, sys.argv[1:])):
        for verdict in await check(case):
            counts[verdict] += 1
            if verdict.startswith("WRONG"):
                print(f"{case.wire}/{case.name}: {verdict}")
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return any(verdict.startswith("WRONG") for verdict in counts)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
