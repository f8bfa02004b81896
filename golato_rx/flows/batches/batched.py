"""A flow that sends a model's requests through its provider's batch API."""

import asyncio
import os
import weakref
from dataclasses import dataclass, replace
from decimal import Decimal

from reactivex import Observable

from golato_rx.flows.batches.anthropic import AnthropicBatches
from golato_rx.flows.batches.api import BatchApi
from golato_rx.flows.batches.batch_file import BatchFile
from golato_rx.flows.batches.gathering import Gatherer
from golato_rx.flows.batches.gemini import GeminiBatches
from golato_rx.flows.batches.keys import key_for, sample_key
from golato_rx.flows.batches.openai import OpenAiBatches
from golato_rx.flows.batches.samples import SampleNumbers
from golato_rx.flows.batches.submission import Submissions
from golato_rx.flows.batches.unusable import is_unusable
from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.models.model import Model, response
from golato_rx.services.wire_model import WireModel
from golato_rx.state.reply import Reply
from golato_rx.values.checks import check_count, check_number, require
from golato_rx.values.errors import ModelError, OptionsError
from golato_rx.values.events import Failed, StepComplete, StepEvent, UsageReported
from golato_rx.values.lru import LruCache
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.price import ListPrice
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage

_REMEMBERED_ANSWERS = 100_000  # The largest batch.
_APIS: dict[tuple[str | None, str | None], type[BatchApi]] = {
    ("openai", "responses"): OpenAiBatches,
    ("openai", "chat"): OpenAiBatches,
    ("anthropic", "anthropic"): AnthropicBatches,
    ("google", "gemini"): GeminiBatches,
}


def batched(
    model: Model, path: str | os.PathLike[str], *, size: int = 10_000, wait: float = 5, poll: float = 30
) -> "Batched":
    """Make a model that sends its requests through the provider's batch API, which costs half and takes up to a day.

    `model` must be of the preset `openai`, `anthropic` or `google`. A batch is submitted when `size` requests have
    gathered, or none has come for `wait` seconds. It is checked every `poll` seconds. The file `path` remembers
    submissions and answers, so a rerun picks them up and pays for nothing twice.
    """
    if not isinstance(model, WireModel) or not (api := _APIS.get((model.info.service, model.info.wire))):
        raise OptionsError(
            "batched needs a model of the preset openai, anthropic or google, with any flows outside it, "
            f"not {model!r:.200}"
        )
    require(isinstance(path, str | os.PathLike) and path, "path", "a path", path)
    check_count("size", size)
    check_number("wait", wait, zero=True)
    check_number("poll", poll)
    size = min(size, api.most_requests)
    if isinstance(price := model.info.price, ListPrice):  # On the model, where a budget looks before it reserves.
        model = replace(model, info=replace(model.info, price=replace(price, batch=True)))
    function = _Batching(Submissions(api(model), BatchFile(path), poll), size, wait)
    file = function.submissions.file.path
    return Batched(function, (model,), TRANSPARENT, concurrency=size, on_refused=function.forget_answer, store=file)


@dataclass(frozen=True, slots=True)
class Batched(Flow):
    """The flow that `batched` gives, which can also forget a submission."""

    function: "_Batching"

    def forget(self, tag: str) -> None:
        """Give up a submission that an error has named, so that its requests can be submitted, and paid for, anew."""
        require(self.function.submissions.file.end(tag, {}), "tag", "that of an open submission", tag)


class _Batching:
    """The function of the flow. It plays each request's answer from the file, once a batch has brought it."""

    def __init__(self, submissions: Submissions, size: int, wait: float) -> None:
        self.submissions, self._size, self._wait = submissions, size, wait
        self._model = submissions.api.model
        self._keys: LruCache[str, str] = LruCache(_REMEMBERED_ANSWERS)  # By the id of the message that was played.
        self._samples = SampleNumbers()
        self._gatherers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Gatherer] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[object, ...]:
        return _Batching, (self.submissions, self._size, self._wait)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        file, key, is_counted = self.submissions.file, "", True

        async def respond(request: Request, reply: Reply) -> None:
            nonlocal key, is_counted
            request = replace(request, options=replace(request.options, stream=False))
            http, content_key = self._model.encode(request), key_for(request, self._model, file)
            try:
                with self._samples.taken(content_key, request) as sample:
                    key = sample_key(content_key, sample)
                    if (given := file.given_answer(key)) and is_unusable(given, request, self._model, file):
                        file.discard(key)
                    body = await self._gatherer().answer(key, http)
                    is_counted = file.claim_usage(key)
                    self._play(key, body, reply)
            except ModelError as error:
                error.retryable = False  # Another try would take another day.
                raise

        def passed_on(event: StepEvent) -> StepEvent:
            if isinstance(event, StepComplete):
                self._keys.put(event.message.id, key)
            return event if is_counted else _free(event)

        return response(request, respond, self._model.info, self._model.provider).map(passed_on)

    def forget_answer(self, message: AssistantMessage) -> None:
        """Drop an answer that a `validate` has refused, so that a rerun asks for another."""
        if key := self._keys.get(message.id):
            self.submissions.file.discard(key)

    def _gatherer(self) -> Gatherer:
        if (loop := asyncio.get_running_loop()) not in self._gatherers:
            self._gatherers[loop] = Gatherer(self.submissions, self._size, self._wait)
        return self._gatherers[loop]

    def _play(self, key: str, body: bytes, reply: Reply) -> None:
        try:
            self._model.decode(body, reply)
        except ModelError:  # A failure inside a success, which a rerun must send again like any other.
            self.submissions.file.discard(key)
            raise


def _free(event: StepEvent) -> StepEvent:
    """Take the usage out of an event, for an answer that another result has counted."""
    if isinstance(event, UsageReported):
        return replace(event, usage=Usage(), cost=Decimal(0))
    if isinstance(event, StepComplete):
        message = replace(event.message, usage=Usage(), first_usage=event.message.usage)
        return replace(event, message=message, usage=Usage())
    if isinstance(event, Failed) and event.message:
        return replace(event, message=replace(event.message, usage=Usage()))
    return event
