"""Tools' names for Gemini, which alone refuses one that starts with a digit or a hyphen, such as `3d_render`."""

import re

# A name that only looks escaped is escaped too, so that no two names become the same.
_NEEDS_ESCAPE = re.compile(r"_*[0-9-]")


def sent_name(name: str) -> str:
    """Give the name under which Gemini knows a tool."""
    return f"_{name}" if _NEEDS_ESCAPE.match(name) else name


def own_name(sent: str) -> str:
    """Give the name of the tool that Gemini has called."""
    return sent.removeprefix("_") if _NEEDS_ESCAPE.match(sent) else sent
