"""Stream an answer, run a batch of tools, and get a typed result.

Set GOLATO_MODEL, as in "anthropic:claude-sonnet-5-6" or "ollama:qwen3", to use a real model.
"""

import asyncio
import os
import sys

from pydantic import BaseModel, Field

import golato_rx as gx
from golato_rx.testing import call, reply, scripted, serve


class Packing(BaseModel):
    city: str
    items: list[str] = Field(max_length=3)


def weather(city: str) -> str:
    """Today's weather in a city."""
    return {"Oslo": "-4 °C, snow", "Bergen": "3 °C, rain"}.get(city, "12 °C, cloudy")


async def main(model: gx.Model) -> None:
    print("\n1. Stream an answer")
    async for event in gx.stream(model, "In one sentence, what is a fjord?"):
        if isinstance(event, gx.TextDelta):
            print(event.delta, end="", flush=True)

    print("\n\n2. Run a batch of tools")
    events = gx.observe(model, "Call the weather tool for Oslo and for Bergen.", tools=[weather], max_steps=3)
    await events.pipe(gx.show())

    print("\n3. Get a typed result")
    match await gx.generate(model, gx.Instruct("What should I pack for Oslo?", Packing), reasks=1):
        case gx.Ok(response=packing):
            print(repr(packing))
        case gx.Err(error=error):
            raise error


SCRIPT = scripted(
    ["A fjord is ", "a long, narrow inlet ", "carved by a glacier."],
    reply(call("weather", city="Oslo"), call("weather", city="Bergen")),
    ["Snow in Oslo, ", "rain in Bergen."],
    '{"city": "Oslo", "items": ["wool coat", "boots", "gloves"]}',
)

if __name__ == "__main__":
    try:
        if os.environ.get("GOLATO_MODEL"):
            asyncio.run(main(gx.model(options=gx.Options(max_output_tokens=1_000))))
        else:
            print("GOLATO_MODEL is not set, so the replies are scripted. They still travel over real HTTP.")
            with serve(SCRIPT) as url:
                asyncio.run(main(gx.chat("scripted", base_url=url)))
    except gx.GolatoError as failure:
        sys.exit(f"{type(failure).__name__}: {failure}")
