"""A model on Bedrock, which keeps the requests of a job from using up the account's quota.

Bedrock takes all of a request's `maxTokens` from the quota when the request starts. With Claude's default of 64,000, a
job's 16 requests would hold a million tokens. So a job's request first goes with a small limit. If the answer is cut
there, it is discarded and asked for again with the full one. No cache or checkpoint sees the small limit.
"""

from dataclasses import dataclass, replace

from reactivex import Observable

from golato_rx.models.model import with_options
from golato_rx.reactive.link import Link, linked
from golato_rx.services.wire_model import WireModel
from golato_rx.values.errors import ModelError
from golato_rx.values.events import AttemptDiscarded, StepComplete, StepEvent
from golato_rx.values.request import JobHint, Request
from golato_rx.wires.anthropic.encode import THINKING_BUDGETS
from golato_rx.wires.bedrock.families import family_of

_ANSWER_TOKENS = _THINKING_TOKENS = 4_096


@dataclass(frozen=True, slots=True, repr=False)
class BedrockModel(WireModel):
    """A `WireModel` that tries a small output limit first for the requests of a job."""

    def __call__(self, request: Request) -> Observable[StepEvent]:
        if not (limit := isinstance(getattr(request, "hint", None), JobHint) and self._small_limit(request)):
            return WireModel.__call__(self, request)
        short = replace(request, options=replace(request.options, max_output_tokens=limit))
        return linked(lambda: _AgainIfCut(WireModel.__call__(self, short), WireModel.__call__(self, request)))

    def _small_limit(self, request: Request) -> int | None:
        """Give the limit to try first, or `None` if the request has its own or needs none."""
        options, profile = with_options(request, self.info.options).options, self.target.profile
        has_limit = options.max_output_tokens or "inferenceConfig" in (options.extra_body or ())
        if has_limit or not family_of(self.name).is_claude:
            return None
        limit = _ANSWER_TOKENS
        if profile.thinks(options.thinking):  # A budget must fit whole, or the model would think less.
            level = options.thinking and profile.nearest(options.thinking)
            limit += THINKING_BUDGETS[level] if level and profile.uses_budget else _THINKING_TOKENS
        return limit if limit < (profile.max_tokens or 0) else None


class _AgainIfCut(Link[StepEvent, StepEvent]):
    """Passes the first response on. If that is cut at its limit, it is discarded and the second follows."""

    def __init__(self, first: Observable[StepEvent], second: Observable[StepEvent]) -> None:
        super().__init__(first)
        self._second: Observable[StepEvent] | None = second

    def on_next(self, event: StepEvent, /) -> None:
        if self._second is None or type(event) is not StepComplete or event.message.stop_reason != "length":
            return self.emit(event)
        second, self._second = self._second, None
        why = ModelError("the answer is longer than a job first allows on Bedrock, so it is asked for again")
        self.emit(AttemptDiscarded(event.message.model, why, event.usage, shown=True, id=event.message.id))
        return self.follow(second)
