"""Server-sent events, from bytes split anywhere to the data of each event."""

from io import BytesIO

from golato_rx.values.errors import InvalidStreamEvent
from golato_rx.values.jsontext import dumps

MAX_EVENT_BYTES = 64 << 20
MAX_LINES = 4_000_000  # Each costs time however short it is, and a megabyte of gzip can hold a billion.
_CR, _LF = b"\r\n"
_BOM = b"\xef\xbb\xbf"
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_ERROR_NAMES = (b"event: error\n", b"event:error\n")


class SseReader:
    """Works on bytes, where only CR and LF end a line: as text, U+2028 inside JSON would too."""

    def __init__(self) -> None:
        self.stray = bytearray()  # Lines that are no SSE: a plain JSON body, a bare error or a web page.
        self._partial: list[bytes] = []  # The line that has not ended yet.
        self._data: list[bytes] = []  # The lines of the event that has not ended yet.
        self._size = 0  # Of those two.
        self._lines = 0
        self._is_error = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        events, data, size = [], self._data, self._size + len(chunk)
        for line in self._whole_lines(chunk):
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
            elif not line.startswith(_OTHER_FIELDS):
                self.stray += line
        if not (data or self._partial):
            self._size = 0
        elif events or not (data or len(self._partial) > 1):
            self._size = sum(map(len, data + self._partial))
        else:
            self._size = size
        if size > MAX_EVENT_BYTES or self.stray:
            self._check_size(events)
        return events

    def flush(self) -> list[bytes]:
        """The last event, if the body ended without a blank line. It may be cut short."""
        return self.feed(b"\n") + self.feed(b"\n\n")

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr or _CR in chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n") if self._after_cr else chunk, chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = BytesIO(chunk).readlines()  # Several times as fast as `split`.
        rest = lines.pop() if lines and chunk[-1] != _LF else None
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        self._lines += len(lines)
        if self._lines > MAX_LINES:
            raise InvalidStreamEvent(f"the response has more than the limit of {MAX_LINES:,} lines")
        return lines

    def _check_size(self, events: list[bytes]) -> None:
        if max(self._size, len(self.stray), *map(len, events)) > MAX_EVENT_BYTES:
            raise InvalidStreamEvent(f"one event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")

    def _take_event(self) -> list[bytes]:
        event, is_error, self._is_error = b"".join(self._data), self._is_error, False
        self._data.clear()
        if is_error and event and b'"error"' not in event:  # Only the event's name says what it is.
            is_object = event.lstrip().startswith(b"{")
            event = b'{"error":%b}' % (event if is_object else dumps(event.decode(errors="replace").strip()))
        return [event] if event else []
