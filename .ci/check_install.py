"""Small real jobs for an installed golato_rx, one for each extra. `.ci/release` runs each as `check_install.py NAME`.

Each job uses the feature before it imports the extra's library, so that without the extra it ends in our own error.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import golato_rx as gx
from golato_rx.testing import call, reply, scripted, serve

sys.path.append(str(Path(__file__).parents[1]))  # For the tests' servers. golato_rx is already the installed one.

from benchmarks.contract import pdf_of
from tests.conversation.postgres import PostgresServer
from tests.loopback import Loopback, Response

WHOLE = gx.Options(stream=False)


def answering(body):
    return Loopback(Response(json.dumps(body).encode(), headers={"content-type": "application/json"}))


def bedrock():
    os.environ.update(AWS_ACCESS_KEY_ID="MADEUP", AWS_SECRET_ACCESS_KEY="made-up", AWS_EC2_METADATA_DISABLED="true")
    message = {"role": "assistant", "content": [{"text": "Hello"}]}
    with answering({"output": {"message": message}, "stopReason": "end_turn"}) as server:
        os.environ.update(AWS_ENDPOINT_URL_BEDROCK_RUNTIME=server.url, AWS_REGION="eu-west-1")
        model = gx.model("bedrock:us.amazon.nova-2-lite-v1:0", options=WHOLE)
        assert gx.generate_sync(model, "Hi").unwrap().text == "Hello"
    assert server.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=MADEUP/")


def documents():
    Path("lease.pdf").write_bytes(pdf_of([["Welcome"], ["The rent is 900 a month."]]))
    gx.Document.from_path("lease.pdf")
    import pypdf

    locked = pypdf.PdfWriter(clone_from="lease.pdf")
    locked.encrypt("", "owner", algorithm="AES-256")  # Reading it needs a library of ciphers too.
    locked.write("locked.pdf")
    ask = gx.Instruct("Quote the rent.", list[gx.Quote])
    [found] = gx.find_all(scripted('["900 a month"]'), ask, gx.Document.from_path("locked.pdf"))
    assert found.value.page == 2


def jsonschema():
    ask = gx.Instruct("Rate it.", {"type": "object", "properties": {"stars": {"type": "integer", "maximum": 5}}})
    assert gx.generate_sync(scripted('{"stars": 9}', '{"stars": 4}'), ask, reasks=1).unwrap() == {"stars": 4}


async def mcp():
    from golato_rx.integrations.mcp import mcp_tools  # noqa: I001
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("weather")
    server.add_tool(lambda city: f"Snow in {city}", name="forecast")
    async with Client(server) as client:
        result = await gx.generate(scripted(call("forecast", city="Oslo"), "Cold."), "?", tools=await mcp_tools(client))
    assert "Snow in Oslo" in gx.dump_messages(result.history)


def otel():
    import golato_rx.integrations.otel  # noqa: F401, I001
    from opentelemetry import trace

    names = []

    class Recorder(trace.NoOpTracer, trace.TracerProvider):  # The extra has the API alone, and no SDK.
        def get_tracer(self, *_, **__):
            return self

        def start_span(self, name, *arguments, **keywords):
            names.append(name)
            return super().start_span(name, *arguments, **keywords)

    trace.set_tracer_provider(Recorder())
    gx.generate_sync(scripted("Hello"), "Hi").unwrap()
    assert [name.split()[0] for name in names] == ["invoke_agent", "chat"]


async def postgres():
    with PostgresServer() as server:
        store = gx.Store(server.url)
        chat = gx.Conversation(scripted("Hello"), "ada", store=store)
        assert (await chat.result(of=await chat.send("Hi"))).unwrap().text == "Hello"
        assert await store.ids() == ["ada"]
        await store.aclose()


def prices():
    with serve(scripted(reply("Hello", usage=gx.Usage(1000, 100)))) as url:
        model = gx.model("groq:llama-3.3-70b-versatile", base_url=url, api_key="made-up")
        assert gx.generate_sync(gx.metered(model, gx.Budget(dollars=1)), "Hi").cost > 0


def ray():
    """Only import it. `.ci/release` runs its job through the tests, which keep the cluster on loopback."""
    import golato_rx.integrations.ray  # noqa: F401


def tables():
    """Take a table through each format with the command, which needs neither pandas nor NumPy nor openpyxl."""
    Path("0.csv").write_text("review\nLovely boots\n")
    files = ["0.csv", "1.parquet", "2.xlsx", "3.tsv", "4.jsonl"]
    with serve(scripted(*['{"stars": 5}'] * 4)) as url:
        for step in range(4):
            command = [Path(sys.executable).with_name("golato"), "enrich", *files[step : step + 2], f"--prefix={step}"]
            command += ["--model=ollama:any", f"--base-url={url}", "--prompt={{review}}", "--field=stars:int"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    row = json.loads(Path("4.jsonl").read_text())
    assert (row["review"], row["0stars"], row["3stars"]) == ("Lovely boots", "5", 5)


def vertex():
    candidate = {"content": {"role": "model", "parts": [{"text": "Hello"}]}, "finishReason": "STOP"}
    with answering({"candidates": [candidate]}) as server, answering({"access_token": "fresh"}) as tokens:
        os.environ.update(GOOGLE_VERTEX_BASE_URL=server.url, GOOGLE_CLOUD_PROJECT="p", GOOGLE_CLOUD_LOCATION="us")
        gx.model("vertex:gemini-3.8-flash")  # It looks for no credentials until it is asked.
        from google.oauth2.credentials import Credentials

        made_up = Credentials(None, refresh_token="r", client_id="c", client_secret="s", token_uri=tokens.url)
        model = gx.model("vertex:gemini-3.8-flash", credentials=made_up, options=WHOLE)
        assert gx.generate_sync(model, "Hi").unwrap().text == "Hello"
    assert server.requests[0].headers["authorization"] == "Bearer fresh"


if __name__ == "__main__":
    assert Path(gx.__file__).is_relative_to(sys.prefix), "golato_rx must be installed, and not a checkout"
    if asyncio.iscoroutine(job := globals()[sys.argv[1]]()):
        asyncio.run(job)
