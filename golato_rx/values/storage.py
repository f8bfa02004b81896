"""Messages and events as JSON."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic_core import ValidationError, to_jsonable_python
from typing_extensions import TypedDict

from golato_rx.values.errors import GolatoError, OptionsError, ParseError
from golato_rx.values.events import Event, Nested
from golato_rx.values.jsontext import Json, dumps, loads
from golato_rx.values.messages import Message, UserMessage, as_messages
from golato_rx.values.results import Err, Ok
from golato_rx.values.verdicts import is_reask_text

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT_VERSION = 3
_FIRST_WITH_NOTES = 3
_ERROR_FIELDS = ("retryable", "status", "code", "request_id", "retry_after", "fatal")


@functools.cache
def _stored() -> "TypeAdapter[Any]":
    from pydantic import ConfigDict, Discriminator, TypeAdapter, with_config

    @with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", extra="forbid"))
    class Stored(TypedDict):
        version: Literal[1, 2, 3]  # Each has added fields with defaults.
        messages: list[Annotated[Message, Discriminator("role")]]

    return TypeAdapter(Stored)


def dump_messages(messages: Iterable[Message]) -> str:
    """Write messages as JSON text that `load_messages` reads back whole. It is an object with an integer `version`."""
    stored = {"version": FORMAT_VERSION, "messages": list(as_messages(messages))}
    try:
        return _stored().dump_json(stored).decode()
    except ValueError:
        try:
            return dumps(_plain(stored)).decode()  # A hand-built part can hold half a surrogate pair.
        except (TypeError, ValueError) as error:
            raise OptionsError(f"these messages cannot be stored: {error}") from None


def load_messages(text: str | bytes) -> list[Message]:
    """Read the messages that `dump_messages` wrote. Any other text is a `ParseError`."""
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text.decode("utf-8-sig")
        stored = _stored().validate_json(text, strict=True)
    except (ValueError, AttributeError) as error:
        raise ParseError(f"cannot load messages: {_why_unreadable(text, error)}") from None
    messages: list[Message] = stored["messages"]
    if stored["version"] < _FIRST_WITH_NOTES:
        _mark_reasks(messages)
    return messages


def _mark_reasks(messages: list[Message]) -> None:
    """Set `is_note` where a dump that lacks it shows a re-ask. Other `Feedback` looks like a user's message."""
    for at, message in enumerate(messages[1:], 1):
        if isinstance(message, UserMessage) and messages[at - 1].role == "assistant" and is_reask_text(message.text):
            messages[at] = UserMessage(message.parts, is_note=True)


def _why_unreadable(text: str | bytes, error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"expected UTF-8 JSON text ({error})"
    fault = error.errors(include_url=False, include_input=False)[0]
    if fault["loc"]:
        version = loads(text).get("version")
        if type(version) is int and version > FORMAT_VERSION:
            return f"they have format version {version}, and this golato_rx reads up to {FORMAT_VERSION}: upgrade it"
    return f"{'.'.join(map(str, fault['loc'])) or 'the text'}: {fault['msg']}"


def dump_event(event: Event) -> Json:
    """Give an event as JSON data for a log, without `accumulated`, the request or the history, even in a `Nested`."""
    if not isinstance(event, Nested):
        return {"type": event.type} | _shown_fields(event)
    inner = event.event
    data = (
        {"type": "result", "ok": inner.ok} | _shown_fields(inner) if isinstance(inner, Ok | Err) else dump_event(inner)
    )
    return {"type": event.type, "name": event.name, "id": event.id, "event": data}


def _shown_fields(value: Any) -> Json:
    return {each.name: _plain(getattr(value, each.name), repr) for each in dataclasses.fields(value) if each.repr}


def _plain(value: Any, fallback: Any = None) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, GolatoError):
        details = {name: getattr(value, name) for name in _ERROR_FIELDS if hasattr(value, name)}
        name = getattr(value, "type", type(value).__name__)
        return {"type": name, "kind": value.kind, "message": str(value), **details}
    if isinstance(value, tuple | list):
        return [_plain(item, fallback) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item, fallback) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        # Only `dump_event` has a fallback, and it leaves out the prompts of an inner run that waits.
        names = [each.name for each in dataclasses.fields(value) if not (fallback and each.name == "inner_history")]
        return {name: _plain(getattr(value, name), fallback) for name in names}
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=fallback)
