"""The OpenTelemetry context that a run's spans are made under."""

from opentelemetry import context, trace

from golato_rx.values.checks import require

_CONVERSATION_ID = context.create_key("golato_rx conversation")


def as_context(parent: object) -> context.Context | None:
    """Read the `span` parameter, which is a `Span`, a `Context` or `None`."""
    if isinstance(parent, trace.Span):
        return trace.set_span_in_context(parent)
    require(isinstance(parent, context.Context | None), "span", "an OpenTelemetry Span or Context", parent)
    return parent if isinstance(parent, context.Context) else None


def in_conversation(id: str | None, parent: object) -> context.Context:
    """Give the context of `parent`, or an empty one, in which runs name the conversation `id` on their spans."""
    return context.set_value(_CONVERSATION_ID, id, as_context(parent) or context.Context())


def conversation_of(parent: context.Context) -> str | None:
    """Give the id that `in_conversation` put in this context."""
    id = parent.get(_CONVERSATION_ID)
    return id if isinstance(id, str) else None
