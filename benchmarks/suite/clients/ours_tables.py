"""golato_rx on frames, files and documents."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

import golato_rx as gx
from suite import frames, inputs
from suite.case import Job, Operation
from suite.clients.ours import model_for
from suite.inputs import Letter

_KEYWORDS: dict[str, Any] = {"concurrency": inputs.EXTRACT_CONCURRENCY, "progress": False}


class Finding(BaseModel):
    letter: gx.Quote


def enrich(job: Job) -> Operation:
    model, instruct, frame = model_for(job), gx.Instruct("{{text}}", Letter), frames.frame(job)
    return lambda: gx.enrich(model, instruct, frame(), **_KEYWORDS)


def enrich_file(job: Job) -> Operation:
    model, instruct, files = model_for(job), gx.Instruct("{{text}}", Letter), frames.files(job)

    def operation() -> Path:
        source, target = files()
        gx.enrich_file(model, instruct, source, target, **_KEYWORDS)
        return target

    return operation


def find_all(job: Job) -> Operation:
    model, instruct, document = model_for(job), gx.Instruct(inputs.FIND, list[Finding]), job.prebuilt(inputs.document)

    def operation() -> list[tuple[int, int]]:
        findings = gx.find_all(model, instruct, document(), size=inputs.CHUNK_CHARACTERS, **_KEYWORDS)
        return [(found.value.letter.start, found.value.letter.end) for found in findings]

    return operation
