"""The stored form of a control: a JSON list, led by its kind.

Format 2 added kinds, and values at the ends of lists, so the pages of format 1 are read as they are.
"""

from collections.abc import Sequence
from typing import Any

from golato_rx.conversation.chat_state import ChatState, Control, HandBack, RequestSettings, Reset, Takeover
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.outcomes import Carried, Ended, Taken
from golato_rx.state.run_state import RunState
from golato_rx.values.decisions import Answer, Approval, Deny, Edit
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import Message, ToolMessage, UserMessage
from golato_rx.values.results import Err
from golato_rx.values.storage import dump_messages, load_messages
from golato_rx.values.waiting import waiting_in

SNAPSHOT_START = '[["standing"'  # How the text of a page begins if its first item is a snapshot.


def dump_control(control: Control, state: ChatState) -> list[Any]:
    """Give the stored form of a control that follows `state`. A run's result is left out, since it is a fold."""
    match control:
        case ChatState(carried):
            inputs = [[dump_control(each, state) for each in part] for part in (control.queue, control.arrivals)]
            since_format_2 = [carried.refusals, control.last_prompt, control.undone, carried.left_out]
            history, pending = dump_messages(carried.history), [each.call.id for each in carried.pending]
            return ["standing", history, *inputs, pending, control.settings, *since_format_2]
        case RequestSettings(data):
            return ["settings", data]
        case Input(content, on_busy, page, position, id, sender):
            if isinstance(content, UserMessage):
                return ["message", dump_messages([content]), on_busy, page, position, id, sender]
            return ["decisions", {id: _dump_decision(each) for id, each in content.items()}, page, position, id, sender]
        case Stop(cause):
            return ["stop"] if cause is None else ["stop", cause]
        case Takeover(count, progress):
            return ["takeover", count, progress]
        case HandBack():
            return ["hand back"]
        case Taken(page, time):
            return ["taken", page, time]
        case Ended(result, history, refused):
            if isinstance(result, Err) and control.is_rejection:
                return ["refused", str(result.error)]
            is_plain = history is result.history and not refused
            return ["result"] if is_plain else ["result", _dump_history(history, result.history), refused]
        case Reset(position, history, dropped, undone, last_prompt, left_out):
            stored = _dump_history(history, state.carried.history)
            return ["reset", position, stored, dropped, undone, last_prompt, left_out]


def load_control(data: list[Any], state: ChatState, run: RunState) -> Any:
    """Give the control that follows `state` and the events that `run` has folded."""
    match data:
        case ["standing", history, queue, arrivals, pending, settings, *rest]:
            queue, arrivals = [tuple([load_control(each, state, run) for each in part]) for part in (queue, arrivals)]
            refusals, last_prompt, undone, *left_out = rest or (0, None, ())
            history = tuple(load_messages(history))
            # Format 1 says only whether any call waits.
            pending = [each for each in waiting_in(history) if pending is True or each.call.id in (pending or ())]
            carried = Carried(history, tuple(pending), refusals, *left_out)
            return ChatState(carried, queue, arrivals, settings, last_prompt, tuple(map(tuple, undone)))
        case ["settings", settings]:
            return RequestSettings(settings)
        case ["message", text, *rest] if isinstance(message := load_messages(text)[0], UserMessage):
            return Input(message, *rest)
        case ["decisions", decisions, *rest]:
            return Input({id: _load_decision(each) for id, each in decisions.items()}, "queue", *rest)
        case ["stop"]:
            return Stop()
        case ["stop", cause]:
            return Stop(cause)
        case ["takeover", count, progress]:
            return Takeover(count, progress)
        case ["hand back"]:
            return HandBack()
        case ["taken", *rest]:
            return Taken(*rest)
        case ["refused", why]:
            return Ended(Err(OptionsError(why), history=state.carried.history), state.carried.history)
        case ["result"]:
            return Ended(result := run.result(), result.history)
        case ["result", history, refused]:
            return Ended(result := run.result(), _load_history(history, result.history), tuple(refused))
        case ["reset", position, history, dropped, undone, *rest]:
            history = _load_history(history, state.carried.history)
            return Reset(position, history, tuple(dropped), tuple(undone), *rest)
    raise ValueError(f"unknown item {data[:1]}")


def _dump_history(history: Sequence[Message], known: Sequence[Message]) -> list[Any]:
    """Write how many messages `history` shares with the start of `known`, and then only the rest."""
    pairs = enumerate(zip(history, known, strict=False))
    kept = next((at for at, (new, old) in pairs if new is not old and new != old), min(len(history), len(known)))
    return [kept, dump_messages(history[kept:])]


def _load_history(data: list[Any], known: Sequence[Message]) -> tuple[Message, ...]:
    kept, more = data
    return (*known[:kept], *load_messages(more))


def _dump_decision(decision: Approval) -> object:
    if isinstance(decision, Answer):
        return [dump_messages([ToolMessage((decision.result,), "answer")])]
    if isinstance(decision, Deny):
        return decision.reason
    return decision.arguments if isinstance(decision, Edit) else decision


def _load_decision(data: Any) -> Approval:
    if isinstance(data, list) and isinstance(message := load_messages(data[0])[0], ToolMessage):
        return Answer(message.results[0])
    return data if isinstance(data, bool) else Deny(data) if isinstance(data, str) else Edit(data)
