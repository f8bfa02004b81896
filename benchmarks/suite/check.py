"""What each task must have read. Checks run after the clock has stopped."""

import json
import reprlib
from collections.abc import Callable
from typing import Any

from suite.case import Case
from suite.inputs import turns
from suite.replies import REPLIES, filled_form, people, receipt, tool_plan


class WrongOutput(Exception):
    pass


def _said(case: Case) -> str:
    reply = REPLIES[case.reply](case, None)
    return "".join(reply.thinking + reply.text)


def _tool_total(case: Case) -> str:
    steps, width, argument = tool_plan(case)
    return str(steps * width * len(argument))


def _ui_text(frames: list[str]) -> str:
    chunks = [json.loads(line[5:]) for line in "".join(frames).split("\n") if line.startswith("data: {")]
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


# A task that is not listed must give all that the model said.
_EXPECTED: dict[str, Callable[[Case], object]] = {
    "loop": _tool_total,
    "loop_sync_tools": _tool_total,
    "history": lambda case: receipt(messages=case.size + 1),
    "definitions": lambda case: receipt(tools=case.size),
    "image": lambda case: receipt(image_bytes=case.size * 1_000),
    "schema": lambda case: filled_form(case.size),
    "records": lambda case: people(case.count),
    "partials": lambda case: {"people": people(case.count)},
    "store": lambda case: [text for _, text in turns(case.size)],
    "extract": lambda case: case.count * people(1)[0]["age"],
    "extract_checkpointed": lambda case: case.count * people(1)[0]["age"],
}
_READERS: dict[str, Callable[[Any], object]] = {
    "ui": _ui_text,
    "schema": lambda form: form.model_dump(),
    "records": lambda records: [record.model_dump() for record in records],
    "hedged": lambda timed: timed[1],
    "unhedged": lambda timed: timed[1],
}


def check(case: Case, outputs: list[Any]) -> None:
    expected, read = _EXPECTED.get(case.task, _said)(case), _READERS.get(case.task, lambda output: output)
    for output in outputs:
        if (got := read(output)) != expected:
            raise WrongOutput(f"expected {reprlib.repr(expected)}, got {reprlib.repr(got)}")
