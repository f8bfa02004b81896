"""Where Converse takes a `cachePoint`, which is a block of its own."""

from golato_rx.values.jsontext import Json
from golato_rx.wires.shared.cache_marks import MarkStyle

CACHE_POINT = {"cachePoint": {"type": "default"}}


def _after_the_last(blocks: list[Json]) -> list[Json]:
    return [*blocks, CACHE_POINT]


def _after_the_last_text(blocks: list[Json]) -> list[Json] | None:
    """Put a cache point after the last text, since Nova refuses one straight after a file."""
    end = max((at + 1 for at, block in enumerate(blocks) if "text" in block), default=0)
    return [*blocks[:end], CACHE_POINT, *blocks[end:]] if end else None


def _has_no_tools(message: bytes) -> bool:
    """Tell whether a turn is free of calls and results, beside which Nova refuses a cache point."""
    return b'{"toolUse":' not in message and b'{"toolResult":' not in message


FOR_CLAUDE = MarkStyle(_after_the_last)
FOR_OTHERS = MarkStyle(_after_the_last_text, takes=_has_no_tools)
