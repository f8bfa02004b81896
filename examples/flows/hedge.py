"""If the first request is silent for half a second, send a second one and keep whichever speaks first."""

import asyncio

import stand_in

import golato_rx as gx

primary = stand_in.model("primary", "A late answer.", after=30)
backup = stand_in.model("backup", "A prompt answer.")


async def main() -> None:
    hedged = gx.timeout(gx.race(primary, backup, after=0.5), first_token=60)
    await gx.observe(hedged, "Name one fjord.").pipe(gx.show())


asyncio.run(main())
