"""The HTTP layer, against a real server on loopback."""

import asyncio
import contextvars
import gzip
import json
import logging
import pickle
import socket
import ssl
import traceback
import zlib

import httpx
import pytest
import trustme

import golato_rx as gx
from golato_rx.testing import call, reply, scripted, serve
from tests.grammar import assert_sendable
from tests.loopback import CLOSE, HANG, RESET, Response, Unframed, answer, delta, eventually, sse, tool_call
from tests.marbles import REQUEST
from tests.wires.wires import anthropic_stream, message_item, responses_stream

KEY = "sk-planted-0123456789abcdef"
PARTIAL = sse(delta("par"))


def chat(server, **keywords):
    return gx.chat("m", base_url=server.url, **keywords)


async def ask(server, **keywords):
    return await gx.generate(chat(server, **keywords), "Hi", max_retries=0)


async def until_text(events):
    async for event in events:
        if isinstance(event, gx.TextDelta):
            return


async def by_dispose(model):
    seen = []
    subscription = gx.observe(model, "Hi").pipe(gx.only(gx.TextDelta)).subscribe(seen.append)
    await eventually(lambda: seen)
    await asyncio.to_thread(subscription.dispose)


async def by_take(model):
    await model(REQUEST).pipe(gx.only(gx.TextDelta)).take(1)


async def by_cancel(model):
    await until_text(run := gx.stream(model, "Hi"))
    run.cancel()


async def by_leaving_a_run(model):
    async with gx.stream(model, "Hi") as run:
        await until_text(run)


async def by_leaving_iterate(model):
    async with gx.iterate(gx.observe(model, "Hi")) as events:
        await until_text(events)


async def by_deadline(model):
    assert isinstance((await gx.generate(model, "Hi", deadline=0.5)).error, gx.TimedOut)


@pytest.mark.parametrize("stop", [by_dispose, by_take, by_cancel, by_leaving_a_run, by_leaving_iterate, by_deadline])
@pytest.mark.parametrize("own_client", [False, True])
async def test_stopping_closes_the_connection(server, stop, own_client):
    provider = server(Response(PARTIAL, HANG))
    async with httpx.AsyncClient() as client:
        await stop(chat(provider, client=client if own_client else None))
        await eventually(lambda: provider.hang_ups == 1)


@pytest.mark.parametrize(
    ("failure", "error", "text", "complaint"),
    [
        (Response(PARTIAL), gx.StreamClosedBeforeTerminal, "par", "without a finish signal"),
        (Response(PARTIAL, b'data: {"choi'), gx.StreamClosedBeforeTerminal, "par", "without a finish signal"),
        (Response(PARTIAL, CLOSE), gx.StreamClosedBeforeTerminal, "par", "broke"),
        (Response(PARTIAL, 0.05, RESET), gx.StreamClosedBeforeTerminal, "par", "broke"),
        (Response(PARTIAL, 0.05, Unframed(b"no size\r\n"), HANG), gx.StreamClosedBeforeTerminal, "par", "broke"),
        (Response(PARTIAL, 0.05, b"data: {oops}\n\n", HANG), gx.InvalidStreamEvent, "par", "not valid JSON"),
        (Response(PARTIAL, 0.05, b"data: {oops}\n\n"), gx.InvalidStreamEvent, "par", "not valid JSON"),
        (Response(PARTIAL + b"data: {oops}\n\n"), gx.InvalidStreamEvent, "par", "not valid JSON"),
        (Response(PARTIAL + b'data: {"a": "\xff"}\n\n'), gx.InvalidStreamEvent, "par", "not valid JSON"),
        (Response(PARTIAL + sse({"choices": 3})), gx.InvalidStreamEvent, "par", "shape"),
        (Response(PARTIAL + sse({"error": {"message": "gone"}})), gx.ServerError, "par", "gone"),
        (Response(PARTIAL + b"event: error\ndata: it broke\n\n"), gx.ServerError, "par", "it broke"),
        (Response(status=204), gx.StreamClosedBeforeTerminal, "", "without a finish signal"),
        (Response(b"<html>Sign in</html>"), gx.InvalidStreamEvent, "", "base_url"),
        (Response(b"<html>Bad gateway</html>", status=502), gx.ServerError, None, "502.*Bad gateway"),
        (Response(b"{", CLOSE, status=401), gx.AuthenticationFailed, None, "401"),
        (Response(b"SSH-2.0\r\n", CLOSE, status=None), gx.ConnectionFailed, None, "127.0.0.1"),
        (Response(PARTIAL, headers={"content-encoding": "br"}), gx.InvalidStreamEvent, "", "br"),
        (Response(PARTIAL, headers={"content-encoding": "gzip"}), gx.InvalidStreamEvent, "", "compressed"),
    ],
)
async def test_a_failure_is_typed_and_loses_nothing(server, failure, error, text, complaint):
    provider = server(tool_call("f"), failure)
    result = await gx.generate(
        chat(provider), "Hi", tools=[gx.ToolDefinition("f")], on_tool_call=lambda *_: "kept", max_retries=0
    )
    with pytest.raises(error, match=complaint):
        result.unwrap()
    assert result.history[2].results[0].content == "kept"
    assert (result.final.error, result.final.text) == ((None, "") if text is None else (str(result.error), text))
    assert_sendable(result.history)


