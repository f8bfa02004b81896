"""Where a request gets its marks for the provider's prompt cache.

A provider caches a prompt up to each mark, and charges a quarter more for that part. A later request that starts in the
same way reads it for a tenth of the price. So a mark goes only where a later request is expected to repeat the prompt.
This file decides that from the request's `hint`, and each wire says with a `MarkStyle` how a mark is written.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from golato_rx.values.jsontext import Json, dumps, loads
from golato_rx.values.messages import AssistantMessage, Message, UserMessage
from golato_rx.values.request import JobHint, Options, Request
from golato_rx.wires.shared.encoding import Target

_LOOK_BACK = 20  # Claude looks for a cached prompt in so many blocks before a mark.


@dataclass(frozen=True, slots=True)
class MarkStyle:
    """How a wire writes a cache mark into a message whose `content` is text or a list of blocks.

    `mark(blocks)` gives the blocks with a mark at their end, or `None` if there can be none. `takes(message)` tells
    from a message's JSON whether it may have a mark. `text_type` is the `type` of a block that is made from bare text.
    With `marks_the_end`, the provider marks the end of a prompt by itself.
    """

    mark: Callable[[list[Json]], list[Json] | None]
    takes: Callable[[bytes], bool] = lambda message: True
    text_type: str = "text"
    marks_the_end: bool = False


class Marks(NamedTuple):
    """What is left for a wire to mark: the end of the system prompt or, if there is none, that of the tools.

    `is_whole` says that the whole prompt is to be cached.
    """

    on_system: bool = False
    on_tools: bool = False
    is_whole: bool = False


_NO_MARKS = Marks()


def place_marks(messages: list[bytes], style: MarkStyle, request: Request, options: Options, target: Target) -> Marks:
    """Put cache marks into `messages`, the encoded history, where they are likely to be read."""
    life, hint = target.profile.cache_seconds, request.hint
    if not options.cache and (options.cache is False or life is None or has_own_marks(request, options)):
        return _NO_MARKS
    if isinstance(hint, JobHint):
        if not (hint.is_repeated or options.cache or request.tools):
            return _NO_MARKS
        is_placed = _mark_shared_start(messages, style, hint)
        return Marks(on_system=not is_placed, on_tools=not is_placed)
    if not options.cache:
        is_chatting = hint == "conversation" and not _follows_long_pauses(request.messages, life or 0)
        if not (is_chatting or (hint == "run" and request.tools)):
            return _NO_MARKS
    if not style.marks_the_end:
        _mark_the_end(messages, style, request)
    return Marks(on_system=True, is_whole=True)


def has_own_marks(request: Request, options: Options) -> bool:
    """Tell whether the user sets the provider's own fields for caching. Our marks could clash with those."""
    if not (options.extra_body or request.provider_tools):
        return False
    fields = dumps([options.extra_body, [each.config for each in request.provider_tools]])
    return any(name in fields for name in (b'"cache_control"', b'"cachePoint"', b'"prompt_cache_'))


def with_cache_control(blocks: list[Json]) -> list[Json]:
    """Mark the last block in Anthropic's way, which OpenRouter shares."""
    return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]


def _follows_long_pauses(messages: Sequence[Message], life: float) -> bool:
    """Tell whether this request begins a turn, and both it and the turn before came after the cache had expired."""
    pauses, later, begins_turn = 0, time.time(), False
    for message in reversed(messages):
        if isinstance(message, UserMessage):
            begins_turn = True
        elif isinstance(message, AssistantMessage):
            if message.time is None or not (begins_turn or pauses):  # The second is a later step of this turn.
                return False
            if begins_turn and later - message.time <= life:
                return False
            pauses += begins_turn
            if pauses == 2:
                return True
            later, begins_turn = message.time, False
    return False


def _mark_the_end(messages: list[bytes], style: MarkStyle, request: Request) -> None:
    at = _mark_before(messages, len(messages), style)
    if _blocks_added(request.messages) >= _LOOK_BACK:  # The last request's mark is out of reach, so it is repeated.
        responses = [each for each in range(at) if messages[each].startswith(b'{"role":"assistant"')]
        _mark_before(messages, responses[-1] if responses else 0, style)


def _blocks_added(messages: Sequence[Message]) -> int:
    """Count the blocks from the last response on, at most. Each part of that response may have a result."""
    count = 0
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            return count + 2 * len(message.parts)
        count += len(message.parts) if isinstance(message, UserMessage) else 1
    return 0


def _mark_shared_start(messages: list[bytes], style: MarkStyle, hint: JobHint) -> bool:
    """Mark the end of what a job's rows share, and tell whether that is in a message."""
    if hint.messages >= len(messages):  # The wire has joined some, so the row's own text could be in any.
        return False
    if hint.text.strip() and (marked := _with_mark(messages[hint.messages], style, hint.text)):
        messages[hint.messages] = marked
        return True
    return _mark_before(messages, hint.messages, style) >= 0


def _mark_before(messages: list[bytes], end: int, style: MarkStyle) -> int:
    """Mark the last message before `end` that can have a mark. It gives that one's position, or -1."""
    for at in reversed(range(end)):
        if marked := _with_mark(messages[at], style):
            messages[at] = marked
            return at
    return -1


def _with_mark(encoded: bytes, style: MarkStyle, after: str = "") -> bytes | None:
    """Give the message with a mark at its end, or after the text that it starts with. `None` means that it cannot."""
    if not style.takes(encoded):
        return None
    items = loads(b"[%b]" % encoded)  # A wire may write one of our messages as several.
    if not (content := items[-1].get("content")):
        return None
    blocks: list[Json] = [{"type": style.text_type, "text": content}] if isinstance(content, str) else content
    rest: list[Json] = []
    if after:
        first, text = blocks[0], blocks[0].get("text", "")
        own = text[len(after) :]
        if not text.startswith(after) or own.isspace():  # Providers refuse a block of white space.
            return None
        blocks, rest = [first | {"text": after}], [*([first | {"text": own}] if own else []), *blocks[1:]]
    if (marked := style.mark(blocks)) is None:
        return None
    items[-1]["content"] = marked + rest
    return dumps(items)[1:-1]
