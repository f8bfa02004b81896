"""The key under which a request's submission and answer are stored. It is part of the stored format."""

import hashlib
from dataclasses import replace

from golato_rx.flows.batches.batch_file import BatchFile
from golato_rx.services.wire_model import WireModel
from golato_rx.values.jsontext import dumps
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.wires.shared.encoding import Encoded


def key_for(request: Request, model: WireModel, stored: BatchFile) -> str:
    """Make a digest of what `model` would send with no cache marks, since those change no answer."""
    never_marked = replace(model.target, profile=replace(model.target.profile, cache_seconds=None))
    encoded = model.wire.encode(request, replace(request.options, cache=None), never_marked)
    if model.wire.name == "anthropic":
        marked = _digest(_with_mark_of_0_2_0(encoded), request, model)
        if stored.tag_of(marked) or stored.answer(marked):
            return marked
    return _digest(encoded, request, model)


def sample_key(key: str, sample: int) -> str:
    """Give the key of one of several equal requests that each have their own answer. The first has the plain key."""
    return hashlib.sha256(f"{key} {sample}".encode()).hexdigest()[:40] if sample else key


def _with_mark_of_0_2_0(encoded: Encoded) -> Encoded:
    """Release 0.2.0 made the key with the mark that `cache=True` added. That stood before these fields of the body."""
    later = {name: encoded.body[name] for name in ("container", "temperature", "top_p") if name in encoded.body}
    earlier = {name: value for name, value in encoded.body.items() if name not in later}
    return replace(encoded, body=earlier | {"cache_control": {"type": "ephemeral"}} | later)


def _digest(encoded: Encoded, request: Request, model: WireModel) -> str:
    """A call's id counts by its position, since a replay may give it a new one."""
    body = b"".join(encoded.content(dict(request.options.extra_body or {})))
    calls = [call for each in request.messages if isinstance(each, AssistantMessage) for call in each.tool_calls]
    for position, call in enumerate(calls):
        body = body.replace(b'id":' + dumps(call.id), b'id":%d' % position)
    whom = dumps([model.info.service, model.info.address, encoded.path, sorted(encoded.headers.items())])
    return hashlib.sha256(whom + body).hexdigest()[:40]
