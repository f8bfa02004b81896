"""The soak's long uses in which the server fails some requests. Each checks what every turn must then give."""

import collections
import itertools
import logging
import random
import tempfile
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, Literal

import reactivex as rx
from reactivex import operators as ops

import golato_rx as gx
from benchmarks.faults.long_uses import Turns, prompt, work
from benchmarks.faults.server import FAULTS
from tests.grammar import assert_run, assert_sendable

# A stored chat logs each run that fails, and these are meant to.
logging.getLogger("golato_rx").addFilter(lambda record: not record.msg.startswith("A run of the conversation"))

EARLIER = (gx.user("Hi"), gx.AssistantMessage((gx.Text("Hello"),)))  # After these, the server calls no tool.


def fault_of(turn: int) -> str | None:
    """Give the fault of one turn in five, each kind in its turn, and of all in a burst of 20 in each 200."""
    return list(FAULTS)[turn // 5 % len(FAULTS)] if turn % 5 == 1 or turn % 200 >= 180 else None


def turn_of(request: gx.Request) -> int:
    return int(next(each for each in reversed(request.messages) if isinstance(each, gx.UserMessage)).text.split()[0])


def failing_once(model: gx.Model) -> gx.Model:
    """Have the server play each turn's fault, the first time that it is asked for that turn's answer."""
    failed = collections.deque[int](maxlen=100)

    def ask(request: gx.Request) -> rx.Observable[gx.StepEvent]:
        fault = fault_of(turn := turn_of(request))
        if fault is None or len(request.messages) == 1 or turn in failed:
            return model(request)
        failed.append(turn)
        limited = gx.timeout(model, total=0.05) if fault == "stall" else model
        return limited(replace(request, messages=(*request.messages, gx.user(fault))))

    return ask


async def cancelled_at(moment: int, run: gx.Run[Any]) -> gx.Result[Any]:
    """Cancel a run at its event of that number, if it has so many."""
    events: list[gx.Event] = []
    run.on(events.append)
    run.on(lambda _: len(events) == moment + 1 and run.cancel())
    result = await run.result()
    assert_run(events)
    assert_sendable(result.history)
    return result


async def patient_feed(model: gx.Model) -> Turns:
    """Each two items have a new key. Patience hides each fault that can be retried, and a key's items take turns."""
    waiting, unfinished = gx.patient(failing_once(model), midstream=True), set[int]()

    async def source() -> AsyncIterator[int]:
        for turn in itertools.count():
            yield turn

    async def answer(turn: int) -> gx.Result[gx.AssistantMessage]:
        assert turn // 2 not in unfinished
        unfinished.add(turn // 2)
        return await gx.generate(waiting, prompt(turn), tools=[work])

    async with gx.consume(source(), answer, key=lambda turn: turn // 2, concurrency=4) as feed:
        async for turn, result in feed:
            assert result.history[0].text == prompt(turn)
            if fault_of(turn) == "garbage":
                assert isinstance(result, gx.Err) and isinstance(result.error, gx.InvalidStreamEvent), result
            else:
                assert result.unwrap().text == "ab"
            unfinished.remove(turn // 2)
            yield


async def inner_runs(model: gx.Model) -> Turns:
    """A flow delegates, and then calls an `as_tool` in which a call waits. Every other turn also cancels such a run."""
    scout, calls = failing_once(model), collections.Counter[str]()

    async def ask() -> str:
        calls["asked"] += 1
        raise gx.Pending

    async def lead(request: gx.Request) -> rx.Observable[gx.StepEvent]:
        if len(request.messages) > 1:
            return gx.testing.scripted("Done.")(request)
        task = prompt(turn_of(request))
        found = await gx.delegate(scout, task, name="scout", tools=[work], max_retries=0)
        return gx.testing.scripted([str(found.ok), gx.testing.call("clerk", prompt=task)])(request)

    asking = [gx.tool(ask, name=name) for name in ("work", "block")]
    clerk = gx.as_tool(failing_once(model), name="clerk", description="Asks.", tools=asking, max_retries=0)
    team = gx.flow(lead)
    for turn in itertools.count():
        calls.clear()
        paused = await gx.generate(team, prompt(turn), tools=[clerk])
        answers = {each.call.id: gx.Answer("Yes.") for each in paused.pending}
        result = await gx.generate(team, messages=paused.history, tools=[clerk], approvals=answers)
        _, plan, report, last = result.history
        is_fine = fault_of(turn) is None
        assert (paused.stopped, calls["asked"], plan.text, last.text) == ("pending", 1, str(is_fine), "Done.")
        assert (report.results[0].content == "ab") == is_fine == (not report.results[0].is_error), report
        if turn % 4 == 0:
            await cancelled_at(turn // 4 * 7 % 50, gx.stream(team, prompt(turn), tools=[clerk]))
        elif turn % 4 == 2:
            resumed = gx.stream(team, messages=paused.history, tools=[clerk], approvals=answers)
            await cancelled_at(turn // 4 * 7 % 20, resumed)
        yield


async def rewound_chat(model: gx.Model) -> Turns:
    """One stored chat. Each message is answered anew and then taken back, at times while its run is under way."""
    with tempfile.TemporaryDirectory() as folder:
        store = gx.Store(f"{folder}/chats.db")
        chat = gx.Conversation(failing_once(model), "chat", store=store, messages=EARLIER, max_retries=0)
        try:
            for turn in itertools.count():
                result = await chat.result(await chat.send(prompt(turn)))
                assert result and result.ok == (fault_of(turn) is None), result
                position = await chat.regenerate()
                if turn % 3:
                    result = await chat.result(position)
                    assert result and [each.text for each in result.history] == ["Hi", "Hello", prompt(turn), "ab"]
                await chat.rewind(position)
                yield
        finally:
            await store.aclose()


async def tuning_cascade(model: gx.Model) -> Turns:
    """The small model is wrong in half of the turns, often with a lower score. Some of its answers must be kept."""
    small, large, draw = failing_once(model), failing_once(model), random.Random(0)
    wrong = gx.map_text(small, ops.map(lambda text: text.translate(str.maketrans("ab", "ba"))))
    cascade = gx.cascade(
        lambda request: (wrong if turn_of(request) % 4 > 1 else small)(request),
        large,
        agreement=0.7,
        score=lambda message: draw.random() + 0.7 * ("ab" in message.text),
        seed=0,
    )
    answers = collections.Counter[str]()
    for turn in itertools.count():
        run = gx.stream(cascade, prompt(turn), messages=EARLIER, output=Literal["ab", "ba"], max_retries=0)
        if turn % 10 == 9:
            result = await cancelled_at(turn // 10 % 8, run)
        else:
            result = await run.result()
            assert result.ok == (fault_of(turn) is None), result  # A fault of the small model is the large one's too.
        if result.ok:
            answers[result.response] += 1
        assert answers["ab"] >= 0.7 * answers.total() and (turn < 300 or cascade.report().kept > 30), cascade.report()
        yield


FAULTED_USES = [patient_feed, inner_runs, rewound_chat, tuning_cascade]
