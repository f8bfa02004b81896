"""The `anthropic` SDK on its aiohttp client, reading plain events."""

from anthropic import AsyncAnthropic, DefaultAioHttpClient

from suite.case import KEY, Job, Operation
from suite.inputs import PROMPT


def stream(job: Job) -> Operation:
    client = AsyncAnthropic(base_url=job.url, api_key=KEY, http_client=DefaultAioHttpClient())
    job.cleanup.push_async_callback(client.close)

    async def operation() -> str:
        events = await client.messages.create(
            model=job.model, max_tokens=16_000, messages=[{"role": "user", "content": PROMPT}], stream=True
        )
        return "".join([event.delta.text async for event in events if event.type == "content_block_delta"])

    return operation
