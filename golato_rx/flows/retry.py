"""The same model again, after a wait."""

import functools
import random

from golato_rx.flows.contest import Contest
from golato_rx.models.model import Model
from golato_rx.values.checks import check_count, check_model, check_number
from golato_rx.values.errors import ModelError, ProviderError
from golato_rx.values.events import Failed

DEFAULT_MAX_RETRIES = 2
MAX_RETRY_AFTER = 120.0
_MAX_DOUBLINGS = 4


def retry(model: Model, max_retries: int = 2, backoff: float = 0.5, midstream: bool = False) -> Model:
    """Make a model that sends a request again after a retryable error, up to `max_retries` times.

    Once a response has shown content, its failure is final, unless `midstream` is set. The wait is the provider's
    `Retry-After`, and the request fails at once if that is over 120 s. Without one, the wait starts at `backoff`
    seconds and doubles, up to 16 times that. Jitter shortens it by up to a quarter.
    """
    check_model(model)
    check_count("max_retries", max_retries, minimum=0)
    check_number("backoff", backoff, zero=True)
    wait = functools.partial(_wait, backoff)
    return Contest((model,), rounds=max_retries + 1, midstream=midstream, backoff=wait).flow()


def outermost_retry(model: Model, max_retries: int) -> Model:
    """The entry points' retry, which leaves alone an error that a `retry` inside gave up on."""
    check_model(model)
    check_count("max_retries", max_retries, minimum=0)
    return Contest((model,), rounds=max_retries + 1, backoff=_outermost_wait) if max_retries else model


def _outermost_wait(failed: Failed, attempts: int) -> float | None:
    return None if failed.retried else _wait(backoff=0.5, failed=failed, attempts=attempts)


def _wait(backoff: float, failed: Failed, attempts: int) -> float | None:
    error = failed.error
    if not (isinstance(error, ModelError) and error.retryable):
        return None
    if isinstance(error, ProviderError) and error.retry_after is not None:
        return max(error.retry_after, 0) if error.retry_after <= MAX_RETRY_AFTER else None
    return backoff_seconds(backoff, attempts - 1)


def backoff_seconds(first: float, doublings: int) -> float:
    return first * (1 << min(doublings, _MAX_DOUBLINGS)) * random.uniform(0.75, 1)
