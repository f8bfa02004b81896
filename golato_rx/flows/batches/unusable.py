"""Telling a stored answer that is worth replaying from one whose request should be submitted again."""

from dataclasses import replace

from golato_rx.flows.batches.batch_file import BatchFile
from golato_rx.flows.batches.keys import key_for, sample_key
from golato_rx.readers.parse_answer import parse_answer
from golato_rx.services.wire_model import WireModel
from golato_rx.state.reply import Reply
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import StepComplete, StepEvent
from golato_rx.values.messages import AssistantMessage, user
from golato_rx.values.request import Request
from golato_rx.values.results import Err
from golato_rx.values.verdicts import reask_text


def is_unusable(body: bytes, request: Request, model: WireModel, file: BatchFile) -> bool:
    """Whether a stored response is blank or does not parse. If it was re-asked it is kept, to lead to that answer."""
    message = _message_in(body, request, model)
    if message is None or message.tool_calls or message.stop_reason == "pause":
        return False
    if not isinstance(result := parse_answer(message, request), Err):
        return not message.text.strip()
    reask = replace(request, messages=(*request.messages, message, user(reask_text(result.error))))
    key = sample_key(key_for(reask, model, file), request.sample or 0)
    return not (file.tag_of(key) or file.answer(key))


def _message_in(body: bytes, request: Request, model: WireModel) -> AssistantMessage | None:
    events: list[StepEvent] = []
    reply = Reply(request, model.name, events.append, model.provider)
    try:
        model.decode(body, reply)
        reply.close()
    except GolatoError:
        return None  # Its replay reports this, and discards it.
    return next((each.message for each in events if isinstance(each, StepComplete)), None)
