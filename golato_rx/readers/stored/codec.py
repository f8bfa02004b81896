"""One event as one JSON object: its `type` and its fields, less what the events before it have said.

Each inner run has a writer and a reader of its own. They share the outer one's messages, and a request's settings are
compared with the last ones under its run's name, so that many workers do not repeat one history or one system prompt.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Sequence
from io import StringIO
from typing import Any, Self, get_args, get_type_hints

from golato_rx.readers.stored.data import error_from_data, error_to_data, from_data, to_data, to_data_or_text
from golato_rx.readers.stored.messages import MessageTable
from golato_rx.structured.output import output_for
from golato_rx.tools.tool import tool_info
from golato_rx.values import events as ev
from golato_rx.values.checks import require
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Citation, Message
from golato_rx.values.request import NO_OPTIONS, Options, ProviderTool, Request, ToolDefinition
from golato_rx.values.results import Err, Ok, Outcome, Result
from golato_rx.values.schema import schema_of

_CLASSES: dict[str, Any] = {each.type: each for each in get_args(ev.Event)}
_MESSAGE_LISTS = ("history", "messages", "replaces")
_WITH_RESULTS = ("message", "result", "results", "resumed")
_ERRORS = ("error", "attempt_error")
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
    hints = get_type_hints(kind, localns={"Result": Result})
    rebuilt = "citations" if kind is ev.TextCitation else "accumulated"
    return {each.name: (hints[each.name], each.default) for each in dataclasses.fields(kind) if each.name != rebuilt}


def _json_schema(output: Any) -> Json | None:
    if output is None or output is str:
        return None
    return output if isinstance(output, dict) else output_for(output).derived("own schema", lambda _: schema_of(output))


class _RunCodec:
    """What the writer and the reader of one run both remember."""

    def __init__(self, messages: MessageTable) -> None:
        self._messages = messages
        self._settings = {name: first for name, (_, first) in _SETTINGS.items()}
        self._inner: dict[str, Self] = {}  # Those of the open inner runs, by id.
        self._settings_by_name: dict[str, Json] = {}  # Of the last request of an inner run of each name, at any depth.
        self._name: str | None = None

    def _inner_run(self, name: str, id: str) -> Self:
        if id not in self._inner:
            inner = self._inner[id] = type(self)(self._messages.for_inner_run())
            inner._name, inner._settings_by_name = name, self._settings_by_name
        return self._inner[id]

    @property
    def _last_settings(self) -> Json:
        return self._settings if self._name is None else self._settings_by_name.get(self._name, self._settings)

    def _remember(self, settings: Json, messages: Sequence[Message]) -> None:
        self._messages.last_request = tuple(messages)
        if self._name is None:
            self._settings = settings
        else:
            self._settings_by_name[self._name] = settings


class EventWriter(_RunCodec):
    """Writes the events of one run."""

    def write(self, event: ev.Event) -> Json:
        kind: Any = _CLASSES.get(getattr(event, "type", ""))
        require(kind and isinstance(event, kind), "what dump_events is given", "an event", event)
        data: Json = {"type": event.type}
        if isinstance(event, ev.Nested):
            return data | {"name": event.name, "id": event.id, "event": self._write_inner(event)}
        for name, (_, default) in _stored_fields(kind).items():
            if (value := getattr(event, name)) is not default:
                data[name] = value if type(value) is str else self._write_field(name, value)
        return data

    def _write_inner(self, nested: ev.Nested) -> Json:
        inner, event = self._inner_run(nested.name, nested.id), nested.event
        if not isinstance(event, Ok | Err):
            return inner.write(event)
        del self._inner[nested.id]
        data = {"type": "result"} | {
            name: inner._write_field(name, getattr(event, name)) for name in _stored_fields(Outcome)
        }
        data["final"] = inner._messages.write([event.final] if event.final else [])
        if isinstance(event, Err):
            return data | {"error": error_to_data(event.error)}
        return data if event.response == event.final else data | {"response": to_data_or_text(event.response)}

    def _write_field(self, name: str, value: Any) -> Any:
        if name in _MESSAGE_LISTS:
            return self._messages.write(value)
        if name == "request":
            return self._write_request(value)
        if name in _ERRORS:
            return error_to_data(value)
        if name not in _WITH_RESULTS:
            return to_data_or_text(value) if name == "chunk" else to_data(value)
        data = self._messages.write_value(value)
        if name == "message":
            self._messages.add(value)
        return data

    def _write_request(self, request: Request) -> Json:
        settings = {name: getattr(request, name) for name in _SETTINGS}
        settings["tools"] = tuple([tool_info(each).definition for each in request.tools])
        settings["output"] = _json_schema(request.output)
        data = {name: to_data(value) for name, value in settings.items() if value != self._last_settings[name]}
        data["messages"] = self._messages.write(request.messages)
        self._remember(settings, request.messages)
        return data


class EventReader(_RunCodec):
    """Reads the events of one run."""

    def __init__(self, messages: MessageTable) -> None:
        super().__init__(messages)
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
        if kind is ev.Nested:
            name, id = from_data(str, data["name"]), from_data(str, data["id"])
            return ev.Nested(name, id, self._read_inner(name, id, dict(data["event"])))
        # In the order of writing, which a database's JSON type may not keep.
        fields = {name: self._read_field(name, hint, data[name]) for name, (hint, _) in stored.items() if name in data}
        self._rebuild(kind, fields)
        event: ev.Event = kind(**fields)
        return event

    def _read_inner(self, name: str, id: str, data: Json) -> ev.Event | Result[Any]:
        inner = self._inner_run(name, id)
        if (type := data.pop("type")) != "result":
            return inner.read(type, data)
        del self._inner[id]
        stored = _stored_fields(Outcome).items()
        fields = {name: inner._read_field(name, hint, data[name]) for name, (hint, _) in stored if name in data}
        final = fields["final"] = next(iter(inner._messages.read(data["final"])), None)
        return (
            Err(error_from_data(data["error"]), **fields)
            if "error" in data
            else Ok(data.get("response", final), **fields)
        )

    def _read_field(self, name: str, hint: Any, data: Any) -> Any:
        if name in _MESSAGE_LISTS:
            return self._messages.read(data)
        if name == "request":
            return self._read_request(data)
        if name in _ERRORS:
            return error_from_data(data)
        value = self._messages.read_value(hint, data) if name in _WITH_RESULTS else from_data(hint, data)
        if name == "message":
            self._messages.add(value)
        return value

    def _read_request(self, data: Json) -> Request:
        changed = {name: from_data(_SETTINGS[name][0], data[name]) for name in data.keys() - {"messages"}}
        settings, messages = self._last_settings | changed, self._messages.read(data["messages"])
        self._remember(settings, messages)
        return Request(messages, **settings)

    def _rebuild(self, kind: type, fields: Json) -> None:
        """Add the fields that were not stored. An event takes what has grown so far, with its present length."""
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
