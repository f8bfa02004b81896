"""Rules that one provider or one family of models has, which the wire keeps for the user."""

import pytest
from pydantic import BaseModel

import golato_rx as gx
from tests.loopback import sse
from tests.wires.wires import CLAUDE_ON_BEDROCK, NOVA, Provider, gemini_stream, message_item, responses_stream

ASIDE = message_item('[{"name": "draft"}]', phase="commentary")
FINAL = message_item('[{"name": "Oslo"}]', "msg_2", phase="final_answer")
OFFICE = "application/vnd.openxmlformats-officedocument"


class City(BaseModel):
    name: str


def streamed(*items):
    events = [
        event | {"output_index": at}
        for at, item in enumerate(items)
        for event in (
            {"type": "response.output_item.added", "item": item | {"content": []}},
            {"type": "response.output_text.delta", "delta": item["content"][0]["text"]},
            {"type": "response.output_item.done", "item": item},
        )
    ]
    return sse(*events) + responses_stream()


@pytest.mark.parametrize("prompt", ["Name one.", gx.Instruct("Name one.", list[City])], ids=["text", "typed"])
@pytest.mark.parametrize("response", [streamed(ASIDE, FINAL), responses_stream(ASIDE, FINAL)], ids=["deltas", "items"])
async def test_commentary_is_no_part_of_the_answer_but_is_sent_back(prompt, response):
    provider = Provider("responses", response)
    result = await gx.generate(provider.model, prompt)
    assert result.ok and result.final.text == '[{"name": "Oslo"}]'
    said = (await provider.body(*result.history, gx.user("More")))["input"][1:3]
    assert [(each["phase"], "draft" in each["content"]) for each in said] == [
        ("commentary", True),
        ("final_answer", False),
    ]


async def test_commentary_gives_no_records():
    events = gx.observe(Provider("responses", streamed(ASIDE, FINAL)).model, gx.Instruct("Name one.", list[City]))
    assert [each async for each in gx.iterate(events.pipe(gx.records(City)))] == [gx.Record(0, City(name="Oslo"))]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        (CLAUDE_ON_BEDROCK, [["text", "text", "text", "toolUse", "toolUse"]]),
        ("bedrock:meta.llama3-70b", [["text"], ["toolUse", "toolUse"]]),
    ],
)
async def test_text_stands_where_the_model_takes_it_among_calls(name, kinds):
    calls = [gx.ToolCall(id, "weather", {}) for id in "ab"]
    first = gx.AssistantMessage([gx.Text("Well.")])
    second = gx.AssistantMessage([calls[0], gx.Text("And"), calls[1], gx.Text("done.")])
    turns = (await Provider(name).body(gx.user("Hi"), first, second))["messages"]
    assert [[next(iter(block)) for block in each["content"]] for each in turns[1::2]] == kinds


@pytest.mark.parametrize(
    ("name", "given", "options"),
    [
        (NOVA, "Hi", {"thinking": "max", "max_output_tokens": 99}),
        ("vertex:claude-haiku-4-5", gx.File.from_url("https://files.example/a.pdf"), {}),
        ("vertex:gemini-4-argon", gx.File.from_bytes(b"PK\xff", f"{OFFICE}.presentationml.presentation"), {}),
        ("vertex:gemini-3.8-flash", gx.File.from_url("gs://bucket/a", f"{OFFICE}.spreadsheetml.sheet"), {}),
    ],
)
async def test_what_the_provider_would_refuse_is_not_sent(name, given, options):
    provider = Provider(name)
    error = (await provider.ask(gx.user("Look", given), **options)).error
    assert (type(error), provider.sent) == (gx.UnsupportedRequest, [])


async def test_other_gemini_models_on_vertex_take_office_files():
    file = gx.File.from_bytes(b"PK\xff", f"{OFFICE}.wordprocessingml.document")
    assert (await Provider("vertex:gemini-4-neon").ask(gx.user(file))).ok


async def test_gemini_calls_tools_whose_names_start_with_a_digit():
    names, sent = ["3d", "_3d", "-x", "_x"], ["_3d", "__3d", "_-x", "_x"]
    provider = Provider("gemini", gemini_stream(*[{"functionCall": {"name": each}} for each in sent]))
    tools = [gx.ToolDefinition(each) for each in names]
    result = await gx.generate(provider.model, "Hi", tools=tools, on_tool_call=lambda *_: "done")
    assert [each.name for each in result.history[1].tool_calls] == names
    body = provider.sent[1].body
    assert [each["name"] for each in body["tools"][0]["functionDeclarations"]] == sent
    assert [each["functionResponse"]["name"] for each in body["contents"][2]["parts"]] == sent


@pytest.mark.parametrize(
    ("address", "key", "header"),
    [
        ("https://mine.services.ai.azure.com/anthropic", "eyJhIjoxfQ.eyJiIjoyfQ.c2ln", "authorization"),
        ("https://mine.services.ai.azure.com/anthropic", "a-key-of-the-resource", "x-api-key"),
        ("https://gateway.example", "eyJhIjoxfQ.eyJiIjoyfQ.c2ln", "x-api-key"),
    ],
)
async def test_an_entra_token_goes_to_azure_as_a_bearer_token(address, key, header):
    for api_key in (key, lambda: key):
        provider = Provider("anthropic", base_url=address, api_key=api_key)
        await provider.body()
        assert provider.sent[0].headers.keys() & {"authorization", "x-api-key"} == {header}
