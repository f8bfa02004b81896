"""One client, built and warmed up for one case."""

import asyncio
import gc
import importlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

from suite.case import Case, Job, Operation
from suite.check import check
from suite.clients import CLIENTS
from suite.server import play


@contextmanager
def trial(client: str, case: Case, url: str, *, warm_up: Case | None = None) -> Iterator[Callable[[], list[Any]]]:
    """Gives a function that runs the case's operations. All that they return is checked on the way out."""
    task = getattr(importlib.import_module(f"suite.clients.{CLIENTS[client].module}"), case.task)
    job, outputs, warm_up = Job(client, case, url, AsyncExitStack()), [], warm_up or case.warm_up()

    async def build() -> Operation:
        return task(job)

    def run(case: Case) -> list[Any]:
        job.case = case
        if inspect.iscoroutinefunction(operation):
            runner.run(_concurrently(operation, case, outputs))
        else:
            outputs.extend(operation() for _ in range(case.operations))
        return outputs

    with asyncio.Runner() as runner:
        try:
            operation = runner.run(build())
            play(url, warm_up)
            run(warm_up).clear()
            play(url, case)
            gc.collect()
            gc.freeze()  # Or a library with many modules would be charged for each full collection of them.
            yield lambda: run(case)
        finally:
            gc.unfreeze()
            runner.run(job.cleanup.aclose())
    check(case, outputs)


async def _concurrently(operation: Operation, case: Case, outputs: list[Any]) -> None:
    remaining = iter(range(case.operations))

    async def lane() -> None:
        for _ in remaining:
            outputs.append(await operation())

    await asyncio.gather(*(lane() for _ in range(case.concurrency)))
