"""The vendors' own SDKs can drive the stand-ins that `gx.batched` is tested on."""

import json

import anthropic
import openai
from google import genai

from tests.flows.batches.providers import KEY, Anthropic, Gemini, OpenAi, json_lines

PROMPTS = ["a", "bad", "late"]


def test_openai():
    with OpenAi() as provider:
        client = openai.OpenAI(api_key=KEY, base_url=provider.url, _strict_response_validation=True)
        bodies = {each: {"model": "m", "input": [{"role": "user", "content": each}]} for each in PROMPTS}
        lines = json_lines(
            {"custom_id": id, "method": "POST", "url": "/v1/responses", "body": body} for id, body in bodies.items()
        )
        file = client.files.create(file=("in.jsonl", lines.encode()), purpose="batch")
        ids = [
            client.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h").id
            for _ in range(3)
        ]
        assert [each.id for each in client.batches.list()] == ids[::-1]
        batch = client.batches.retrieve(ids[0])
        assert batch.status == "expired"
        assert json.loads(client.files.content(batch.output_file_id).text)["response"]["body"]["status"] == "completed"
        assert [json.loads(line)["custom_id"] for line in client.files.content(batch.error_file_id).iter_lines()] == [
            "late",
            "bad",
        ]


def test_anthropic():
    with Anthropic() as provider:
        batches = anthropic.Anthropic(api_key=KEY, base_url=provider.url).messages.batches
        requests = [
            {
                "custom_id": each,
                "params": {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": each}]},
            }
            for each in PROMPTS
        ]
        ids = [batches.create(requests=requests).id for _ in range(3)]
        assert [each.id for each in batches.list()] == ids[::-1]
        assert batches.retrieve(ids[0]).request_counts.errored == 1
        late, bad, good = (each.result for each in batches.results(ids[0]))
        assert (late.type, bad.error.error.type, good.message.content[0].text) == (
            "expired",
            "invalid_request_error",
            "A",
        )


def test_gemini():
    with Gemini() as provider, genai.Client(api_key=KEY, http_options={"base_url": provider.url}) as client:
        requests = [{"contents": each, "metadata": {"custom_id": each}} for each in PROMPTS]
        names = [
            client.batches.create(model="m", src=requests[:size], config={"display_name": "d"}).name
            for size in (2, 3, 1)
        ]
        assert [each.name for each in client.batches.list()] == names[::-1]
        bad, good = client.batches.get(name=names[0]).dest.inlined_responses
        assert (bad.error.code, good.response.text) == (3, "A")
        assert client.batches.get(name=names[1]).state.name == "JOB_STATE_EXPIRED"
