"""Puts the parts of the Chat Completions wire together."""

from golato_rx.wires.chat.decode import ChatDecoder
from golato_rx.wires.chat.encode import encode
from golato_rx.wires.shared.wire import Wire

CHAT = Wire("chat", encode, ChatDecoder, endpoint="/chat/completions")
