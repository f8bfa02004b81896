"""The entry points' hook for OpenTelemetry, which imports nothing until the application has set a tracer provider."""

import sys
from typing import NamedTuple

from reactivex import Observable

from golato_rx.values.events import Event


class ConversationSpan(NamedTuple):
    """The `span` parameter of a conversation's run. With no `parent`, the run begins a trace of its own.

    The current span would be the wrong parent, since it is that of whichever request started the first of many runs.
    """

    conversation_id: str
    parent: object = None


def current_parent(span: object = None) -> object:
    """Give what a run that began now would be traced under, so that a run that begins later can be."""
    if span is not None or not has_tracer_provider():
        return span
    from opentelemetry import context

    return context.get_current()


def has_tracer_provider() -> bool:
    # Nobody can have set one without importing this module. Another thread may be half-way through that import.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    return not isinstance(trace.get_tracer_provider(), (trace.ProxyTracerProvider, trace.NoOpTracerProvider))


def with_tracing(
    events: Observable[Event], span: object = None, *, content: bool = False, replayed: int = 0
) -> Observable[Event]:
    """Trace `events` under `span`, or else the current span. The first `replayed` were traced by an earlier run."""
    if not has_tracer_provider():
        return events
    from golato_rx.readers.tracing.operator import trace_run
    from golato_rx.readers.tracing.parents import in_conversation

    if isinstance(span, ConversationSpan):
        span = in_conversation(span.conversation_id, span.parent)
    return trace_run(events, content=content, parent=span, replayed=replayed)
