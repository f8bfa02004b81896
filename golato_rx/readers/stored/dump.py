"""Events to JSON data and back, one at a time and with no observables.

There is one item for each event. The first also has the format's `version`, and the length of any given `history` as
`known`. An item of the type `end` is no event: it says how the stream ended, where the events do not.
"""

from collections.abc import Sequence

from pydantic_core import ValidationError

from golato_rx.readers.stored.codec import EventReader, EventWriter
from golato_rx.readers.stored.data import error_from_data, error_to_data
from golato_rx.readers.stored.messages import MessageTable
from golato_rx.values.errors import GolatoError, ParseError
from golato_rx.values.events import Event
from golato_rx.values.jsontext import WRONG_SHAPE, Json
from golato_rx.values.messages import Message, as_messages
from golato_rx.values.schema import describe_faults

FORMAT_VERSION = 2  # Version 1 has no inner runs.
_BAD_DATA = (*WRONG_SHAPE, RecursionError)


class EventDumper:
    """A converter from one stream's events to JSON data. It does what `dump_events` does, but by plain calls.

    Items refer to earlier ones and to `history`, so they must be loaded in order and with the same history.
    """

    def __init__(self, history: Sequence[Message] = ()) -> None:
        known = as_messages(history)
        self._writer = EventWriter(MessageTable(known))
        self._header: Json = {"version": FORMAT_VERSION} | ({"known": len(known)} if known else {})

    def dump(self, event: Event) -> Json:
        """Give the item for the next event. An event that cannot be stored is an `OptionsError`."""
        return self._with_header(self._writer.write(event))

    def dump_end(self, error: GolatoError | None) -> Json:
        """Give the item that says that the stream completed, or failed with `error`."""
        return self._with_header({"type": "end", "error": None if error is None else error_to_data(error)})

    def _with_header(self, item: Json) -> Json:
        header, self._header = self._header, {}
        return header | item if header else item


class EventLoader:
    """A converter from the items of an `EventDumper` back to events. Bad data is a `ParseError`."""

    def __init__(self, history: Sequence[Message] = ()) -> None:
        self._history = as_messages(history)
        self._reader: EventReader | None = None
        self._count = 0

    def load(self, item: Json) -> Event:
        """Give the event of the next item."""
        try:
            reader, fields = self._open(item)
            return reader.read(fields.pop("type"), fields)
        except _BAD_DATA as error:
            raise self._cannot_load(error) from None

    def load_end(self, item: Json) -> GolatoError | None:
        """Give the error in an item of the type `end`, or `None` if the stream completed."""
        try:
            data = self._open(item)[1]["error"]
            return None if data is None else error_from_data(data)
        except _BAD_DATA as error:
            raise self._cannot_load(error) from None

    def _cannot_load(self, error: Exception) -> ParseError:
        why = describe_faults(error) if isinstance(error, ValidationError) else str(error)
        why = f"{why} is missing or unknown" if isinstance(error, KeyError) else why
        return ParseError(f"cannot load item {self._count} of the events: {why}")

    def _open(self, item: Json) -> tuple[EventReader, Json]:
        """The reader of the dump that `item` belongs to, and the item's fields without the header."""
        self._count += 1
        if not isinstance(item, dict):
            raise ValueError(f"it is a {type(item).__name__}, and not a JSON object")
        fields = dict(item)
        if "version" in fields:
            self._reader = self._begin(fields.pop("version"), fields.pop("known", 0))
        if self._reader is None:
            raise ValueError("it has no version, so it is not the first item of a dump")
        return self._reader, fields

    def _begin(self, version: object, known: object) -> EventReader:
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"it has format version {version!r}, and this golato_rx reads up to {FORMAT_VERSION}")
        if known not in (0, len(self._history)):
            raise ValueError(f"it was dumped with a history of {known} messages, and {len(self._history)} are given")
        return EventReader(MessageTable(self._history if known else ()))
