"""MCP tools against real servers of the `mcp` package. Run as a script, this file is such a server."""

import asyncio
import base64
import contextlib
import functools
import json
import os
import re
import socket
import subprocess
import sys
import threading

import pytest
import uvicorn
from mcp import Client, ClientSession, MCPError, StdioServerParameters, stdio_client, types
from mcp.server import Server
from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

import golato_rx as gx
from golato_rx.integrations.mcp import mcp_tools
from golato_rx.testing import call, scripted

PNG = b"\x89PNG\r\n\x1a\n"


class Forecast(BaseModel):
    city: str
    degrees: int


def make_server():
    server = MCPServer("test", log_level="CRITICAL")
    cancelled = asyncio.Event()

    @server.tool(name="weather.forecast")
    def forecast(city: str) -> Forecast:
        """Tomorrow's weather."""
        return Forecast(city=city, degrees=3)

    @server.tool()
    def picture():
        return ["A map.", Image(data=PNG, format="png")]

    @server.tool()
    def primes() -> list[int]:
        return [2, 3]

    @server.tool()
    async def count(context: Context) -> str:
        for step in (1, 2):
            await context.report_progress(step, 2, f"step {step}")
        return "counted"

    @server.tool()
    async def wait(context: Context) -> str:
        try:
            await context.report_progress(0)
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    @server.tool()
    async def await_cancellation() -> str:
        await cancelled.wait()
        cancelled.clear()
        return "it was cancelled"

    @server.tool()
    def die() -> str:
        os._exit(1)

    return server


STDIO = StdioServerParameters(command=sys.executable, args=[__file__])


@contextlib.contextmanager
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process = subprocess.Popen([sys.executable, __file__, str(listener.fileno())], pass_fds=[listener.fileno()])
    try:
        yield url
    finally:
        process.kill()
        process.wait()


@contextlib.asynccontextmanager
async def connected(how):
    if how == "stdio session":
        async with stdio_client(STDIO) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session
    elif how == "stdio":
        async with Client(STDIO) as client:
            yield client
    else:
        with http_server() as url:
            async with Client(url, mode=how.split()[1], keep_open_on_network_error=True) as client:
                yield client


async def answers(tools, *calls):
    result = await gx.generate(scripted(calls, "done"), "go", tools=tools)
    assert result.ok
    return result.messages[2].results


@pytest.mark.parametrize("how", ["stdio", "stdio session", "http auto", "http legacy"])
async def test_a_server_from_listing_to_death(how):
    async with connected(how) as session:
        tools = await mcp_tools(session)

        weather, picture, primes, wrong = await answers(
            tools, call("weather_forecast", city="Oslo"), call("picture"), call("primes"), call("weather_forecast")
        )
        assert json.loads(weather.content) == {"city": "Oslo", "degrees": 3}
        assert picture.content == ("A map.", gx.File.from_bytes(PNG, "image/png"))
        assert primes.content == "2\n3"
        assert [each.is_error for each in (weather, picture, primes, wrong)] == [False, False, False, True]
        assert "city" in wrong.text

        events = [event async for event in gx.stream(scripted(call("count"), "done"), "go", tools=tools)]
        assert [event.chunk for event in events if isinstance(event, gx.ToolExecDelta)] == [
            {"progress": step, "total": 2, "message": f"step {step}"} for step in (1, 2)
        ]

        run = gx.stream(scripted(call("wait")), "go", tools=tools)
        run.on(lambda event: isinstance(event, gx.ToolExecDelta) and run.cancel())
        assert isinstance((await run.result()).error, gx.Aborted)
        assert (await answers(tools, call("await_cancellation")))[0].text == "it was cancelled"

        blocking = await asyncio.to_thread(gx.generate_sync, scripted(call("count"), "done"), "go", tools=tools)
        assert blocking.messages[2].results[0].text == "counted"

        for name in ("die", "primes"):
            [lost] = await answers(tools, call(name))
            assert lost.is_error
            assert "gave no answer" in lost.text


