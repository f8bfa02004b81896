"""The default connections: when a request is sent again, what they stand on, and the way through a proxy."""

import asyncio
import os
import socket
import ssl
import subprocess
import sys

import aiohttp
import httpx
import pytest
import vcr

import golato_rx as gx
from golato_rx.transport import pool, tap
from tests.loopback import CLOSE, RESET, Response, Unframed, answer, delta, sse
from tests.marbles import REQUEST
from tests.wires.wires import WIRES, says


async def ask(url, wire=gx.chat, **keywords):
    return await gx.generate(wire("m", base_url=url, **keywords), "Hi", max_retries=0)


@pytest.mark.parametrize("ending", [CLOSE, RESET])
@pytest.mark.parametrize("begun", [b"H", b"HTTP/1.1 200 OK\r\nserver: x\r\n", b"HTTP/1.1 102 Processing\r\n\r\n"])
async def test_a_request_is_not_sent_again_once_a_byte_of_its_response_has_come(server, begun, ending):
    provider = server(answer("ok"), Response(Unframed(begun), 0.05, ending, status=None), answer("twice"))
    assert (await ask(provider.url)).ok
    assert (type((await ask(provider.url)).error), len(provider.requests)) == (gx.ConnectionFailed, 2)


async def test_a_call_that_creates_something_is_never_made_twice(server):
    provider = server(b"{}", Response(CLOSE, status=None))
    model = gx.chat("m", base_url=provider.url)
    await model.send(gx.wire.HttpRequest("GET", "/batches"))
    with pytest.raises(gx.ConnectionFailed):
        await model.send(gx.wire.HttpRequest("POST", "/batches", [b"{}"]))
    assert len(provider.requests) == 2


@pytest.mark.parametrize("headers", [{"policy": "a" * 100_000}, {f"x-{number}": "a" for number in range(400)}])
async def test_long_and_many_response_headers_are_read(server, headers):
    assert (await ask(server(Response(answer("ok"), headers=headers)).url)).ok


async def test_the_accelerator_runs_only_on_a_tested_version(server, reader):
    provider = server(Response(0.05, sse(delta("a")), 0.05, answer("b")))
    deltas = gx.chat("m", base_url=provider.url)(REQUEST).pipe(gx.only(gx.TextDelta))
    in_a_task = await deltas.map(lambda _: asyncio.current_task() is not None).to_list()
    assert in_a_task[-1] == (aiohttp.__version__ not in tap.TESTED_VERSIONS)


@pytest.mark.parametrize("prompt", ["Hi", "x" * 1_000_000], ids=["small", "large"])
def test_vcrpy_records_and_replays(server, tmp_path, prompt):
    provider = server(Response(sse(delta("o")), 0.02, answer("k")))
    for _ in ("record", "replay"):
        with vcr.use_cassette(str(tmp_path / "cassette.yaml")):
            assert gx.generate_sync(gx.chat("m", base_url=provider.url), prompt).unwrap().text == "ok"
    assert [each.body["messages"][0]["content"] for each in provider.requests] == [prompt]


def test_a_host_name_is_resolved_after_the_main_thread_has_ended(server):
    source = (
        "import asyncio, sys, threading, golato_rx as gx\n"
        "def work():\n"
        "    threading.main_thread().join()\n"
        "    print(asyncio.run(gx.generate(gx.chat('m', base_url=sys.argv[1]), 'Hi')).unwrap().text)\n"
        "threading.Thread(target=work).start()"
    )
    url = server(answer("late")).url.replace("127.0.0.1", "localhost")
    done = subprocess.run([sys.executable, "-c", source, url], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("late\n", "")


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    "line",
    [
        b'error: {"code":500,"message":"it broke","type":"server_error"}\n\n',
        b'error:{"error":{"message":"it broke"}}\n',
        b'error: {"status":"error","message":"it broke"}\r\n\r\n',
        b"error: it broke\n\n",
        b'event: error\ndata: {"level":"error","message":"it broke"}\n\n',
    ],
)
async def test_an_error_line_fails_the_response(server, wire, line):
    result = await ask(server(line + says(wire, "ok")).url, getattr(gx, wire))
    assert (type(result.error), "it broke" in str(result.error)) == (gx.ServerError, True)


async def test_an_error_line_that_ends_the_body_keeps_the_text_before_it(server):
    result = await ask(server(sse(delta("par")).rstrip() + b"\nerror: it broke").url)
    assert (str(result.error), result.final.text) == ("it broke", "par")


async def test_a_404_names_the_address_without_its_query(server):
    provider = server(Response(b"x" * 5_000, status=404))
    error = (await ask(f"{provider.url}/v2?tenant=blue")).error
    assert (f"{provider.url}/v2/chat/completions" in str(error), "blue" in str(error)) == (True, False)


@pytest.mark.parametrize("own_client", [False, True])
@pytest.mark.parametrize("failure", [None, Response(b"Bad gateway", status=502), Response(b"<p>Sign in</p>")])
async def test_a_failure_through_a_proxy_says_so(server, monkeypatch, failure, own_client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        proxy = server(failure).url.removeprefix("http://") if failure else f"127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", f"http://me:hunter22@{proxy}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        async with httpx.AsyncClient() as client:
            error = (await ask(server(answer("ok")).url, client=client if own_client else None)).error
    assert (f"through the proxy {proxy}" in str(error), "hunter22" in str(error)) == (True, False)


@pytest.mark.parametrize(
    ("no_proxy", "way"),
    [("127.0.0.0/8", "direct"), ("a.invalid, ::1/128 ,127.0.0.9/24", "direct"), ("10.0.0.0/8,fd00::/8", "by proxy")],
)
async def test_no_proxy_takes_address_ranges(server, monkeypatch, no_proxy, way):
    monkeypatch.setenv("http_proxy", server(answer("by proxy")).url)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (await ask(server(answer("direct")).url)).response.text == way


async def test_a_connection_sends_probes_while_it_is_silent(server, monkeypatch):
    sockets, create = [], socket.socket.__init__
    provider = server(answer("ok"))
    monkeypatch.setattr(socket.socket, "__init__", lambda new, *a, **k: sockets.append(new) or create(new, *a, **k))
    assert (await ask(provider.url)).ok
    ours = [each for each in sockets if each.fileno() >= 0 and provider.url.count(f":{each.getpeername()[1]}")]
    assert [bool(each.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)) for each in ours] == [True]


async def test_the_systems_authorities_are_trusted(server, trusted_tls, monkeypatch, request):
    authority = os.environ["SSL_CERT_FILE"]
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda each: each.load_verify_locations(authority))
    pool._trust.cache_clear()
    request.addfinalizer(pool._trust.cache_clear)
    assert (await ask(server(answer("ok"), ssl=trusted_tls).url)).ok
