"""golato_rx, with its default settings unless a task names another."""

import tempfile
from collections.abc import AsyncIterable, Callable
from typing import Any

import golato_rx as gx
from suite import inputs
from suite.arrivals import with_arrival
from suite.case import KEY, Job, Operation
from suite.inputs import PROMPT, Letter, People, Person


def model_for(job: Job) -> gx.Model:
    return getattr(gx, job.case.wire)(job.model, base_url=job.url, api_key=KEY)


def _messages(turns: list[tuple[str, str]]) -> list[gx.Message]:
    return [gx.user(text) if role == "user" else gx.AssistantMessage((gx.Text(text),)) for role, text in turns]


def _iterated(start: Callable[[], AsyncIterable[gx.Event]]) -> Operation:
    async def operation() -> str:
        return "".join([event.delta async for event in start() if isinstance(event, gx.TextDelta)])

    return operation


def _generated(job: Job, **params: Any) -> Operation:
    model = model_for(job)

    async def operation() -> str:
        return (await gx.generate(model, PROMPT, **params)).unwrap().text

    return operation


def stream(job: Job) -> Operation:
    model = model_for(job)
    return _iterated(lambda: gx.stream(model, PROMPT))


def stream_sync(job: Job) -> Operation:
    model = model_for(job)
    return lambda: "".join([event.delta for event in gx.stream(model, PROMPT) if isinstance(event, gx.TextDelta)])


generate = by_default = _generated


def unstreamed(job: Job) -> Operation:
    return _generated(job, options=gx.Options(stream=False))


def ui(job: Job) -> Operation:
    from golato_rx.integrations.ai_sdk import ui_stream

    model = model_for(job)

    async def operation() -> list[str]:
        return [frame async for frame in gx.iterate(gx.observe(model, PROMPT).pipe(ui_stream()))]

    return operation


def loop(job: Job) -> Operation:
    model, tools = model_for(job), [gx.tool(inputs.measure)]
    return _iterated(lambda: gx.stream(model, PROMPT, tools=tools, max_steps=inputs.MAX_STEPS))


def history(job: Job) -> Operation:
    model, turns = model_for(job), inputs.turns(job.case.size)
    return _iterated(lambda: gx.stream(model, PROMPT, messages=_messages(turns)))


def image(job: Job) -> Operation:
    model, data = model_for(job), inputs.picture(job.case.size)
    return _iterated(lambda: gx.stream(model, gx.user(PROMPT, gx.File.from_bytes(data, "image/png"))))


def records(job: Job) -> Operation:
    model, instruct = model_for(job), gx.Instruct(PROMPT, People)

    async def operation() -> list[Person]:
        return [record.value async for record in gx.iterate(gx.observe(model, instruct).pipe(gx.records(Person)))]

    return operation


def extract_checkpointed(job: Job) -> Operation:
    model, instruct = model_for(job), gx.Instruct("{{text}}", Person)
    keywords: dict[str, Any] = {"concurrency": inputs.EXTRACT_CONCURRENCY, "progress": False, "key": "id"}

    async def operation() -> int:
        total, rows = 0, inputs.rows(job.case.count)
        with tempfile.TemporaryDirectory() as folder:
            async for item in gx.extract(model, instruct, rows, checkpoint=f"{folder}/checkpoint", **keywords):
                total += item.result.unwrap().age
        return total

    return operation


def table_job(job: Job) -> Operation:
    model, instruct = model_for(job), gx.Instruct("{{text}}", Letter)
    rows = job.prebuilt(lambda count: list(inputs.rows(count)))

    async def operation() -> list[Any]:
        answers: list[Any] = [None] * len(rows())
        async for item in gx.extract(model, instruct, rows(), concurrency=inputs.JOB_CONCURRENCY, progress=False):
            answers[item.row["id"]] = item.result.unwrap()
        return answers

    return operation


def timed(job: Job) -> Operation:
    model = model_for(job)

    async def operation() -> list[str]:
        run = gx.stream(model, PROMPT)
        return [with_arrival(event.delta) async for event in run if isinstance(event, gx.TextDelta)]

    return operation