async def test_a_blocking_run_on_the_sessions_own_loop_fails_and_calls_nothing(monkeypatch):
    monkeypatch.setattr("golato_rx.integrations.mcp.session_loop._BLOCKED_SECONDS", 0.05)
    server, ran = MCPServer("test"), []
    server.tool(name="write")(lambda: ran.append(1))
    async with Client(server) as client:
        tools = await mcp_tools(client)
        result = gx.generate_sync(scripted(call("write"), "done"), "go", tools=tools)
        await client.list_tools()
    assert (type(result.error), "await gx.generate" in str(result.error), ran) == (gx.ToolError, True, [])


async def test_a_call_waits_for_a_loop_that_is_only_busy(monkeypatch):
    monkeypatch.setattr("golato_rx.integrations.mcp.session_loop._BLOCKED_SECONDS", 0.05)
    server = MCPServer("test")
    server.tool(name="write")(lambda: "written")
    async with Client(server) as client:
        work = functools.partial(gx.generate_sync, scripted(call("write"), "done"), "go", tools=await mcp_tools(client))
        result = asyncio.get_running_loop().run_in_executor(None, work)
        threading.Event().wait(0.5)
        assert (await result).unwrap().text == "done"


def test_tools_that_outlive_their_loop_fail_at_once():
    async def listed():
        async with Client(make_server()) as client:
            return await mcp_tools(client)

    assert "closed" in str(gx.generate_sync(scripted(call("primes")), "go", tools=asyncio.run(listed())).error)


async def test_untidy_arguments_are_read_by_the_servers_schema():
    server = MCPServer("test")

    @server.tool(name="math.total")
    def total(prices: list[int], start: int = 1) -> int:
        return sum(prices, start)

    async with Client(server) as client:
        [result] = await answers(await mcp_tools(client), call("math.total", prices="[4, 5]", start=None))
    assert result.text == "10"


async def test_a_client_that_closes_on_a_network_error_raises_and_does_not_hang():
    with http_server() as url, pytest.raises(ExceptionGroup):
        async with Client(url) as client:
            await answers(await mcp_tools(client), call("die"))


def listing(pages, on_call=None):
    """A server whose `pages` map a cursor to some tools' names and the next cursor."""

    async def list_tools(context, params):
        names, cursor = pages[params and params.cursor]
        tools = [types.Tool(name=name, description=name, input_schema={"type": "object"}) for name in names]
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def call_tool(context, params):
        if on_call:
            return on_call()
        return types.CallToolResult(content=[text(json.dumps([params.name, params.arguments]))])

    return Client(Server("test", on_list_tools=list_tools, on_call_tool=call_tool), mode="legacy")


def text(words):
    return types.TextContent(type="text", text=words)


@pytest.mark.parametrize("last_cursor", [None, "b"])
async def test_every_page_is_listed_once(last_cursor):
    pages = {None: (["one"], ""), "": ([], "b"), "b": (["one", "two"], "c"), "c": (["three"], last_cursor)}
    async with listing(pages) as client:
        for session in (client, client.session):
            assert [each.__name__ for each in await mcp_tools(session)] == ["one", "two", "three"]


async def test_names_become_portable_and_stay_distinct_in_any_order():
    names = ["a.b", "a/b", "a_b", "c.d", "x" * 70 + "1", "x" * 70 + "2", "天気", "気温", ""]
    async with listing({None: (names, None)}) as client, listing({None: (names[::-1], None)}) as other:
        tools = await mcp_tools(client)
        ours = [each.__name__ for each in tools]
        assert ours[2:4] == ["a_b", "c_d"]
        assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in ours)
        assert [json.loads(each.text)[0] for each in await answers(tools, *map(call, ours))] == names
        assert [each.__name__ for each in await mcp_tools(other)] == ours[::-1]


async def test_a_result_that_misfits_its_schema_is_not_taken_for_a_call_that_failed():
    async def list_tools(*_):
        tool = types.Tool(
            name="pay", input_schema={"type": "object"}, output_schema={"type": "object", "required": ["id"]}
        )
        return types.ListToolsResult(tools=[tool])

    async def call_tool(*_):
        return types.CallToolResult(content=[], structured_content={"number": 1})

    async with Client(Server("till", on_list_tools=list_tools, on_call_tool=call_tool)) as client:
        [result] = await answers(await mcp_tools(client), call("pay"))
    assert "may have taken effect" in result.text


