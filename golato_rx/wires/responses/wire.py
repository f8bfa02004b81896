"""Puts the parts of the Responses wire together."""

from golato_rx.wires.responses.decode import ResponsesDecoder
from golato_rx.wires.responses.encode import encode
from golato_rx.wires.shared.wire import Wire

RESPONSES = Wire("responses", encode, ResponsesDecoder, endpoint="/responses")
