"""Giving the calls in a response's events new ids."""

import functools
from collections import defaultdict
from dataclasses import replace
from io import StringIO
from typing import Any

from golato_rx.values import events as ev
from golato_rx.values.messages import ToolCall, new_id

_WITH_IDS = frozenset({ev.StepStart, ev.ToolRequest, ev.ToolArgsDelta, ev.ToolCallEnd, ev.StepComplete, ev.Failed})


class NewCallIds:
    """Takes the events of one request in order, and gives each call one random id in all of them."""

    def __init__(self) -> None:
        self._ids: defaultdict[str, str] = defaultdict(functools.partial(new_id, "call"))
        self._arguments: defaultdict[str, StringIO] = defaultdict(StringIO)

    def put_in(self, event: ev.StepEvent) -> ev.StepEvent:
        """Give the event with the new ids, or the event itself if it has no call."""
        if type(event) not in _WITH_IDS:
            return event
        match event:
            case ev.StepStart():  # Another attempt may use the same ids.
                self._ids.clear()
            case ev.ToolRequest():
                return replace(event, id=self._ids[event.id])
            case ev.ToolArgsDelta():
                text = self._arguments[id := self._ids[event.id]]
                text.write(event.delta)
                so_far: Any = text, text.tell()  # The event copies it only when it is read.
                return ev.ToolArgsDelta(id, event.name, event.delta, so_far)
            case ev.ToolCallEnd(call=call):
                return ev.ToolCallEnd(replace(call, id=self._ids[call.id]))
            case ev.StepComplete(message=message) | ev.Failed(message=message) if message and message.tool_calls:
                parts = [
                    replace(each, id=self._ids[each.id]) if type(each) is ToolCall else each for each in message.parts
                ]
                return replace(event, message=replace(message, parts=tuple(parts)))
        return event