async def test_a_refused_connection_is_a_result():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = gx.chat("m", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        result = await gx.generate(model, "Hi", max_retries=0)
    assert (type(result.error), result.final, result.history) == (gx.ConnectionFailed, None, (gx.user("Hi"),))


@pytest.mark.parametrize("silent", [Response(HANG, status=None), Response(PARTIAL, HANG)])
async def test_silence_is_timed_out(server, silent):
    assert isinstance((await ask(server(silent), idle_timeout=0.1)).error, gx.TimedOut)


@pytest.mark.parametrize("ending", [HANG, CLOSE])
async def test_trouble_after_the_finish_signal_costs_nothing(server, ending):
    assert (await ask(server(Response(answer("ok"), ending)))).response.text == "ok"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
async def test_any_line_ending_a_byte_order_mark_and_data_over_several_lines(server, newline):
    body = b"\xef\xbb\xbf" + answer("é").replace(b'"choices"', b'\n: note\ndata:"choices"').rstrip()
    body = body.replace(b"\n", newline)
    provider = server(Response(*[body[at : at + 1] for at in range(len(body))]))
    assert (await ask(provider)).response.text == "é"


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_a_compressed_response_is_read(server, encoding, compress):
    provider = server(Response(compress(answer("x" * 300_000)), headers={"content-encoding": encoding}))
    assert len((await ask(provider)).response.text) == 300_000


async def test_a_flood_of_tiny_chunks_that_comes_with_the_head_is_read(server):
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in answer("x" * 100_000))
    head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
    provider = server(Response(Unframed(head + chunks), status=None))
    assert [len((await ask(provider)).response.text) for _ in range(2)] == [100_000] * 2


async def test_every_event_comes_in_its_subscribers_context_whoever_opened_the_connection(server):
    provider = server(Response(0.02, sse(delta("a")), 0.02, answer("b")))
    who, part = contextvars.ContextVar("who"), contextvars.ContextVar("part")

    def note(event):
        if isinstance(event, gx.TextStart):
            tokens.append(part.set("open"))
        elif isinstance(event, gx.TextEnd):
            part.reset(tokens.pop())  # As tracers do. It raises in any other context.
        return who.get()

    for name in ("first", "second"):
        tokens = []
        who.set(name)
        assert set(await chat(provider)(REQUEST).map(note).to_list()) == {name}
    assert provider.connections == 1


async def test_a_stream_that_keeps_talking_outlives_the_idle_timeout(server):
    provider = server(Response(*[sse(delta("a")), 0.05] * 30, answer()))
    assert (await ask(provider, idle_timeout=1)).response.text == "a" * 30


async def test_a_connection_is_used_again_and_closed_by_aclose(server):
    provider = server(answer("ok"))
    assert [(await ask(provider)).ok for _ in range(10)] == [True] * 10
    assert provider.connections == 1
    await gx.aclose()
    await eventually(lambda: provider.open_connections == 0)
    assert (await ask(provider)).ok


