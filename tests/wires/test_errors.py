import email.utils
import time

import httpx
import pytest

import golato_rx as gx
from tests.loopback import Response, delta, sse
from tests.wires.wires import WIRES, Provider, anthropic_stream, gemini_stream, message_item, responses_stream


def openai(code, message="No.", type="invalid_request_error", **more):
    return {"error": {"message": message, "type": type, "code": code, "param": None, **more}}


def anthropic(type, message="No.", **more):
    return {"type": "error", "error": {"type": type, "message": message, **more}, "request_id": "req_1"}


def google(code, status, message="No.", *details):
    return {"error": {"code": code, "status": status, "message": message, "details": details}}


def quota(id):
    return google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", {"violations": [{"quotaId": id}]})


OPENAI = [
    (401, openai("invalid_api_key"), gx.AuthenticationFailed),
    (429, openai("rate_limit_exceeded", "Please reduce the length of your messages", "tokens"), gx.RateLimited),
    (429, openai(None, type="insufficient_quota"), gx.QuotaExceeded),
    (429, openai("project_spend_limit_exceeded"), gx.QuotaExceeded),
    (429, openai("billing_hard_limit_reached"), gx.QuotaExceeded),
    (402, openai(402, type=None), gx.QuotaExceeded),
    (400, openai("context_length_exceeded"), gx.ContextOverflow),
    (400, openai(None, "This model's maximum context length is 8192 tokens"), gx.ContextOverflow),
    (400, openai(400, type="exceed_context_size_error"), gx.ContextOverflow),
    (400, openai(400, "Provider returned error", metadata={"raw": "prompt is too long"}), gx.ContextOverflow),
    (400, openai("tool_use_failed", failed_generation="insufficient_quota"), gx.ServerError),
    (400, openai("json_validate_failed"), gx.ServerError),
    (403, openai(403, "This model requires moderation. Your input was flagged"), gx.BadRequest),
    (404, openai("model_not_found"), gx.BadRequest),
    (500, openai(None, type="server_error"), gx.ServerError),
]
ANTHROPIC = [
    (401, anthropic("authentication_error"), gx.AuthenticationFailed),
    (403, anthropic("permission_error"), gx.AuthenticationFailed),
    (429, anthropic("rate_limit_error"), gx.RateLimited),
    (429, anthropic("rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), gx.QuotaExceeded),
    (402, anthropic("billing_error"), gx.QuotaExceeded),
    (400, anthropic("invalid_request_error", "Your credit balance is too low"), gx.QuotaExceeded),
    (400, anthropic("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"), gx.ContextOverflow),
    (413, anthropic("request_too_large"), gx.ContextOverflow),
    (529, anthropic("overloaded_error"), gx.ServerError),
]
GEMINI = [
    (400, google(400, "INVALID_ARGUMENT", "No.", {"reason": "API_KEY_INVALID"}), gx.AuthenticationFailed),
    (429, quota("GenerateRequestsPerMinutePerProject"), gx.RateLimited),
    (429, quota("GenerateRequestsPerDayPerProject"), gx.QuotaExceeded),
    (400, google(400, "INVALID_ARGUMENT", "The input token count (9) is over the limit"), gx.ContextOverflow),
    (400, google(400, "INVALID_ARGUMENT"), gx.BadRequest),
    (503, google(503, "UNAVAILABLE"), gx.ServerError),
]
TABLES = {"chat": OPENAI, "responses": OPENAI, "anthropic": ANTHROPIC, "gemini": GEMINI}
BEGINNINGS = {
    "chat": sse(delta("Half")),
    "responses": responses_stream(message_item("Half"), status=None),
    "anthropic": anthropic_stream("Half", stop=None),
    "gemini": gemini_stream("Half", finish=None),
}


@pytest.mark.parametrize(("wire", "status", "body", "cls"), [(wire, *row) for wire in WIRES for row in TABLES[wire]])
async def test_the_error_table(wire, status, body, cls):
    retryable = cls in (gx.RateLimited, gx.ServerError)
    provider = Provider(wire, *(httpx.Response(status, json=body, headers={"retry-after": "0"}) for _ in range(2)))
    error = (await gx.generate(provider.model, "Hi", max_retries=1)).error
    assert (type(error), error.status, error.retryable) == (cls, status, retryable)
    assert body["error"]["message"] in str(error)
    assert len(provider.sent) == 1 + retryable

    events = [body]
    if wire == "responses":
        events += [{"type": "error", **body}, {"type": "response.failed", "response": {"status": "failed", **body}}]
    for event in events:
        result = await Provider(wire, BEGINNINGS[wire] + sse(event)).ask()
        assert (type(result.error), result.error.retryable, result.final.text) == (cls, retryable, "Half")
    assert type((await Provider(wire, httpx.Response(200, json=body)).ask()).error) is cls


async def failure(status, headers=None, **content):
    return (await Provider("chat", httpx.Response(status, headers=headers, **content)).ask()).error


@pytest.mark.parametrize(
    ("status", "content", "cls", "text"),
    [
        (502, {"text": "<html>Bad gateway</html>"}, gx.ServerError, "Bad gateway"),
        (408, {}, gx.ServerError, "Timeout"),
        (409, {"json": []}, gx.ServerError, "no reason"),
        (429, {"json": [quota("PerDay")]}, gx.QuotaExceeded, "current quota"),
        (400, {"json": {"code": "x", "error": "Incorrect API key provided"}}, gx.AuthenticationFailed, "Incorrect"),
        (400, {"json": {"object": "error", "message": "over the maximum context length"}}, gx.ContextOverflow, "over"),
        (422, {"json": {"detail": [{"msg": "Extra", "input": "prompt is too long"}]}}, gx.BadRequest, "Extra"),
        (500, {"json": {"error": {"message": 5, "code": [], "details": 1, "metadata": 2}}}, gx.ServerError, "5"),
    ],
)
async def test_bodies_of_other_shapes(status, content, cls, text):
    error = await failure(status, **content)
    assert type(error) is cls and text in str(error)


@pytest.mark.parametrize(
    ("headers", "body", "wanted"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, {}, {"retry_after": 1.5}),
        ({"retry-after-ms": "0", "retry-after": "1"}, {}, {"retry_after": 1}),
        ({"retry-after-ms": "0"}, {}, {"retry_after": None}),
        ({"retry-after": "0"}, openai(None, "Retry after 6 seconds."), {"retry_after": 6}),
        ({"retry-after": "2"}, openai(None, "Retry after 6 seconds."), {"retry_after": 2}),
        ({"retry-after": "nan"}, {}, {"retry_after": None}),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, {}, {"retry_after": 0}),
        ({}, google(429, "RESOURCE_EXHAUSTED", "No.", {"retryDelay": "14s"}), {"retry_after": 14}),
        ({"x-should-retry": "false"}, {}, {"retryable": False}),
        ({"x-should-retry": "true"}, openai("insufficient_quota"), {"retryable": False, "code": "insufficient_quota"}),
        ({"apim-request-id": "a"}, {}, {"request_id": "a"}),
        ({}, anthropic("rate_limit_error"), {"request_id": "req_1", "code": "rate_limit_error"}),
    ],
)
async def test_details(headers, body, wanted):
    error = await failure(429, headers, json=body)
    assert {field: getattr(error, field) for field in wanted} == wanted


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("Limit 30000, Used 29000. Please try again in 7.5s. Visit the docs.", 7.5),
        ("Please try again in 250ms.", 0.25),
        ("Please try again in 1h2m3.5s", 3_723.5),
        ("Rate limit is exceeded. Try again in 59 seconds.", 59),
        ("Please retry after 1 minute and 5 seconds", 65),
        ("You exceeded your current quota.\nPlease retry in 14.25s.", 14.25),
        ("Please wait 30 seconds before retrying.", 30),
        ("Limit of 3 requests in 60s. Try again later.", None),
        ("Try again in 2 months", None),
    ],
)
async def test_a_wait_stated_only_in_the_message(message, seconds):
    body = openai("rate_limit_exceeded", message)
    assert (await failure(429, json=body)).retry_after == seconds
    assert (await Provider("chat", sse(body)).ask()).error.retry_after == seconds


