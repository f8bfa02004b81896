"""The error tree. Every class can be built from a message alone."""

from typing import Any, ClassVar, Literal

ErrorKind = Literal["model", "tool", "parse", "aborted"]
OptionsCode = Literal["INVALID_OPTIONS", "TOOL_OPTIONS_CONFLICT"]


class GolatoError(Exception):
    """The root of every error that this library raises or reports."""

    kind: ClassVar[ErrorKind] = "model"
    partial: Any = None  # The rows that were done when this was raised: `enrich`'s frame, or `enrich_file`'s path.

    @property
    def message(self) -> str:
        return str(self)


class ModelError(GolatoError):
    """A request to a model failed. `retryable` says whether sending it again may help.

    `is_outage` says that `patient` has stopped waiting for a provider that answers no request.
    """

    retryable: bool = False
    is_outage: bool = False

    def __init__(self, message: str = "", *, retryable: bool | None = None) -> None:
        super().__init__(message)
        if retryable is not None:
            self.retryable = retryable


class ProviderError(ModelError):
    """The provider answered with an error. `retry_after` is in seconds."""

    def __init__(
        self,
        message: str = "",
        *,
        status: int | None = None,
        code: str | None = None,
        request_id: str | None = None,
        retry_after: float | None = None,
        retryable: bool | None = None,
    ) -> None:
        super().__init__(message, retryable=retryable)
        self.status = status
        self.code = code
        self.request_id = request_id
        self.retry_after = retry_after


class AuthenticationFailed(ProviderError):
    """The key is missing, wrong or lacks permission."""


class RateLimited(ProviderError):
    """The provider refuses more requests or tokens for now."""

    retryable = True


class QuotaExceeded(ProviderError):
    """The account's credit or quota is spent."""


class ContextOverflow(ProviderError):
    """The conversation does not fit the model's context."""


class BadRequest(ProviderError):
    """The provider refused the request as it stands."""


class ServerError(ProviderError):
    """The provider failed or is overloaded."""

    retryable = True


class ConnectionFailed(ModelError):
    """The provider could not be reached."""

    retryable = True


class TimedOut(ModelError):
    """A time limit passed."""

    retryable = True


class InvalidStreamEvent(ModelError):
    """The response broke its protocol or one of our size limits."""


class StreamClosedBeforeTerminal(ModelError):
    """The response ended without a finish signal."""

    retryable = True


class UnsupportedRequest(ModelError):
    """The model or its protocol cannot take this request, so nothing was sent."""


class ValidationFailed(ModelError):
    """A `validate` refused the response or, if `of_prompt` is set, a `guardrail` refused the prompt."""

    of_prompt: bool = False

    def __init__(self, message: str = "", *, retryable: bool | None = None, of_prompt: bool = False) -> None:
        super().__init__(message, retryable=retryable)
        self.of_prompt = of_prompt


class BudgetExceeded(ModelError):
    """The request does not fit in what is left of a `Budget`, so nothing was sent."""


class ToolError(GolatoError):
    """A tool's failure, whose text the model may read. With `fatal`, it ends the run."""

    kind = "tool"

    def __init__(self, message: str = "", *, type: str = "error", fatal: bool = False, retryable: bool = False) -> None:
        super().__init__(message)
        self.type = type
        self.fatal = fatal
        self.retryable = retryable


class ParseError(GolatoError):
    """An answer or a stored text could not be read as the type asked for."""

    kind = "parse"


class LeakedToolCall(ParseError, ModelError):
    """The response was only a tool call written as text, which the server failed to read as one. Nothing ran."""

    retryable = True


class Paused(GolatoError):
    """A run has no typed answer yet, because some of its calls wait. The result's `pending` lists them."""

    kind = "tool"


class Aborted(GolatoError):
    """The work was cancelled. `reason` is what was given to `cancel`."""

    kind = "aborted"

    def __init__(self, reason: object = None) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return "cancelled" if self.reason is None else str(self.reason)


class StoreError(GolatoError):
    """A disk or a database failed under a `Store`, a checkpoint or a file of batches. What it had accepted is kept."""


class OptionsError(GolatoError, ValueError):
    """A parameter is wrong, which is raised at the call. It also ends a run whose stage or flow breaks the rules."""

    def __init__(self, message: str = "", *, code: OptionsCode = "INVALID_OPTIONS") -> None:
        super().__init__(message)
        self.code = code
