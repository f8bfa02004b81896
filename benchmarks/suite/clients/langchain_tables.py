"""LangChain's `abatch` over a column, with the answers joined to the table by hand."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import pandas as pd

from suite import frames, inputs
from suite.case import Job, Operation
from suite.clients.langchain_models import model_for
from suite.inputs import Letter


def _enriching(job: Job) -> Callable[[Any], Awaitable[Any]]:
    model = model_for(job).with_structured_output(Letter)

    async def enriched(frame: Any) -> Any:
        answers = await model.abatch(list(map(str, frame["text"])), {"max_concurrency": inputs.EXTRACT_CONCURRENCY})
        return frame.join(pd.DataFrame([answer.model_dump() for answer in answers]))

    return enriched


def enrich(job: Job) -> Operation:
    enriched, frame = _enriching(job), frames.frame(job)

    async def operation() -> object:
        return await enriched(frame())

    return operation


def enrich_file(job: Job) -> Operation:
    enriched, files = _enriching(job), frames.files(job)

    async def operation() -> Path:
        source, target = files()
        (await enriched(pd.read_csv(source))).to_csv(target, index=False)
        return target

    return operation
