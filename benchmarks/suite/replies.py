"""What the server's model says, whatever the wire."""

import base64
import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from suite.case import Case

_WORDS = (" The", " ferry", " left", " at", " dawn", ",", " past", " the", " café", ".\n")
_ARGUMENT = "lighthouse" * 2
_ARGUMENT_DELTA = 100
_JSON_DELTA = 4
_LETTER_CHARACTERS = 60 * _JSON_DELTA
LETTER = re.compile(r"Letter (\d+) was signed in Lisbon")


@dataclass(frozen=True)
class Reply:
    """The deltas of each part of one response."""

    text: tuple[str, ...] = ()
    calls: tuple[tuple[str, ...], ...] = ()
    tool: str = ""
    step: int = 0


def words(count: int) -> tuple[str, ...]:
    return tuple(itertools.islice(itertools.cycle(_WORDS), count))


def people(count: int) -> list[dict[str, Any]]:
    return [{"name": f"Person {n}", "age": 20 + n % 60, "city": "Lisbon"} for n in range(count)]


def reading(number: int) -> dict[str, Any]:
    """What the model says of one letter, in 60 deltas."""
    fields = {"signer": f"Person {number}", "age": 20 + number % 60, "summary": ""}
    return fields | {"summary": ("The ferry left at dawn. " * 10)[: _LETTER_CHARACTERS - len(json.dumps(fields))]}


def receipt(messages: int = 1, image_bytes: int = 0) -> str:
    return f"Got {messages} messages and {image_bytes} bytes of image."


def tool_plan(case: Case) -> tuple[int, int, str]:
    """How many steps call tools, how many calls each makes, and the argument of each call."""
    return {
        "steps": (case.count - 1, 1, _ARGUMENT),
        "parallel": (1, case.count, _ARGUMENT),
        "arguments": (1, 1, "x" * 1_000 * case.count),
    }[case.reply]


def _json_deltas(text: str, length: int) -> tuple[str, ...]:
    return tuple(text[start : start + length] for start in range(0, len(text), length))


def _use_tools(case: Case, request: Any) -> Reply:
    """Call tools until the plan is done, then answer with the sum of the results that came back."""
    steps, width, argument = tool_plan(case)
    results = [int(message["content"]) for message in request["messages"] if message["role"] == "tool"]
    if len(results) >= steps * width:
        return Reply((str(sum(results)),))
    deltas = _json_deltas(json.dumps({"text": argument}), _ARGUMENT_DELTA if case.reply == "arguments" else 8)
    return Reply(calls=(deltas,) * width, tool=request["tools"][0]["function"]["name"], step=len(results))


def _read_letter(case: Case, request: Any) -> Reply:
    (number,) = LETTER.findall(str(request["messages"][-1]["content"]))
    return Reply(_json_deltas(json.dumps(reading(int(number))), _JSON_DELTA))


def _find_letters(case: Case, request: Any) -> Reply:
    """Quote each letter of the chunk, in the list that the request's schema asks for."""
    (field,) = request["response_format"]["json_schema"]["schema"]["properties"]
    found = [{"letter": match[0]} for match in LETTER.finditer(str(request["messages"][-1]["content"]))]
    return Reply(_json_deltas(json.dumps({field: found}), _JSON_DELTA))


def _acknowledge(case: Case, request: Any) -> Reply:
    """Say what arrived, so that a client that sent less fails the check."""
    content = request["messages"][-1]["content"]
    urls = [part["image_url"]["url"] for part in content if "image_url" in part] if isinstance(content, list) else []
    image_bytes = sum(len(base64.b64decode(url.partition(",")[2])) for url in urls)
    return Reply((receipt(len(request["messages"]), image_bytes),))


REPLIES: dict[str, Callable[[Case, Any], Reply]] = {
    "text": lambda case, _: Reply(words(case.count)),
    "person": lambda case, _: Reply(_json_deltas(json.dumps(people(1)[0]), _JSON_DELTA)),
    "people": lambda case, _: Reply(_json_deltas(json.dumps({"people": people(case.count)}), _JSON_DELTA)),
    "letter": _read_letter,
    "findings": _find_letters,
    "receipt": _acknowledge,
    "steps": _use_tools,
    "parallel": _use_tools,
    "arguments": _use_tools,
}
