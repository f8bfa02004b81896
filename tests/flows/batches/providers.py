"""The three batch APIs on loopback. Each answers a prompt with itself in capitals, and gives results last first.

The prompts "bad" and "busy" fail, and "late" expires. The vendors' own SDKs drive these in test_providers.py.
"""

import email.parser
import email.policy
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import golato_rx as gx

KEY = "sk-not-a-real-key"
PAGE = 2
WHEN = "2026-01-02T03:04:05Z"


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Batch:
    id: str
    requests: dict  # Bodies by custom id.
    facts: dict = field(default_factory=dict)
    polls: int = 0
    is_ended: bool = False


class Provider:
    """`faults` has, for each create call to come, a status to refuse it with, or a word of `_create`'s."""

    def __init__(self):
        self.batches, self.calls, self.faults = [], [], []
        self.is_held = False  # While it is, no batch ends.
        self.get_status = 200
        self.verdict = None  # How whole batches end, if not well.
        self._closing = threading.Event()
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                try:
                    provider._serve(self)
                except ConnectionError:
                    self.close_connection = True

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # Clients are killed on purpose.
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.prefix}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def model(self, **keywords):
        return gx.model(self.name, base_url=self.url, api_key=KEY, **keywords)

    @property
    def submitted(self):
        return [[self.prompt(each) for each in batch.requests.values()] for batch in self.batches]

    def _serve(self, handler):
        url, content = urlsplit(handler.path), handler.rfile.read(int(handler.headers.get("content-length", 0)))
        self.calls.append((handler.command, url.path, handler.headers))
        try:
            if handler.headers[self.key_header] != KEY and handler.headers["authorization"] != f"Bearer {KEY}":
                raise Refusal(401, "invalid key")
            if handler.command == "GET" and self.get_status != 200:
                raise Refusal(self.get_status, "not now")
            query = {name: values[0] for name, values in parse_qs(url.query).items()}
            status, body = 200, self.route(f"{handler.command} {url.path}", query, handler.headers, content)
        except Refusal as refusal:
            status, body = refusal.status, self.error(refusal.status, refusal.message)
        except (LookupError, StopIteration):
            status, body = 404, self.error(404, "not found")
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        handler.send_response(status)
        handler.send_header("content-type", "application/octet-stream" if isinstance(body, str) else "application/json")
        handler.send_header("content-length", str(len(data)))
        handler.end_headers()
        handler.wfile.write(data)

    def _create(self, id, requests, size, **facts):
        if len(dict(requests)) < len(requests) or not all(re.fullmatch(r"[\w-]{1,64}", each) for each, _ in requests):
            raise Refusal(400, "custom ids must be distinct, short and plain")
        if not 0 < len(requests) <= self.most_requests or size > self.most_bytes:
            raise Refusal(413, "the batch is too large")
        if any(body.get("stream") for _, body in requests):
            raise Refusal(400, "a batch cannot stream")
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            raise Refusal(fault, "refused")
        if fault != "dropped":
            self.batches.append(batch := Batch(f"{id}{len(self.batches)}", dict(requests), facts))
        if fault == "stalled":
            self._closing.wait()
        if fault:  # Also "unconfirmed".
            raise ConnectionError
        return batch

    def _polled(self, batch):
        batch.polls += 1
        batch.is_ended |= batch.polls > 1 and not self.is_held
        return batch

    def _get(self, id):
        return self._polled(next(each for each in self.batches if each.id == id))

    def _page(self, after):
        newest_first = self.batches[::-1]
        start = [each.id for each in newest_first].index(after) + 1 if after else 0
        return [*map(self._polled, newest_first[start : start + PAGE])], start + PAGE < len(newest_first)

    def _results(self, batch):
        last_first = reversed(batch.requests.items())
        return [self.result(id, re.sub(r"^bad \d+", "bad", self.prompt(body)), body) for id, body in last_first]


def json_lines(items):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in items)


