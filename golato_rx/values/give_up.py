"""The rule by which a job or a feed ends before its input does."""

from golato_rx.values import errors
from golato_rx.values.checks import check_count

DEFAULT_GIVE_UP_AFTER = 25
_MOST_OWN_FAILURES = 1_000
_FAILING_EVERY_ITEM = (errors.AuthenticationFailed, errors.QuotaExceeded, errors.BudgetExceeded, errors.StoreError)


class GiveUpRule:
    """Counts the items that have failed in a row, and says when that is too many.

    `give_up_after` is the limit, and `None` lifts it. Once some item has succeeded the setup is known to work, so it
    takes 1,000 items that fail for reasons of their own, such as answers that do not parse.

    While `is_reached`, the caller takes no new item. It raises `error()` only when those in flight have ended too,
    since failures come back sooner than successes, and one success starts the count again.
    """

    def __init__(self, give_up_after: int | None) -> None:
        if give_up_after is not None:
            check_count("give_up_after", give_up_after)
        self.last_success = -1  # The furthest position in the input that has succeeded.
        self._limit = give_up_after
        self._failures = self._provider_failures = 0
        self._error: Exception | None = None

    @staticmethod
    def ends_at_once(error: Exception) -> bool:
        """Whether every other item would fail with this error too: a bad key, a spent quota or budget, or its store."""
        return isinstance(error, _FAILING_EVERY_ITEM)

    def ends_a_feed(self, error: Exception) -> bool:
        """Whether a feed must raise this error and not give it, so that its sound item is not acknowledged."""
        is_outage = isinstance(error, errors.ModelError) and error.is_outage
        return self.ends_at_once(error) or (is_outage and self._limit is not None)

    def note(self, position: int, error: Exception | None) -> None:
        """Count the end of the item at `position` in the input, from 0. `error` is `None` for a success.

        A failure does not count if a later item has already succeeded, or if its request could not be sent.
        """
        if error is None:
            self.last_success = max(self.last_success, position)
            self._failures, self._provider_failures, self._error = 0, 0, None
        elif position > self.last_success and not isinstance(error, errors.OptionsError | errors.UnsupportedRequest):
            self._failures += 1
            if self.last_success < 0 or _is_the_providers(error):
                self._provider_failures += 1
            limit = self._limit
            if limit and (self._provider_failures >= limit or self._failures >= max(limit, _MOST_OWN_FAILURES)):
                self._error = error

    @property
    def is_reached(self) -> bool:
        """Whether too many items in a row have failed."""
        return self._error is not None

    def error(self) -> Exception:
        """The error to raise once `is_reached`: the last item's, with a note that names the keyword."""
        assert self._error is not None
        self._error.add_note(f"Gave up after {self._failures} failures in a row. give_up_after=None lifts this limit.")
        return self._error


def _is_the_providers(error: Exception) -> bool:
    """Whether an error says that the provider is out of reach, or no longer has the model."""
    if isinstance(error, errors.ParseError) or not isinstance(error, errors.ModelError):
        return False
    return error.retryable or (isinstance(error, errors.ProviderError) and error.status == 404)
