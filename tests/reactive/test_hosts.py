"""One model value, wherever Python runs it. Each script must also leave no warning."""

import subprocess
import sys

import pytest

from tests.loopback import HANG, Response, answer, delta, eventually_sync, sse, tool_call

PRELUDE = """
import asyncio, logging, multiprocessing, sys, time, warnings
from concurrent.futures import ThreadPoolExecutor
import golato_rx as gx

logging.getLogger("asyncio").addFilter(lambda record: not record.msg.startswith("Executing"))  # A slow machine.
warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
model = gx.chat("m", base_url=sys.argv[1])

def blocking(model):
    return gx.generate_sync(model, "Hi", max_retries=0).unwrap().text

def own_loop(model, run=asyncio.run):
    return run(gx.generate(model, "Hi", max_retries=0)).unwrap().text

def in_workers(method):
    before = blocking(model)
    with multiprocessing.get_context(method).Pool(2) as pool:
        return [before, *pool.map(blocking, [model] * 2), *pool.map(own_loop, [model] * 2), blocking(model)]

if __name__ == "__main__":
"""
HOSTS = {
    "repeated asyncio.run": "print([own_loop(model) for _ in range(6)])",
    "threads": "with ThreadPoolExecutor(6) as pool: print([*pool.map(lambda f: f(model), [own_loop, blocking] * 3)])",
    "uvloop": "import uvloop; print([own_loop(model, uvloop.run) for _ in range(6)])",
    "fork": "print(in_workers('fork'))",
    "spawn": "print(in_workers('spawn'))",
}


@pytest.fixture
def script(tmp_path):
    def run(body, provider):
        (tmp_path / "script.py").write_text(f"{PRELUDE}    {body}\n")
        command = [sys.executable, "-X", "dev", tmp_path / "script.py", provider.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=100)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.mark.parametrize("host", HOSTS)
def test_one_model_value_works(server, script, host):
    if host in ("uvloop", "fork"):
        pytest.importorskip("uvloop", reason="needs a POSIX system and uvloop")
    assert script(HOSTS[host], server(answer("ok"))) == str(["ok"] * 6)


@pytest.mark.parametrize("is_secure", [False, True])
@pytest.mark.parametrize("host", ["repeated asyncio.run", "uvloop", "no C parser"])
def test_a_response_that_trickles_in_is_read(server, script, monkeypatch, trusted_tls, host, is_secure):
    if host == "uvloop":
        pytest.importorskip("uvloop")
    monkeypatch.setenv("AIOHTTP_NO_EXTENSIONS", "1" if host == "no C parser" else "")
    provider = server(Response(0.01, sse(delta("o")), 0.01, answer("k")), ssl=trusted_tls if is_secure else None)
    assert script(HOSTS.get(host, HOSTS["threads"]), provider) == str(["ok"] * 6)


def test_a_script_exits_with_a_run_still_open(server, script):
    provider = server(Response(sse(delta("a")), HANG))
    assert script("print(next(e for e in gx.stream(model, 'Hi') if e.type == 'text:delta').delta)", provider) == "a"
    eventually_sync(lambda: provider.hang_ups == 1)


def test_a_script_exits_with_a_sync_tool_still_running(server, script):
    body = "print(gx.generate_sync(model, 'Hi', tools=[gx.tool(name='f')(lambda: time.sleep(999))], deadline=3).ok)"
    assert script(body, server(tool_call("f"))) == "False"


def test_importing_loads_no_integration_and_no_http_library():
    code = "import sys, golato_rx as gx; gx.chat('m', api_key='k'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "golato_rx.integrations",
        "opentelemetry",
        "mcp",
        "ray",
        "tqdm",
        "httpx",
        "aiohttp",
        "pydantic",
    }


def test_a_real_ipython_kernel(server):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    cells = [
        f"import golato_rx as gx; model = gx.chat('m', base_url={server(answer('ok')).url!r})",
        "print((await gx.generate(model, 'Hi')).unwrap().text)",
        "print(gx.generate_sync(model, 'Hi').unwrap().text)",
        "print(*[e.delta for e in gx.stream(model, 'Hi') if e.type == 'text:delta'])",
        "print(*[e.result.unwrap() for e in gx.extract(model, gx.Instruct('{{q}}'), [{'q': 'Hi'}], progress=False)])",
    ]
    printed = []
    with run_kernel() as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(
                cell, timeout=60, output_hook=lambda m: printed.append(m["content"].get("text", ""))
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    assert "".join(printed).split() == ["ok"] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_blocking_call_even_if_another_thread_gets_the_signal(server, script):
    provider = server(tool_call("f"), Response(HANG))
    body = """import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        gx.generate_sync(model, "Hi", tools=[gx.tool(name="f")(lambda: signal.raise_signal(signal.SIGINT))])
    except KeyboardInterrupt:
        print("interrupted")"""
    assert script(body, provider) == "interrupted"
