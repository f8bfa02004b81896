"""Ask a small model first, and pay for a large one only when the small one's answer fails a check."""

import asyncio

import stand_in

import golato_rx as gx

small = stand_in.model("small", "I am not sure.")
large = stand_in.model("large", "Norway became independent in 1905.")


def names_a_year(message: gx.AssistantMessage) -> bool:
    return any(character.isdigit() for character in message.text)


async def main() -> None:
    cascade = gx.fallback(gx.validate(small, names_a_year), large)
    result = await gx.observe(cascade, "When did Norway become independent?").pipe(gx.show(), gx.accumulate())
    print(result.usage_by_model)


asyncio.run(main())
