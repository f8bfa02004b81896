"""What each task must have read. Checks run after the clock has stopped."""

import itertools
import json
import reprlib
from collections.abc import Callable
from typing import Any

from suite.arrivals import arrived_and_due
from suite.case import Case
from suite.inputs import document, letter
from suite.replies import LETTER, REPLIES, people, reading, receipt, tool_plan


class WrongOutput(Exception):
    pass


def _said(case: Case) -> str:
    return "".join(REPLIES[case.reply](case, None).text)


def _tool_total(case: Case) -> str:
    steps, width, argument = tool_plan(case)
    return str(steps * width * len(argument))


def _ui_text(frames: list[str]) -> str:
    chunks = [json.loads(line[5:]) for line in "".join(frames).split("\n") if line.startswith("data: {")]
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


def _readings(case: Case) -> list[dict[str, Any]]:
    return [reading(number) for number in range(case.items)]


def _answers(case: Case) -> list[str]:
    return [json.dumps(each) for each in _readings(case)]


def _receipts(case: Case) -> list[str]:
    return [receipt(messages=2 * turn + 1) for turn in range(case.items)]


def _enriched(case: Case) -> list[dict[str, Any]]:
    return [{"id": number, "text": letter(number), **reading(number)} for number in range(case.items)]


def _table_rows(table: object) -> list[dict[str, Any]]:
    from suite.frames import rows_of  # Here, so that pandas is loaded for no other task.

    return rows_of(table)


def _gaps(deltas: list[str]) -> list[float]:
    return [round(due - before, 3) for (_, before), (_, due) in itertools.pairwise(arrived_and_due(deltas))]


# A task that is not listed must give all that the model said.
_EXPECTED: dict[str, Callable[[Case], object]] = {
    "loop": _tool_total,
    "history": lambda case: receipt(messages=case.size + 1),
    "image": lambda case: receipt(image_bytes=case.size * 1_000),
    "records": lambda case: people(case.count),
    "extract_checkpointed": lambda case: case.count * people(1)[0]["age"],
    "table_job": _readings,
    "timed": lambda case: [case.pace] * (case.count - 1),
    "metered": _answers,
    "cache": _answers,
    "cache_sync": _answers,
    "pool": _answers,
    "conversation": _receipts,
    "enrich": _enriched,
    "enrich_file": _enriched,
    "find_all": lambda case: [match.span() for match in LETTER.finditer(document(case.items))],
}
_READERS: dict[str, Callable[[Any], object]] = {
    "ui": _ui_text,
    "records": lambda records: [record.model_dump() for record in records],
    "table_job": lambda answers: [answer.model_dump() for answer in answers],
    "timed": _gaps,
    "enrich": _table_rows,
    "enrich_file": _table_rows,
}


def check(case: Case, outputs: list[Any]) -> None:
    expected, read = _EXPECTED.get(case.task, _said)(case), _READERS.get(case.task, lambda output: output)
    for output in outputs:
        if (got := read(output)) != expected:
            raise WrongOutput(f"expected {reprlib.repr(expected)}, got {reprlib.repr(got)}")
