"""The example worker, on a real Redis server, through signals and a provider's outage."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

import golato_rx as gx
from golato_rx.testing import serve
from tests.loopback import eventually_sync
from tests.manual import ROOT

redis = pytest.importorskip("redis")
pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")

CONCURRENCY, TICKETS, CUSTOMERS = 16, 400, 7
UNANSWERABLE = {str(number) for number in range(13, TICKETS, 50)}


@pytest.fixture
def broker(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("eady to accept connections" in line for line in server.stdout)
            with redis.Redis("127.0.0.1", port, decode_responses=True) as client:
                yield client, f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


class Provider:
    """It answers as many requests as it is allowed, and is down for the rest."""

    def __init__(self):
        self.allowed, self.answered, self.refused = 0, [], 0

    async def respond(self, request, reply):
        if len(self.answered) >= self.allowed:
            self.refused += 1
            raise gx.ServerError("down", status=503)
        number = request.messages[-1].text.partition("ticket #")[2].split()[0]
        self.answered.append(number)
        reply.text("No idea." if number in UNANSWERABLE else '{"value": "low"}')
        reply.finish()

    def go_down_after(self, count):
        """Return once that many more requests were answered, and the worker has met the outage."""
        self.allowed, self.refused = len(self.answered) + count, 0
        wait_for(lambda: len(self.answered) >= self.allowed and self.refused)


def wait_for(condition):
    eventually_sync(condition, seconds=60)


@pytest.mark.timeout(300)
def test_no_ticket_is_lost_or_out_of_order(broker):
    (client, redis_url), provider, workers = broker, Provider(), []
    for number in range(TICKETS):
        client.xadd("tickets", {"customer": number % CUSTOMERS, "number": number, "text": f"ticket #{number} "})

    def written(stream):
        return [fields["number"] for _, fields in client.xrange(stream)]

    def unacknowledged():
        return client.xpending("tickets", "triage")["pending"]

    with serve(gx.custom_model("triage")(provider.respond)) as url:
        settings = {"REDIS_URL": redis_url, "GOLATO_MODEL": "vllm:triage", "VLLM_BASE_URL": url}

        def start():
            command = [sys.executable, ROOT / "examples/redis_feed.py"]
            workers.append(subprocess.Popen(command, env=os.environ | settings))
            return workers[-1]

        try:
            worker = start()
            provider.go_down_after(100)
            assert unacknowledged() <= CONCURRENCY
            worker.send_signal(signal.SIGTERM)
            provider.allowed = TICKETS
            assert (worker.wait(60), unacknowledged()) == (0, 0)
            assert len(written("triaged")) < TICKETS / 2

            worker = start()
            provider.go_down_after(100)
            worker.kill()
            worker.wait()
            assert 0 < unacknowledged() <= CONCURRENCY

            provider.allowed = 10 * TICKETS
            worker = start()
            wait_for(lambda: len({*written("triaged"), *written("dead-letters")}) == TICKETS)
            worker.send_signal(signal.SIGTERM)
            assert (worker.wait(60), unacknowledged()) == (0, 0)
        finally:
            for each in workers:
                each.kill()

    triaged = [int(number) for number in written("triaged")]
    assert set(written("dead-letters")) == UNANSWERABLE
    for customer in range(CUSTOMERS):
        numbers = [each for each in triaged if each % CUSTOMERS == customer]
        assert numbers == sorted(numbers)
    assert len(triaged) + len(written("dead-letters")) <= TICKETS + CONCURRENCY
    assert sum(provider.answered.count(each) > 1 for each in set(provider.answered)) <= CONCURRENCY
