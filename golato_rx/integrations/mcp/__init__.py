"""This folder turns the tools of a Model Context Protocol server into ours.

`tools.py` lists and calls them, on the session's event loop (`session_loop.py`). `names.py` gives them names that
providers take, and `results.py` converts what they return.
"""

from golato_rx.values.extras import needs_extra

with needs_extra("mcp"):
    from mcp import Client  # noqa: F401

from golato_rx.integrations.mcp.tools import mcp_tools

__all__ = ["mcp_tools"]
