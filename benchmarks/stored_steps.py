"""The CPU of a stored tool step, beside an unstored one and LangGraph's with its SQLite checkpointer.

python benchmarks/stored_steps.py [ROW ...]

It needs the peers: pip install -r benchmarks/requirements.txt
"""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import ssl
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from suite.case import Case, Job
from suite.processes import Server, issue_certificate, start_process

import golato_rx as gx
from golato_rx.testing import call, scripted

FIRST_TOKEN_SECONDS, DELTAS, DELTA_SECONDS = 0.2, 10, 0.02


class Row(NamedTuple):
    model: str  # "paced" and "instant" are reached over TLS, and "local" is in the process.
    steps: int
    at_once: int
    repeats: int
    is_watched: bool = False  # The caller reads the text as it comes.


ROWS = {
    "paced": Row("paced", 20, 1, 3),
    "paced-many": Row("paced", 20, 50, 3),
    "watched": Row("paced", 20, 1, 3, is_watched=True),
    "watched-many": Row("paced", 20, 50, 3, is_watched=True),
    "instant": Row("instant", 20, 1, 30),
    "instant-many": Row("instant", 20, 50, 3),
    "instant-long": Row("instant", 200, 1, 3),
    "local": Row("local", 20, 1, 30),
    "local-many": Row("local", 20, 50, 3),
    "local-long": Row("local", 200, 1, 3),
}


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adder(request):
    """The prompt is how many steps to take."""
    done = len(request.messages) // 2
    return scripted(call("add", a=done, b=1) if done < int(request.messages[0].text) else "Done")(request)


@gx.custom_model("paced")
async def paced_adder(request, reply):
    await asyncio.sleep(FIRST_TOKEN_SECONDS)
    for _ in range(DELTAS):
        reply.text("word ")
        await asyncio.sleep(DELTA_SECONDS)
    if (done := len(request.messages) // 2) < int(request.messages[0].text):
        reply.tool_call(None, "add", json.dumps({"a": done, "b": 1}))
    reply.finish()


def langchain_adder():
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Adder(BaseChatModel):
        _llm_type = "adder"

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            done = len(messages) // 2
            calls = [{"name": "add", "args": {"a": done, "b": 1}, "id": f"call_{done}"}]
            calls = calls if done < int(messages[0].content) else []
            return ChatResult(
                generations=[ChatGeneration(message=AIMessage("" if calls else "Done", tool_calls=calls))]
            )

        async def _agenerate(self, messages, *_, **__):
            return self._generate(messages)

    return Adder()


async def behind_tls(url, context):
    """Another URL for the same server."""

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    return f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


async def serve(pipe, certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    with gx.testing.serve(paced_adder) as paced, gx.testing.serve(adder) as instant:
        pipe.send({"paced": await behind_tls(paced, context), "instant": await behind_tls(instant, context)})
        await asyncio.Event().wait()


async def stored(url, path, cleanup):
    model, store = gx.chat("adder", base_url=url) if url else adder, gx.Store(path)
    cleanup.push_async_callback(store.aclose)

    async def run(prompt, is_watched):
        chat = gx.Conversation(model, uuid.uuid4().hex, store=store, tools=[add], max_steps=None)
        position = await chat.send(prompt)
        if is_watched:
            async for entry in gx.iterate(chat.events(after=position)):
                if isinstance(entry.event, gx.Ok | gx.Err):
                    return entry.event.messages
        return (await chat.result()).messages

    return run


async def unstored(url, path, cleanup):
    model = gx.chat("adder", base_url=url) if url else adder

    async def run(prompt, is_watched):
        if not is_watched:
            return (await gx.generate(model, prompt, tools=[add], max_steps=None)).messages
        async with gx.stream(model, prompt, tools=[add], max_steps=None) as events:
            async for _ in events:
                pass
            return (await events.result()).messages

    return run


async def langgraph(url, path, cleanup):
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from suite.clients.langchain_models import model_for

    job = Job("langgraph", Case("loop"), url, cleanup)
    model = model_for(job, streaming=True, http_socket_options=()) if url else langchain_adder()
    checkpointer = await cleanup.enter_async_context(AsyncSqliteSaver.from_conn_string(str(path)))
    agent = create_agent(model, [add], checkpointer=checkpointer)

    async def run(prompt, is_watched):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 1000}
        if not is_watched:
            return (await agent.ainvoke({"messages": [prompt]}, config))["messages"]
        async for mode, data in agent.astream({"messages": [prompt]}, config, stream_mode=["messages", "values"]):
            if mode == "values":
                messages = data["messages"]
        return messages

    return run


async def work(pipe, client, row, url):
    """Each time that it is asked, do the row's runs and send the CPU of all the process's threads for each step."""
    async with contextlib.AsyncExitStack() as cleanup:
        run = await client(url, Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "chats.db", cleanup)
        while steps := await asyncio.to_thread(pipe.recv):
            began = time.process_time()
            histories = await asyncio.gather(*[run(str(steps), row.is_watched) for _ in range(row.at_once)])
            pipe.send((time.process_time() - began) / steps / row.at_once)
            assert {len(each) for each in histories} == {2 * steps + 2}


def _main_of(function, *arguments):
    asyncio.run(function(*arguments))


def start(function, *arguments):
    """In a process of its own, so that no client pays for another's threads or garbage. Gives a pipe to it."""
    ours, theirs = multiprocessing.Pipe()
    process = start_process(_main_of, function, theirs, *arguments)
    theirs.close()
    return ours, process


def measure(row, workers):
    """The median for each. They take turns, so that all meet the same load, after a short run to warm up."""
    costs = {name: [] for name in workers}
    for steps in [2] + [row.steps] * row.repeats:
        for name, (pipe, _) in workers.items():
            pipe.send(steps)
            costs[name].append(pipe.recv())
    for pipe, process in workers.values():
        pipe.send(0)
        process.join()
    return {name: statistics.median(each[1:]) for name, each in costs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=ROWS, help=", ".join(ROWS))
    names = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        authority, certificate = issue_certificate(Path(folder))
        urls = start(serve, certificate)[0].recv()
        Server(urls["paced"], authority).trust()  # The workers inherit it.
        print("Row           Steps  At once  Stored, ms  Unstored  LangGraph  LangGraph / stored")
        for name in names:
            row, clients = ROWS[name], [stored, unstored, langgraph]
            workers = {each: start(work, each, row, urls.get(row.model)) for each in clients}
            ours, bare, theirs = [cost * 1e3 for cost in measure(row, workers).values()]
            print(
                f"{name:13} {row.steps:5} {row.at_once:8} {ours:11.2f} {bare:9.2f} {theirs:10.2f} {theirs / ours:19.1f}"
            )


if __name__ == "__main__":
    main()
