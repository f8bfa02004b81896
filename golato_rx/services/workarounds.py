"""Refusals that are cured by sending the same request in another form.

The profiles say what known models take, but providers change, and a gateway or an ARN hides which model it serves. A
refusal costs nothing, so the request goes again in the form that it asks for, and the model remembers what worked.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

from golato_rx.values.errors import ProviderError
from golato_rx.values.messages import AssistantMessage, Message
from golato_rx.values.request import Request
from golato_rx.wires.shared.encoding import Target, without_continuity

# The words of a refusal, and what they show of the model's profile.
_PROFILE_CHANGES: tuple[tuple[str, dict[str, Any]], ...] = (
    (
        r"streaming_required|only supports? stream|stream(ing)? is required|stream\W{1,3}true"
        r"|stream\W* must be (set to )?true|must (be streamed|use stream)",
        {"max_unstreamed_tokens": 0},
    ),
    (r"tool use in streaming mode", {"streams_tools": False}),
    (r"output_config\.format: Extra inputs|support the outputConfig", {"takes_schema": False}),
    (r"prompt_cache_(options|breakpoint)|cache_control|cachePoint|prompt caching", {"cache_seconds": None}),
)
# Reasoning is sealed for one account, and nothing in a history says which.
_FOREIGN_REASONING = (
    r"invalid_encrypted_content|encrypted.content.{0,100} could not be|could not decrypt"
    r"|Invalid .?signature.? in .?thinking|Corrupted thought signature|thought signature is not valid"
)
_MOST_MESSAGES = 10_000


@dataclass(frozen=True, slots=True)
class Workarounds:
    """How requests depart from a model's profile. `foreign_ids` are the responses whose continuity it has refused."""

    profile_changes: dict[str, Any] = field(default_factory=dict)
    foreign_ids: frozenset[str] = frozenset()

    def after(self, refusal: ProviderError, request: Request) -> Workarounds:
        """Give these workarounds, with any that the refusal calls for."""
        if refusal.retryable:
            return self
        words = f"{refusal.code} {refusal}"
        if re.search(_FOREIGN_REASONING, words, re.IGNORECASE):
            earlier = self.foreign_ids if len(self.foreign_ids) < _MOST_MESSAGES else frozenset()
            ids = {each.id for each in request.messages if isinstance(each, AssistantMessage)}
            return replace(self, foreign_ids=earlier | ids)
        for pattern, changes in _PROFILE_CHANGES:
            if re.search(pattern, words, re.IGNORECASE):
                return replace(self, profile_changes=self.profile_changes | changes)
        return self

    def applied(self, request: Request, target: Target) -> tuple[Request, Target]:
        """Give the request and its target as they are to be encoded."""
        if self.profile_changes:
            target = replace(target, profile=replace(target.profile, **self.profile_changes))
        if self.foreign_ids:
            request = replace(request, messages=[self._sendable(each) for each in request.messages])
        most, options = target.profile.max_unstreamed_tokens, request.options
        if most is not None and not options.streams and (options.max_output_tokens or 1) > most:
            request = replace(request, options=replace(options, stream=True))
        return request, target

    def _sendable(self, message: Message) -> Message:
        is_foreign = isinstance(message, AssistantMessage) and message.id in self.foreign_ids
        return without_continuity(message) if is_foreign else message
