"""Fakes for testing code that uses golato_rx."""

from golato_rx.testing.recorded import recorded
from golato_rx.testing.script import Scripted, call, hang, pause, reply, scripted
from golato_rx.testing.server import Server, serve

__all__ = ["Scripted", "Server", "call", "hang", "pause", "recorded", "reply", "scripted", "serve"]
