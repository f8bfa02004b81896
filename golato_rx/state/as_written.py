"""Each response as its `Reply` wrote it, by which the loop tells a flow's edit of events from one of the message."""

from contextvars import ContextVar
from dataclasses import dataclass

from golato_rx.values.events import PartEvent
from golato_rx.values.messages import AssistantMessage


@dataclass(slots=True)
class AsWritten:
    """One whole response. `events` leaves out the deltas, whose texts are in `deltas`, by their class."""

    message: AssistantMessage
    events: list[PartEvent]
    deltas: dict[type, list[str]]


# The loop sets this for each request that it sends, and a `Reply` adds its response under the message's id.
responses: ContextVar[dict[str, AsWritten] | None] = ContextVar("responses as written", default=None)
