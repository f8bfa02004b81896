"""Where Converse takes a `cachePoint`, which is a block of its own."""

from golato_rx.values.jsontext import Json
from golato_rx.wires.shared.cache_marks import MarkStyle

CACHE_POINT = {"cachePoint": {"type": "default"}}


def _after_the_last(blocks: list[Json]) -> list[Json]:
    return [*blocks, CACHE_POINT]


def _after_the_last_text(blocks: list[Json]) -> list[Json] | None:
    """Nova refuses a cache point straight after a file."""
    end = max((at + 1 for at, block in enumerate(blocks) if "text" in block), default=0)
    return [*blocks[:end], CACHE_POINT, *blocks[end:]] if end else None


def _has_no_tools(message: bytes) -> bool:
    """Nova refuses a cache point in a turn with a call or a result."""
    return b'{"toolUse":' not in message and b'{"toolResult":' not in message


FOR_CLAUDE = MarkStyle(_after_the_last)
FOR_OTHERS = MarkStyle(_after_the_last_text, takes=_has_no_tools)
