"""Encodes chunks as server-sent events. Frames are ASCII, so no text can break a line or fail to encode."""

import json
from collections.abc import Callable
from json.encoder import encode_basestring_ascii

HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache",
    "connection": "keep-alive",
    "x-vercel-ai-ui-message-stream": "v1",
    "x-accel-buffering": "no",
}
"""The HTTP headers to send with a stream of frames for `useChat`."""
DONE = "data: [DONE]\n\n"
RESET_STEP = 'data: {"type":"reset-step"}\n\n'

_encode = json.JSONEncoder(separators=(",", ":")).encode


def frame(type: str, /, **fields: object) -> str:
    """Encode one chunk. Fields that are `None` are left out, since the client's schema refuses a null."""
    chunk = {"type": type} | {name: value for name, value in fields.items() if value is not None}
    return f"data: {_encode(chunk)}\n\n"


def delta_frames(type: str, /, **fields: object) -> Callable[[str], str]:
    """Give a function from a delta to its frame, in which it takes the place of the last value, an empty text.

    All the rest of the frame is encoded only once.
    """
    head, _, tail = frame(type, **fields).rpartition('""')
    return lambda delta: f"{head}{encode_basestring_ascii(delta)}{tail}"
