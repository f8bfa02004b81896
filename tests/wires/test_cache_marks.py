"""Where each wire gets marks for the provider's prompt cache. Every body is checked against its vendor's SDK."""

import json
import time
from dataclasses import replace

import pytest

import golato_rx as gx
from golato_rx.integrations.ai_sdk import from_ui
from tests.wires.wires import CLAUDE_ON_BEDROCK, NOVA, PNG, Provider, conversation, exchange, weather

CLAUDES = ["anthropic", CLAUDE_ON_BEDROCK, "vertex:claude-haiku-4-5", "openrouter:anthropic/claude-sonnet-5.5"]
GPTS = ["responses", "chat/gpt-5.6"]
EXPLICIT = {"mode": "explicit"}


def marked(body):
    """What comes directly before each mark."""
    found, system = [], body.get("system")
    for blocks in [body.get("tools"), system, *[each.get("content") for each in conversation(body)]]:
        for at, block in enumerate(blocks if isinstance(blocks, list) else ()):
            if block.keys() & {"cache_control", "prompt_cache_breakpoint", "cachePoint"}:
                block = blocks[at - 1] if "cachePoint" in block else block
                found.append(block.get("text") or block.get("name") or json.dumps(block))
    return found


async def sent_by_run(name, *prompt, options=None, **params):
    provider = Provider(name, options=gx.Options(thinking="off") if name.startswith("chat/") else None)
    (await gx.generate(provider.model, *prompt, system="Rules", options=options, **params)).unwrap()
    return provider.sent[-1].body


async def sent_with_hint(name, hint, *messages, system="Rules", tools=(), **options):
    provider = Provider(name)
    request = gx.Request(messages, system, tools, options=gx.Options(**options), hint=hint)
    (await gx.start(provider.model(request)).result()).unwrap()
    return provider.sent[-1].body


@pytest.mark.parametrize("name", [*CLAUDES, NOVA])
async def test_a_run_with_tools_and_a_conversation_are_marked_and_a_lone_request_is_not(name):
    assert marked(await sent_by_run(name, "Hi", tools=[weather])) == ["Rules", "Hi"]
    assert marked(await sent_by_run(name, "Hi", is_conversation=True)) == ["Rules", "Hi"]
    assert marked(await sent_by_run(name, "Hi")) == []
    assert marked(await sent_by_run(name, "Hi", options=gx.Options(cache=True))) == ["Rules", "Hi"]
    assert marked(await sent_by_run(name, "Hi", tools=[weather], options=gx.Options(cache=False))) == []


@pytest.mark.parametrize("name", GPTS)
async def test_openai_marks_the_end_itself_unless_it_is_told_not_to(name):
    body = await sent_by_run(name, "Hi", tools=[weather])
    assert (marked(body), body.get("prompt_cache_options")) == (["Rules"], None)
    for params in ({}, {"tools": [weather], "options": gx.Options(cache=False)}):
        body = await sent_by_run(name, "Hi", **params)
        assert (marked(body), body["prompt_cache_options"]) == ([], EXPLICIT)
    by_hand = [gx.user("Hi"), gx.AssistantMessage([gx.Text("Hello")])]
    assert "prompt_cache_options" not in await sent_by_run(name, "More", messages=by_hand)
    with_example = gx.Instruct("Greet {{who}}").with_examples([({"who": "Bo"}, "Hi, Bo")]).fill(who="Al")
    assert (await sent_by_run(name, with_example))["prompt_cache_options"] == EXPLICIT


@pytest.mark.parametrize(
    "name",
    [
        *["gemini", "responses/gpt-5.5", "anthropic/deepseek-flash", "groq:openai/gpt-oss-120b"],
        *["openrouter:openai/gpt-5.6", "bedrock:anthropic.claude-3-haiku-20240307-v1:0", "bedrock:meta.llama3-70b"],
    ],
)
async def test_other_models_get_no_mark(name):
    assert "cache" not in json.dumps(await sent_by_run(name, "Hi", tools=[weather]))


@pytest.mark.parametrize("name", CLAUDES)
async def test_claudes_mark_follows_a_result(name):
    system, last = marked(await sent_by_run(name, messages=exchange("Sleet"), tools=[weather]))
    assert system == "Rules" and "Sleet" in last


async def test_nova_gets_no_mark_beside_tools_or_after_a_picture():
    history = [gx.user("Look", PNG), *exchange("Sleet")[1:], gx.user("And now?")]
    assert marked(await sent_by_run(NOVA, messages=history, tools=[weather])) == ["Rules", "Look"]


@pytest.mark.parametrize("name", CLAUDES)
async def test_after_many_calls_the_last_requests_mark_is_repeated(name):
    calls = [gx.ToolCall(f"c{number}", "weather", {}) for number in range(12)]
    results = [gx.ToolResult(each.id, "weather", "Sleet") for each in calls]
    history = [gx.user("Hi"), gx.AssistantMessage(calls), gx.ToolMessage(results)]
    found = marked(await sent_by_run(name, messages=history, tools=[weather]))
    assert (found[:2], len(found)) == (["Rules", "Hi"], 3)


