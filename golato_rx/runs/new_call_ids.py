"""Giving an inner run's calls ids of our own.

A decision names its call by id, at any depth. But a provider's ids are unique only within one conversation, and some
servers begin each with `call_0`.
"""

import functools
from collections import defaultdict
from dataclasses import replace
from io import StringIO
from typing import Any

from reactivex import Observable

from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import deferred
from golato_rx.reactive.link import Link, linked
from golato_rx.values import events as ev
from golato_rx.values.messages import ToolCall, new_id
from golato_rx.values.request import Request

_WITH_IDS = frozenset({ev.StepStart, ev.ToolRequest, ev.ToolArgsDelta, ev.ToolCallEnd, ev.StepComplete, ev.Failed})


def with_new_call_ids(model: Model) -> Model:
    """Give a model whose calls have random ids, and that is otherwise `model`."""

    def respond(request: Request) -> Observable[ev.StepEvent]:
        return linked(_Renaming, deferred(model, request)) if request.tools else model(request)

    return Flow(respond, (model,), TRANSPARENT)


class _Renaming(Link[ev.StepEvent, ev.StepEvent]):
    def __init__(self, events: Observable[ev.StepEvent]) -> None:
        super().__init__(events)
        self._ids: defaultdict[str, str] = defaultdict(functools.partial(new_id, "call"))
        self._arguments: defaultdict[str, StringIO] = defaultdict(StringIO)

    def on_next(self, event: ev.StepEvent, /) -> None:
        self.emit(self._renamed(event) if type(event) in _WITH_IDS else event)

    def _renamed(self, event: ev.StepEvent) -> ev.StepEvent:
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
