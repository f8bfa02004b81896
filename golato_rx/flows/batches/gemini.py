"""Gemini's batches, with the requests and the responses inline."""

import uuid
from collections.abc import Collection, Mapping
from urllib.parse import quote, unquote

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
from golato_rx.values.errors import ModelError
from golato_rx.values.jsontext import Json, dumps

_ENDS = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
# A failure inside a batch has a gRPC code, where a direct request has an HTTP status.
_STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}


class GeminiBatches(BatchApi):
    most_requests = 100_000  # No count is stated, and the bytes run out first.
    most_bytes = 20_000_000

    async def prepare(self, requests: Mapping[str, HttpRequest]) -> tuple[str, HttpRequest]:
        tag = f"golato_rx-{uuid.uuid4().hex}"
        path = next(iter(requests.values())).path.rpartition(":")[0]
        model = dumps(unquote(path).removeprefix("/v1beta/"))
        items = [
            b'{"request":{"model":%b,%b,"metadata":{"custom_id":%b}}' % (model, each.body[1:], dumps(key))
            for key, each in requests.items()
        ]
        start = b'{"batch":{"displayName":%b,"inputConfig":{"requests":{"requests":' % dumps(tag)
        return tag, HttpRequest("POST", f"{path}:batchGenerateContent", [start, *json_array(items), b"}}}}"])

    async def find(self, tag: str, size: int, others: Collection[str]) -> str | Search:
        token = ""
        while True:
            page = await self.get(f"/v1beta/batches?pageSize=100{token}")
            for batch in page.get("operations", ()):
                if batch["metadata"].get("displayName") == tag:
                    return str(batch["name"])
            if not page.get("nextPageToken"):
                return Search.NOT_THERE
            token = f"&pageToken={quote(page['nextPageToken'], safe='')}"

    async def collect(self, batch: str) -> BatchResults | None:
        status = await self.get(f"/v1beta/{quote(batch)}")
        state = status["metadata"].get("state", "")
        if not (status.get("done") or state.endswith(_ENDS)):
            return None
        output = status.get("response") or status["metadata"].get("output") or {}
        if "responsesFile" in output:
            raise ValueError("the responses to inline requests are in a file")
        items = output.get("inlinedResponses", {}).get("inlinedResponses", ())
        has_reason = "error" in status and not state.endswith(("CANCELLED", "EXPIRED"))
        return BatchResults(
            outcomes_of([(item["metadata"]["custom_id"], item) for item in items], self._outcome),
            self._failure(status["error"]) if has_reason else unanswered(batch, state),
        )

    def _outcome(self, item: Json) -> BatchOutcome:
        return dumps(item["response"]) if "response" in item else self._failure(item.get("error", {}))

    def _failure(self, error: Json) -> ModelError:
        return self.model.error({"error": error}, _STATUSES.get(error.get("code", 0)))
