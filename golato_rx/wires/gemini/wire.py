"""Puts the parts of the Gemini wire together."""

from golato_rx.wires.gemini.decode import GeminiDecoder
from golato_rx.wires.gemini.encode import encode
from golato_rx.wires.shared.wire import Wire

GEMINI = Wire(
    "gemini", encode, GeminiDecoder, key_header="x-goog-api-key", endpoint=r"/v1\w*/models(/(?P<model>[^/:]+)(:\w+)?)?"
)
