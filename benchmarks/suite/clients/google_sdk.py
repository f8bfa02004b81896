"""The `google-genai` SDK, which uses aiohttp where that is installed."""

from google import genai

from suite.case import KEY, Job, Operation
from suite.inputs import PROMPT


def stream(job: Job) -> Operation:
    client = genai.Client(vertexai=False, api_key=KEY, http_options={"base_url": job.url})
    job.cleanup.push_async_callback(client.aio.aclose)
    config = genai.types.GenerateContentConfig(automatic_function_calling={"disable": True})

    async def operation() -> str:
        chunks = await client.aio.models.generate_content_stream(model=job.model, contents=PROMPT, config=config)
        return "".join([chunk.candidates[0].content.parts[0].text async for chunk in chunks])

    return operation
