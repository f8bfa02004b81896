"""What the pages of a log hold, and what they come to between runs.

A page is a JSON list. An object in it is an event, as `dump_events` wrote it for its run. A list in it is one of ours,
led by its kind. A `Result` is only marked, since it is the fold of its run's events.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from typing_extensions import TypeIs

from golato_rx.conversation.inputs import Input, Stop, Taken
from golato_rx.values.decisions import Approval, Deny, Edit
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.results import Err, Ok, Result
from golato_rx.values.storage import dump_messages, load_messages


@dataclass(frozen=True, slots=True)
class Settings:
    """What a stored request holds beside its messages, so that each run does not repeat the system prompt."""

    data: Json


@dataclass(frozen=True, slots=True)
class ChatState:
    """The state of a conversation, but for the events of a run under way. Stored, it lets a reader start from there."""

    history: tuple[Message, ...] = ()
    queue: tuple[Input, ...] = ()  # What was waiting when the last run ended.
    arrivals: tuple[Input | Stop, ...] = ()  # What has come since.
    awaits_decision: bool = False
    settings: Json | None = None
    result: Result[Any] | None = None
    is_running: bool = False

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.queue, *[each for each in self.arrivals if isinstance(each, Input)])

    @property
    def can_take_decisions(self) -> bool:
        """Whether nothing has been accepted that would run before them."""
        is_queue_waiting = self.awaits_decision and all(each.is_message for each in self.queue)
        return not self.is_running and self.inputs == (self.queue if is_queue_waiting else ())

    def after(self, entry: "Control") -> "ChatState":
        match entry:
            case ChatState():
                return replace(entry, result=self.result)
            case Settings(data):
                return replace(self, settings=data)
            case Input() | Stop():
                return replace(self, arrivals=(*self.arrivals, entry))
            case Taken(page):
                queue = [each for each in self.queue if each.page != page]
                arrivals = [each for each in self.arrivals if isinstance(each, Stop) or each.page != page]
                return replace(self, queue=tuple(queue), arrivals=tuple(arrivals), is_running=True)
        awaits_decision = self.awaits_decision if is_refusal(entry) else entry.stopped == "approval"
        return ChatState(entry.history, self.inputs, (), awaits_decision, self.settings, entry)


Control: TypeAlias = ChatState | Settings | Input | Stop | Taken | Result[Any]
_CONTROL_TYPES = frozenset({ChatState, Settings, Input, Stop, Taken, Ok, Err})


def is_control(item: object) -> TypeIs[Control]:
    """As opposed to an event."""
    return type(item) in _CONTROL_TYPES


def is_refusal(result: Result[Any]) -> bool:
    """Whether its input could start no run."""
    return not result.ok and isinstance(result.error, OptionsError) and not result.messages and not result.final


def dump_control(entry: Control) -> list[Any]:
    match entry:
        case ChatState():
            queue, arrivals = [list(map(dump_control, each)) for each in (entry.queue, entry.arrivals)]
            return ["standing", dump_messages(entry.history), queue, arrivals, entry.awaits_decision, entry.settings]
        case Settings(data):
            return ["settings", data]
        case Input(content=UserMessage() as message):
            return ["message", dump_messages([message]), entry.on_busy, entry.page, entry.position, entry.id]
        case Input(content=decisions) if not isinstance(decisions, UserMessage):
            return ["decisions", {id: _dump_decision(each) for id, each in decisions.items()}, entry.page]
        case Taken(page):
            return ["taken", page]
        case Err() if is_refusal(entry):
            return ["refused", str(entry.error)]
    return ["stop"] if isinstance(entry, Stop) else ["result"]


def load_control(data: list[Any], state: ChatState) -> Any:
    """Any but a run's result."""
    match data:
        case ["standing", history, queue, arrivals, *rest]:
            queue, arrivals = [tuple([load_control(item, state) for item in each]) for each in (queue, arrivals)]
            return ChatState(tuple(load_messages(history)), queue, arrivals, *rest)
        case ["settings", settings]:
            return Settings(settings)
        case ["message", text, *rest] if isinstance(message := load_messages(text)[0], UserMessage):
            return Input(message, *rest)
        case ["decisions", decisions, page]:
            return Input({id: _load_decision(each) for id, each in decisions.items()}, page=page)
        case ["stop"]:
            return Stop()
        case ["taken", page]:
            return Taken(page)
        case ["refused", why]:
            return Err(OptionsError(why), history=state.history)
    raise ValueError(f"unknown entry {data[:1]}")


def _dump_decision(decision: Approval) -> object:
    if isinstance(decision, Deny):
        return decision.reason
    return decision.arguments if isinstance(decision, Edit) else decision


def _load_decision(data: Any) -> Approval:
    return data if isinstance(data, bool) else Deny(data) if isinstance(data, str) else Edit(data)
