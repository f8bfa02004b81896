"""The base class of the decoders, and readers for fields that may be absent or malformed."""

from collections.abc import Mapping
from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.jsontext import Json, loads, well_formed
from golato_rx.values.messages import Citation, StopReason
from golato_rx.wires.shared.allowance import allowance_in


class Decoder:
    """The base class that reads one response's JSON events, and writes what they say to `self.reply`.

    Set `self.stop_reason` at the provider's finish signal, and `self.is_over` once nothing can follow, not even usage.
    An unstreamed body arrives as one event. An event of the wrong shape may raise any lookup or type error.
    """

    __slots__ = ("is_over", "reply", "stop_reason")

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.stop_reason: StopReason | None = None
        self.is_over = False

    def headers(self, headers: Mapping[str, str]) -> None:
        """Take the response's headers, those of a failure too. By default it reports the rate-limit allowance."""
        if fields := allowance_in(headers):
            self.reply.allowance(**fields)

    def read(self, data: bytes) -> None:
        """Take the JSON text of one event."""
        self.feed(loads(data))

    def feed(self, event: Json) -> None:
        """Take one event. A wire overrides this, or else `read`."""
        raise NotImplementedError

    def done(self) -> None:
        """Take the `[DONE]` line. Only the chat wire counts it as a finish signal."""
        self.is_over = True

    def report_usage(self) -> None:
        """Report any counts that were held back, since the response has failed."""

    def resume(self) -> Json | None:
        """Give the fields to add to the request, if the provider wants it sent again to go on with this response."""
        return None

    def close(self) -> None:
        """Finish the reply, since the body has ended. With no `stop_reason`, the response fails as cut."""
        if self.stop_reason is not None:
            self.reply.finish(self.stop_reason)


def count(fields: Json | None, name: str) -> int:
    """Read a count of tokens. One that is absent or absurd is 0."""
    value = fields.get(name) if fields else None
    return int(value) if value and isinstance(value, (int, float)) and 0 < value < 1 << 53 else 0


def citation(url: Any, title: Any = None, cited_text: Any = None, start: Any = None, end: Any = None) -> Citation:
    """Make a `Citation` of a provider's fields, leaving out those that have the wrong type."""
    url, title, cited_text = (well_formed(each) if isinstance(each, str) else None for each in (url, title, cited_text))
    start, end = (each if type(each) is int else None for each in (start, end))
    return Citation(url, title, cited_text, start, end)


def annotation(note: Json) -> Citation:
    """Read a citation in OpenAI's form."""
    title = note.get("title") or note.get("filename")
    return citation(note.get("url"), title, note.get("content"), note.get("start_index"), note.get("end_index"))
