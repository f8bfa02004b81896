"""The CPU for each unit of a feature's work at three sizes, as Markdown: `python -m benchmarks.growth [WORD ...]`.

Words choose the rows whose titles hold them. The models answer at once, in this process, and each result is checked.
"""

import asyncio
import contextlib
import gc
import io
import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import openpyxl
import reactivex as rx
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel
from reactivex import operators as ops

import golato_rx as gx
from benchmarks.contract import contract
from golato_rx import command
from golato_rx.integrations.ai_sdk import UIChat, ui_stream
from golato_rx.testing import call, reply, scripted, serve
from tests.formats.test_document import docx
from tests.wires.wires import anthropic_stream

MOST_GROWTH, ROUNDS, LEAST_SECONDS = 1.5, 3, 0.05
NAMES = map(str, itertools.count())
LOOP, FOLDER = asyncio.Runner(), tempfile.TemporaryDirectory()
STORE = gx.Store(Path(FOLDER.name, "chats.db"))
Work = Callable[[], Any]  # It is timed, and gives, or awaits, whether its result was right.
Run = tuple[gx.Model, dict[str, Any]]  # A model and the parameters of a run that ends by saying "Done."


def new_path(suffix: str = "") -> Path:
    return Path(FOLDER.name, next(NAMES) + suffix)


def saying(*script: Any) -> gx.Model:
    return lambda request: scripted(reply(*script, usage=gx.Usage(9, 1)))(request)


def calling(name: str, steps: int = 1, calls: int = 1, **arguments: Any) -> gx.Model:
    asks = saying(*[call(name, **arguments)] * calls)
    return lambda request: (asks if len(request.messages) < 2 * steps else DONE)(request)


def nothing() -> None: ...


async def ask() -> str:
    raise gx.Pending


DONE = saying("Done.")


# Runs, each of which goes through every interface.


def delegating(inner: gx.Model, count: int, **params: Any) -> Run:
    async def function(request: gx.Request) -> rx.Observable[gx.StepEvent]:
        assert all(
            each.ok
            for each in await asyncio.gather(*[gx.delegate(inner, "Go.", name="in", **params) for _ in range(count)])
        )
        return DONE(request)

    return gx.flow(function), {}


def with_helper(inner: gx.Model, calls: int = 1) -> Run:
    helper = gx.as_tool(inner, name="in", description="Helps.", tools=[nothing, ask], max_steps=9_999)
    return calling("in", calls=calls, prompt="Go."), {"tools": [helper]}


def within_a_budget(count: int, room: int) -> Run:
    """The budget has room for the reservations of so many inner runs at once, and the others wait."""

    @gx.custom_model("worker")
    async def worker(request: gx.Request, response: gx.Reply) -> None:
        await asyncio.sleep(0)
        response.text("Done.")
        response.finish(usage=gx.Usage(9, 1))

    team, params = delegating(worker, count, options=gx.Options(max_output_tokens=10**9))
    return gx.metered(team, gx.Budget(tokens=room * 10**9 + 10**8)), params


def handing_over(count: int) -> Run:
    team = gx.handoffs("a", a=gx.Agent(calling("transfer_to_b", count)), b=gx.Agent(calling("transfer_to_a", count)))
    return team, {"tools": team.tools, "max_steps": 9_999}


def wordy(count: int) -> gx.Model:
    return saying(*[" "] * count, "Done.")


