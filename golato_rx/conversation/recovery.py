"""Getting a conversation going again when the provider refuses something in its history.

An error rarely says which part was at fault. So the request is tried with less and less of the history, and `Turns`
keeps the reduced history only once the provider has answered it.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import reactivex as rx
from reactivex import Observable
from reactivex import operators as ops

from golato_rx.conversation.compact import Compact, last_transfer
from golato_rx.conversation.outcomes import Carried
from golato_rx.conversation.refusals import PROVIDER_REFUSALS, is_response, without_content
from golato_rx.flows.flow import TRANSPARENT, Flow, flows_in
from golato_rx.loop.prepare import prepare
from golato_rx.loop.step import Stage
from golato_rx.models.model import Model
from golato_rx.values.errors import BadRequest, ValidationFailed
from golato_rx.values.events import Compacted, Event, StepComplete, StepEvent, StepRequest
from golato_rx.values.files import File
from golato_rx.values.messages import AssistantMessage, Content, Message, Text, ToolMessage, UserMessage, user

_REFUSALS_BEFORE_DROPPING_TURNS = 2


def needs_recovery(model: Model, carried: Carried) -> bool:
    """Whether the provider has refused a run, or a `guardrail` may not have judged the last prompt, as after a stop."""
    is_unanswered = bool(carried.history) and isinstance(carried.history[-1], UserMessage)
    return carried.refusals > 0 or (is_unanswered and any(each.request_check for each in flows_in(model)))


class Recovery:
    """Changes the model and the stages of a run that `needs_recovery`. It follows `refusals` refused runs.

    Only the run's first request is tried with less of the history. Its own prompt is never changed.
    """

    def __init__(self, refusals: int) -> None:
        self._refusals = refusals
        self._untried: list[list[Message]] = []  # The smallest comes first.
        self._without_unanswered: list[Message] | None = None  # The only smaller history that a guardrail is given.
        self._next: list[Message] | None = None

    def stages(self, own: Sequence[Stage]) -> list[Stage]:
        """Give the run's stages. What was refused may have been the transcript that `compact` gave its summariser."""
        own = [replace(each, skips_refused=self._refusals > 0) if isinstance(each, Compact) else each for each in own]
        return [prepare(self._changes), *own, self._retry]

    def model(self, model: Model) -> Model:
        """Give a model that fails in place of an empty filtered response, while there is a smaller history to try."""

        def checked(event: StepEvent) -> StepEvent:
            if type(event) is StepComplete and self._untried and not is_response(event.message):
                raise BadRequest("the provider's filter refused the request")
            return event

        return Flow(lambda request: model(request).pipe(ops.map(checked)), (model,), TRANSPARENT)

    def _retry(self, step: Observable[Event]) -> Observable[Event]:
        def once_more(error: Exception, _: object) -> Observable[Event]:
            if isinstance(error, PROVIDER_REFUSALS) and self._untried:
                self._next = self._untried.pop()
            elif isinstance(error, ValidationFailed) and error.of_prompt and self._without_unanswered:
                self._next = self._without_unanswered
                self._plan(self._next)
            else:
                return rx.throw(error)
            logging.getLogger("golato_rx").warning("Trying with less of a refused history: %s", error)
            return step.pipe(ops.catch(once_more))

        return step.pipe(ops.catch(once_more))

    def _changes(self, step: StepRequest) -> Compacted | None:
        if step.number > 1:
            self._untried, self._without_unanswered = [], None
        elif self._next is not None:
            return Compacted(self._next)
        else:
            self._plan(step.request.messages)
        return None

    def _plan(self, messages: Sequence[Message]) -> None:
        *earlier, prompt = messages
        smaller = _each_different(earlier, self._refusals) if self._refusals else ()
        self._untried = [[*each, prompt] for each in smaller][::-1]
        end = max((at + 1 for at, each in enumerate(earlier) if not isinstance(each, UserMessage)), default=0)
        self._without_unanswered = [*earlier[:end], prompt] if end < len(earlier) else None


def _each_different(history: list[Message], refusals: int) -> Iterator[list[Message]]:
    last = history
    for reduced in _reductions(history, refusals):
        if reduced != last:
            yield (last := reduced)


def _reductions(history: list[Message], refusals: int) -> Iterator[list[Message]]:
    """Give ever smaller histories. What came after the last response is suspected first: it was never accepted."""
    end = max((at + 1 for at, each in enumerate(history) if isinstance(each, AssistantMessage)), default=0)
    accepted, suspect = history[:end], history[end:]
    yield [*accepted, *map(_without_files, suspect)]
    yield [*map(_without_files, history)]
    suspect = [without_content(each) for each in suspect if isinstance(each, ToolMessage)]
    yield [*accepted, *suspect]
    plain = [each for message in (*accepted, *suspect) for each in _as_plain_text(_without_files(message))]
    transfer = _as_bare_transfer(history)
    yield [*transfer, *plain]
    if refusals >= _REFUSALS_BEFORE_DROPPING_TURNS:
        turns = [at for at, each in enumerate(plain) if isinstance(each, UserMessage)]
        yield [*transfer, *plain[: turns[-1] if turns else 0]]
        while turns := turns[(len(turns) + 1) // 2 :]:
            yield [*transfer, *plain[turns[0] :]]
        yield transfer
        yield []


def _as_bare_transfer(history: Sequence[Message]) -> list[Message]:
    """Give the last transfer of `handoffs` as a turn of its own, so that the agent in charge stays so."""
    match last_transfer(history, tokens=0)[1]:
        case [AssistantMessage() as calls, results]:
            parts = tuple([replace(each, continuity=None) for each in calls.tool_calls])
            return [user("[The conversation was passed on.]"), replace(calls, parts=parts, continuity=None), results]
    return []


def _without_files(message: Message) -> Message:
    if isinstance(message, UserMessage):
        return replace(message, parts=_named(message.parts))
    if isinstance(message, AssistantMessage):
        return message
    results = [
        each if isinstance(each.content, str) else replace(each, content=_named(each.parts)) for each in message.results
    ]
    return replace(message, results=tuple(results))


def _named(parts: Sequence[Content]) -> tuple[Content, ...]:
    note = "[The file {} was left out, since the provider refused it.]"
    return tuple([note.format(each.name or each.media_type) if isinstance(each, File) else each for each in parts])


def _as_plain_text(message: Message) -> list[Message]:
    """Give the message without calls, thinking or a provider's signatures, or nothing if it then says nothing."""
    if isinstance(message, ToolMessage):
        return [UserMessage(tuple([f"Result of {each.name}: {each.text}" for each in message.results]))]
    if isinstance(message, UserMessage):
        return [message] if message.text.strip() else []
    text = "\n".join([message.text, *[f"I called {each.name}: {each.raw_arguments}" for each in message.tool_calls]])
    return [replace(message, parts=(Text(text),), continuity=None)] if text.strip() else []