class OpenAi(Provider):
    name, prefix, key_header, most_requests, most_bytes = "openai:gpt-5-nano", "/v1", "api-key", 50_000, 200e6

    def __init__(self):
        super().__init__()
        self.files = {}

    def error(self, status, message):
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    def prompt(self, body):
        last = (body.get("input") or body["messages"])[-1]
        content = last.get("content") or last["output"]
        return content if isinstance(content, str) else content[0]["text"]

    def route(self, call, query, headers, content):
        if call == "POST /v1/files":
            head = f"content-type: {headers['content-type']}\r\n\r\n".encode()
            form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + content)
            parts = {part.get_param("name", header="content-disposition"): part for part in form.iter_parts()}
            if parts["purpose"].get_payload() != "batch" or not parts["file"].get_filename().endswith(".jsonl"):
                raise Refusal(400, "a batch needs a .jsonl file")
            data = self.files[id := f"file-{len(self.files)}"] = parts["file"].get_payload(decode=True)
            facts = {"bytes": len(data), "created_at": 1, "filename": parts["file"].get_filename(), "purpose": "batch"}
            return {"object": "file", "id": id, "status": "processed"} | facts
        if call == "POST /v1/batches":
            data = self.files[(body := json.loads(content))["input_file_id"]]
            lines = [*map(json.loads, data.splitlines())]
            if {(each["method"], each["url"]) for each in lines} != {("POST", body["endpoint"])}:
                raise Refusal(400, "each line must be for the batch's endpoint")
            return self.status(
                self._create("batch_", [(each["custom_id"], each["body"]) for each in lines], len(data), **body)
            )
        if call == "GET /v1/batches":
            page, has_more = self._page(query.get("after"))
            return {"object": "list", "data": [*map(self.status, page)], "has_more": has_more}
        if found := re.fullmatch(r"GET /v1/files/(out|err)-(\w+)/content", call):
            return json_lines(self._file(self._get(found[2]), found[1]))
        return self.status(self._get(call.removeprefix("GET /v1/batches/")))

    def _file(self, batch, kind):
        lines = [] if self.verdict or not batch.is_ended else self._results(batch)
        return [each for each in lines if ((each["response"] or {}).get("status_code") == 200) == (kind == "out")]

    def status(self, batch):
        has_expired = "late" in map(self.prompt, batch.requests.values())
        state = (self.verdict or ("expired" if has_expired else "completed")) if batch.is_ended else "in_progress"
        reason = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached", "line": None}
        return batch.facts | {
            "id": batch.id,
            "object": "batch",
            "created_at": int(time.time()),
            "status": state,
            "errors": {"object": "list", "data": [reason]} if state == "failed" else None,
            "output_file_id": f"out-{batch.id}" if self._file(batch, "out") else None,
            "error_file_id": f"err-{batch.id}" if self._file(batch, "err") else None,
        }

    def result(self, id, prompt, body):
        line = {"id": "batch_req_1", "custom_id": id, "response": None, "error": None}
        if prompt == "late":
            return line | {"error": {"code": "batch_expired", "message": "The completion window expired."}}
        status = {"bad": 400, "busy": 500}.get(prompt, 200)
        if status != 200:
            answer = self.error(status, f"it is {prompt}")
        elif "messages" in body:
            choice = {"index": 0, "message": {"role": "assistant", "content": prompt.upper()}, "finish_reason": "stop"}
            answer = {"object": "chat.completion", "choices": [choice]}
        else:
            text = {"type": "output_text", "text": prompt.upper(), "annotations": []}
            item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [text]}
            if prompt == "call":
                item = {"id": "fc_1", "type": "function_call", "call_id": "call_1", "name": "look", "arguments": "{}"}
            answer = {
                "id": "resp_1",
                "object": "response",
                "status": "completed",
                "model": body["model"],
                "output": [item],
            }
            answer["usage"] = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        return line | {"response": {"status_code": status, "request_id": "req_1", "body": answer}}