RUNS: list[tuple[str, int, Callable[[int], Run]]] = [
    ("`delegate`: inner runs at once", 3, lambda n: delegating(DONE, n)),
    ("`delegate`: inner deltas", 100, lambda n: delegating(wordy(n), 1)),
    ("`delegate`, with a budget for two at once: inner runs", 10, lambda n: within_a_budget(n, 2)),
    ("`delegate`, with a budget for half at once: inner runs", 10, lambda n: within_a_budget(n, n // 2)),
    ("`as_tool`: calls at once", 3, lambda n: with_helper(DONE, n)),
    ("`as_tool`: inner steps", 3, lambda n: with_helper(calling("nothing", n))),
    ("`Pending`: calls that wait", 5, lambda n: (calling("ask", calls=n), {"tools": [ask]})),
    ("`Pending`: `as_tool` runs that wait", 2, lambda n: with_helper(calling("ask"), n)),
    ("`handoffs`: transfers", 3, handing_over),
    ("`guardrail`: deltas", 100, lambda n: (gx.guardrail(wordy(n), lambda _: True), {})),
    ("`patient`: steps", 3, lambda n: (gx.patient(calling("nothing", n)), {"tools": [nothing], "max_steps": 9_999})),
    ("`vote`: members", 3, lambda n: (gx.vote(*[DONE] * n), {})),
    ("`cascade`: deltas", 100, lambda n: (gx.cascade(wordy(n), DONE, accept=lambda _: True), {})),
]


async def by_async_for(model: gx.Model, **params: Any) -> Any:
    async for _ in (run := gx.stream(model, **params)):
        pass
    return await run.result()


def by_for(model: gx.Model, **params: Any) -> Any:
    for _ in (run := gx.stream(model, **params)):
        pass
    return run.wait()


async def by_observable(model: gx.Model, **params: Any) -> Any:
    return await gx.observe(model, **params).pipe(gx.accumulate())


async def by_ui_stream(model: gx.Model, **params: Any) -> Any:
    await (run := gx.stream(model, **params)).events.pipe(ui_stream(nested={"in"}))
    return await run.result()


async def by_stored_chat(model: gx.Model, **params: Any) -> Any:
    await (chat := gx.Conversation(model, next(NAMES), store=STORE, **params)).send("Go.")
    while (result := await chat.result()).pending:
        await chat.decide(answers_to(result))
    return result


INTERFACES = {
    "`await`": gx.generate,
    "Sync": gx.generate_sync,
    "`async for`": by_async_for,
    "`for`": by_for,
    "Observable": by_observable,
    "`ui_stream`": by_ui_stream,
    "Stored chat": by_stored_chat,
}


def answers_to(result: Any) -> dict[str, gx.Answer]:
    return {each.call.id: gx.Answer("Yes.") for each in result.pending}


def through(interface: Callable[..., Any], run: Run) -> Work:
    def work() -> bool:
        model, params = run
        result = settled(interface(model, **params, **({} if interface is by_stored_chat else {"prompt": "Go."})))
        if result.pending:
            result = settled(interface(model, messages=result.history, approvals=answers_to(result), **params))
        return result.unwrap().text.strip() == "Done."

    return work


# The other features, each through the interfaces that it has.


class Order(BaseModel):
    items: list[int]


READ, ORDER = gx.Instruct("Read {{text}}", Order), '{"items": [1, 2]}'


@gx.custom_model("reader", price=gx.Price(1, 2))
async def reader(request: gx.Request, response: gx.Reply) -> None:
    ids = re.findall(r"^(r\d+)\b", request.messages[-1].text, re.MULTILINE)
    response.text(text := json.dumps(dict.fromkeys(ids, json.loads(ORDER))) if ids else ORDER)
    response.logprobs([(text.encode(), -0.1)])
    response.finish(usage=gx.Usage(9, 1))


def rows(count: int) -> list[dict[str, Any]]:
    return [{"text": f"order {number}", "items": "[1, 2]"} for number in range(count)]


def table(count: int, suffix: str) -> Path:
    path, lines = new_path(suffix), ["text", *[row["text"] for row in rows(count)]]
    if suffix == ".csv":
        path.write_text("\n".join(lines) + "\n")
    elif suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append([line])
        book.save(path)
    else:
        path.mkdir()
        for line in lines[1:]:
            (path / f"{line}.txt").write_text(line)
    return path


def counting(items: Callable[[], Any], expected: int, is_async: bool = False) -> Work:
    async def awaited() -> bool:
        return len([each async for each in items()]) == expected

    return awaited if is_async else lambda: len(list(items())) == expected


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


async def turn(chat: gx.Conversation, replaces: int | None = None) -> int:
    position = await chat.send("Go.", id=next(NAMES), replaces=replaces)
    assert (await chat.result(position)).ok
    return position


def in_a_chat(action: Callable[[gx.Conversation], Any], turns: int) -> Work:
    chat = gx.Conversation(DONE, f"{next(NAMES)}.", store=STORE)
    for _ in range(turns):
        settled(turn(chat))
    return lambda: action(chat)


async def rewind(chat: gx.Conversation) -> bool:
    await chat.rewind(position := await turn(chat))
    return (await chat.status()).position > position


async def edit(chat: gx.Conversation) -> bool:
    await chat.rewind(position := await turn(chat, replaces=await turn(chat)))
    return (await chat.status()).position > position


async def set_title(chat: gx.Conversation) -> bool:
    await chat.set_meta(title=(title := next(NAMES)))
    return (await STORE.list(chat.id, 1))[0].meta == {"title": title}


async def watch(chat: gx.Conversation) -> bool:
    return "Done." in await UIChat(chat).watch().pipe(ops.first(lambda frame: "data-chat" in frame))


async def regenerate(chat: gx.Conversation) -> bool:
    return (await chat.result(await chat.regenerate())).ok


async def fork(chat: gx.Conversation) -> bool:
    return (await (await chat.fork(next(NAMES))).status()).position > 0


async def regenerate_from_a_page(chat: gx.Conversation) -> bool:
    message = {"id": "last", "role": "user", "parts": [{"type": "text", "text": "Go."}]}
    frames = await UIChat(chat).post({"trigger": "regenerate-message", "messages": [message]})
    return "Done." in "".join(await frames.pipe(ops.to_list()))


def answering(count: int, answer: Callable[[gx.Conversation, Any], Any]) -> Work:
    async def work() -> bool:
        chat = gx.Conversation(calling("ask", calls=count), next(NAMES), store=STORE, tools=[ask])
        await answer(chat, await chat.result(await chat.send("Go.")))
        return (await chat.result()).unwrap().text == "Done."

    return work


async def one_by_one(chat: gx.Conversation, paused: Any) -> None:
    for id, answer in answers_to(paused).items():
        await chat.decide({id: answer})


async def from_the_browser(chat: gx.Conversation, _: Any) -> None:
    page = UIChat(chat, browser_tools={"ask"})
    message = (await page.load())["messages"][-1]
    for part in message["parts"]:
        if part["type"] == "tool-ask":
            part.update(state="output-available", output="Yes.")
    await (await page.post({"message": message}))


def giving_up(count: int) -> Work:
    history = gx.generate_sync(calling("ask", calls=count), "Go.", tools=[ask]).history
    return lambda: len(gx.waiting_in(history)) == count and not gx.waiting_in(gx.give_up_waiting(history))


def marking(turns: int) -> Work:
    def respond(request: httpx.Request) -> httpx.Response:
        return httpx.Response(200, content=anthropic_stream(str(b"cache_control" in request.content)))

    client = httpx.AsyncClient(transport=httpx.MockTransport(respond))
    model = gx.anthropic("claude-sonnet-5", api_key="made-up", client=client)
    history = [each for _ in range(turns) for each in (gx.user("Go. " * 200), gx.AssistantMessage((gx.Text("Done."),)))]

    async def work() -> bool:
        return (await gx.generate(model, "Go.", messages=history, is_conversation=True)).unwrap().text == "True"

    return work


def listing(count: int) -> Work:
    prefix = f"{next(NAMES)}/"
    for number in range(count):
        settled(gx.Conversation(DONE, f"{prefix}{number}", store=STORE).set_meta(title="Hello"))

    async def work() -> bool:
        listed = await STORE.list(prefix, 5)
        while page := await STORE.list(prefix, 5, listed[-1]):
            listed += page
        return len(listed) == count

    return work


def under_a_budget(count: int) -> Work:
    model = gx.metered(reader, STORE.budget(next(NAMES), dollars=1_000))
    return job(model, count, options=gx.Options(max_output_tokens=50))


def job(model: gx.Model, count: int, is_async: bool = True, **keywords: Any) -> Work:
    async def awaited() -> bool:
        return sum([each.result.ok async for each in start()]) == count

    def start() -> Any:
        return gx.extract(model, READ, rows(count), progress=False, **keywords)

    return awaited if is_async else lambda: sum(each.result.ok for each in start()) == count


def enriching(count: int, suffix: str, **keywords: Any) -> Work:
    source, instruct = table(count, suffix), READ if suffix else gx.Instruct("Read {{file}}", Order)

    def work() -> bool:
        done = gx.enrich_file(reader, instruct, source, new_path(suffix or ".csv"), progress=False, **keywords)
        return (done.rows, done.failed) == (keywords.get("sample", 2 * count if "explode" in keywords else count), 0)

    return work


def commanding(count: int) -> Work:
    words = ["enrich", str(table(count, ".csv")), "--model", "vllm:m", "--prompt", "Read {{text}}"]

    def work() -> bool:
        with serve(DONE) as url, contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return command.main([*words, str(new_path(".csv")), "--base-url", url]) == 0

    return work


def reading_a_pdf(pages: int) -> Work:
    (path := new_path(".pdf")).write_bytes(contract(pages)[0])
    return lambda: (document := gx.Document.from_path(path)).page_at(len(document.text) - 1) == pages


def reading_a_word_file(paragraphs: int) -> Work:
    (path := new_path(".docx")).write_bytes(docx("<w:p><w:r><w:t>Rent is due.</w:t></w:r></w:p>" * paragraphs))
    return lambda: gx.Document.from_path(path).text.count("Rent") == paragraphs


def finding_one(kilobytes: int) -> Work:
    def model(request: gx.Request) -> rx.Observable[gx.StepEvent]:
        passages = json.dumps(re.findall(r"Rent \d+ is due", request.messages[-1].text))
        return scripted('"Rent 0 is due"' if request.output is gx.Quote else passages)(request)

    text = "".join(f"Rent {number} is due. {'The flat is bright. ' * 49}" for number in range(kilobytes))

    async def work() -> bool:
        return (
            await gx.find_one(model, gx.Instruct("Quote the rent.", gx.Quote), text, progress=False)
        ).unwrap().start == 0

    return work


def confidence(fields: int) -> Work:
    tokens = ["{", *[f'"{number}": 1,' for number in range(fields - 1)], '"last": 1}']
    result = gx.generate_sync(scripted(reply(*tokens, logprobs=[-0.01] * len(tokens))), "Go.", output=dict[str, int])
    return lambda: len(gx.confidence(result).fields) == fields


def tracing(count: int) -> Work:
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    return through(gx.generate, with_helper(DONE, count))


def with_examples(count: int) -> Work:
    examples = [({"text": row["text"]}, Order(items=[1])) for row in rows(count)]
    return lambda: gx.generate_sync(reader, READ.with_examples(examples).fill(text="this")).ok


# fmt: off
OTHERS: list[tuple[str, int, Callable[[int], Work]]] = [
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
    ("One turn and its `rewind`, by earlier turns", 4, lambda n: in_a_chat(rewind, n)),
    ("One `regenerate`, by earlier turns", 4, lambda n: in_a_chat(regenerate, n)),
    ("One turn, its edit and their `rewind`, by earlier turns", 4, lambda n: in_a_chat(edit, n)),
    ("One `set_meta` and its listing, by earlier turns", 4, lambda n: in_a_chat(set_title, n)),
    ("`decide`, one by one: calls", 10, lambda n: answering(n, one_by_one)),
    ("`browser_tools`: calls", 3, lambda n: answering(n, from_the_browser)),
    ("`waiting_in` and `give_up_waiting`: calls", 5, giving_up),
    ("Prompt caching on Claude: earlier turns", 4, marking),
    ("`UIChat.watch`, to its first chunk: turns", 4, lambda n: in_a_chat(watch, n)),
    ("`UIChat`'s regenerate, which reads the log: turns", 4, lambda n: in_a_chat(regenerate_from_a_page, n)),
    ("`fork`: turns", 4, lambda n: in_a_chat(fork, n)),
    ("`store.list`, in pages of 5: conversations", 20, listing),
    ("`store.budget`: requests", 10, under_a_budget),
    ("`Document`, from a PDF: pages", 2, reading_a_pdf),
    ("`Document`, from a Word file: paragraphs", 100, reading_a_word_file),
    ("`find_one`: kB", 30, finding_one),
    ("A folder: files", 10, lambda n: enriching(n, "")),
    ("`explode`, with `details`: rows", 10, lambda n: enriching(n, ".csv", explode="items", details=True)),
    ("A workbook: rows", 10, lambda n: enriching(n, ".xlsx")),
    ("`sample` of a tenth: rows", 50, lambda n: enriching(n, ".csv", sample=n // 10)),
    ("`confidence`: fields", 20, confidence),
    ("`with_examples`: examples", 10, with_examples),
    ("`evaluate`: rows", 20, lambda n: lambda: gx.evaluate(reader, READ, rows(n), progress=False).exact.value == 1),
    ("`golato enrich`, with its server: rows", 10, commanding),
    ("`pack=20`, in `async for`: rows", 40, lambda n: job(reader, n, pack=20)),
    ("`pack=20`, in `for`: rows", 40, lambda n: job(reader, n, False, pack=20)),
    ("One pack: rows", 5, lambda n: job(reader, n, pack=n)),
    ("`vote` of three: rows", 10, lambda n: job(gx.vote(reader, reader, reader), n)),
    ("`cascade` that tunes itself: rows", 30, lambda n: lambda: job(gx.cascade(reader, reader, agreement=0.9), n)()),
    ("Spans: inner runs", 3, tracing),  # This is last, since every later run would be traced too.
]
# fmt: on


def settled(value: Any) -> Any:
    return LOOP.run(value) if asyncio.iscoroutine(value) else value


def microseconds(work: Work, collects: bool = True) -> float:
    """Give the mean CPU time of `work`, on all threads. It is repeated until it has run for long enough."""
    gc.collect()
    gc.freeze()  # Otherwise a row would pay for collecting what earlier rows have left.
    if not collects:
        gc.disable()
    began, count = time.process_time(), 0
    while (spent := time.process_time() - began) < LEAST_SECONDS:
        assert settled(work())
        count += 1
    gc.enable()
    gc.unfreeze()
    return spent / count * 1e6


def unit_costs(title: str, smallest: int, make: Callable[[int], Work], collects: bool = True) -> list[float]:
    """Give a unit's least cost at each size. If the title names no unit after a colon, the whole work is one."""
    sizes = smallest, 10 * smallest, 100 * smallest
    rounds = [[microseconds(make(n), collects) / (n if ":" in title else 1) for n in sizes] for _ in range(ROUNDS)]
    return [min(each) for each in zip(*rounds, strict=True)]


def as_text(costs: list[float]) -> str:
    return " / ".join(f"{cost:,.{0 if cost >= 10 else 1}f}" for cost in costs)


def figures(title: str, smallest: int, make: Callable[[int], Work]) -> str:
    """Give a cell of the table. One that grows too much is bold, and is timed again without the garbage collector."""
    assert settled(make(smallest)())  # This pays for imports.
    costs = unit_costs(title, smallest, make)
    if all(after <= MOST_GROWTH * before for before, after in itertools.pairwise(costs)):
        return as_text(costs)
    return f"**{as_text(costs)}** ({as_text(unit_costs(title, smallest, make, collects=False))})"


def print_table(columns: list[str], works: list[Any], cells: Callable[..., list[str]]) -> None:
    print(f"\n| Work: unit | Units at 1x | {' | '.join(columns)} |\n|---|--:|{'--:|' * len(columns)}")
    for title, smallest, make in works:
        if any(word in title for word in sys.argv[1:] or [""]):
            print(f"| {title} | {smallest} | {' | '.join(cells(title, smallest, make))} |", flush=True)


def in_each_interface(title: str, smallest: int, make: Callable[[int], Run]) -> list[str]:
    return [figures(title, smallest, lambda n, each=each: through(each, make(n))) for each in INTERFACES.values()]


if __name__ == "__main__":
    with FOLDER, LOOP:
        print_table(list(INTERFACES), RUNS, in_each_interface)
        print_table(["1x / 10x / 100x"], OTHERS, lambda *row: [figures(*row)])
        LOOP.run(STORE.aclose())