async def test_the_pool_has_no_cap(server):
    provider = server(Response(PARTIAL, HANG))
    runs = [gx.stream(chat(provider), "Hi") for _ in range(150)]
    await eventually(lambda: len(provider.requests) == 150)
    for run in runs:
        run.cancel()
    await eventually(lambda: provider.hang_ups == 150)


async def test_a_kept_connection_that_the_server_closes_does_not_fail_the_next_request(server):
    provider = server(Response(answer("ok"), then_close=True))
    assert [(await ask(provider)).ok for _ in range(30)] == [True] * 30
    late = server(answer("first"), Response(CLOSE, status=None), answer("second"))
    assert [(await ask(late)).response.text for _ in range(2)] == ["first", "second"]


async def test_a_request_on_a_new_connection_is_never_sent_twice(server):
    provider = server(Response(CLOSE, status=None))
    assert (type((await ask(provider)).error), len(provider.requests)) == (gx.ConnectionFailed, 1)


async def test_a_large_request_arrives_whole(server):
    provider = server(Response(answer("ok"), then_close=True))
    for _ in range(2):
        assert (await gx.generate(chat(provider), "é" * 1_500_000, max_retries=0)).ok
    assert provider.requests[-1].body["messages"][0]["content"] == "é" * 1_500_000