class Anthropic(Provider):
    name, prefix, key_header, most_requests, most_bytes = "anthropic:claude-haiku-4-5", "", "x-api-key", 100_000, 256e6
    results_host = None  # By default its own.

    def error(self, status, message):
        kind = "invalid_request_error" if status < 500 else "api_error"
        return {"type": "error", "error": {"type": kind, "message": message}}

    def prompt(self, body):
        content = body["messages"][-1]["content"]
        while not isinstance(content, str):
            content = content[0].get("text") or content[0]["content"]
        return content

    def route(self, call, query, headers, content):
        if "anthropic-version" not in headers:
            raise Refusal(400, "anthropic-version is required")
        if call == "POST /v1/messages/batches":
            requests = [(each["custom_id"], each["params"]) for each in json.loads(content)["requests"]]
            return self.status(self._create("msgbatch_", requests, len(content)))
        if call == "GET /v1/messages/batches":
            page, has_more = self._page(query.get("after_id"))
            return {"data": [*map(self.status, page)], "has_more": has_more, "last_id": page[-1].id if page else None}
        batch = self._get(call.removeprefix("GET /v1/messages/batches/").removesuffix("/results"))
        return json_lines(self._results(batch)) if call.endswith("/results") else self.status(batch)

    def status(self, batch):
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        for each in self._results(batch):
            counts[each["result"]["type"] if batch.is_ended else "processing"] += 1
        results_url = f"{self.results_host or self.url}/v1/messages/batches/{batch.id}/results"
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if batch.is_ended else "in_progress",
            "request_counts": counts,
            "created_at": WHEN,
            "expires_at": WHEN,
            "archived_at": None,
            "results_url": results_url if batch.is_ended else None,
        }

    def result(self, id, prompt, body):
        block, reason = {"type": "text", "text": prompt.upper()}, "end_turn"
        if prompt == "call":
            block, reason = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {}}, "tool_use"
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": [block]}
        message |= {"stop_reason": reason, "usage": {"input_tokens": 1000, "output_tokens": 100}}
        result = {"type": "succeeded", "message": message}
        if prompt in ("bad", "busy"):
            result = {"type": "errored", "error": self.error(400 if prompt == "bad" else 500, f"it is {prompt}")}
        elif prompt == "late" or self.verdict:
            result = {"type": "canceled" if self.verdict == "cancelled" else "expired"}
        return {"custom_id": id, "result": result}


class Gemini(Provider):
    """Only a whole batch expires here."""

    name, prefix, key_header, most_requests, most_bytes = "google:gemini-2.5-flash", "", "x-goog-api-key", 1e9, 20e6

    def error(self, status, message):
        return {"error": {"code": status, "message": message}}

    def prompt(self, body):
        part = body["contents"][-1]["parts"][0]
        return part.get("text") or next(iter(part["functionResponse"]["response"].values()))

    def route(self, call, query, headers, content):
        call = call.replace(" /v1/", " /v1beta/")  # It is in both versions.
        if found := re.fullmatch(r"POST /v1beta/(models/[^/:]+):batchGenerateContent", call):
            batch = json.loads(content)["batch"]
            requests = [
                (each["metadata"]["custom_id"], each["request"])
                for each in batch["inputConfig"]["requests"]["requests"]
            ]
            return self.status(
                self._create("batches/", requests, len(content), model=found[1], displayName=batch["displayName"])
            )
        if call == "GET /v1beta/batches":
            page, has_more = self._page(query.get("pageToken"))
            more = {"nextPageToken": page[-1].id} if has_more else {}
            return {"operations": [*map(self.status, page)]} | more if page else {}
        return self.status(self._get(call.removeprefix("GET /v1beta/")))

    def status(self, batch):
        verdict = self.verdict or ("expired" if "late" in map(self.prompt, batch.requests.values()) else "succeeded")
        state = f"BATCH_STATE_{verdict.upper() if batch.is_ended else 'RUNNING'}"
        status = {"name": batch.id, "metadata": batch.facts | {"name": batch.id, "createTime": WHEN, "state": state}}
        if batch.is_ended and verdict == "succeeded":
            output = status["metadata"]["output"] = {"inlinedResponses": {"inlinedResponses": self._results(batch)}}
            return status | {"done": True, "response": output}
        return status | {"done": True, "error": {"code": 13, "message": verdict}} if batch.is_ended else status

    def result(self, id, prompt, body):
        if prompt in ("bad", "busy"):
            return {
                "metadata": {"custom_id": id},
                "error": {"code": 3 if prompt == "bad" else 13, "message": f"it is {prompt}"},
            }
        part = {"text": prompt.upper()}
        if prompt == "call":
            part = {"functionCall": {"name": "look", "args": {}}, "thoughtSignature": "c2lnbmVk"}
        candidate = {"content": {"parts": [part], "role": "model"}, "finishReason": "STOP", "index": 0}
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
        response = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}
        return {"metadata": {"custom_id": id}, "response": response}
