"""The UI message stream of the AI SDK (npm `ai` 7), which is the protocol of `useChat`."""

from golato_rx.integrations.ai_sdk.conversation import UIParams, from_ui
from golato_rx.integrations.ai_sdk.frames import HEADERS
from golato_rx.integrations.ai_sdk.stream import ui_stream

__all__ = ["HEADERS", "UIParams", "from_ui", "ui_stream"]
