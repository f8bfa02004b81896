"""Puts the parts of the Converse wire together."""

from golato_rx.wires.bedrock.decode import ConverseDecoder
from golato_rx.wires.bedrock.encode import encode
from golato_rx.wires.bedrock.failures import converse_error
from golato_rx.wires.bedrock.frames import EventStream
from golato_rx.wires.shared.wire import Wire

BEDROCK = Wire(
    "bedrock", encode, ConverseDecoder, EventStream, converse_error, endpoint=r"/model/(?P<model>.+)/converse(-stream)?"
)
