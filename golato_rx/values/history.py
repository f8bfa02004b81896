"""Making any history sendable: every call has one result, directly after it, and no id is used twice."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

from golato_rx.values.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    interrupted,
    not_run,
)

T = TypeVar("T")

_NOTHING_REPAIRED: tuple[list[Message], set[str], bool] = [], set(), False
_NO_IDS: frozenset[str] = frozenset()


class RunMessages(tuple[Message, ...]):
    """The messages of one of a run's requests. Its later requests share their memo, which `folded` fills."""

    memo: dict[str, tuple[int, Any]]

    def __new__(cls, messages: Iterable[Message] = ()) -> Self:
        history = super().__new__(cls, messages)
        history.memo = {}
        return history

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)

    def extended(self, more: Iterable[Message]) -> "RunMessages":
        """Give these messages and more. Call this once, as the memo is right only if each list begins with the last."""
        longer = RunMessages((*self, *more))
        longer.memo = self.memo
        return longer


def folded(messages: Sequence[Message], key: str, fold: Callable[[T, Sequence[Message]], T], start: T) -> T:
    """Give `fold(start, messages)`. In a run it goes on from the request before, so a step works only on what is new.

    `fold` must leave its first argument unchanged.
    """
    if type(messages) is not RunMessages:
        return fold(start, messages)
    state: T
    done, state = messages.memo.get(key, (0, start))
    if done == len(messages):
        return state
    if done > len(messages):
        done, state = 0, start
    result = fold(state, messages[done:])
    messages.memo[key] = len(messages), result
    return result


def repaired(messages: Sequence[Message]) -> Sequence[Message]:
    """Give the messages with their calls and results paired. If they need no repair, that is the same object."""
    output, _, is_changed = folded(messages, "repaired", _with_repaired, _NOTHING_REPAIRED)
    return output if is_changed else messages


def call_ids(messages: Sequence[Message]) -> frozenset[str]:
    return folded(messages, "call ids", lambda ids, more: ids.union(*map(ids_in, more)), _NO_IDS)


def _with_repaired(
    so_far: tuple[list[Message], set[str], bool], messages: Sequence[Message]
) -> tuple[list[Message], set[str], bool]:
    output, seen, is_changed = so_far
    if not _has_calls_or_results(messages):
        return [*output, *messages], seen, is_changed
    output, seen = output.copy(), seen.copy()
    starts = [position for position, message in enumerate(messages) if type(message) is AssistantMessage]
    for start, end in itertools.pairwise([0, *starts, len(messages)]):
        turn = messages[start:end]
        if turn and _is_sound(turn) and seen.isdisjoint(ids := ids_in(turn[0])):
            seen.update(ids)
            output += turn
        elif turn:
            output += _repair(turn, seen)
            is_changed = True
    return output, seen, is_changed


def _has_calls_or_results(messages: Sequence[Message]) -> bool:
    for message in messages:
        if type(message) is ToolMessage or (type(message) is AssistantMessage and message.tool_calls):
            return True
    return False


def ids_in(message: Message) -> tuple[str, ...]:
    """Give the ids of a message's calls or results."""
    return message.derived("ids", _ids)


def short_id(text: str) -> str:
    """Make nine letters and digits of a text, which every provider takes as a call id."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]


def _ids(message: Message) -> tuple[str, ...]:
    if isinstance(message, AssistantMessage):
        return tuple([call.id for call in message.tool_calls])
    return tuple([result.call_id for result in message.results]) if isinstance(message, ToolMessage) else ()


def _pairs(message: Message) -> list[tuple[str, str]] | None:
    """Give the id and name of each call or result, or `None` if an id is blank or repeated or a call still waits."""
    ids = ids_in(message)
    if "" in ids or len(set(ids)) < len(ids) or (isinstance(message, ToolMessage) and message.waiting):
        return None
    if isinstance(message, AssistantMessage):
        return [(call.id, call.name) for call in message.tool_calls]
    return [(result.call_id, result.name) for result in message.results] if isinstance(message, ToolMessage) else []


def _is_sound(turn: Sequence[Message]) -> bool:
    rest = turn
    if type(turn[0]) is AssistantMessage and (calls := turn[0].derived("pairs", _pairs)) != []:
        if not calls or len(turn) < 2 or turn[1].derived("pairs", _pairs) != calls:
            return False
        rest = turn[2:]
    return ToolMessage not in map(type, rest)


def _repair(turn: Sequence[Message], seen: set[str]) -> list[Message]:
    """Repair one response and all that follows it, up to the next. Results move up to their calls."""
    unclaimed: dict[str, list[ToolResult]] = {}
    for message in turn:
        for result in message.results if isinstance(message, ToolMessage) else ():
            unclaimed.setdefault(result.call_id, []).append(result)
    for id, found in unclaimed.items():  # A placeholder gives way to a later result, and is never sent as it is.
        unclaimed[id] = [each for each in found if not each.waiting] or [interrupted(id, found[0].name)]

    first, output = turn[0], list[Message]()
    if isinstance(first, AssistantMessage) and first.tool_calls:
        parts, results = list(first.parts), []
        for index, call in enumerate(parts):
            if isinstance(call, ToolCall):
                result = unclaimed[call.id].pop(0) if unclaimed.get(call.id) else not_run(call)
                id = call.id
                while not id or id in seen:
                    id = short_id(f"{id}:{len(seen)}")
                seen.add(id)
                parts[index] = replace(call, id=id)
                results.append(replace(result, call_id=id, name=call.name))
        output += [replace(first, parts=tuple(parts)), ToolMessage(tuple(results))]
        turn = turn[1:]
    for message in turn:
        if not isinstance(message, ToolMessage):
            output.append(message)
            continue
        # Providers refuse a result without its call, as when a history was trimmed. What it says is kept as text.
        for orphan in (each for result in message.results for each in unclaimed.pop(result.call_id, ())):
            output.append(UserMessage((f"Result of the tool {orphan.name}:", *orphan.parts)))
    return output
