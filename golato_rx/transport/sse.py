"""Reads server-sent events, from bytes that may be split anywhere."""

import re
from io import BytesIO
from typing import Any

from golato_rx.values.errors import InvalidStreamEvent
from golato_rx.values.jsontext import dumps, loads
from golato_rx.wires.shared.wire import MAX_EVENT_BYTES, Framing

MAX_LINES = 4_000_000  # Each costs time however short it is, and a megabyte of gzip can hold a billion.
_LIVE_BYTES = 1 << 12
_CR, _LF = b"\r\n"
_BOM = b"\xef\xbb\xbf"
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_FIRST_FIELD = 24  # Enough for `{"object": "error"`.
# A live delta mostly comes as one whole event in one chunk.
_lone_event = re.compile(rb"(?:event: (?!error\n).*+\n)?data:(.*+\n)\n").fullmatch
_ERROR_NAMES = (b"event: error\n", b"event:error\n")


class ServerSentEvents(Framing):
    """The framing of server-sent events. It works on bytes, since in text U+2028 would end a line."""

    __slots__ = ("_after_cr", "_data", "_is_error", "_is_json_body", "_lines_left", "_partial", "_size")

    def __init__(self) -> None:
        super().__init__()
        self._partial: list[bytes] = []  # The line that has not ended yet.
        self._data: list[bytes] = []  # The lines of the event that has not ended yet.
        self._size = 0  # The bytes in those two lists.
        self._lines_left = MAX_LINES
        self._is_error = False
        self._after_cr = False
        self._is_json_body = False  # The answer is not streamed, so all of it goes to `stray`.

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._is_json_body or (self._lines_left == MAX_LINES and not self._size and _begins_an_answer(chunk)):
            self._is_json_body = True
            self._count_lines(chunk.count(_LF))
            self.stray += chunk
            return []
        is_tidy = not (self._size or self._after_cr or _CR in chunk)
        if is_tidy and len(chunk) < _LIVE_BYTES and (lone := _lone_event(chunk)) and not self._is_error:
            self._count_lines(chunk.count(_LF))
            return [lone[1]]
        is_tidy = is_tidy and chunk[-2:] == b"\n\n"
        lines = BytesIO(chunk).readlines() if is_tidy else self._whole_lines(chunk)  # Faster than `split`.
        self._count_lines(len(lines))
        events, data = [], self._data
        for line in lines:
            if line == b"\n":
                if self._is_error or len(data) != 1:
                    events += self._take_event()
                else:
                    events.append(data.pop())
            elif line[:5] == b"data:":
                data.append(line[5:])
            elif line.startswith(_OTHER_FIELDS):
                self._is_error |= line in _ERROR_NAMES
            elif (line := line.removeprefix(_BOM)).startswith(b"data:"):
                data.append(line[5:])
            elif line.startswith(b"error:"):  # llama.cpp writes this in place of `data:`.
                events += [*self._take_event(), _as_error(line[6:])]
            elif (
                line.startswith(b"{") and b'"error"' in line[:_FIRST_FIELD] and parsed(line)
            ):  # An error with no `data:`.
                events += [*self._take_event(), line]
            elif not line.startswith(_OTHER_FIELDS):
                self.stray += line
        if not is_tidy or len(chunk) > MAX_EVENT_BYTES:
            self._check_size(events, self._size + len(chunk))
        return events

    def flush(self) -> list[bytes]:
        """Give the last event, if the body ended without a blank line. It may be cut short."""
        return self.feed(b"\n\n\n") if self._data or self._partial else []

    def _count_lines(self, count: int) -> None:
        self._lines_left -= count
        if self._lines_left < 0:
            raise InvalidStreamEvent(f"the response is larger than the limit of {MAX_LINES:,} lines")

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        if chunk and (self._after_cr or _CR in chunk):
            chunk, self._after_cr = chunk.removeprefix(b"\n") if self._after_cr else chunk, chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = BytesIO(chunk).readlines()
        rest = lines.pop() if lines and chunk[-1] != _LF else None
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        return lines

    def _check_size(self, events: list[bytes], at_most: int) -> None:
        data, partial = self._data, self._partial
        # Adding up the pieces of one long event anew for each chunk would be quadratic.
        self._size = at_most if not events and (data or len(partial) > 1) else sum(map(len, data + partial))
        longest = max(map(len, events), default=0) if at_most > MAX_EVENT_BYTES else 0
        if max(self._size, longest) > MAX_EVENT_BYTES:
            raise InvalidStreamEvent(f"one event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")

    def _take_event(self) -> list[bytes]:
        event, is_error, self._is_error = b"".join(self._data), self._is_error, False
        self._data.clear()
        return [_as_error(event) if is_error else event] if event else []


def _begins_an_answer(chunk: bytes) -> bool:
    """Tell whether a body that starts so is one JSON object. An error is read as a line, since a stream may follow."""
    return chunk[:1] == b"{" and b'"error"' not in chunk[:_FIRST_FIELD]


def parsed(data: bytes) -> Any:
    """Parse JSON, or give `None` for anything else."""
    try:
        return loads(data)
    except ValueError:
        return None


def _as_error(data: bytes) -> bytes:
    """Wrap an event that is a failure only by its name or its field, so that every decoder takes it for one."""
    said = parsed(data) or data.decode(errors="replace").strip()
    if isinstance(said, dict) and said.get("error"):
        return dumps({name: value for name, value in said.items() if name != "type"})
    return dumps({"error": said or "the provider gave no reason"})
