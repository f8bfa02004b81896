"""The UI message stream of the AI SDK (npm `ai` 7), which is the protocol of `useChat`.

To the browser: `message_writer` turns events into the chunks of one UI message, as its `settings` say, and `frames`
encodes them. It has a `response_writer` for each response, a `calls_writer` for what becomes of that one's calls, and a
`nested_writer` for inner runs. `stream` is the operator over a live run. `transcript` gives whole messages: it writes
the same chunks, and `parts` puts them together as the client would.

From the browser: `posted` reads its messages, with `fields` and `content`. Where the client keeps the history,
`signing` shows what it has not changed, and `claims` lets each approved call run once.

A stored conversation: `chat` has the routes, and reads the log with `log_entries`. `answer_stream` sends one answer,
`decisions` finds the pause that a post answers, `chat_view` folds the log into what a page shows, and `watch` follows
that fold.
"""

from golato_rx.integrations.ai_sdk.chat import UIChat
from golato_rx.integrations.ai_sdk.chat_view import UIChatState
from golato_rx.integrations.ai_sdk.frames import HEADERS
from golato_rx.integrations.ai_sdk.posted import UIParams, from_ui
from golato_rx.integrations.ai_sdk.stream import ui_stream
from golato_rx.integrations.ai_sdk.transcript import to_ui

__all__ = ["HEADERS", "UIChat", "UIChatState", "UIParams", "from_ui", "to_ui", "ui_stream"]
