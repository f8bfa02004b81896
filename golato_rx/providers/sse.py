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
        lines = chunk.split(b"\n")
        rest = lines.pop()
        self._lines += len(lines)
        if self._lines > MAX_LINES:
            raise InvalidStreamEvent(f"the response has more than the limit of {MAX_LINES:,} lines")
        if lines and self._partial:
            self._partial += lines[0]
            lines[0] = bytes(self._partial)
            self._partial.clear()
        self._partial += rest

        events, data = [], self._data
        for line in lines:
            if not line:
                if data:
                    events.append(data.pop() if len(data) == 1 and not self._is_error else self._take_event())
                    self._size = 0
                self._is_error = False
            elif line.startswith(b"data:"):
                data.append(line[5:])
                self._size += len(line)
                if self._size > MAX_EVENT_BYTES:
                    break
            elif line.startswith(_OTHER_FIELDS):
                self._is_error |= line in (b"event: error", b"event:error")
            elif line.startswith(_BOM + b"data:"):
                data.append(line[8:])
            elif not (line := line.removeprefix(_BOM)).startswith(_OTHER_FIELDS):
                self.stray += line + b"\n"
        if self._size + len(self._partial) > MAX_EVENT_BYTES or len(self.stray) > MAX_EVENT_BYTES:
            raise InvalidStreamEvent(f"one event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def flush(self) -> list[bytes]:
        """The last event, if the body ended without a blank line. It may be cut short."""
        return self.feed(b"\n") + self.feed(b"\n\n")

    def _take_event(self) -> bytes:
        event = b"\n".join(self._data)
        self._data.clear()
        if self._is_error and b'"error"' not in event:  # Only the event's name says what it is.
            return b'{"error":%b}' % (
                event if event.lstrip().startswith(b"{") else dumps(event.decode(errors="replace").strip())
            )
        return event
