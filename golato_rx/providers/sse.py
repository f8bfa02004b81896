"""Server-sent events, from bytes split anywhere to the data of each event."""

from golato_rx.values.errors import InvalidStreamEvent
from golato_rx.values.jsontext import dumps

MAX_EVENT_BYTES = 64 << 20
MAX_LINES = 4_000_000  # Each costs time however short it is, and a megabyte of gzip can hold a billion.
_BOM = b"\xef\xbb\xbf"
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")


class SseReader:
    """Works on bytes, where only CR and LF end a line: as text, U+2028 inside JSON would too."""

    def __init__(self) -> None:
        self.stray = bytearray()  # Lines that are no SSE: a plain JSON body, a bare error or a web page.
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._lines = 0
        self._is_error = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr or b"\r" in chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n") if self._after_cr else chunk, chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        size = self._size + len(chunk)  # The most that an event which ends in this chunk can have.
        lines = chunk.split(b"\n")
        rest = lines.pop()
        self._lines += len(lines)
        if self._lines > MAX_LINES:
            raise InvalidStreamEvent(f"the response has more than the limit of {MAX_LINES:,} lines")
        if lines and self._partial:
            self._partial += lines[0]
            lines[0] = bytes(self._partial)
            self._partial.clear()
        if rest:
            self._partial += rest

        events, data = [], self._data
        for line in lines:
            if not line:
                if self._is_error or len(data) != 1:
                    events += self._take_event()
                else:
                    events.append(data.pop())
            elif line[:5] == b"data:":
                data.append(line[5:])
            elif line.startswith(_OTHER_FIELDS):
                self._is_error |= line in (b"event: error", b"event:error")
            elif line.startswith(_BOM + b"data:"):
                data.append(line[8:])
            elif not (line := line.removeprefix(_BOM)).startswith(_OTHER_FIELDS):
                self.stray += line + b"\n"
        if data or self._partial or self.stray or size > MAX_EVENT_BYTES:
            self._check_size(events, size)
        else:
            self._size = 0
        return events

    def _check_size(self, events: list[bytes], size: int) -> None:
        self._size = sum(map(len, self._data)) + len(self._partial) if events or not self._data else size
        largest = max(map(len, events), default=0) if size > MAX_EVENT_BYTES else 0
        if max(self._size, len(self.stray), largest) > MAX_EVENT_BYTES:
            raise InvalidStreamEvent(f"one event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")

    def flush(self) -> list[bytes]:
        """The last event, if the body ended without a blank line. It may be cut short."""
        return self.feed(b"\n") + self.feed(b"\n\n")

    def _take_event(self) -> list[bytes]:
        event, is_error, self._is_error = b"\n".join(self._data), self._is_error, False
        self._data.clear()
        if is_error and event and b'"error"' not in event:  # Only the event's name says what it is.
            is_object = event.lstrip().startswith(b"{")
            event = b'{"error":%b}' % (event if is_object else dumps(event.decode(errors="replace").strip()))
        return [event] if event else []
