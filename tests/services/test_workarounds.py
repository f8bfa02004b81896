"""A request that a provider takes only in another form is sent in that form."""

import httpx
import pytest
from pydantic import BaseModel

import golato_rx as gx
from tests.wires import converse
from tests.wires.wires import CLAUDE_ON_BEDROCK, Provider, exchange, message_item, responses_stream, weather

PROFILE = "bedrock:arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"


class City(BaseModel):
    name: str


def refusal(message, code=None, status=400):
    return httpx.Response(status, json={"message": message, "code": code})


@pytest.mark.parametrize(
    ("name", "limit", "streams"),
    [
        ("together:Qwen/Qwen3.8-Max", None, True),
        ("together:Qwen/Qwen3-32B", None, False),
        ("fireworks:m", 4_097, True),
        ("fireworks:m", 4_096, False),
    ],
)
async def test_a_model_that_is_known_to_need_a_stream_gets_one(name, limit, streams):
    assert (await Provider(name).body(stream=False, max_output_tokens=limit))["stream"] is streams


@pytest.mark.parametrize(
    "words",
    [
        ("No.", "streaming_required"),
        ("This model only support stream mode, please enable the stream parameter to access the model.",),
        ("Requests with max_tokens > 4096 must have stream=true",),
    ],
)
async def test_a_demand_for_a_stream_is_met_and_remembered(words):
    provider = Provider("chat/m", refusal(*words))
    assert [(await provider.ask(stream=False)).ok for _ in range(2)] == [True, True]
    assert [each.body["stream"] for each in provider.sent] == [False, True, True]


async def test_a_refusal_stands_if_no_other_form_can_be_sent():
    provider = Provider("chat/m", refusal("No.", "streaming_required"))
    assert (type((await provider.ask()).error), len(provider.sent)) == (gx.BadRequest, 1)


async def test_tools_go_unstreamed_to_the_models_on_bedrock_that_need_that():
    known = Provider("bedrock:mistral.mistral-large-2407-v1:0")
    unknown = Provider(PROFILE, refusal("This model doesn't support tool use in streaming mode."))
    for provider in (known, unknown):
        await provider.body(tools=[weather])
        await provider.body(*exchange("Rain"))
        await provider.body()
        assert [each.url.path.endswith("-stream") for each in provider.sent[-3:]] == [False, False, True]


async def test_a_schema_that_bedrock_refuses_goes_in_the_prompt():
    provider = Provider(CLAUDE_ON_BEDROCK, refusal("output_config.format: Extra inputs are not permitted"))
    for each in (provider, Provider("bedrock:global.anthropic.claude-opus-5-5")):
        body = await each.body(output=City)
        assert "outputConfig" not in body and "JSON Schema" in body["system"][0]["text"]
    assert "outputConfig" in provider.sent[0].body


@pytest.mark.parametrize(
    ("name", "refused"),
    [
        ("responses", refusal("Unknown parameter: 'prompt_cache_breakpoint'.")),
        (CLAUDE_ON_BEDROCK, refusal("Your request did not allow prompt caching.", status=403)),
    ],
)
async def test_marks_that_nobody_asked_for_never_fail_a_request(name, refused):
    provider = Provider(name, refused)
    (await gx.generate(provider.model, "Hi", system="Rules", tools=[weather])).unwrap()
    assert ["cache" in each.text for each in provider.sent] == [True, False]


async def test_only_another_accounts_reasoning_is_left_out():
    def thinks(seal):
        return responses_stream({"type": "reasoning", "id": seal, "encrypted_content": seal}, message_item("So"))

    history = (await gx.generate(Provider("responses", thinks("theirs")).model, "Hi")).history
    provider = Provider("responses", refusal("No.", "invalid_encrypted_content"), thinks("ours"))
    for prompt in ("More", "And more"):
        history = (await gx.generate(provider.model, prompt, messages=history)).history
    seals = [[item["id"] for item in each.body["input"] if "encrypted_content" in item] for each in provider.sent]
    assert seals == [["theirs"], [], ["ours"]]


async def test_a_job_on_bedrock_reserves_little_and_asks_again_for_an_answer_that_was_cut():
    cut = converse.stream("Half of", stop="max_tokens")
    provider = Provider(CLAUDE_ON_BEDROCK, converse.stream("Short"), cut, converse.stream("All of it"))
    job = gx.extract(gx.cache(provider.model), gx.Instruct("{{n}}"), [{"n": 1}, {"n": 2}], concurrency=1)
    assert [each.result.unwrap() async for each in job] == ["Short", "All of it"]
    assert [each.body["inferenceConfig"]["maxTokens"] for each in provider.sent] == [4_096, 4_096, 64_000]
    assert job.usage.output_tokens == 6


@pytest.mark.parametrize(("options", "limit"), [({"thinking": "medium"}, 14_096), ({"max_output_tokens": 9}, 9)])
async def test_a_job_on_bedrock_keeps_its_thinking_budget_and_its_own_limit(options, limit):
    provider = Provider(CLAUDE_ON_BEDROCK, options=gx.Options(**options))
    assert [each.result.ok async for each in gx.extract(provider.model, gx.Instruct("{{n}}"), [{"n": 1}])] == [True]
    [sent] = provider.sent
    assert sent.body["inferenceConfig"]["maxTokens"] == limit
    assert ("10000" in sent.text) == ("thinking" in options)
