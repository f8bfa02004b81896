"""One event as one JSON object: its `type` and its fields, less what the events before it have said."""

import dataclasses
import functools
from collections import defaultdict
from io import StringIO
from typing import Any, get_args, get_type_hints

from golato_rx.readers.stored.data import error_from_data, error_to_data, from_data, to_data, to_data_or_text
from golato_rx.readers.stored.messages import MessageTable
from golato_rx.structured.output import output_for
from golato_rx.tools.tool import tool_info
from golato_rx.values import events as ev
from golato_rx.values.checks import require
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Citation, Message
from golato_rx.values.request import NO_OPTIONS, Options, ProviderTool, Request, ToolDefinition
from golato_rx.values.schema import schema_of

_CLASSES: dict[str, Any] = {each.type: each for each in get_args(ev.Event)}
_MESSAGE_LISTS = ("history", "messages", "replaces")
_ENDS_OF_A_PART = (ev.TextStart, ev.TextEnd, ev.ThinkingStart, ev.ThinkingEnd)
# The fields of a request but its messages: the type of each as it is stored, and its value before the first request.
_SETTINGS: dict[str, tuple[Any, Any]] = {
    "system": (str | None, None),
    "tools": (tuple[ToolDefinition, ...], ()),
    "provider_tools": (tuple[ProviderTool, ...], ()),
    "output": (Json | None, None),
    "options": (Options, NO_OPTIONS),
    "session_id": (str | None, None),
}


@functools.cache
def _stored_fields(kind: Any) -> dict[str, tuple[Any, Any]]:
    """The type and the default of each field that the reader cannot rebuild."""
    hints, rebuilt = get_type_hints(kind), "citations" if kind is ev.TextCitation else "accumulated"
    return {each.name: (hints[each.name], each.default) for each in dataclasses.fields(kind) if each.name != rebuilt}


def _json_schema(output: Any) -> Json | None:
    if output is None or output is str:
        return None
    return output if isinstance(output, dict) else output_for(output).derived("own schema", lambda _: schema_of(output))


class EventWriter:
    def __init__(self, history: tuple[Message, ...]) -> None:
        self._messages = MessageTable(history)
        self._settings = {name: first for name, (_, first) in _SETTINGS.items()}

    def write(self, event: ev.Event) -> Json:
        kind: Any = _CLASSES.get(getattr(event, "type", ""))
        require(kind and isinstance(event, kind), "what dump_events is given", "an event", event)
        data: Json = {"type": event.type}
        for name, (_, default) in _stored_fields(kind).items():
            if (value := getattr(event, name)) is not default:
                data[name] = value if type(value) is str else self._write_field(name, value)
        return data

    def _write_field(self, name: str, value: Any) -> Any:
        if name in _MESSAGE_LISTS:
            return self._messages.write(value)
        if name == "request":
            return self._write_request(value)
        if name == "error":
            return error_to_data(value)
        if name == "message":
            self._messages.add(value)
        return to_data_or_text(value) if name == "chunk" else to_data(value)

    def _write_request(self, request: Request) -> Json:
        settings = {name: getattr(request, name) for name in _SETTINGS}
        settings["tools"] = tuple([tool_info(each).definition for each in request.tools])
        settings["output"] = _json_schema(request.output)
        data = {name: to_data(value) for name, value in settings.items() if value != self._settings[name]}
        data["messages"] = self._messages.write(request.messages)
        self._settings, self._messages.last_request = settings, tuple(request.messages)
        return data


class EventReader:
    def __init__(self, history: tuple[Message, ...]) -> None:
        self._messages = MessageTable(history)
        self._settings = {name: first for name, (_, first) in _SETTINGS.items()}
        self._prose: defaultdict[type, StringIO] = defaultdict(StringIO)  # Of the open part, by the class of delta.
        self._arguments: defaultdict[str, StringIO] = defaultdict(StringIO)
        self._citations: list[Citation] = []

    def read(self, type: str, data: Json) -> ev.Event:
        if type not in _CLASSES:
            raise ValueError(f"no event has the type {type!r}")
        kind = _CLASSES[type]
        stored = _stored_fields(kind)
        if not data.keys() <= stored.keys():
            raise ValueError(f"a {kind.__name__} has no field {min(data.keys() - stored.keys())!r}")
        # In the order of writing, which a database's JSON type may not keep.
        fields = {name: self._read_field(name, hint, data[name]) for name, (hint, _) in stored.items() if name in data}
        self._rebuild(kind, fields)
        event: ev.Event = kind(**fields)
        return event

    def _read_field(self, name: str, hint: Any, data: Any) -> Any:
        if name in _MESSAGE_LISTS:
            return self._messages.read(data)
        if name == "request":
            return self._read_request(data)
        if name == "error":
            return error_from_data(data)
        value = from_data(hint, data)
        if name == "message":
            self._messages.add(value)
        return value

    def _read_request(self, data: Json) -> Request:
        self._settings |= {name: from_data(_SETTINGS[name][0], data[name]) for name in data.keys() - {"messages"}}
        self._messages.last_request = self._messages.read(data["messages"])
        return Request(self._messages.last_request, **self._settings)

    def _rebuild(self, kind: type, fields: Json) -> None:
        """Events take what has grown so far with its length, and copy it only when it is read."""
        if "delta" in fields:
            text = self._arguments[fields["id"]] if kind is ev.ToolArgsDelta else self._prose[kind]
            text.write(fields["delta"])
            fields["accumulated"] = text, text.tell()
        elif kind is ev.TextCitation:
            self._citations.append(fields["citation"])
            fields["citations"] = self._citations, len(self._citations)
        elif kind in _ENDS_OF_A_PART or kind is ev.StepStart:
            self._prose.clear()
            self._citations = []
            if kind is ev.StepStart:
                self._arguments.clear()
