"""OpenAI's batches: a file goes up, and a file of answers and one of errors come back."""

import uuid
from collections.abc import Collection, Mapping
from urllib.parse import quote

from golato_rx.flows.batches.api import BatchApi, BatchOutcome, BatchResults, Search, outcomes_of, unanswered
from golato_rx.transport.request import HttpRequest
from golato_rx.values.errors import ModelError, QuotaExceeded
from golato_rx.values.jsontext import Json, dumps, loads

_ENDS = ("completed", "failed", "expired", "cancelled")
# A response repeats these from its request. They can hold a prompt or an MCP server's token, so they are not stored.
_ECHOES = ("instructions", "metadata", "prompt", "text", "tools")
_FORM_START = (
    '--{0}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
    '--{0}\r\nContent-Disposition: form-data; name="file"; filename="batch.jsonl"\r\n'
    "Content-Type: application/jsonl\r\n\r\n"
)


class OpenAiBatches(BatchApi):
    most_requests = 50_000
    most_bytes = 200_000_000

    async def prepare(self, requests: Mapping[str, HttpRequest]) -> tuple[str, HttpRequest]:
        endpoint = "/v1" + next(iter(requests.values())).path
        lines = b"".join(
            b'{"custom_id":%b,"method":"POST","url":%b,"body":%b}\n' % (dumps(key), dumps(endpoint), each.body)
            for key, each in requests.items()
        )
        boundary = uuid.uuid4().hex
        form = [_FORM_START.format(boundary).encode(), lines, f"\r\n--{boundary}--\r\n".encode()]
        upload = HttpRequest("POST", "/files", form, {"content-type": f"multipart/form-data; boundary={boundary}"})
        file = loads(await self.model.send(upload))["id"]
        body = {"input_file_id": file, "endpoint": endpoint, "completion_window": "24h"}
        return file, HttpRequest("POST", "/batches", [dumps(body)])

    async def find(self, tag: str, size: int, others: Collection[str]) -> str | Search:
        after = ""
        while True:
            page = await self.get(f"/batches?limit=100{after}")
            for batch in page["data"]:
                if batch["input_file_id"] == tag:
                    return str(batch["id"])
            if not page.get("has_more"):
                return Search.NOT_THERE
            after = f"&after={quote(page['data'][-1]['id'], safe='')}"

    async def collect(self, batch: str) -> BatchResults | None:
        status = await self.get(f"/batches/{quote(batch, safe='')}")
        if status["status"] not in _ENDS:
            return None
        if (status.get("request_counts") or {}).get("completed") and not status.get("output_file_id"):
            raise ValueError("the batch has answers, but names no file of them")
        results = []
        for file in filter(None, [status.get("error_file_id"), status.get("output_file_id")]):
            lines = await self.get_lines(f"/files/{quote(file, safe='')}/content")
            results += [(line["custom_id"], line) for line in lines]
        outcomes = outcomes_of(results, lambda line: self._outcome(batch, line))
        refusals = (status.get("errors") or {}).get("data")
        return BatchResults(outcomes, self._refusal(refusals[0]) if refusals else unanswered(batch, status["status"]))

    def _outcome(self, batch: str, line: Json) -> BatchOutcome:
        if not (response := line.get("response")):
            code = line["error"].get("code")
            return unanswered(batch, code) if code in ("batch_expired", "batch_cancelled") else self.model.error(line)
        if response["status_code"] == 200:
            return dumps({name: value for name, value in response["body"].items() if name not in _ECHOES})
        error = self.model.error(response.get("body") or line, response["status_code"])
        error.request_id = response.get("request_id") or None
        return error

    def _refusal(self, reason: Json) -> ModelError:
        """Give the error of a batch that failed as a whole, before any of it ran."""
        error = self.model.error({"error": reason}, 400)
        if error.code == "token_limit_exceeded":
            return QuotaExceeded(f"{error} (a smaller size for gx.batched queues fewer tokens)", code=error.code)
        return error
