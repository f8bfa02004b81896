"""The input and the client's CPU for each short row, alone and in packs: `python benchmarks/packing.py [ROWS]`.

The server is another process, on loopback, and answers at once. Input is the bytes of the requests' bodies. liter-llm's
unpacked rows are measured too if it is installed.
"""

import asyncio
import contextlib
import json
import re
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from multiprocessing import get_context
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel

import golato_rx as gx

PROMPT = "Judge the mood and the main topic of this customer's review: {{review}}"
ANSWER = {"mood": "mixed", "topic": "delivery"}
CONCURRENCY = 16

Client = Callable[[list[str]], Awaitable[int]]  # It gives how many rows it answered.


class Verdict(BaseModel):
    mood: Literal["positive", "negative", "mixed"]
    topic: Literal["price", "delivery", "quality", "other"]


def serve(listener: socket.socket, received: Any) -> None:
    async def respond(request: web.Request) -> web.Response:
        received.value += len(body := await request.read())
        ids = re.findall(r"^r\d+(?=: )", json.loads(body)["messages"][-1]["content"], re.MULTILINE)
        message = {"role": "assistant", "content": json.dumps(dict.fromkeys(ids, ANSWER) or ANSWER)}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 9, "total_tokens": len(body) // 4 + 9}
        return web.json_response(
            head | {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}
        )

    app = web.Application()
    app.router.add_post("/v1/chat/completions", respond)
    web.run_app(app, sock=listener, print=None, access_log=None)


def ours(url: str, **keywords: Any) -> Client:
    model, instruct = gx.chat("m", base_url=url), gx.Instruct(PROMPT, Verdict)

    async def run(reviews: list[str]) -> int:
        job = gx.extract(model, instruct, [{"review": each} for each in reviews], progress=False, **keywords)
        return sum([each.result.ok async for each in job])

    return run


def liter(url: str) -> Client:
    import liter_llm
    from liter_llm._internal_bindings import ChatCompletionRequest  # Its client refuses the exported class.

    client = liter_llm.create_client("made-up", url)
    form = {"type": "json_schema", "json_schema": {"name": "Verdict", "schema": Verdict.model_json_schema()}}

    async def ask(review: str) -> Verdict:
        messages = [{"role": "user", "content": PROMPT.replace("{{review}}", review)}]
        request = ChatCompletionRequest.from_json(
            json.dumps({"model": "m", "messages": messages, "response_format": form})
        )
        return Verdict.model_validate_json(str((await client.chat(request)).choices[0].message.content))

    async def run(reviews: list[str]) -> int:
        async def lane(first: int) -> int:
            return len([await ask(each) for each in reviews[first::CONCURRENCY]])

        return sum(await asyncio.gather(*map(lane, range(CONCURRENCY))))

    return run


async def main(url: str, received: Any, rows: int) -> None:
    clients = {"golato_rx": ours(url), "golato_rx, pack=20": ours(url, pack=20)}
    with contextlib.suppress(ImportError):
        clients["liter-llm"] = liter(url)
    reviews = [f"Good boots, but {n} days late." for n in range(rows)]
    for name, run in clients.items():
        await run(reviews[:100])
        received.value, began = 0, time.process_time()
        assert await run(reviews) == rows
        micros = (time.process_time() - began) / rows * 1e6
        print(f"{name}: {received.value / rows:.0f} bytes of input and {micros:.0f} µs of CPU for each row")


if __name__ == "__main__":
    context, listener = get_context("spawn"), socket.create_server(("127.0.0.1", 0))
    received = context.Value("q", 0)
    context.Process(target=serve, args=(listener, received), daemon=True).start()
    asyncio.run(main(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", received, int([*sys.argv, 4000][1])))
