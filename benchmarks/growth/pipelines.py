"""Rows for feeds, and for the operators that read a run."""

import io
from collections.abc import Callable
from typing import Any

import reactivex as rx
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from reactivex import operators as ops

import golato_rx as gx
from benchmarks.growth.common import DONE, Row, Work, calling, counting, nothing, saying
from benchmarks.growth.runs import through, with_helper


def feed(count: int, is_async: bool, concurrency: int = 16) -> Work:
    model = gx.patient(DONE)
    keywords: dict[str, Any] = {"key": lambda number: number % 10, "concurrency": concurrency}
    return counting(lambda: gx.consume(range(count), lambda _: gx.generate(model, "Go."), **keywords), count, is_async)


def piped(operator: Any, count: int, model: gx.Model, **params: Any) -> Work:
    return counting(lambda: gx.iterate(gx.observe(model, "Go.", **params).pipe(operator)), count, is_async=True)


def read_by(stage: Callable[[], gx.Stage], count: int) -> Work:
    model, params = with_helper(DONE, count)

    async def work() -> bool:
        return (await gx.observe(model, "Go.", **params).pipe(stage(), gx.accumulate())).ok

    return work


def dumped_and_loaded() -> gx.Stage:
    dumper, loader = gx.EventDumper(), gx.EventLoader()
    return ops.map(lambda event: loader.load(dumper.dump(event)))


def merged(count: int) -> Work:
    runs = rx.merge(*[gx.observe(DONE, "Go.").pipe(gx.nested("in")) for _ in range(count)])
    ends = runs.pipe(ops.filter(lambda each: isinstance(each, gx.Nested) and isinstance(each.event, gx.Ok)))
    return counting(lambda: gx.iterate(ends), count, is_async=True)


def tracing(count: int) -> Work:
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    return through(gx.generate, with_helper(DONE, count))


# fmt: off
PIPELINES: list[Row] = [
    ("`nested`, merged: runs", 5, merged),
    ("`show`: inner runs", 3, lambda n: read_by(lambda: gx.show(io.StringIO()), n)),
    ("`EventDumper` and `EventLoader`: inner runs", 3, lambda n: read_by(dumped_and_loaded, n)),
    ("`consume` with keys and `patient`, in `async for`: items", 20, lambda n: feed(n, True)),
    ("`consume` with keys and `patient`, in `for`: items", 20, lambda n: feed(n, False)),
    ("`consume` with room for all: items", 20, lambda n: feed(n, True, n)),
    ("`deltas`: deltas", 100, lambda n: piped(gx.deltas(), n, saying(*["word "] * n))),
    ("`sentences`: sentences", 100, lambda n: piped(gx.sentences(), n, saying(*["It is ", "so. "] * n))),
    ("`sentences`: deltas of one sentence", 100, lambda n: piped(gx.sentences(), 1, saying(*["word "] * n))),
    ("`attempts`: attempts", 3,
     lambda n: piped(gx.attempts(), n + 1, calling("nothing", n), tools=[nothing], max_steps=9_999)),
]
# fmt: on


TRACING: Row = ("Spans: inner runs", 3, tracing)
