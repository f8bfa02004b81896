"""The stage that keeps a long history under a limit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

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


class _Plan(NamedTuple):
    """How one request is compacted. Its sizes are in tokens as `estimate_tokens` counts them."""

    older: list[Message]  # The summary replaces these.
    kept: list[Message]
    limit: int  # No request may reach this.
    settings_size: int  # This is the system prompt, the tools and the schema.
    fixed_size: int  # This is the settings, and the messages that stay however old they are.
    summary_size: int  # This is what the summariser is asked for.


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
        prepared = prepare(self._compact_if_needed, last=True)(step.pipe(ops.do_action(self._note)))

        def once_more(error: Exception, _: object) -> Observable[Event]:
            if not (isinstance(error, ContextOverflow) and self._may_retry):
                return rx.throw(error)
            self._overflow = error
            return prepared

        return prepared.pipe(ops.catch(once_more))

    def _note(self, event: Event) -> None:
        """Find the run's prompt before any stage edits it: the last user's message that is no `Feedback`."""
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

    def _compact_if_needed(self, step: StepRequest) -> Observable[Nested | Spent | Compacted] | None:
        """Give the events that compact a request which is too long, or which the model has just refused as such."""
        request = step.request
        overflow, self._overflow = self._overflow, None
        self._may_retry = True
        self._prompt = self._prompt or self._prompt_in(request.messages)
        estimate = estimate_tokens(request)
        scale = _tokens_per_estimate(request, estimate)
        if overflow is None and estimate * scale < self._at:
            return None

        plan = self._plan(request, estimate, scale, was_refused=overflow is not None)
        is_possible = plan.summary_size > 0 and bool(plan.older)
        if not is_possible and overflow is None and estimate < self._at:
            return None  # Only the scale, which is a guess, says that it is too long.
        self._may_retry = False
        if is_possible:
            return self._summarise(plan)
        taken = f"the prompt, system prompt and tools take {plan.fixed_size} tokens"
        return rx.throw(overflow or ContextOverflow(f"{taken}, and compact(at={self._at}) needs more room"))

    def _plan(self, request: Request, estimate: int, scale: float, was_refused: bool) -> _Plan:
        """Share out the limit among what must stay, the summary and the newest messages."""
        messages, limit = request.messages, int(self._at / scale)
        settings_size = estimate - estimate_tokens(messages)
        transfer_at, transfer = last_transfer(messages, limit // 8)
        fixed_size = settings_size + estimate_tokens([*filter(None, [self._prompt]), *transfer])
        room = limit - 1 - fixed_size - estimate_tokens(user(_HEADING))
        summary_size = min(limit // 4, room // 2)
        most_kept, keep = room - summary_size, int(self._keep / scale)
        if was_refused:  # The model's true limit is unknown, so at least half of what can go must go.
            most_kept = min(most_kept, (estimate - fixed_size) // 2)
            keep = min(self._keep, most_kept // 2)
        prompt_at = max((at for at, each in enumerate(messages) if each == self._prompt), default=-1)
        pinned = {prompt_at: messages[prompt_at]} if prompt_at >= 0 else {}
        pinned |= dict(enumerate(transfer, transfer_at))
        older, kept = _split(messages, prompt_at, pinned, min(keep, most_kept), most_kept)
        return _Plan(older, kept, limit, settings_size, fixed_size, summary_size)

    def _summarise(self, plan: _Plan) -> Observable[Nested | Spent | Compacted]:
        """Give the summariser's events, and then the `Compacted`. A summary that would not fit is cut short."""
        summary = Summary(self._summariser, plan.older, plan.limit, plan.summary_size, self._skips_refused)
        room = plan.limit - 1 - plan.settings_size - estimate_tokens([user(_HEADING), *plan.kept])

        def compacted(_: object) -> Observable[Compacted]:
            self._may_retry = True
            return rx.return_value(Compacted([user(_HEADING + clipped(summary.text, room)), *plan.kept]))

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
    stays = {at: each for at, each in sorted(pinned.items()) if at < end}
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
