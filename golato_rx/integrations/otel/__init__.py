"""Records runs, attempts and tool calls as OpenTelemetry spans, by version 1.41.0 of the GenAI conventions."""

import reactivex

from golato_rx.loop.loop import Stage
from golato_rx.runs.tracing import with_tracing
from golato_rx.values.checks import require
from golato_rx.values.extras import needs_extra

with needs_extra("otel"):
    import opentelemetry.trace  # noqa: F401

__all__ = ["traced"]


def traced(content: bool = False) -> Stage:
    """Record a run as spans under the current one, and pass its events on. A run is never recorded twice.

    With `content`, the spans also hold prompts, answers, tool arguments, tool results and error messages.
    """
    require(isinstance(content, bool), "content", "True or False", content)
    return lambda run: reactivex.defer(lambda _: with_tracing(run, content=content))
