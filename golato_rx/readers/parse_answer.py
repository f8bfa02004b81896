"""A response as the run that asked for it will read it, for flows that keep, compare or choose answers."""

from typing import Any

from golato_rx.readers.parse import parser
from golato_rx.structured.instruct import Instruct
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.results import Ok, Result


def parse_answer(message: AssistantMessage, request: Request) -> Result[Any]:
    """Read `message` as the request's `output`, with the context and the sources of its `Instruct`.

    An answer that does not parse is an `Err` with a `ParseError`. With no output type, the `Ok` holds the message.
    """
    answer = Ok(message, final=message, messages=(message,), history=(*request.messages, message), usage=message.usage)
    instruct, output = request.instruct, request.output
    # A stage or a flow may have asked for another type than the run did.
    if isinstance(instruct, Instruct) and instruct.output == (str if output is None else output):
        return parser(instruct)(answer)
    return answer if output is None else parser(output)(answer)
