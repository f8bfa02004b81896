"""What users' type checkers must infer. `test_types.py` gives this file to mypy and pyright; it is never run."""

from collections.abc import AsyncIterator
from typing import Literal, assert_never, assert_type

from pydantic import BaseModel
from reactivex import Observable

import golato_rx as gx


class Person(BaseModel):
    name: str


@gx.tool(timeout=1)
async def lookup(name: str, context: gx.ToolContext[dict[str, int]]) -> int:
    return context.deps[name]


def decide(message: gx.ToolMessage) -> gx.Decision:
    return "finish"


async def limit(step: gx.StepRequest) -> list[gx.Stopped | gx.Spent] | None:
    return [gx.Stopped("any text")] if step.usage else None


async def numbers() -> AsyncIterator[int]:
    yield 1


async def extending(model: gx.Model) -> None:
    async def route(request: gx.Request) -> Observable[gx.StepEvent]:
        return model(request)

    gx.fallback(gx.flow(route, model, version=1), gx.flow(lambda request: model(request)))
    assert_type(gx.from_async(numbers), Observable[int])
    assert_type(gx.from_async(lambda: gx.generate(model, "Hi")), Observable[gx.Result[gx.AssistantMessage]])


async def entry_points(model: gx.Model, context: gx.ToolContext[dict[str, int]]) -> None:
    assert_type(await gx.generate(model, gx.Instruct("…", list[Person])), gx.Result[list[Person]])
    assert_type(await gx.generate(model, gx.Instruct("…", Person | None).fill(a=1)), gx.Result[Person | None])
    assert_type(await gx.generate(model, gx.Instruct("…")), gx.Result[str])
    assert_type(await gx.generate(model, "Hi", tools=[lookup, decide]), gx.Result[gx.AssistantMessage])
    assert_type(gx.generate_sync(model, gx.Instruct("…", Literal["a", "b"])).unwrap(), Literal["a", "b"])
    assert_type(gx.stream(model, gx.Instruct("…", Person), on_tool_batch_complete=lambda _: "finish"), gx.Run[Person])
    assert_type(await gx.generate(model, messages=[], output=list[Person]), gx.Result[list[Person]])
    assert_type(gx.generate_sync(model, "Hi", output=Person, stages=[gx.prepare(limit)]), gx.Result[Person])
    assert_type(
        gx.stream(model, approvals={"a": True, "b": gx.Deny("no"), "c": gx.Edit({})}), gx.Run[gx.AssistantMessage]
    )
    assert_type(await lookup("a", context), int)
    async for item in gx.extract(model, gx.Instruct("{{name}}", Person), [{"name": "a"}], key="name"):
        assert_type(item.result, gx.Result[Person])
        assert_type(item.row, dict[str, str])


async def operators(model: gx.Model, request: gx.Request) -> None:
    run = gx.loop(
        gx.retry(gx.fallback(model, gx.testing.scripted("a"))),
        request,
        gx.max_steps(5),
        gx.run_tools([lookup]),
        gx.on_tool_batch_complete(decide),
        gx.reask(Person),
    )
    assert_type(await run.pipe(gx.accumulate(), gx.parse(list[Person])), gx.Result[list[Person]])
    assert_type(run.pipe(gx.only(gx.TextDelta)), Observable[gx.TextDelta])
    assert_type(model(request).pipe(gx.text()), Observable[str])
    assert_type(gx.start(model(request)), gx.Run[gx.AssistantMessage])
    async for item in gx.iterate(run.pipe(gx.records(Person))):
        if isinstance(item, gx.Record):
            assert_type(item.value, Person)
    async for last in gx.iterate(run.pipe(gx.with_result(Person))):
        if isinstance(last, gx.Ok):
            assert_type(last.response, Person)


def results(result: gx.Result[Person]) -> str:
    match result:
        case gx.Ok(person):
            return person.name
        case gx.Err(error):
            return error.kind
        case _:
            assert_never(result)


def narrowing_by_type(event: gx.Event) -> str:
    return event.delta if event.type == "text:delta" else ""


def exhaustive(event: gx.Event) -> None:
    match event:
        case gx.StepRequest() | gx.StepStart() | gx.StepComplete() | gx.AttemptDiscarded() | gx.Failed():
            pass
        case gx.RunStart() | gx.Compacted() | gx.AttemptStart() | gx.UsageReported() | gx.Allowance() | gx.Spent():
            pass
        case gx.Nested():
            pass
        case gx.TextStart() | gx.TextDelta() | gx.TextCitation() | gx.TextEnd() | gx.Citations():
            pass
        case gx.ThinkingStart() | gx.ThinkingRawDelta() | gx.ThinkingSummaryDelta() | gx.ThinkingUpdate():
            pass
        case gx.ThinkingEnd() | gx.ToolRequest() | gx.ToolArgsDelta() | gx.ToolCallEnd():
            pass
        case gx.ProviderToolStart() | gx.ProviderToolInput() | gx.ProviderToolComplete() | gx.ProviderToolError():
            pass
        case gx.ToolResultsStart() | gx.ToolResultsComplete() | gx.Feedback() | gx.Stopped():
            pass
        case gx.ToolExecStart() | gx.ToolExecDelta() | gx.ToolExecComplete() | gx.ToolExecError():
            pass
        case _:
            assert_never(event)


