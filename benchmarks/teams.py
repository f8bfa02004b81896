"""The CPU of a delegated run, a handoff and an inner delta, and the size of a dump: `python benchmarks/teams.py`.

It needs `pydantic-ai-slim[openai]` and `openai-agents`. The server is a process of its own, whose CPU is not counted.
"""

import asyncio
import functools
import json
import multiprocessing
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

import golato_rx as gx

ANSWER, DELTAS, ROUNDS = "Your refund is on its way.", 5_000, 5
USAGE = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
Operation = Callable[[], Awaitable[object]]


async def respond(request: web.Request) -> web.Response:
    """The model `outer` answers a user by calling its first tool. A streamed request gets many deltas."""
    body = await request.json()
    head = {"id": "c1", "created": 1, "model": body["model"]}
    if body.get("stream"):
        choices = [{"delta": {"content": "word "}}] * DELTAS + [{"delta": {}, "finish_reason": "stop"}]
        lines = [json.dumps(head | {"choices": [{"index": 0} | each]}) for each in choices] + ["[DONE]"]
        return web.Response(text="".join(f"data: {each}\n\n" for each in lines), content_type="text/event-stream")
    message: dict[str, Any] = {"role": "assistant", "content": ANSWER}
    if body["model"] == "outer" and body["messages"][-1]["role"] == "user":
        tool = body["tools"][0]["function"]
        arguments = json.dumps(dict.fromkeys(tool["parameters"].get("required", []), "Refund order 7."))
        call = {"id": "call_1", "type": "function", "function": {"name": tool["name"], "arguments": arguments}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    return web.json_response(head | {"object": "chat.completion", "choices": [choice], "usage": USAGE})


def serve(listener: socket.socket) -> None:
    app = web.Application()
    app.router.add_post("/chat/completions", respond)
    web.run_app(app, sock=listener, print=None, access_log=None)


def ours(url: str) -> dict[str, Operation]:
    outer, inner = [gx.chat(name, base_url=url, options=gx.Options(stream=False)) for name in ("outer", "inner")]
    team = gx.handoffs("triage", triage=gx.Agent(outer, "Route."), billing=gx.Agent(inner, "Refund."))

    async def ask_billing(prompt: str) -> str:
        return (await gx.delegate(inner, prompt, name="billing", system="Refund.")).unwrap().text

    async def delegated() -> str:
        return (await gx.generate(outer, "Help.", system="Route.", tools=[ask_billing])).unwrap().text

    async def handoff() -> str:
        return (await gx.generate(team, "Help.", tools=team.tools)).unwrap().text

    return {"delegated run": delegated, "handoff": handoff}


def openai_client(url: str) -> Any:
    from openai import AsyncOpenAI, DefaultAioHttpClient

    return AsyncOpenAI(base_url=url, api_key="none", http_client=DefaultAioHttpClient())


def pydantic_ai(client: Any) -> dict[str, Operation]:
    """It has no handoff of its own, so that is an output function, as its manual shows."""
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=client)
    outer, inner = [OpenAIChatModel(name, provider=provider) for name in ("outer", "inner")]
    billing = Agent(inner, name="billing", instructions="Refund.")

    async def ask_billing(context: RunContext[None], prompt: str) -> str:
        return (await billing.run(prompt, usage=context.usage)).output

    lead = Agent(outer, name="lead", instructions="Route.", tools=[ask_billing])
    triage = Agent(outer, name="triage", instructions="Route.", output_type=[ask_billing])

    async def answer_of(agent: Any) -> object:
        return (await agent.run("Help.")).output

    return {"delegated run": lambda: answer_of(lead), "handoff": lambda: answer_of(triage)}


