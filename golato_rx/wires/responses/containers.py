"""Keeps expired code containers out of a request. OpenAI refuses a whole history that names one."""

import math
import time
from collections.abc import Sequence

from golato_rx.values.history import folded
from golato_rx.values.messages import AssistantMessage, Message, ProviderToolCall
from golato_rx.wires.shared.encoding import without_continuity

_LIFETIME = 19 * 60  # Seconds. A container is kept for 20 minutes after its last use.


def without_expired_containers(messages: Sequence[Message]) -> Sequence[Message]:
    """Take the continuity from each response whose container may be gone, so that it goes as another provider's."""
    oldest = time.time() - _LIFETIME
    if folded(messages, "containers", lambda first, more: min([first, *map(_used_at, more)]), math.inf) >= oldest:
        return messages
    return [without_continuity(each) if _used_at(each) < oldest else each for each in messages]


def _used_at(message: Message) -> float:
    """Give the time when a response used a container: 0 if that was not recorded, and infinity if none limits it."""
    for part in message.parts if type(message) is AssistantMessage else ():
        data = part.continuity.data if type(part) is ProviderToolCall and part.continuity else {}
        if isinstance(item := data.get("item"), dict) and item.get("type") == "code_interpreter_call":
            created_at = data.get("created_at", 0)
            return created_at if isinstance(created_at, int | float) else math.inf
    return math.inf
