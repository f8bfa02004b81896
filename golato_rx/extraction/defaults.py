"""What a job chooses by looking at its model."""

import math
from dataclasses import replace

from golato_rx.flows.flow import TRANSPARENT, Flow, flows_in, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.values.request import NO_OPTIONS, Options

_CONCURRENCY = 16
# Anthropic asks for a stream where a response may take over ten minutes, which its SDK puts at this many tokens.
_LONGEST_BODY_SECONDS, _LONGEST_BODY_TOKENS = 600, 21_333


def concurrency_for(model: Model) -> int:
    return max([_CONCURRENCY, *[each.concurrency or 0 for each in flows_in(model)]])


def wants_variety(model: Model, options: Options | None) -> bool:
    """Whether a `temperature` is set above 0, for the job or for any of its models. Equal rows should then differ."""
    own = [each.info.options for each in models_in(model) if isinstance(each, NamedModel)]
    return any((options or NO_OPTIONS).over(each).temperature for each in own or [NO_OPTIONS])


def needs_sample_numbers(model: Model, options: Options | None) -> bool:
    """Whether equal rows should differ, and a `cache` or `batched` would give them one answer unless told apart."""
    return any(each.store is not None for each in flows_in(model)) and wants_variety(model, options)


def options_for(model: Model, options: Options | None) -> Options:
    """Turn streaming off for a job where that is safe, since one JSON body costs much less to read."""
    options = options or NO_OPTIONS
    within: list[Model] = [*flows_in(model), *models_in(model)]
    if options.stream is not None or any(_needs_stream(each, options) for each in within):
        return options
    return replace(options, stream=False)


def _needs_stream(model: Model, options: Options) -> bool:
    if not isinstance(model, NamedModel):  # There is no telling what a function does with the deltas.
        return not isinstance(model, Flow) or model.needs_stream or not (model.version == TRANSPARENT or model.chooses)
    options = options.over(model.info.options)
    is_asked = options.stream or any(name.startswith("stream") for name in options.extra_body or ())
    if options.max_output_tokens is None:  # Claude must be sent a limit, and ours is then above that length.
        is_long = model.info.wire == "anthropic" or "claude" in model.name
    else:
        is_long = options.max_output_tokens > _LONGEST_BODY_TOKENS
    times_silence = (getattr(model, "idle_timeout", None) or math.inf) < _LONGEST_BODY_SECONDS
    return is_asked or is_long or times_silence
