"""What a whole table would cost, from the rows of one run, which may be a small sample."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

from golato_rx.extraction.job import Extracted
from golato_rx.flows.flow import flows_in, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.sqlite.temporary import TemporaryDatabase
from golato_rx.state.estimate import estimate_tokens
from golato_rx.values.events import Spent
from golato_rx.values.messages import AssistantMessage, UserMessage
from golato_rx.values.tally import Tally
from golato_rx.values.usage import Usage

_SURE = 3  # A slope is believed if it is this many standard errors from 0, or from what was assumed.


class _Paid(NamedTuple):
    """What one request of the sample cost in dollars, with the estimated tokens of its prompt as its `length`."""

    length: int
    input: float
    output: float
    per_input_token: float


class Projection:
    """Takes a run's finished rows. Rows that share one response count once, and replayed ones at their first usage."""

    def __init__(self, model: Model, is_sample: bool) -> None:
        self._prices = {each.name: each.info.price for each in models_in(model) if isinstance(each, NamedModel)}
        # A flow that chooses shows only one of its answers, so nothing tells what the others used at first.
        self._shows_all_answers = not any(each.chooses for each in flows_in(model))
        self._replayed = Tally()
        self._sample: list[tuple[UserMessage, Sequence[Spent]]] | None = [] if is_sample else None
        self._seen = TemporaryDatabase("the job's temporary file", "CREATE TABLE seen (key PRIMARY KEY) WITHOUT ROWID")

    def add(self, done: Extracted[Any, Any]) -> None:
        result = done.result
        if result.final is None or not self._is_new(result.final.id) or (done.replayed and not result.ok):
            return
        earlier = self._first_spent(result.final, result.usage_by_model.items()) if done.replayed else []
        for message in result.messages if self._shows_all_answers else ():
            if isinstance(message, AssistantMessage) and message.first_usage:  # A `cache` or `batched` had it.
                earlier += self._first_spent(message, [(message.model, message.first_usage)])
        if self._sample is None:
            for each in earlier:
                self._replayed.add(each)
            return
        spent = earlier if done.replayed else [*earlier, *result.spent]
        if any(each.usage != Usage() for each in spent) and isinstance(prompt := result.messages[0], UserMessage):
            self._sample.append((prompt, spent))

    def of_whole_run(self, paid: Decimal | None) -> Decimal | None:
        """Give what a run of all rows would have cost with no stored answers, from what it `paid`."""
        return None if paid is None or (replayed := self._replayed.cost) is None else paid + replayed

    def of_prompts(self, prompts: Iterable[UserMessage], is_sharing: bool) -> Decimal | None:
        """Give what all `prompts` would cost, going by the sample. They are not read if there is no price."""
        sample = self._sample or []
        is_cached = any(each.usage.cached_input_tokens for _, spent in sample for each in spent)
        paid = [each for prompt, spent in sample if (each := _paid(prompt, spent, is_cached))]
        if not paid or len(paid) < len(sample):
            return None
        count = length = 0
        for prompt in prompts:
            if not is_sharing or self._is_new(_hash(prompt)):
                count, length = count + 1, length + estimate_tokens(prompt)
        lengths, rate = [each.length for each in paid], statistics.fmean(each.per_input_token for each in paid)
        dollars = _total(lengths, [each.input for each in paid], count, length, assumed_slope=rate)
        dollars += _total(lengths, [each.output for each in paid], count, length, assumed_slope=0)
        return Decimal(format(Decimal(f"{dollars:.10g}"), "f"))

    def _first_spent(self, final: AssistantMessage, usage_by_model: Iterable[tuple[str, Usage]]) -> list[Spent]:
        return [
            Spent(
                name,
                usage,
                price=self._prices.get(name),
                time=final.time,
                response_model=final.response_model if name == final.model else None,
            )
            for name, usage in usage_by_model
        ]

    def _is_new(self, key: str | int) -> bool:
        with self._seen.connected() as db:
            return db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount > 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._seen.close()


def _hash(prompt: UserMessage) -> int:
    return hash(tuple([part if isinstance(part, str) else (part.data, part.url) for part in prompt.parts]))


def _paid(prompt: UserMessage, spent: Sequence[Spent], is_cached: bool) -> _Paid | None:
    """Split a row's dollars into input and output, or give `None` if a price is not known."""
    input = output = per_token = 0.0
    for each in spent:
        usage = each.usage
        if is_cached and each.cost is None:  # The full run writes the prompt cache only once, and not for each sample.
            read = usage.cached_input_tokens + usage.cache_write_tokens
            each = replace(each, usage=(usage := replace(usage, cached_input_tokens=read, cache_write_tokens=0)))
        if (dollars := each.dollars) is None:
            return None
        unlisted = float(dollars) * usage.input_tokens / max(usage.total_tokens, 1)  # All that a reported cost tells.
        for_input = replace(each, cost=None, usage=replace(usage, output_tokens=0, reasoning_tokens=0)).dollars
        uncached = replace(each, cost=None, usage=Usage(usage.input_tokens)).dollars
        input += (part := unlisted if for_input is None else min(float(for_input), float(dollars)))
        output += float(dollars) - part
        per_token += (unlisted if uncached is None else float(uncached)) / max(usage.input_tokens, 1)
    return _Paid(estimate_tokens(prompt), input, output, per_token)


def _total(lengths: list[int], dollars: list[float], count: int, length: int, assumed_slope: float) -> float:
    """Sum a straight line through the sample's dollars, over `count` rows that are `length` long together.

    A sample may hold only short rows, and then says little about the slope. In that case the assumed one is used.
    """
    slope = assumed_slope
    if len(set(lengths)) > 1 and len(lengths) > 2:
        fitted, intercept = statistics.linear_regression(lengths, dollars)
        noise = sum((y - intercept - fitted * x) ** 2 for x, y in zip(lengths, dollars, strict=True))
        error = math.sqrt(noise / (len(lengths) - 2) / (statistics.pvariance(lengths) * len(lengths)))
        if max(abs(fitted), abs(fitted - assumed_slope)) > _SURE * error:
            slope = max(fitted, 0)
    total = count * statistics.fmean(dollars) + slope * (length - count * statistics.fmean(lengths))
    return max(total, sum(dollars))
