"""Anthropic's message batches. They take no label, so ours is in the id of each request."""

import contextlib
import uuid
from collections.abc import Collection, Mapping
from urllib.parse import quote

from golato_rx.flows.batches.api import (
    BatchApi,
    BatchOutcome,
    BatchResults,
    Search,
    json_array,
    outcomes_of,
    unanswered,
)
from golato_rx.transport.request import HttpRequest
from golato_rx.values.jsontext import Json, dumps, loads

_PATH = "/v1/messages/batches"
_HEADERS = {"anthropic-version": "2023-06-01"}


class _HasFirstLine(Exception):
    """Raised to end a download once its first line has come."""


class AnthropicBatches(BatchApi):
    most_requests = 100_000
    most_bytes = 256_000_000

    async def prepare(self, requests: Mapping[str, HttpRequest]) -> tuple[str, HttpRequest]:
        tag = uuid.uuid4().hex[:16]
        items = [b'{"custom_id":%b,"params":%b}' % (dumps(f"{tag}-{key}"), each.body) for key, each in requests.items()]
        betas = {beta for each in requests.values() for beta in each.headers.get("anthropic-beta", "").split(",")}
        headers = {"anthropic-beta": ",".join(sorted(betas - {""}))} if betas - {""} else {}
        return tag, HttpRequest("POST", _PATH, [b'{"requests":', *json_array(items), b"}"], _HEADERS | headers)

    async def find(self, tag: str, size: int, others: Collection[str]) -> str | Search:
        """Read the results of each batch of the right size, since only those show whose batch it is."""
        after = ""
        while True:
            page = await self.get(f"{_PATH}?limit=1000{after}", _HEADERS)
            alike = [
                each
                for each in page["data"]
                if sum(each["request_counts"].values()) == size
                and each["id"] not in others
                and not each.get("archived_at")
            ]
            if any(each["processing_status"] != "ended" for each in alike):
                return Search.TOO_EARLY
            for each in alike:
                if (await self._first_result(each["id"]))["custom_id"].startswith(tag):
                    return str(each["id"])
            if not page.get("has_more"):
                return Search.NOT_THERE
            after = f"&after_id={quote(page['data'][-1]['id'], safe='')}"

    async def collect(self, batch: str) -> BatchResults | None:
        if (await self.get(f"{_PATH}/{quote(batch, safe='')}", _HEADERS))["processing_status"] != "ended":
            return None
        lines = await self.get_lines(_results_path(batch), _HEADERS)
        results = [(line["custom_id"].partition("-")[2], line) for line in lines]
        return BatchResults(
            outcomes_of(results, lambda line: self._outcome(batch, line["result"])), unanswered(batch, "ended")
        )

    def _outcome(self, batch: str, result: Json) -> BatchOutcome:
        if result["type"] == "succeeded":
            return dumps(result["message"])
        return self.model.error(result["error"]) if result["type"] == "errored" else unanswered(batch, result["type"])

    async def _first_result(self, batch: str) -> Json:
        start = bytearray()

        def take(chunk: bytes) -> None:
            start.extend(chunk)
            if b"\n" in chunk:
                raise _HasFirstLine

        with contextlib.suppress(_HasFirstLine):
            await self.model.send(HttpRequest("GET", _results_path(batch), (), _HEADERS), take)
        return dict(loads(bytes(start.partition(b"\n")[0])))


def _results_path(batch: str) -> str:
    """Give the path of the results. The batch's own `results_url` is absolute, and could take the key elsewhere."""
    return f"{_PATH}/{quote(batch, safe='')}/results"
