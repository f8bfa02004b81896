"""Tells which call a fragment belongs to, although servers omit, repeat and reuse both ids and indexes."""

from dataclasses import dataclass, field
from typing import Any

from golato_rx.state.reply import Reply
from golato_rx.values.jsontext import Json, dumps, read_arguments


@dataclass(slots=True)
class _Call:
    wire_id: str
    name: str = ""
    id: str | None = None  # Set once the reply has been told of it.
    fragments: list[str] = field(default_factory=list)
    sent: int = 0
    continuity: Json | None = None

    def is_followed_by(self, arguments: str) -> bool:
        """Tell whether `arguments` opens a second object, after this call's has closed."""
        if not (arguments.startswith("{") and self.fragments and self.fragments[-1].rstrip().endswith("}")):
            return False
        return read_arguments("".join(self.fragments)) is not None


class Calls:
    """The tool calls of one response, as their fragments arrive."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._all: list[_Call] = []
        self._begun = 0
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[tuple[Any, str], _Call] = {}

    def add(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else dumps(arguments).decode()
        index, id = fragment.get("index"), str(fragment.get("id") or "")

        call = self._by_id.get((index, id)) or self._by_index.get(index)
        if call is None and index is None and not name and self._all:
            call = self._all[-1]
        if call and name and call.name:
            if id and id != (call.wire_id or id):
                call = None
            elif call.is_followed_by(arguments):
                if id and arguments == "".join(call.fragments):
                    return  # The whole call, sent a second time.
                call = None
        if call is None:
            call = _Call(id)
            self._all.append(call)
        self._by_index[index] = call
        if id:
            call.wire_id = call.wire_id or id
            self._by_id[index, id] = call
        if name != call.name and call.id is None:
            call.name += name
        if fragment.get("extra_content"):
            call.continuity = {"extra_content": fragment["extra_content"]}
        if arguments:
            call.fragments.append(arguments)
            # Only now is the name surely whole. Earlier calls begin first, to keep their order.
            while call.id is None and self._all[self._begun].name:
                self._begin_next()
            self._send(call)

    def close(self) -> None:
        while self._begun < len(self._all):
            self._begin_next()
        for call in self._all:
            self._reply.end_call(call.id or "", continuity=call.continuity)

    def _begin_next(self) -> None:
        call = self._all[self._begun]
        self._begun += 1
        call.id = self._reply.begin_call(call.wire_id, call.name)
        self._send(call)

    def _send(self, call: _Call) -> None:
        if call.id is not None:
            self._reply.call_arguments(call.id, "".join(call.fragments[call.sent :]))
            call.sent = len(call.fragments)
