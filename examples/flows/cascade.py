"""Ask a small model first, and pay for a large one only when the small one's answer is not good enough."""

import asyncio

import stand_in
from pydantic import BaseModel

import golato_rx as gx

small = stand_in.model("small", '{"year": null}')
large = stand_in.model("large", '{"year": 1905}')


class Answer(BaseModel):
    year: int | None


def names_a_year(result: gx.Ok[Answer]) -> bool:
    return result.response.year is not None


async def main() -> None:
    cascade = gx.cascade(small, large, accept=names_a_year)
    question = gx.Instruct("When did Norway become independent? Give null if you are not sure.", Answer)
    result = await gx.observe(cascade, question).pipe(gx.show(), gx.accumulate())
    print(result.usage_by_model)
    print(cascade.report())


asyncio.run(main())
