"""Turns a provider's status and error body into a typed error, on any wire and inside a 200 too."""

import re
from collections.abc import Mapping
from typing import Any

from golato_rx.values import errors
from golato_rx.values.jsontext import Json, dumps, well_formed
from golato_rx.wires.shared.overflow import OVERFLOW
from golato_rx.wires.shared.waits import retry_after

_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted|_spend_limit_(exceeded|reached)"
    r"|organization_usage_limit_exceeded|billing_error|credit balance is too low|API usage limits"
    r"|usage_limit_reached|exceeded_current_quota|monthly spending limit|Key limit exceeded"
    r"|quotaId[^,}]{0,200}PerDay"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|invalid_api_key|Incorrect API key")
_MODERATED = re.compile(r"moderation|was flagged")  # OpenRouter's 403 for one input, with a key that is fine.
_OVER_THE_WHOLE_LIMIT = "Request too large for "  # OpenAI's 429 for more than a whole minute's tokens. No wait helps.
# Groq's 400 for a response that the model wrote badly. The request is fine, and the next sample may be too.
_BAD_SAMPLES = {"tool_use_failed", "json_validate_failed", "output_parse_failed"}
# Inside a 200 there is no status, so the error's name stands in for one.
_IMPLIED_STATUS = (
    (re.compile(r"authentication|unauthenticated|permission", re.IGNORECASE), 401),
    (re.compile(r"rate_limit|resource_exhausted|too_many_requests", re.IGNORECASE), 429),
    (re.compile(r"invalid|bad_?request|not_found|too_large|policy|content_filter", re.IGNORECASE), 400),
)
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")


def provider_error(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> errors.ProviderError:
    """Make the typed error for a failure. `body` is JSON data or text, and `status` is `None` inside a 200."""
    headers = headers or {}
    body = body[0] if isinstance(body, list) and body else body
    outer: Json = body if isinstance(body, dict) else {"message": body}
    inner: Json = outer["error"] if isinstance(outer.get("error"), dict) else outer
    names = [each for key in ("code", "status", "type") if isinstance(each := inner.get(key), str) and each != "error"]
    numbers = [each for key in ("code", "status", "status_code") if _is_status(each := inner.get(key))]
    status = status or (int(str(numbers[0])) if numbers else None)

    cls = _class_for(status or _implied_status(" ".join(names)), _evidence(inner, names))
    if _BAD_SAMPLES.intersection(names):
        cls = errors.ServerError
    message, stated = _message(outer, inner), outer.get("request_id")
    retryable = cls.retryable and _OVER_THE_WHOLE_LIMIT not in message
    if cls in (errors.ServerError, errors.RateLimited, errors.BadRequest):
        retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), retryable)
    return cls(
        f"HTTP {status}: {message}" if status else message,
        status=status,
        code=well_formed(names[0]) if names else None,
        request_id=request_id(headers) or (stated if isinstance(stated, str) else None),
        retry_after=retry_after(headers, inner.get("details"), message),
        retryable=retryable,
    )


def is_bad_sample(error: Exception) -> bool:
    """Tell whether the provider has itself thrown out what the model wrote, so that what was shown of it is void."""
    return isinstance(error, errors.ProviderError) and error.code in _BAD_SAMPLES


def request_id(headers: Mapping[str, str]) -> str | None:
    return next((headers[name] for name in _REQUEST_ID_HEADERS if name in headers), None)


def _is_status(value: object) -> bool:
    return isinstance(value, int | str) and re.fullmatch(r"[45][0-9][0-9]", str(value)[:4]) is not None


def _implied_status(names: str) -> int:
    return next((status for pattern, status in _IMPLIED_STATUS if pattern.search(names)), 500)


def _evidence(inner: Json, names: list[str]) -> str:
    """Collect what the provider says in its own words. Other fields can echo the request or the model's output."""
    metadata = inner["metadata"] if isinstance(inner.get("metadata"), dict) else {}
    texts = [each for key in ("message", "error", "detail") if isinstance(each := inner.get(key), str)]
    return dumps([names, texts, inner.get("details"), inner.get("errors"), metadata.get("raw")]).decode()


def _class_for(status: int, text: str) -> type[errors.ProviderError]:
    if status == 402 or _QUOTA.search(text):
        return errors.QuotaExceeded
    if status == 401 or (status == 403 and not _MODERATED.search(text)) or _BAD_KEY.search(text):
        return errors.AuthenticationFailed
    if status == 429:  # Before overflow, since a per-minute limit can also say "reduce the length".
        return errors.RateLimited
    if status == 413 or OVERFLOW.search(text):
        return errors.ContextOverflow
    return errors.ServerError if status >= 500 or status in (408, 409) else errors.BadRequest


def _message(outer: Json, inner: Json) -> str:
    message = inner.get("message") or outer.get("error") or outer.get("detail") or (outer if len(outer) > 1 else "")
    metadata = inner.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter puts the vendor's there.
    texts = [each if isinstance(each, str) else dumps(each).decode() for each in (message, upstream) if each]
    return well_formed(": ".join(texts)) or "the provider gave no reason"