@pytest.mark.parametrize(
    "message",
    [
        "Cannot keep the first 9000 tokens: the model is loaded with context length of only 4096 tokens.",
        "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Context size has been exceeded.",
        "the request exceeds the available context size, try increasing it",
        "the input length exceeds the context length",
        "prompt too long; exceeded max context length by 9 tokens",
        "Your input exceeds the context window of this model",
        "Input tokens exceed the configured limit of 272000 tokens",
        "Invalid 'messages[1].content': string too long. Expected a string with maximum length 1048576",
        "input length and `max_tokens` exceed context limit: 199000 + 8000 > 200000",
        "Input is too long for requested model.",
        "Input Tokens Exceeded: Number of input tokens exceeds maximum length",
        "too many total text bytes: 9 > 8",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Input length 131393 exceeds the maximum allowed input length of 131040 tokens.",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "prompt token count of 9 exceeds the limit of 8",
        "invalid params, context window exceeds limit",
        "Your request exceeded model token limit: 8 (requested: 9)",
        "Prompt has 9 tokens, but the configured context size is 8 tokens",
        "Prompt exceeds max length",
        "tokens in request more than max tokens allowed",
        "Range of input length should be [1, 30720]",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096",
        "too many tokens: total number of tokens in the prompt cannot exceed 4081",
        "Request payload size exceeds the limit: 20971520 bytes.",
        "Exceeded limit on max bytes to request body : 6291456",
        "Total image size is 61.2MB, which exceeds the allowed limit of 50.0MB.",
        "too many images and documents: 21 + 0 > 20",
        "Too much media: 0 document pages + 101 images > 100",
        "At most 5 image(s) may be provided in one request.",
        "Request contains 52 images, exceeding the maximum of 50 allowed per request",
        "Exceeded maximum number of images (50) allowed in the request.",
        "You can't include more than 5 documents in a request.",
        "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels",
    ],
)
async def test_wordings_of_an_overflow(message):
    for body in (openai(None, message), {"error": message}):
        assert type(await failure(400, json=body)) is gx.ContextOverflow
    assert type((await Provider("chat", sse({"error": {"message": message}})).ask()).error) is gx.ContextOverflow


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 99999. This model supports at most 16384 completion tokens",
        "`max_tokens` must be at most `8192`, the maximum value for `max_tokens` is less than the `context_window`",
        "Invalid 'tools[0].function.name': string too long. Expected a string with maximum length 64",
        "Too many tokens, please wait before trying again.",
        "image exceeds 5 MB maximum",
        "context deadline exceeded",
        "max_tokens=9000 cannot be greater than max_model_len=8192",
    ],
)
async def test_what_a_shorter_history_would_not_cure_is_no_overflow(message):
    assert type(await failure(400, json=openai(None, message))) is gx.BadRequest


