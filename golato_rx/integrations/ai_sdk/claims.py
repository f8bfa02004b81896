"""This process's record of the decisions that `from_ui` has acted on, so that a repeated post runs no call twice."""

import hashlib
import json
import os
import struct
import threading
from collections.abc import Collection, Sequence

from golato_rx.values.messages import ToolCall

# The record is a Bloom filter, since an entry that expired would let its call run again. It never grows and never
# forgets, and can only err by refusing: after a million calls, about one new call in thirty billion.
_BYTES = 2**23
_POSITIONS = struct.Struct("16I")

_bits = bytearray(_BYTES)
_key = os.urandom(32)
_lock = threading.Lock()


def claim(response_id: str, calls: Sequence[ToolCall], denied: Collection[str]) -> set[str] | None:
    """Record that a batch will run, but for the `denied` calls, and give `None`.

    If the batch was recorded before, give the ids of the calls that were allowed to run then. A call is known by its
    content and not by its signature, which may be made anew.
    """
    allowed = {call.id: _bits_of(response_id, call, True) for call in calls}
    refused = {call.id: _bits_of(response_id, call, False) for call in calls}
    with _lock:
        if any(map(_are_set, [*allowed.values(), *refused.values()])):
            return {id for id, bits in allowed.items() if _are_set(bits)}
        for id in allowed:
            for byte, bit in refused[id] if id in denied else allowed[id]:
                _bits[byte] |= 1 << bit
    return None


def _bits_of(response_id: str, call: ToolCall, is_allowed: bool) -> list[tuple[int, int]]:
    facts = json.dumps([response_id, call.id, call.name, call.arguments, is_allowed], sort_keys=True)
    positions = _POSITIONS.unpack(hashlib.blake2b(facts.encode(), key=_key).digest())
    return [divmod(each % (_BYTES * 8), 8) for each in positions]


def _are_set(bits: list[tuple[int, int]]) -> bool:
    return all(_bits[byte] >> bit & 1 for byte, bit in bits)
