"""A rough token count, for limits that must act before a provider has reported any."""

from collections.abc import Iterable, Sequence

from golato_rx.structured.output import output_for
from golato_rx.tools.tool import definitions
from golato_rx.values.history import RunMessages, folded
from golato_rx.values.jsontext import dumps
from golato_rx.values.messages import (
    AssistantMessage,
    Content,
    Message,
    Part,
    ProviderToolCall,
    ToolCall,
    UserMessage,
    as_messages,
)
from golato_rx.values.request import Request, ToolDefinition

_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_FILE = 1_000


def estimate_tokens(what: Request | Message | Iterable[Message] | str, /) -> int:
    """Estimate tokens as one for each four bytes of text, and 1,000 for each image or PDF.

    For a request it also counts the system prompt, the tools and the output schema.
    """
    if isinstance(what, str):
        return _tokens(what)
    if not isinstance(what, Request):
        messages = (
            what if isinstance(what, RunMessages) else as_messages((what,) if isinstance(what, Message) else what)
        )
        return folded(messages, "tokens", _add_messages, 0)
    count = estimate_tokens(what.messages) + _tokens(what.system or "")
    count += sum(each.derived("tokens", _tool_tokens) for each in definitions(what.tools))
    if what.output is not None and what.output is not str:
        count += output_for(what.output).derived("tokens", lambda output: _tokens(dumps(output.schema).decode()))
    return count


def _add_messages(so_far: int, messages: Sequence[Message]) -> int:
    return so_far + sum([message.derived("tokens", _message_tokens) for message in messages])


def _tool_tokens(tool: ToolDefinition) -> int:
    return _tokens(dumps([tool.name, tool.description, tool.schema]).decode())


def _message_tokens(message: Message) -> int:
    contents: Iterable[Content]
    if isinstance(message, UserMessage):
        contents = message.parts
    elif isinstance(message, AssistantMessage):
        contents = map(_text_of, message.parts)
    else:
        contents = [part for result in message.results for part in result.parts]
    return _TOKENS_PER_MESSAGE + sum(map(_tokens, contents))


def _text_of(part: Part) -> str:
    if isinstance(part, ProviderToolCall):
        return dumps([part.input, part.output]).decode()
    return part.name + part.raw_arguments if isinstance(part, ToolCall) else part.text


def _tokens(content: Content) -> int:
    if isinstance(content, str):
        size = len(content) if content.isascii() else len(content.encode(errors="replace"))
    elif content.data and (content.is_text or content.true_type == "text/plain"):
        size = len(content.data)
    else:
        return _TOKENS_PER_FILE
    return -(-size // _BYTES_PER_TOKEN)
