"""The stage that keeps a long history under a limit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import reactivex as rx
from reactivex import Observable
from reactivex import operators as ops

from golato_rx.conversation.summary import Summary, clipped
from golato_rx.loop.prepare import prepare
from golato_rx.loop.step import Stage
from golato_rx.models.model import Model
from golato_rx.state.estimate import estimate_tokens
from golato_rx.values.checks import check_count, check_model, require
from golato_rx.values.errors import ContextOverflow
from golato_rx.values.events import Compacted, Event, Feedback, Nested, Spent, StepRequest
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage, UserMessage, user
from golato_rx.values.request import Request

_HEADING = "Summary of the earlier conversation:\n"
_CUT = "\n[Cut short. The summary covers the rest.]"
_TRANSFER = "transfer_to_"
_SMALLEST_LIMIT = 50


def compact(summariser: Model, *, at: int, keep: int | None = None) -> Stage:
    """Make a stage that has `summariser` sum up the older messages when a request would reach `at` tokens.

    The run's prompt and about `keep` tokens of the newest messages stay. `keep` is a quarter of `at` by default. No
    request to either model exceeds `at`. If the provider still answers `ContextOverflow`, the stage compacts the
    history and tries once more.
    """
    check_model(summariser)
    check_count("at", at, minimum=_SMALLEST_LIMIT)
    keep = at // 4 if keep is None else keep
    check_count("keep", keep, minimum=0)
    require(keep < at, "keep", "less than at", keep)
    return Compact(summariser, at, keep)


@dataclass(frozen=True, slots=True)
class Compact:
    """The stage that `compact` gives. With `skips_refused`, a summary leaves out what the summariser refuses."""

    summariser: Model
    at: int
    keep: int
    skips_refused: bool = False

    def __call__(self, step: Observable[Event]) -> Observable[Event]:
        return _Compaction(self).stage(step)


class _Compaction:
    """The state of `compact` in one run."""

    def __init__(self, settings: Compact) -> None:
        self._summariser, self._at, self._keep = settings.summariser, settings.at, settings.keep
        self._skips_refused = settings.skips_refused
        self._prompt: Message | None = None  # As the model gets it, after other stages' edits.
        self._unedited_prompt: tuple[int, Message] | None = None  # With its index in the first request.
        self._feedback: list[Message] = []
        self._overflow: Exception | None = None  # What the model refused this step with, if it is being tried again.
        self._may_retry = False  # An overflow now would be the model's, and not one that compacting itself met.

    def stage(self, step: Observable[Event]) -> Observable[Event]:
        # It is asked last, so that the summariser reads only what the other stages would let the model read.
        prepared = prepare(self._changes, last=True)(step.pipe(ops.do_action(self._note)))

        def once_more(error: Exception, _: object) -> Observable[Event]:
            if not (isinstance(error, ContextOverflow) and self._may_retry):
                return rx.throw(error)
            self._overflow = error
            return prepared

        return prepared.pipe(ops.catch(once_more))

    def _note(self, event: Event) -> None:
        if self._prompt is not None:
            return
        if type(event) is Feedback:
            self._feedback.append(event.message)
        elif type(event) is StepRequest:
            prompts = [each for each in enumerate(event.request.messages) if isinstance(each[1], UserMessage)]
            self._unedited_prompt = next((each for each in reversed(prompts) if each[1] not in self._feedback), None)

    def _prompt_in(self, messages: Sequence[Message]) -> Message | None:
        """Find the run's prompt in its first request, where later stages may have edited it or added messages."""
        if self._unedited_prompt is None:
            return None
        at, prompt = self._unedited_prompt
        edited = (each for each in (*messages[at : at + 1], *reversed(messages)) if isinstance(each, UserMessage))
        return prompt if prompt in reversed(messages) else next(edited, None)

    def _changes(self, step: StepRequest) -> Observable[Nested | Spent | Compacted] | None:
        request, overflow, self._overflow, self._may_retry = step.request, self._overflow, None, True
        self._prompt = self._prompt or self._prompt_in(request.messages)
        estimate = estimate_tokens(request)
        scale = _tokens_per_estimate(request, estimate)
        if overflow is None and estimate * scale < self._at:
            return None

        limit = int(self._at / scale)
        frame = estimate - estimate_tokens(request.messages)  # This is the system prompt, the tools and the schema.
        transfer_at, transfer = last_transfer(request.messages, limit // 8)
        fixed = frame + estimate_tokens([*filter(None, [self._prompt]), *transfer])
        room = limit - 1 - fixed - estimate_tokens(user(_HEADING))
        wanted = min(limit // 4, room // 2)  # The summary's share.
        most = room - wanted if overflow is None else min(room - wanted, (estimate - fixed) // 2)
        keep = int(self._keep / scale) if overflow is None else min(self._keep, most // 2)
        prompt_at = max((at for at, each in enumerate(request.messages) if each == self._prompt), default=-1)
        pinned = {prompt_at: request.messages[prompt_at]} | dict(enumerate(transfer, transfer_at))
        older, kept = _split(request.messages, prompt_at, pinned, min(keep, most), most)
        if wanted < 1 or not older:
            if overflow is None and estimate < self._at:
                return None
            self._may_retry = False
            why = f"the prompt, system prompt and tools take {fixed} tokens, and compact(at={self._at}) needs more room"
            return rx.throw(overflow or ContextOverflow(why))

        self._may_retry, summary = False, Summary(self._summariser, older, limit, wanted, self._skips_refused)
        room = limit - 1 - frame - estimate_tokens([user(_HEADING), *kept])

        def compacted(_: object) -> Observable[Compacted]:
            self._may_retry = True
            return rx.return_value(Compacted([user(_HEADING + clipped(summary.text, room)), *kept]))

        return rx.concat(summary.write(), rx.defer(compacted))


def _tokens_per_estimate(request: Request, estimate: int) -> float:
    """Give how many tokens the provider counted for each that we estimate, as of the last response.

    The ratio is bounded, since that response may have been to a longer history.
    """
    messages = request.messages
    for at in reversed(range(len(messages))):
        if isinstance(response := messages[at], AssistantMessage):
            counted = response.usage.input_tokens + estimate_tokens(messages[at:]) if response.usage else 0
            return min(max(counted / estimate, 1), 2)
    return 1


def last_transfer(messages: Sequence[Message], tokens: int) -> tuple[int, list[Message]]:
    """Find the last call that passed the conversation to another agent of `handoffs`, and its result.

    If the two messages take more than `tokens`, all else is left out of them.
    """
    for at in reversed(range(len(messages) - 1)):
        calls, results = messages[at : at + 2]
        if isinstance(calls, AssistantMessage) and isinstance(results, ToolMessage):
            transfers = [each for each in results.results if each.name.startswith(_TRANSFER) and not each.is_error]
            if transfers and estimate_tokens([calls, results]) > tokens:
                own_calls = [each for each in calls.tool_calls if each.id in {one.call_id for one in transfers}]
                calls, results = replace(calls, parts=tuple(own_calls)), replace(results, results=tuple(transfers))
            if transfers:
                return at, [calls, results]
    return 0, []


def _split(
    messages: Sequence[Message], prompt_at: int, pinned: dict[int, Message], keep: int, most: int
) -> tuple[list[Message], list[Message]]:
    """Give the messages to summarise, and those that stay. Results that are still unread may take `most` tokens.

    The `pinned` messages, by their indexes, stay however old they are.
    """
    start, tokens, is_unread = len(messages), 0, True
    for at in reversed(range(len(messages))):
        if at != prompt_at and (tokens := tokens + estimate_tokens(messages[at])) > (most if is_unread else keep):
            break
        if not isinstance(messages[at], ToolMessage):
            start = at
            is_unread &= isinstance(messages[at], UserMessage) and at != prompt_at
    kept, end = list(messages[start:]), start
    if not kept and isinstance(results := messages[-1], ToolMessage):
        kept = _cut_short(messages[-2], results, keep)
        end -= len(kept)
    stays = {at: each for at, each in sorted(pinned.items()) if 0 <= at < end}
    older = [each for at, each in enumerate(messages[:start]) if stays.get(at) is not each]
    return older, [*stays.values(), *kept]


def _cut_short(calls: Message, results: ToolMessage, tokens: int) -> list[Message]:
    """Give the last calls with the start of each result, if they fit, so that the model knows that it made them."""
    share = (tokens - estimate_tokens([calls, ToolMessage(())])) // len(results.results)
    if share <= estimate_tokens(_CUT):
        return []
    shorter = [
        each
        if estimate_tokens(UserMessage(each.parts)) <= share
        else replace(each, content=clipped(each.text, share - estimate_tokens(_CUT)) + _CUT)
        for each in results.results
    ]
    return [calls, replace(results, results=tuple(shorter))]
