"""Ask three models at once, and let a fourth choose among the answers that arrive."""

import asyncio

import reactivex as rx
import stand_in

import golato_rx as gx

QUESTION = "What is the longest fjord in Norway?"
panel = [stand_in.model(name, says) for name, says in [("a", "Sognefjord"), ("b", "Oslofjord"), ("c", "Sognefjord")]]
judge = stand_in.model("judge", "Sognefjord, as two of the three say.")


def ask(model: gx.Model) -> rx.Observable[gx.Result[gx.AssistantMessage]]:
    return gx.observe(model, QUESTION).pipe(gx.accumulate())


def decide(results: list[gx.Result[gx.AssistantMessage]]) -> rx.Observable[gx.Event]:
    answers = [result.response.text for result in results if isinstance(result, gx.Ok)]
    prompt = gx.Instruct("{{question}} Pick the best of these: {{answers}}").fill(question=QUESTION, answers=answers)
    return gx.observe(judge, prompt)


async def main() -> None:
    await rx.from_iterable(panel).flat_map(ask).to_list().flat_map(decide).pipe(gx.show())


asyncio.run(main())