async def feeds(model: gx.Model, lines: Observable[str], run: Observable[gx.Event]) -> None:
    people = lines.pipe(gx.each(lambda line: gx.generate(model, gx.Instruct(line, Person))))
    assert_type(people, Observable[gx.Result[Person]])
    assert_type(lines.pipe(gx.each(lambda line: gx.observe(model, line))), Observable[gx.Event])
    async with gx.consume(numbers(), lambda number: gx.generate(model, gx.Instruct(str(number), Person))) as feed:
        feed.drain()
        async for number, result in feed:
            assert_type(number, int)
            assert_type(result, gx.Result[Person])
    assert_type(run.pipe(gx.deltas()), Observable[str])
    assert_type(run.pipe(gx.sentences()), Observable[str])
    assert_type(lines.pipe(gx.sentences()), Observable[str])
    assert_type(run.pipe(gx.attempts()), Observable[gx.AttemptSummary])
    assert_type(run.pipe(gx.only(gx.TextDelta | gx.Failed)), Observable[gx.TextDelta | gx.Failed])
    assert_type(run.pipe(gx.records(int)).pipe(gx.only(gx.Record[int])), Observable[gx.Record[int]])


async def conversations(model: gx.Model, store: gx.Store, prompts: Observable[str]) -> None:
    typed = gx.Conversation(model, "one", store=store, output=Person)
    assert_type(await (await typed.fork("two")).result(), gx.Result[Person] | None)
    assert_type(await gx.Conversation(model, "one", store=store).result(), gx.Result[gx.AssistantMessage] | None)
    assert_type(prompts.pipe(gx.converse(model, output=Person)), Observable[gx.Event | gx.Result[Person]])
    assert_type(prompts.pipe(gx.converse(model)), Observable[gx.Event | gx.Result[gx.AssistantMessage]])


async def calls_that_wait(model: gx.Model) -> None:
    def ask(question: str, context: gx.ToolContext[None]) -> str:
        raise gx.Pending({"ticket": context.call_id})

    clerk = gx.as_tool(model, name="clerk", description="Asks people.", tools=[ask])
    paused = await gx.generate(model, gx.Instruct("Who?", Person), tools=[clerk])
    assert_type(paused.pending, tuple[gx.Waiting, ...])
    assert_type(paused.pending[0].call, gx.ToolCall)
    assert_type(paused.pending[0].kind, Literal["approval", "answer"])
    answers = {each.call.id: gx.Answer("Ann") for each in gx.waiting_in(paused.history)}
    mixed: dict[str, gx.Approval] = {"a": True, "b": gx.Deny("No."), "c": gx.Answer({"name": "Ann"})}
    resumed = await gx.generate(model, messages=paused.history, tools=[clerk], approvals=answers, output=Person)
    assert_type(resumed, gx.Result[Person])
    await gx.generate(model, "Never mind.", messages=gx.give_up_waiting(paused.history, mixed))


def scores(model: gx.Model) -> None:
    taught = gx.Instruct("Who? {{text}}", Person).with_examples([({"text": "Ann"}, Person(name="Ann"))])
    score = gx.evaluate(gx.patient(model), taught, "rows.csv", expected={"name": "who"}, pack=20)
    assert_type(score, gx.Evaluation[Person])
    assert_type(score.wrong[0].result, gx.Result[Person])
    assert_type(score.compare(gx.evaluate(model, taught, [{"text": "Ann"}]))["name"], gx.Share)


async def teams(model: gx.Model, request: gx.Request) -> None:
    assert_type(await gx.delegate(model, "Hi", name="a"), gx.Result[gx.AssistantMessage])
    assert_type(await gx.delegate(model, gx.Instruct("List.", list[str]), name="a"), gx.Result[list[str]])
    assert_type(await gx.delegate(model, messages=request.messages, output=Person, name="a"), gx.Result[Person])
    inner = gx.observe(model, "Hi").pipe(gx.nested("worker"))
    assert_type(inner, Observable[gx.Nested | gx.Spent])
    assert_type(inner.pipe(gx.spending()), Observable[gx.Spent])
    inner.pipe(gx.show())
    gx.flow(lambda _: inner)
    gx.prepare(lambda _: inner)
    async for each in gx.iterate(inner.pipe(gx.only(gx.Nested))):
        if isinstance(each.event, gx.TextDelta):
            assert_type(each.event.delta, str)
        elif isinstance(each.event, gx.Ok):
            assert_type(each.event.final, gx.AssistantMessage)

    async def is_fine(request: gx.Request) -> bool:
        return (await gx.delegate(model, gx.Instruct("Fine?", bool), name="judge")).unwrap()

    team = gx.handoffs("a", a=gx.Agent(model, "Route.", to=["b"]), b=gx.Agent(model, tools=[lookup]))
    guarded = gx.guardrail(gx.guardrail(team, is_fine), lambda request: len(request.messages) < 9)
    result = await gx.generate(guarded, "Hi", tools=[*team.tools, lookup])
    assert_type(team.agent_of(result.history), str)


async def choosing(small: gx.Model, large: gx.Model) -> None:
    def is_named(result: gx.Ok[Person]) -> bool:
        return bool(result.response.name)

    async def is_judged(result: gx.Ok[Person]) -> None: ...

    panel = gx.vote(small, small, large, key=lambda person: person.name)
    assert_type(await gx.generate(panel, "Who?", output=Person), gx.Result[Person])
    assert_type(gx.cascade(small, large, accept=is_named), gx.Cascade)
    assert_type(gx.cascade(small, large, accept=is_judged).report(), gx.CascadeReport)
    tuned = gx.cascade(panel, large, agreement=0.95, score=lambda message: len(message.text) or None, seed=1)
    assert_type(tuned.report().agreement, float | None)
    assert_type(await gx.generate(gx.cache(tuned), "Who?", output=Person), gx.Result[Person])


async def documents(model: gx.Model, document: gx.Document) -> None:
    assert_type(await gx.find_one(model, gx.Instruct("Who?", Person), document), gx.Result[Person])
    assert_type(gx.find_all(model, gx.Instruct("Who?", list[Person]), document), gx.Findings[Person])
    assert_type(gx.Instruct("Who?", Person).attach(document), gx.Instruct[Person])
