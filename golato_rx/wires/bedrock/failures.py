"""Turns AWS's exceptions, before a stream or inside one, into typed errors."""

from collections.abc import Mapping
from typing import Any

from golato_rx.values.errors import BadRequest, ProviderError, QuotaExceeded, RateLimited, ServerError
from golato_rx.wires.shared.failures import provider_error

REQUEST_ID = "x-amzn-requestid"
# An exception inside a stream has no status, so it gets the one that it would have had before the stream.
_STATUSES = {
    "accessdenied": 403,
    "expiredtoken": 403,
    "modelnotready": 429,
    "modeltimeout": 408,
    "resourcenotfound": 404,
    "serviceunavailable": 503,
    "throttling": 429,
    "unrecognizedclient": 403,
    "validation": 400,
}
_MODEL_FAILED = 424


def converse_error(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    headers, fields = headers or {}, body if isinstance(body, dict) else {}
    name = str(headers.get("x-amzn-errortype") or fields.get("__type") or "").partition(":")[0].rpartition("#")[2]
    if message := fields.get("message") or fields.get("Message") or fields.get("originalMessage"):
        body = {"message": message, "code": name or None}
    error = provider_error(body, status or _STATUSES.get(name.lower().removesuffix("exception")), headers)
    kind: type[ProviderError] = type(error)
    if kind is BadRequest and status == _MODEL_FAILED:
        kind = ServerError
    elif kind is RateLimited and "per day" in str(error):
        kind = QuotaExceeded
    if kind is not type(error):
        error = kind(str(error), status=error.status, retry_after=error.retry_after)
    error.code, error.request_id = name or error.code, headers.get(REQUEST_ID) or error.request_id
    return error
