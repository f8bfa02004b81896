"""Puts the parts of the Anthropic Messages wire together."""

from golato_rx.wires.anthropic.decode import AnthropicDecoder
from golato_rx.wires.anthropic.encode import encode
from golato_rx.wires.shared.wire import Wire

ANTHROPIC = Wire("anthropic", encode, AnthropicDecoder, key_header="x-api-key", endpoint="/v1/messages")