def agents_sdk(client: Any) -> dict[str, Operation]:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled

    set_tracing_disabled(True)
    outer, inner = [OpenAIChatCompletionsModel(name, client) for name in ("outer", "inner")]
    billing = Agent(name="billing", instructions="Refund.", model=inner)
    lead = Agent(name="lead", instructions="Route.", model=outer, tools=[billing.as_tool("ask_billing", "Ask.")])
    triage = Agent(name="triage", instructions="Route.", model=outer, handoffs=[billing])

    async def answer_of(agent: Any) -> object:
        return (await Runner.run(agent, "Help.")).final_output

    return {"delegated run": lambda: answer_of(lead), "handoff": lambda: answer_of(triage)}


async def least_cpu(operations: dict[str, Operation], times: int, expected: object) -> dict[str, float]:
    """The seconds of CPU for one call of each operation, in its best round. They take turns, to share any noise."""
    best = dict.fromkeys(operations, float("inf"))
    for _ in range(ROUNDS):
        for name, operation in operations.items():
            assert await operation() == expected, name
            began = time.process_time()
            for _ in range(times):
                await operation()
            best[name] = min(best[name], (time.process_time() - began) / times)
    return best


def nested_in_a_flow(model: gx.Model, workers: int = 1) -> gx.Model:
    async def function(request: gx.Request) -> Any:
        for number in range(workers):
            await gx.delegate(model, f"Topic {number}.", messages=request.messages, name="worker")
        return gx.testing.scripted("")(request)

    return gx.flow(function)


def delegating_tool(model: gx.Model) -> Callable[[str], Awaitable[None]]:
    async def helper(prompt: str) -> None:
        await gx.delegate(model, prompt, name="helper")

    return helper


@gx.custom_model("caller")
async def calls_helper(request: gx.Request, reply: gx.Reply) -> None:
    if len(request.messages) == 1:
        reply.tool_call(None, "helper", '{"prompt": "Go."}')
    reply.finish()


async def deltas_read(model: gx.Model, **params: Any) -> int:
    count = 0
    async with gx.stream(model, "Go.", **params) as run:
        async for event in run:
            count += type(event.event if type(event) is gx.Nested else event) is gx.TextDelta
    return count


@gx.custom_model("local")
async def in_process(request: gx.Request, reply: gx.Reply) -> None:
    for _ in range(DELTAS):
        reply.text("word ")
    reply.finish()


async def main(url: str) -> None:
    async with openai_client(url) as client:
        libraries = {"golato_rx": ours(url), "Pydantic AI": pydantic_ai(client), "Agents SDK": agents_sdk(client)}
        for case in ("delegated run", "handoff"):
            cpu = await least_cpu({name: each[case] for name, each in libraries.items()}, 30, ANSWER)
            print(case, *[f"{name} {each * 1e3:.2f} ms ({each / cpu['golato_rx']:.1f}x)" for name, each in cpu.items()])
    for source, model in {"over HTTP": gx.chat("inner", base_url=url), "in the process": in_process}.items():
        helper = gx.as_tool(model, name="helper", description="Help.")
        runs = {
            "plain": functools.partial(deltas_read, model),
            "delegated by a flow": functools.partial(deltas_read, nested_in_a_flow(model)),
            "delegated by a tool": functools.partial(deltas_read, calls_helper, tools=[delegating_tool(model)]),
            "of as_tool, with its progress event": functools.partial(deltas_read, calls_helper, tools=[helper]),
        }
        cpu = await least_cpu(dict(runs), 3, DELTAS)
        for name, each in cpu.items():
            print(f"a delta {source}, {name}: {each / DELTAS * 1e6:.2f} µs ({each / cpu['plain']:.1f}x)")
    for workers in (10, 100, 1_000):
        team = nested_in_a_flow(gx.testing.scripted(*[ANSWER] * workers), workers)
        dump = gx.observe(team, "A long brief. " * 1_000).pipe(gx.dump_events())
        print(f"a dump of {workers} workers: {sum([len(json.dumps(each)) async for each in gx.iterate(dump)]):,} bytes")


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener,), daemon=True)
        server.start()
        try:
            asyncio.run(main(f"http://127.0.0.1:{listener.getsockname()[1]}"))
        finally:
            server.kill()