@pytest.mark.parametrize("name", [*WIRES, "bedrock:amazon.nova-pro-v1:0", "vertex:claude-haiku-4-5"])
async def test_a_proxys_page_for_a_body_that_is_too_large_is_an_overflow(name):
    provider = Provider(name, httpx.Response(413, text="<html>nginx</html>"))
    assert type((await provider.ask()).error) is gx.ContextOverflow


async def test_retry_after_as_a_date():
    error = await failure(503, {"retry-after": email.utils.formatdate(time.time() + 3_600, usegmt=True)})
    assert 3_000 < error.retry_after <= 3_600


@pytest.mark.parametrize("wire", WIRES)
async def test_an_echoed_key_is_hidden(wire, server):
    loopback = server(Response(b'{"error":{"message":"Bad key top-secret"}}', status=401))
    result = await gx.generate(getattr(gx, wire)("m", base_url=loopback.url, api_key="top-secret"), "Hi")
    assert str(result.error) == "HTTP 401: Bad key [redacted]"


@pytest.mark.parametrize(
    "line",
    [
        '{"error": {"message": "evicted"}}',
        '{"object": "error", "message": "evicted"}',
        'data: {"detail": "evicted"}',
        'data: {"code": "InternalError", "message": "evicted"}',
    ],
)
async def test_an_error_in_a_gateways_own_form_fails_the_stream(line, server):
    body = f'data: {{"choices": [{{"delta": {{"content": "It is"}}}}]}}\n\n{line}\n\ndata: [DONE]\n\n'
    result = await gx.generate(gx.chat("m", base_url=server(Response(body.encode())).url), "Hi")
    assert (type(result.error), str(result.error)) == (gx.ServerError, "evicted")


@pytest.mark.parametrize("field", ["reasoning", "content"])
async def test_a_badly_written_call_is_asked_for_again_after_part_was_shown(field, server):
    begun = f'data: {{"choices": [{{"delta": {{"{field}": "Let me"}}}}]}}\n\n'
    failed = 'data: {"error": {"message": "No.", "code": "tool_use_failed", "status_code": 400}}\n\n'
    good = b'data: {"choices": [{"delta": {"content": "Four."}, "finish_reason": "stop"}]}\n\n'
    loopback = server(Response((begun + failed).encode()), Response(good))
    message = (await gx.generate(gx.chat("m", base_url=loopback.url), "Roll")).unwrap()
    assert (message.text, message.thinking) == ("Four.", "")


def test_a_request_larger_than_the_whole_limit_is_not_retried():
    words = "Request too large for gpt-4o in organization org-x on tokens per min (TPM): Limit 30000, Requested 40000."
    error = gx.wire.provider_error(openai("rate_limit_exceeded", words, "tokens"), 429)
    assert (type(error), error.retryable) == (gx.RateLimited, False)