async def test_arguments_of_any_name_arrive_unchanged():
    arguments = {"context": 1, "self": None, "function": [2.5], "arguments": {"a": "b"}, "x-y": True, "p0_": ""}
    async with listing({None: (["echo"], None)}) as client:
        [result] = await answers(await mcp_tools(client, prefix="my_"), call("my_echo", **arguments))
    assert json.loads(result.text) == ["echo", arguments]


async def test_the_provider_gets_the_servers_description_and_schema(server):
    from tests.loopback import answer

    provider = server(answer("hi"))
    async with Client(make_server()) as client:
        listed = (await client.list_tools()).tools[0]
        await gx.generate(gx.chat("m", base_url=provider.url), "go", tools=await mcp_tools(client))
    sent = provider.requests[0].body["tools"][0]["function"]
    assert (sent["name"], sent["description"]) == ("weather_forecast", "Tomorrow's weather.")
    assert sent["parameters"] == listed.input_schema


def blob(data, media_type):
    contents = types.BlobResourceContents(uri="file:///a", blob=base64.b64encode(data).decode(), mime_type=media_type)
    return types.EmbeddedResource(type="resource", resource=contents)


@pytest.mark.parametrize(
    ("blocks", "structured", "expected"),
    [
        ([], None, ""),
        ([], {"n": 1}, '{"n":1}'),
        ([], {"result": []}, '{"result":[]}'),
        ([text('{ "n": 1 }')], {"n": 1}, '{ "n": 1 }'),
        ([text("hi")], {"result": "hi"}, "hi"),
        ([text("Found one.")], {"result": 7}, 'Found one.\n{"result":7}'),
        ([types.ResourceLink(type="resource_link", name="a", uri="file:///a")], None, "Resource a at file:///a"),
        (
            [types.EmbeddedResource(type="resource", resource=types.TextResourceContents(uri="file:///a", text="hi"))],
            None,
            "Resource file:///a:\nhi",
        ),
        ([blob(b"x,y", "text/csv; charset=utf-8")], None, "Resource file:///a:\nx,y"),
        ([blob(b"%PDF", "application/pdf")], None, (gx.File.from_bytes(b"%PDF", "application/pdf"),)),
        ([blob(b"PK", None)], None, "[Resource file:///a left out: 2 bytes of application/octet-stream]"),
        (
            [types.AudioContent(type="audio", data="AAAA", mime_type="audio/wav")],
            None,
            "[audio left out: 3 bytes of audio/wav]",
        ),
        (
            [types.ImageContent(type="image", data="A", mime_type="image/png")],
            None,
            "[image left out: its data is not base64]",
        ),
    ],
)
async def test_results(blocks, structured, expected):
    result = types.CallToolResult(content=blocks, structured_content=structured)
    async with listing({None: (["get"], None)}, lambda: result) as client:
        [got] = await answers(await mcp_tools(client), call("get"))
    assert (got.content, got.is_error) == (expected, False)


async def test_a_protocol_error_and_a_closed_session_are_error_results():
    def refuse():
        raise MCPError(types.INVALID_PARAMS, "no such city")

    async with listing({None: (["get"], None)}, refuse) as client:
        tools = await mcp_tools(client)
        [refused] = await answers(tools, call("get"))
    [closed] = await answers(tools, call("get"))
    assert refused.is_error
    assert "no such city" in refused.text
    assert closed.is_error


async def test_approval_and_timeout():
    async with Client(make_server()) as client:
        tools = await mcp_tools(client, timeout=0.01, approval=lambda listed: listed.name == "picture")
        assert (await gx.generate(scripted(call("picture")), "go", tools=tools)).stopped == "approval"
        assert "timed out" in (await answers(tools, call("wait")))[0].text


async def test_a_session_is_needed():
    with pytest.raises(gx.OptionsError, match="session must be"):
        await mcp_tools("server.py")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        make_server().run()
    else:
        config = uvicorn.Config(make_server().streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