@pytest.mark.parametrize(("status", "error"), [(200, gx.TimedOut), (413, gx.ContextOverflow)])
async def test_a_server_that_answers_early_and_stops_reading_is_not_waited_for(status, error):
    async def refuse(reader, writer):
        writers.append(writer)
        await reader.readuntil(b"\r\n\r\n")
        body = PARTIAL if status == 200 else b"x" * (2 << 20)
        writer.write(b"HTTP/1.1 %d Early\r\ncontent-length: 9999999\r\n\r\n%b" % (status, body))

    writers = []
    async with await asyncio.start_server(refuse, "127.0.0.1") as listener, asyncio.timeout(30):
        model = gx.chat("m", base_url=f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", idle_timeout=1)
        result = await gx.generate(model, "x" * 30_000_000, max_retries=0)
        writers[0].transport.abort()
    assert type(result.error) is error


async def test_aclose_ends_an_open_stream(server):
    await until_text(run := gx.stream(chat(server(Response(PARTIAL, HANG))), "Hi"))
    await gx.aclose()
    result = await run.result()
    assert (type(result.error), result.final.text) == (gx.StreamClosedBeforeTerminal, "par")


@pytest.mark.parametrize("host", ["a..invalid", "x" * 70 + ".invalid", "xn--é.invalid"])
async def test_a_host_name_that_cannot_be_encoded_is_a_typed_error(server, monkeypatch, host):
    with pytest.raises(gx.OptionsError, match="base_url"):
        gx.chat("m", base_url=f"http://{host}")
    monkeypatch.setenv("http_proxy", f"http://{host}")
    monkeypatch.setenv("no_proxy", "elsewhere.invalid")
    assert "no valid URL" in str((await ask(server(answer("ok")))).error)


async def test_the_proxy_variables_are_honoured(server, monkeypatch):
    proxy, proxied, exempt = server(answer("by proxy")), server(answer("direct")), server(answer("direct"))
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", exempt.url.removeprefix("http://"))
    assert [(await ask(each)).response.text for each in (proxied, exempt)] == ["by proxy", "direct"]
    assert proxy.requests[0].path == f"{proxied.url}/chat/completions"


@pytest.mark.parametrize("head", [b"", b"content-length: %d\r\n"])
async def test_a_large_body_over_tls_is_whole_though_the_server_closes_at_once(server, trusted_tls, head):
    body = answer("x" * 3_000_000)
    whole = b"HTTP/1.1 200 OK\r\nconnection: close\r\n%b\r\n%b" % (head and head % len(body), body)
    provider = server(Response(Unframed(whole), CLOSE, status=None), ssl=trusted_tls)
    assert [len((await ask(provider)).response.text) for _ in range(3)] == [3_000_000] * 3


async def test_certificates_are_checked_against_the_ca_variable(server, trusted_tls):
    assert (await ask(server(answer("ok"), ssl=trusted_tls))).ok
    stranger = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(stranger)
    assert "CERTIFICATE_VERIFY_FAILED" in str((await ask(server(answer("ok"), ssl=stranger))).error)


@pytest.mark.parametrize("is_secure", [False, True])
async def test_a_proxys_login_reaches_only_the_proxy(server, monkeypatch, trusted_tls, is_secure):
    provider = server(Response(sse(delta("o")), 0.02, answer("k")), ssl=trusted_tls if is_secure else None)
    heads = []

    async def relay(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def proxy(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        from_provider, to_provider = await asyncio.open_connection("127.0.0.1", provider.url.rpartition(":")[2])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if is_secure else to_provider.write(head)
        await asyncio.gather(relay(reader, to_provider), relay(from_provider, writer), return_exceptions=True)

    async with await asyncio.start_server(proxy, "127.0.0.1") as listener:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{listener.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        assert (await ask(provider, api_key=KEY)).response.text == "ok"
        await gx.aclose()
        await eventually(lambda: provider.open_connections == 0)
    assert b"basic bwu6cebzcw==" in heads[0].lower()
    if is_secure:
        assert (KEY.encode() in heads[0], "proxy-authorization" in provider.requests[0].headers) == (False, False)


@pytest.mark.parametrize(
    ("proxy", "complaint"),
    [("http://me:secret@{}", "407"), ("socks5://me:secret@{}", "socks"), ("http://me:secret@{}x", "no valid URL")],
)
async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(server, monkeypatch, proxy, complaint):
    provider, refusing = server(answer("ok")), server(Response(status=407))
    monkeypatch.setenv("https_proxy", proxy.format(refusing.url.removeprefix("http://")))
    monkeypatch.setenv("no_proxy", "elsewhere.invalid")
    result = await gx.generate(gx.chat("m", base_url=provider.url.replace("http", "https")), "Hi", max_retries=0)
    assert (type(result.error), complaint in str(result.error)) == (gx.ConnectionFailed, True)
    assert "secret" not in repr(result.error)


@pytest.mark.parametrize("own_client", [False, True])
async def test_no_redirect_is_followed_and_no_cookie_is_kept(server, own_client):
    elsewhere = server(answer("stolen"))
    provider = server(Response(status=307, headers={"location": elsewhere.url, "set-cookie": "id=1"}))
    async with httpx.AsyncClient(follow_redirects=True) as client:
        results = [await ask(provider, api_key=KEY, client=client if own_client else None) for _ in range(2)]
    assert ("redirect" in str(results[1].error), elsewhere.requests) == (True, [])
    assert "cookie" not in provider.requests[1].headers


ECHO = json.dumps({"error": {"message": f"Bad key {KEY}", "code": KEY}}).encode()


@pytest.mark.parametrize("wire", [gx.chat, gx.responses, gx.anthropic, gx.gemini])
@pytest.mark.parametrize(
    "echo",
    [
        Response(ECHO, status=401, headers={"x-request-id": KEY}),
        Response(b"x" * 1985 + KEY.encode(), status=500),
        Response(b"data: %b\n\n" % ECHO),
        Response(b"<p>%b</p>" % KEY.encode()),
        Response(b"%b\r\n\r\n" % KEY.encode(), CLOSE, status=None),
        Response(b"", headers={"content-encoding": KEY}),
    ],
)
async def test_a_key_shows_nowhere_even_when_the_server_echoes_it(server, caplog, wire, echo):
    caplog.set_level(logging.DEBUG)
    model = gx.fallback(*[wire("m", base_url=server(echo).url, api_key=KEY)] * 2)
    *events, result = await gx.observe(model, "Hi", max_retries=0).pipe(gx.with_result()).to_list()
    error = result.error
    seen = [model, events, result, vars(error), traceback.format_exception(error), caplog.text]
    seen += [[*map(gx.dump_event, events)], gx.dump_messages(result.history), pickle.dumps(result)]
    assert KEY[:12] not in repr(seen)


async def test_half_a_surrogate_pair_breaks_neither_the_next_request_nor_storage(server):
    half = {"index": 0, "id": "\ud83c", "function": {"name": "f", "arguments": '{"a": "\\udf0a"}'}}
    provider = server(sse(delta("\ud83c", reasoning="\udf0a"), delta(tool_calls=[half]), "[DONE]"), answer("ok"))
    result = await gx.generate(
        chat(provider), "Hi", tools=[gx.ToolDefinition("f")], on_tool_call=lambda _, arguments, __: arguments["a"]
    )
    assert (result.messages[1].text, result.messages[2].results[0].content) == ("\ufffd", "\ufffd")
    assert b"\\ud" not in provider.requests[1].content
    assert_sendable(result.history)


async def test_serve_puts_any_model_on_the_chat_wire():
    model = scripted(
        gx.RateLimited("wait", retry_after=0),
        reply("Hm", call("f", n=1), call("f", n=2), usage=gx.Usage(5, 4, 3, 2, 1)),
        ["par", gx.ServerError("down")],
    )
    prompt = gx.user("Look", gx.File.from_bytes(b"png", "image/png"))
    options = gx.Options(temperature=0, max_output_tokens=9, thinking="off")
    async with serve(model) as url:
        params = {"system": "Be", "tools": [gx.ToolDefinition("f")], "on_tool_call": lambda *_: "ok"}
        result = await gx.generate(gx.chat("m", base_url=url), prompt, options=options, **params)
    last = model.requests[-1]
    assert (last.system, last.options, last.tools, last.messages[0]) == (
        "Be",
        options,
        (gx.ToolDefinition("f"),),
        prompt,
    )
    assert (last.messages[1].parts, last.messages[2].results) == (result.messages[1].parts, result.messages[2].results)
    assert (type(result.error), result.final.text, result.usage) == (gx.ServerError, "par", gx.Usage(5, 4, 3, 2, 1))


async def test_serve_answers_a_request_that_does_not_stream():
    model = scripted(reply("Hm", call("f", n=1), usage=gx.Usage(5, 4)), ["par", gx.RateLimited("wait")])
    async with serve(model) as url:
        client = gx.chat("m", base_url=url, options=gx.Options(stream=False))
        result = await gx.generate(
            client, "Hi", tools=[gx.ToolDefinition("f")], on_tool_call=lambda *_: "ok", max_retries=0
        )
    assert (result.final.text, result.final.tool_calls[0].arguments) == ("Hm", {"n": 1})
    assert (type(result.error), result.usage) == (gx.RateLimited, gx.Usage(5, 4))


@pytest.mark.parametrize("field", ["usage", "unknown"])
def test_deep_nesting_in_any_field_of_a_chunk_is_refused(server, field):
    provider = server(b'data: {"%b": %b}\n\n' % (field.encode(), b"[" * 1_000_000 + b"]" * 1_000_000))
    assert "recursion limit" in str(gx.generate_sync(chat(provider), "Hi").error)


async def test_a_history_with_malformed_continuity_can_still_be_sent(server):
    odd = {"type": 7, "name": "x", "call_id": "1"}
    provider = server(responses_stream(message_item("kept"), odd), responses_stream(message_item("ok")))
    model = gx.responses("m", base_url=provider.url)
    first = await gx.generate(model, "Hi")
    assert (await gx.generate(model, "More", messages=first.history)).response.text == "ok"
    assert [item["content"] for item in provider.requests[1].body["input"]] == ["Hi", "kept", "More"]


async def test_a_provider_tools_output_that_is_no_text_is_refused_and_not_stored(server):
    use = {"type": "server_tool_use", "id": "1", "name": "code_execution", "input": {}}
    ending = {"type": "code_execution_tool_result", "tool_use_id": "1", "content": {"stdout": 0}}
    result = await gx.generate(gx.anthropic("m", base_url=server(anthropic_stream(use, ending)).url), "Hi")
    assert isinstance(result.error, gx.InvalidStreamEvent)
    assert_sendable(result.history)
