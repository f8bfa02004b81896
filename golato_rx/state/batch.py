"""Keeping track of the calls of one batch, and of how far each has got."""

from collections.abc import Iterator

from golato_rx.values import events as ev
from golato_rx.values.errors import ToolError
from golato_rx.values.messages import ToolMessage, ToolResult, interrupted, not_run
from golato_rx.values.usage import Usage, charge
from golato_rx.values.waiting import settled


class Batch:
    """The fold of one batch's events."""

    def __init__(self, start: ev.ToolResultsStart) -> None:
        self.start = start
        self.running: dict[str, str] = {}  # The names of the calls that have begun and not ended, by id.
        self.results = {each.call_id: each for each in start.results}
        self.usage: dict[str, Usage] = {}

    def add(self, event: ev.Event) -> None:
        if type(event) is ev.ToolExecStart:
            self.running[event.id] = event.name
        elif type(event) is ev.ToolExecComplete:
            self.running.pop(event.id, None)
            self.results[event.id] = event.result
        elif type(event) is ev.ToolExecError:
            self.running.pop(event.id, None)
            fatal = ToolResult(event.id, event.name, str(event.error), is_error=True)
            self.results[event.id] = fatal if event.error.type == "fatal" else interrupted(event.id, event.name)
        elif type(event) is ev.Spent and event.call_id is not None:
            charge(self.usage, event.call_id, event.usage)

    def interruption(self, id: str, why: str) -> ev.ToolExecError:
        return ev.ToolExecError(id, self.running[id], ToolError(why, type="aborted"), self.usage.get(id))

    def closing(self, why: str) -> Iterator[ev.Event]:
        """Give the events that end the batch early. The calls that are running or waiting are given up."""
        message = self.message()
        yield from [self.interruption(id, why) for id in self.running]
        yield ev.ToolResultsComplete(ToolMessage(tuple([settled(each, {}) for each in message.results]), message.id))

    def message(self) -> ToolMessage:
        """Give a result for every call, as things stand."""
        begun = {*self.running, *[call_id for call_id, _ in self.start.resumed]}
        results = [
            self.results.get(call.id) or (interrupted(call.id, call.name) if call.id in begun else not_run(call))
            for call in self.start.calls
        ]
        return ToolMessage(tuple(results), self.start.id)
