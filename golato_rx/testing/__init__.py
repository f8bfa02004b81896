"""This folder has fake models, for testing code that uses golato_rx.

`script.py` plays replies that a test wrote, and `recorded.py` replays those of a real model. `server.py` serves any
model over HTTP, with the handler in `chat_handler.py`.
"""

from golato_rx.testing.recorded import recorded
from golato_rx.testing.script import Scripted, call, hang, pause, reply, scripted
from golato_rx.testing.server import Server, serve

__all__ = ["Scripted", "Server", "call", "hang", "pause", "recorded", "reply", "scripted", "serve"]
