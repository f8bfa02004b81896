"""Joins encoded turns into Converse's list of messages. It edits their JSON, so that each is encoded only once."""

import re

from golato_rx.values.jsontext import dumps
from golato_rx.wires.bedrock.families import Family
from golato_rx.wires.bedrock.messages import AFTER_RESULTS
from golato_rx.wires.shared.encoding import NUDGE, Turn

# A quote inside a JSON string is escaped, so in a user's turn these can only be our own structure.
_DOCUMENT = b'{"document":{"name":"'
_DOCUMENT_NAME = re.compile(re.escape(_DOCUMENT) + rb'([^"]*)"')
_S3_SOURCE = b'{"s3Location":'
_END = b"]}"  # Every message's JSON ends so.
_NUDGE = Turn("user", dumps({"role": "user", "content": [{"text": NUDGE}]}))


def conversation(turns: list[Turn], family: Family) -> list[bytes]:
    """Join and pad the turns so that the roles alternate, from a user's turn to a user's turn."""
    turns = [*[_NUDGE] * (turns[0].role == "assistant"), *turns, *[_NUDGE] * (turns[-1].role == "assistant")]
    groups, speaker = list[list[bytes]](), "assistant"  # The role of the last group's first turn.
    for role, json, _ in turns:
        if (role == "assistant") != (speaker == "assistant"):
            groups.append([json])
            speaker = role
        elif speaker == "tool" and (not family.rich_results or _DOCUMENT in json):
            groups += [dumps(AFTER_RESULTS)], [json]
            speaker = role
        elif role == "assistant" and not family.text_beside_calls:
            groups += [_NUDGE.json], [json]
        else:
            groups[-1].append(json)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups]


def _joined(messages: list[bytes]) -> bytes:
    first, *rest = (message.removesuffix(_END) for message in messages)
    return b",".join([first, *(each.partition(b"[")[2] for each in rest)]) + _END


def with_documents_ready(turns: list[Turn], may_cite: bool) -> list[Turn]:
    """Make the documents' names unique in the request, and turn their citations on where that is allowed.

    Without citations Claude does not see a PDF's pictures. They are on for all documents or for none, and cannot be on
    where one is in a tool's result or on S3.
    """
    holders = {at: turn for at, turn in enumerate(turns) if turn.role != "assistant" and _DOCUMENT in turn.json}
    cites = may_cite and all(turn.role == "user" and _S3_SOURCE not in turn.json for turn in holders.values())
    uses: dict[bytes, int] = {}

    def renamed(match: re.Match[bytes]) -> bytes:
        number = uses[match[1].lower()] = uses.get(match[1].lower(), 0) + 1
        name = match[1] if number == 1 else b"%b (%d)" % (match[1], number)
        return b'%b%b"%b' % (_DOCUMENT, name, b',"citations":{"enabled":true}' if cites else b"")

    return [
        turn._replace(json=_DOCUMENT_NAME.sub(renamed, turn.json)) if at in holders else turn
        for at, turn in enumerate(turns)
    ]
