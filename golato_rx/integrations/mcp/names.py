"""Gives MCP tools names that providers take. MCP also allows others, such as `files.read`."""

import hashlib
from collections import Counter

from golato_rx.tools.tool import PORTABLE_NAME

_DIGEST_LENGTH = 8
_STEM_LENGTH = 64 - 1 - _DIGEST_LENGTH


def portable_names(names: list[str]) -> list[str]:
    """Make a distinct portable name for each. None depends on the list's order, since a stored history holds them."""
    plain = ["".join(each if PORTABLE_NAME.fullmatch(each) else "_" for each in name) for name in names]
    uses = Counter(plain)
    return [
        stem if PORTABLE_NAME.fullmatch(stem) and (stem == name or uses[stem] == 1) else _marked(stem, name)
        for name, stem in zip(names, plain, strict=True)
    ]


def _marked(stem: str, name: str) -> str:
    return f"{stem[:_STEM_LENGTH]}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:_DIGEST_LENGTH]}"
