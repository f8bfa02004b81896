"""A rough token count, for limits that must act where a provider reported none."""

from collections.abc import Iterable

from golato_rx.values.messages import AssistantMessage, Content, Message, Text, Thinking, ToolCall, UserMessage
from golato_rx.values.request import Request

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_FILE = 1_000


def estimate_tokens(request: Request) -> int:
    counted = sum(message.derived("tokens", _message_tokens) for message in request.messages)
    return counted + _tokens(request.system or "")


def _message_tokens(message: Message) -> int:
    return _TOKENS_PER_MESSAGE + sum(map(_tokens, _contents(message)))


def _contents(message: Message) -> Iterable[Content]:
    if isinstance(message, UserMessage):
        return message.parts
    if isinstance(message, AssistantMessage):
        texts = [part.text for part in message.parts if isinstance(part, Text | Thinking)]
        return texts + [part.name + part.raw_arguments for part in message.parts if isinstance(part, ToolCall)]
    return [part for result in message.results for part in result.parts]


def _tokens(content: Content) -> int:
    if isinstance(content, str):
        return len(content.encode(errors="replace")) // _BYTES_PER_TOKEN
    return len(content.data) // _BYTES_PER_TOKEN if content.is_text and content.data else _TOKENS_PER_FILE
