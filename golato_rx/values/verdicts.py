"""How the answer of a user's check is read, by `validate`, `guardrail` and whatever else takes one."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from golato_rx.values.errors import OptionsError, ParseError, ValidationFailed
from golato_rx.values.events import Failed
from golato_rx.values.results import Err, Ok

T = TypeVar("T")
Question: TypeAlias = tuple[Callable[[Any], object], object]  # A check, and the value to ask it about.

_REASK_START, _REASK_END = "Your answer could not be used: ", "\nSend the whole answer again."


def refusal_in(verdict: object, check: Callable[..., Any]) -> str | None:
    """Why the value that `check` returned is a refusal, or `None` if it passes.

    A false value refuses. So does `None`, as from a missed `re.search`, unless the check is annotated `-> None`.
    """
    if isinstance(verdict, Ok | Err):  # Either would count as true, whatever the judge had said.
        raise OptionsError("a check must return its verdict, and not a Result: return result.unwrap()")
    if verdict is None:
        return None if _only_raises(check) else "the check returned None (annotate it -> None if it only raises)"
    return None if verdict else "the check returned False"


def is_refusal(error: BaseException) -> bool:
    """Whether a check refuses by raising `error`. Anything else that it raises is a failure of the check itself."""
    return isinstance(error, ValueError | ParseError | ValidationFailed) and not isinstance(error, OptionsError)


def first_refusal(questions: Sequence[Question]) -> str | Awaitable[str | None] | None:
    """Ask each check about its value in turn, and say why one refuses. Only an async check makes this an awaitable."""
    for at, (check, value) in enumerate(questions):
        try:
            if inspect.isawaitable(verdict := check(value)):
                return _after_awaiting(verdict, check, questions[at + 1 :])
        except Exception as error:
            return _why(error)
        if (why := refusal_in(verdict, check)) is not None:
            return why
    return None


async def _after_awaiting(
    verdict: Awaitable[object], check: Callable[..., Any], rest: Sequence[Question]
) -> str | None:
    try:
        why = refusal_in(await verdict, check)
    except Exception as error:
        return _why(error)
    later = first_refusal(rest) if why is None else why
    return await later if inspect.isawaitable(later) else later


def after_verdict(refusal: str | Awaitable[str | None] | None, then: Callable[[str | None], T]) -> T | Awaitable[T]:
    """Call `then` with what `first_refusal` gave: at once, or in an awaitable if that is one."""

    async def later(awaitable: Awaitable[str | None]) -> T:
        return then(await awaitable)

    return later(refusal) if inspect.isawaitable(refusal) else then(refusal)


def _why(error: Exception) -> str:
    if not is_refusal(error):
        raise error
    return str(error)


def withheld(failed: Failed) -> Failed:
    """`failed` for a response that no check has passed: its message keeps its usage, and nothing that it said."""
    if (message := failed.message) is None:
        return failed
    empty = replace(message, parts=(), sources=(), continuity=None, logprobs=None)
    return replace(failed, message=replace(empty, stop_reason="error", error=str(failed.error)))


def _only_raises(check: Callable[..., Any]) -> bool:
    try:
        return inspect.signature(check).return_annotation in (None, "None", type(None))
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False


def reask_text(error: Exception) -> str:
    """Tell a model why its answer did not parse. The keys of stored re-asks depend on these words."""
    return f"{_REASK_START}{error}{_REASK_END}"


def is_reask_text(text: str) -> bool:
    return text.startswith(_REASK_START) and text.endswith(_REASK_END)
