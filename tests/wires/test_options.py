from typing import Literal

import pytest

import golato_rx as gx
from tests.wires.test_tool_schemas import schema_sent
from tests.wires.wires import PDF, PNG, WIRES, Provider, conversation, exchange, weather

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
SEARCH, CODE = gx.ProviderTool("web_search"), gx.ProviderTool("code_execution")
TOOLS = {"tools": [weather]}


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("chat", {"model", "stream", "stream_options", "messages"}),
        ("responses", {"model", "stream", "store", "input"}),
        ("anthropic", {"model", "stream", "max_tokens", "messages"}),
        ("gemini", {"contents"}),
    ],
)
async def test_nothing_unset_is_sent(wire, fields):
    body = await Provider(f"{wire}/any").body()
    assert body.keys() == fields
    assert body.get("store", False) is False


@pytest.mark.parametrize(
    ("name", "given", "wanted"),
    [
        ("chat/any", {"temperature": 0, "top_p": 0}, {"temperature": 0, "top_p": 0}),
        ("chat", {"max_output_tokens": 9, "stop": "X"}, {"max_completion_tokens": 9, "stop": ["X"]}),
        ("chat", {"thinking": "off", "temperature": 0.5}, {"temperature": 0.5}),
        ("chat", {**TOOLS, "parallel_tool_calls": False}, {"parallel_tool_calls": False}),
        ("chat/gpt-5.6", {**TOOLS, "thinking": "off"}, {"reasoning_effort": "none"}),
        ("chat/gpt-5-search-api", {"provider_tools": [SEARCH]}, {"web_search_options": {}}),
        ("responses/any", {"temperature": 0, "max_output_tokens": 99}, {"temperature": 0, "max_output_tokens": 99}),
        ("responses", {**TOOLS, "parallel_tool_calls": False}, {"parallel_tool_calls": False}),
        ("responses", {"thinking": "low"}, {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("responses", {"cache": True}, {"include": ["reasoning.encrypted_content"]}),
        ("anthropic", {"max_output_tokens": 9, "stop": ["X"]}, {"max_tokens": 9, "stop_sequences": ["X"]}),
        (
            "anthropic",
            {"cache": True, "system": "Hm"},
            {"system": [{"type": "text", "text": "Hm", "cache_control": {"type": "ephemeral"}}]},
        ),
        ("anthropic", {"cache": False, "system": " "}, {"cache_control": None, "system": None}),
        ("anthropic", {"thinking": "low"}, {"thinking": {"type": "adaptive", "display": "summarized"}}),
        ("anthropic/claude-opus-4-6", {"temperature": 0}, {"temperature": 0}),
        (
            "anthropic/claude-haiku-4-5",
            {"thinking": "high", "max_output_tokens": 1_500},
            {"thinking": {"type": "enabled", "budget_tokens": 1_024}, "max_tokens": 1_500},
        ),
        (
            "anthropic",
            {**TOOLS, "parallel_tool_calls": False},
            {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
        ),
        (
            "gemini",
            {"temperature": 0, "top_p": 0.5, "max_output_tokens": 9, "stop": "X"},
            {"generationConfig": {"temperature": 0, "topP": 0.5, "maxOutputTokens": 9, "stopSequences": ["X"]}},
        ),
        ("gemini", {"system": "Hm"}, {"systemInstruction": {"parts": [{"text": "Hm"}]}}),
        (
            "gemini",
            {**TOOLS, "provider_tools": [SEARCH], "tool_choice": "auto"},
            {"toolConfig": {"includeServerSideToolInvocations": True}},
        ),
        ("groq:qwen/qwen3-32b", {}, {"reasoning_format": "parsed", "reasoning_effort": None}),
        ("xai:grok-4.20-non-reasoning", {"stop": "X"}, {"stop": ["X"]}),
        ("chat/EleutherAI/gpt-j-6b", {"stop": "X", "temperature": 0}, {"stop": ["X"], "temperature": 0}),
        ("chat/openai/gpt-6.2-sol", {**TOOLS, "thinking": "off"}, {"reasoning_effort": "low"}),
        ("groq:m", {"max_output_tokens": 9}, {"max_tokens": 9, "max_completion_tokens": None}),
        ("mistral:m", {"max_output_tokens": 9}, {"max_tokens": 9, "stream_options": None}),
        (
            "deepseek:deepseek-flash",
            {**TOOLS, "thinking": "off", "tool_choice": "required"},
            {"tool_choice": "required"},
        ),
        ("deepseek:deepseek-chat", {**TOOLS, "tool_choice": "required"}, {"tool_choice": "required"}),
        ("openrouter:m", {"provider_tools": [SEARCH]}, {"tools": [{"type": "openrouter:web_search"}]}),
    ],
)
async def test_options_reach_the_body(name, given, wanted):
    body = await Provider(name).body(**given)
    assert {field: body.get(field) for field in wanted} == wanted


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_the_system_prompt_leads(wire):
    assert conversation(await Provider(wire).body(system="Hm"))[0] == {"role": "system", "content": "Hm"}


@pytest.mark.parametrize(
    ("wire", "wanted"),
    [
        ("chat", ["auto", "none", "required", {"type": "function", "function": {"name": "weather"}}]),
        ("responses", ["auto", "none", "required", {"type": "function", "name": "weather"}]),
        ("anthropic", [{"type": "auto"}, {"type": "none"}, {"type": "any"}, {"type": "tool", "name": "weather"}]),
        (
            "gemini",
            [{"mode": "AUTO"}, {"mode": "NONE"}, {"mode": "ANY"}, {"mode": "ANY", "allowedFunctionNames": ["weather"]}],
        ),
    ],
)
async def test_tool_choice(wire, wanted):
    choices = ["auto", "none", "required", gx.Named("weather")]
    bodies = [await Provider(wire).body(**TOOLS, tool_choice=choice) for choice in choices]
    assert [body.get("tool_choice") or body["toolConfig"]["functionCallingConfig"] for body in bodies] == wanted


@pytest.mark.parametrize("wire", WIRES)
async def test_tool_options_without_tools_are_left_out(wire):
    assert await Provider(wire).body(tool_choice="none", parallel_tool_calls=False) == await Provider(wire).body()


@pytest.mark.parametrize("wire", WIRES)
async def test_tool_schemas(wire):
    assert (await schema_sent(wire, weather))["required"] == ["city"]
    for bare in ({}, {"type": "object"}):
        assert await schema_sent(wire, gx.ToolDefinition("ping", schema=bare)) == {"type": "object", "properties": {}}


@pytest.mark.parametrize("odd", [False, {"allOf": [{"type": "string"}]}, {"$ref": "#/properties"}])
async def test_a_tool_schema_that_gemini_cannot_be_fitted_to_goes_as_it_is(odd):
    schema = {"type": "object", "properties": {"x": odd}, "required": ["x", "undeclared"]}
    assert await schema_sent("gemini", gx.ToolDefinition("odd", schema=schema)) == schema


async def test_gemini_gets_tool_schemas_in_its_dialect():
    def pick(title: Literal["a"]) -> str:
        return title

    assert (await schema_sent("gemini", pick))["properties"] == {"title": {"type": "string", "enum": ["a"]}}


async def test_extra_body_is_merged_over_the_models_and_ours():
    defaults = gx.Options(temperature=1, top_p=1, extra_body={"generationConfig": {"seed": 1, "topK": 2}})
    body = await Provider("gemini", options=defaults).body(top_p=0, extra_body={"generationConfig": {"seed": 3}})
    assert body["generationConfig"] == {"temperature": 1, "topP": 0, "seed": 3, "topK": 2}


@pytest.mark.parametrize(
    ("given", "version"),
    [({}, "2026-10-21"), ({"top_p": 0.5}, "2023-06-01"), ({"extra_body": {"top_k": 5}}, "2023-06-01")],
)
async def test_sampling_needs_anthropics_older_version(given, version):
    provider = Provider("anthropic/claude-haiku-4-5")
    await provider.body(**given)
    assert provider.sent[0].headers["anthropic-version"] == version


async def test_openrouter_gets_cache_marks_on_the_system_prompt_and_the_last_message():
    body = await Provider("openrouter:m").body(gx.user("A"), gx.user("B"), system="S", cache=True)
    assert ["cache_control" in str(message) for message in body["messages"]] == [True, False, True]


def level_in(body):
    if config := body.get("generationConfig", {}).get("thinkingConfig"):
        return config.get("thinkingLevel", config.get("thinkingBudget"))
    thinking, reasoning = body.get("thinking", {}), body.get("reasoning", {})
    effort = body.get("reasoning_effort") or body.get("output_config", reasoning).get("effort")
    return effort or thinking.get("budget_tokens") or thinking.get("type") or reasoning.get("enabled", "-")


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ("responses/gpt-6.3-astra responses/gpt-6.1-sol responses/gpt-9", "low low low medium high xhigh max"),
        ("responses/gpt-6-luna responses/gpt-5.6-sol responses/gpt-6.1-terra", "none low low medium high xhigh max"),
        ("responses/gpt-5.5 responses/gpt-5.4-mini chat/gpt-6-sol", "none low low medium high xhigh xhigh"),
        ("responses/gpt-5-mini chat/gpt-5", "minimal minimal low medium high high high"),
        ("responses/o3 chat/o4-mini xai:grok-4.7", "low low low medium high high high"),
        ("chat/qwen responses/qwen chat/gpt-oss-20b ollama:mistral-small", "none minimal low medium high xhigh max"),
        ("anthropic/claude-haiku-4-5-20251001 anthropic/claude-opus-4.5", "- 1024 2048 10000 16384 32768 32768"),
        ("anthropic/claude-sonnet-4-6", "- low low medium high max max"),
        ("anthropic/claude-opus-4-8", "- low low medium high xhigh max"),
        (
            "anthropic/claude-opus-5 anthropic/claude-sonnet-5-20260630 anthropic/claude-haiku-5-5 anthropic/other",
            "disabled low low medium high xhigh max",
        ),
        ("anthropic/claude-sonnet-5-5", "between_tools low low medium high xhigh max"),
        (
            "anthropic/claude-sonnet-5-6 anthropic/claude-fable-5 anthropic/claude-x-9",
            "low low low medium high xhigh max",
        ),
        ("gemini/gemini-2.5-pro gemini/models/gemini-2.5-pro", "128 128 2048 8192 24576 24576 24576"),
        ("gemini/gemini-2.5-flash-lite", "0 512 2048 8192 24576 24576 24576"),
        ("gemini/gemini-3.5-flash-lite gemini/gemini-3-flash-preview", "MINIMAL MINIMAL LOW MEDIUM HIGH HIGH HIGH"),
        ("gemini/gemini-3.8-flash gemini/gemini-4-argon", "LOW LOW LOW MEDIUM HIGH HIGH HIGH"),
        ("gemini/gemini-4-neon gemini/gemini-9", "LOW LOW LOW MEDIUM HIGH XHIGH XHIGH"),
        ("gemini/gemini-helium", "0 MINIMAL LOW MEDIUM HIGH XHIGH XHIGH"),
        ("deepseek:deepseek-flash", "disabled low low high high max max"),
        ("mistral:mistral-small-latest", "none high high high high high high"),
        ("mistral:magistral-medium-latest", "none high high high high high high"),
        (
            "mistral:mistral-large-latest groq:openai/gpt-oss-20b cerebras:gpt-oss-120b",
            "low low low medium high high high",
        ),
        ("groq:qwen/qwen3-32b", "none default default default default default default"),
        ("xai:grok-4.3", "none low low medium high high high"),
        ("gemini/gemma-4-31b-it gemini/gemini-3.1-flash-image", "MINIMAL MINIMAL MINIMAL HIGH HIGH HIGH HIGH"),
        (
            "openrouter:anthropic/claude-sonnet-5 openrouter:qwen/qwen3 openrouter:google/gemma-4-31b-it",
            "False minimal low medium high xhigh max",
        ),
        (
            "openrouter:anthropic/claude-sonnet-5.5 openrouter:openai/gpt-oss-20b:free openrouter:z-ai/glm-5.3 "
            "openrouter:~anthropic/claude-opus-latest",
            "low low low medium high xhigh max",
        ),
        ("openrouter:openai/gpt-6.2-sol openrouter:anthropic/claude-opus-5.6", "low low low medium high xhigh max"),
    ],
)
async def test_thinking_levels(names, wanted):
    for name in names.split():
        found = [str(level_in(await Provider(name).body(thinking=level))) for level in LEVELS]
        assert found == wanted.split(), name


@pytest.mark.parametrize(
    ("wire", "plain", "spellings"),
    [
        ("anthropic", "claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0 claude-haiku-4-5@20251001"),
        (
            "anthropic",
            "claude-haiku-4-5",
            "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-haiku-4-5-v1:0",
        ),
        (
            "anthropic",
            "claude-sonnet-4-5",
            "anthropic/claude-sonnet-4.5 databricks-claude-sonnet-4-5 Claude-4.5-Sonnet",
        ),
        ("anthropic", "claude-opus-4-1", "anthropic.claude-opus-4-20250514-v1:0 claude-opus-4@20250514"),
        (
            "anthropic",
            "claude-opus-4-6",
            "us-gov.anthropic.claude-opus-4-6-v1 publishers/anthropic/models/claude-opus-4-6",
        ),
        ("responses", "gpt-5-mini", "openai/gpt-5-mini openai.gpt-5-mini ft:gpt-5-mini:shop::a1 azure/GPT-5-mini"),
        ("gemini", "gemini-2.5-pro", "google/gemini-2.5-pro publishers/google/models/gemini-2.5-pro"),
    ],
)
async def test_other_spellings_of_a_name_give_the_same_request(wire, plain, spellings):
    preset = {"responses": "openai", "gemini": "google"}.get(wire, wire)
    for level in ("off", "low", "max"):
        wanted = await Provider(f"{preset}:{plain}").body(thinking=level) | {"model": ""}
        for name in spellings.split():
            assert await Provider(f"{preset}:{name}").body(thinking=level) | {"model": ""} == wanted, name


async def test_mistrals_weights_get_no_user_turn_after_results_on_any_server():
    for history in ([*exchange("Rain"), gx.user("So?")], exchange((PNG,))):
        sent = conversation(await Provider("vllm:mistralai/Devstral-Small-2507").body(*history))
        assert [each["role"] for each in sent[2:]] == ["tool", "assistant", "user"]


def with_file(media_type):
    return {"messages": [gx.user(gx.File.from_bytes(b"\xff\xfe\xfd", media_type))]}


@pytest.mark.parametrize(
    ("names", "given", "cause"),
    [
        (" ".join(WIRES), {"tool_choice": "required"}, "has none"),
        (" ".join(WIRES), {**TOOLS, "tool_choice": gx.Named("other")}, "'other'"),
        (" ".join(WIRES), {"tools": [gx.ToolDefinition("a b")]}, "tool name"),
        (" ".join(WIRES), {"tools": [weather, gx.ToolDefinition("weather")]}, "same name"),
        (" ".join(WIRES), {"messages": [gx.user(gx.File.deferred("k", "image/png"))]}, "file_resolver"),
        (" ".join(WIRES), {"messages": [gx.user(gx.File.from_url("data:;base64,A", "image/png"))]}, "data URL"),
        (" ".join(WIRES), {"messages": [gx.AssistantMessage()]}, "nothing to send"),
        (" ".join(WIRES), with_file("text/plain"), "as text"),
        ("chat responses anthropic", with_file("audio/wav"), "audio/wav"),
        ("chat responses anthropic", with_file("image/tiff"), "image/tiff"),
        ("chat anthropic", {"messages": [gx.user(gx.File.from_url("https://example.com/a.txt"))]}, "a.txt"),
        ("chat", {"messages": [gx.user(gx.File.from_url("https://example.com/a.pdf"))]}, "a.pdf"),
        ("vllm:m groq:m", {"messages": [gx.user(PNG, PDF)]}, "paper.pdf"),
        (
            "responses chat/gpt-6-luna chat/gpt-6.3-astra xai:grok-4.7 xai:grok-4.3 xai:grok-4.20-reasoning",
            {"stop": "X"},
            "stop",
        ),
        ("chat", {"stop": list("abcde")}, "more than 4"),
        ("chat responses anthropic anthropic/claude-opus-4-7", {"temperature": 0}, "temperature"),
        ("anthropic/claude-opus-4-6", {"temperature": 1, "top_p": 1}, "both"),
        ("anthropic/claude-opus-4-6", {"temperature": 0, "thinking": "low"}, "while it thinks"),
        ("chat/gpt-4.1 responses/gpt-4o gemini/gemini-2.0-flash", {"thinking": "low"}, "does not reason"),
        ("chat/gpt-6.2-sol chat/gpt-5.6", TOOLS, "gx.responses"),
        ("chat/gpt-5.5", {**TOOLS, "thinking": "low"}, "gx.responses"),
        ("mistral:codestral-latest mistral:mistral-large-2411", {"thinking": "low"}, "does not reason"),
        ("gemini", with_file("application/zip"), "application/zip"),
        ("groq:m xai:m", with_file("image/heic"), "image/heic"),
        ("groq:openai/gpt-oss-20b mistral:codestral-latest", {"messages": [gx.user(PNG)]}, "image/png"),
        (
            " ".join(WIRES),
            {"tools": [gx.ToolDefinition("odd", schema={"type": "array"})]},
            "'odd' must describe an object",
        ),
        ("chat groq:m", {"provider_tools": [SEARCH]}, "web_search"),
        ("chat openrouter:m", {"provider_tools": [CODE]}, "code_execution"),
        ("openrouter:m gemini", {"provider_tools": [SEARCH], "tool_choice": gx.Named("web_search")}, "tool_choice"),
        ("chat/gpt-5-search-api gemini", {"provider_tools": [SEARCH], "tool_choice": "none"}, "tool_choice"),
        ("openrouter:m", {"session_id": "x" * 257}, "session_id"),
        ("anthropic/claude-sonnet-5-6 deepseek:deepseek-flash", {**TOOLS, "tool_choice": "required"}, "forced"),
        ("anthropic/claude-haiku-4-5", {**TOOLS, "tool_choice": "required", "thinking": "low"}, "forced"),
        ("anthropic/claude-haiku-4-5", {"thinking": "low", "max_output_tokens": 1_024}, "1024"),
        ("anthropic", {"max_output_tokens": 128_001}, "128000"),
        ("anthropic", {"provider_tools": [gx.ProviderTool("web_fetch")]}, "versioned type"),
        ("anthropic", {"tools": [gx.ToolDefinition("web_search")], "provider_tools": [SEARCH]}, "both named"),
        ("gemini", {**TOOLS, "parallel_tool_calls": False}, "parallel_tool_calls"),
        ("gemini/gemini-2.5-pro", {**TOOLS, "provider_tools": [SEARCH]}, "together"),
    ],
)
async def test_what_cannot_be_expressed_is_refused_before_sending(names, given, cause):
    fields = dict(given)
    messages = fields.pop("messages", ())
    for name in names.split():
        provider = Provider(name)
        error = (await provider.ask(*messages, **fields)).error
        assert (type(error), error.retryable, provider.sent) == (gx.UnsupportedRequest, False, []), name
        assert cause in str(error), name