async def test_the_users_own_mark_stands_alone():
    own = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    for cache in (None, True):
        body = await sent_by_run("anthropic", "Hi", tools=[weather], options=gx.Options(extra_body=own, cache=cache))
        assert (marked(body), body["cache_control"]) == ([], own["cache_control"])


@pytest.mark.parametrize(
    ("name", "pauses", "is_marked"),
    [
        ("anthropic", [400], True),
        ("anthropic", [400, 400], False),
        ("anthropic", [400, 400, 400], False),
        ("anthropic", [400, 400, 60], True),
        ("anthropic", [400, 60, 400], True),
        ("responses", [400, 400], True),
        ("responses", [2_000, 2_000], False),
    ],
)
async def test_a_conversation_is_not_marked_after_two_long_pauses(name, pauses, is_marked):
    history, now = [], time.time()
    for at in range(len(pauses)):
        asked, (prompt, calling, results) = now - sum(pauses[at:]), exchange("Sleet")
        history += [prompt, replace(calling, time=asked), results, gx.AssistantMessage([gx.Text("So")], time=asked)]
    body = await sent_with_hint(name, "conversation", *history, gx.user("More"))
    assert (bool(marked(body)), "prompt_cache_options" in body) == (is_marked, name == "responses" and not is_marked)
    prompt, calling, results = exchange("Snow")
    later_step = [*history, prompt, replace(calling, time=now), results]
    assert marked(await sent_with_hint(name, "conversation", *later_step))


@pytest.mark.parametrize("name", [*CLAUDES, NOVA, *GPTS])
async def test_a_job_is_marked_only_where_its_shared_start_ends(name):
    row, hint = gx.user('Judge "é": row one', PNG), gx.JobHint(0, 'Judge "é": ', True)
    for cache in (None, True):
        body = await sent_with_hint(name, hint, row, cache=cache)
        assert marked(body) == [hint.text]
        assert conversation(body)[-1]["content"][-2]["text"] == "row one"
        assert body.get("prompt_cache_options") == (EXPLICIT if name in GPTS else None)
    assert marked(await sent_with_hint(name, replace(hint, is_repeated=False), row)) == []
    assert marked(await sent_with_hint(name, replace(hint, is_repeated=False), row, cache=True)) == [hint.text]
    for text in ("", "Edited by a stage"):
        assert marked(await sent_with_hint(name, replace(hint, text=text), row)) == ["Rules"]
    assert marked(await sent_with_hint(name, hint, gx.user(hint.text + " "))) == ["Rules"]

    examples = gx.user("Example"), gx.AssistantMessage([gx.Text("Answer")])
    body = await sent_with_hint(name, gx.JobHint(2, "", True), *examples, row)
    assert marked(body) == ["Example" if name in GPTS else "Answer"]


async def test_a_job_that_shares_only_its_tools_marks_those():
    body = await sent_with_hint("anthropic", gx.JobHint(0, "", True), gx.user("Row"), system=None, tools=[weather])
    assert marked(body) == ["weather"]


async def test_a_request_that_a_stage_builds_anew_is_still_marked():
    anew = gx.prepare(lambda step: gx.Request(step.request.messages, "Other rules", step.request.tools))
    assert marked(await sent_by_run("anthropic", "Hi", tools=[weather], stages=[anew])) == ["Other rules", "Hi"]


@pytest.mark.parametrize("name", CLAUDES)
async def test_a_chat_that_the_caller_keeps_is_marked_unasked(name):
    posted = [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]
    assert marked(await sent_by_run(name, **from_ui(posted))) == ["Rules", "Hi"]
    stored = gx.dump_messages((await gx.generate(Provider(name).model, "Hi")).history)
    assert marked(await sent_by_run(name, "More", messages=gx.load_messages(stored))) == ["Rules", "More"]
    assert marked(await sent_by_run(name, "More", messages=gx.load_messages(stored), is_conversation=False)) == []
    by_hand = [gx.user("Hi"), gx.AssistantMessage([gx.Text("Hello")])]
    assert marked(await sent_by_run(name, "More", messages=by_hand)) == []


async def test_a_judges_question_about_a_chat_is_not_marked():
    judge, chat = Provider("anthropic"), gx.testing.scripted("Hello", "Yes")

    async def check(request):
        return (await gx.delegate(judge.model, "Is that polite?", messages=request.messages, name="judge")).ok

    history = (await gx.generate(chat, "Hi")).history
    assert (await gx.generate(gx.guardrail(chat, check), "More", messages=history)).ok
    assert marked(judge.sent[-1].body) == []


@pytest.mark.parametrize("start", ["Never repeat 4111. Judge the review that follows here: ", "Hide 4111. Review: "])
async def test_a_job_whose_start_a_stage_edits_is_marked_where_the_edited_start_ends(start):
    def redact(step):
        return replace(step.request, messages=[gx.user(step.request.messages[0].text.replace("4111", "[card]"))])

    provider = Provider("anthropic")
    rows = [{"text": "I paid with 4111"}, {"text": "Late"}]
    job = gx.extract(provider.model, gx.Instruct(start + "{{text}}"), rows, stages=[gx.prepare(redact)])
    assert [each.result.ok async for each in job] == [True, True]
    assert [marked(each.body) for each in provider.sent] == [[start.replace("4111", "[card]")]] * 2
