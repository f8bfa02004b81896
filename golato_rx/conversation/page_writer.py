"""Writing entries and events as pages."""

from collections.abc import Iterable

from golato_rx.conversation.entries import Entry, Settings, Standing, dump_entry, has_position
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.readers.stored.codec import EventWriter
from golato_rx.values.events import Event, StepRequest, ToolExecStart
from golato_rx.values.results import Err, Ok


class Contents:
    """What a page will hold: `data` to be stored, and the `entries` among it."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.data: list[object] = []
        self.entries: list[Entry] = []
        self.positions = 0
        self.must_outlast_power = False  # It has something that someone acts on once it is stored.
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self.data.append(dump_entry(entry))
        self.entries.append(entry)
        self.positions += has_position(entry)
        self.must_outlast_power |= isinstance(entry, (Input, Stop, Ok, Err))

    def after_snapshot(self, standing: Standing) -> "Contents":
        whole = Contents([standing])
        whole.data += self.data
        whole.entries += self.entries
        whole.positions, whole.must_outlast_power = self.positions, self.must_outlast_power
        return whole


class RunWriter:
    """Writes the events that one owner adds to one run."""

    def __init__(self, standing: Standing) -> None:
        self._settings = standing.settings
        self._events = EventWriter(standing.history)

    def write(self, event: Event, page: Contents) -> None:
        item, kind = self._events.write(event), type(event)
        page.positions += 1
        if kind is ToolExecStart:
            page.must_outlast_power = True
        if kind is not StepRequest or len(settings := item["request"]) == 1:
            return page.data.append(item)
        item["request"] = {"messages": settings.pop("messages")}
        if settings != self._settings:
            self._settings = settings
            page.add(Settings(settings))
        return page.data.append(["with settings", item])
