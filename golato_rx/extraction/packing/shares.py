"""Dividing what a pack spent among its rows, so that their shares add up to it exactly."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate, pairwise

from golato_rx.values.events import Spent
from golato_rx.values.usage import NO_USAGE, Usage

_LOWEST_TIER = 100_000  # Some models charge more for a request with more input tokens than this, as a pack may have.
_SMALLEST_SHARE = Decimal("1e-12")


def shares_of(spent: Sequence[Spent], inputs: Sequence[int], outputs: Sequence[int]) -> list[tuple[Spent, ...]]:
    """Give each row its part of each request. `inputs` and `outputs` are the rows' weights for those tokens."""
    divided = [_divided(each, inputs, outputs) for each in spent]
    return list(zip(*divided, strict=True)) if divided else [()] * len(inputs)


def _divided(spent: Spent, inputs: Sequence[int], outputs: Sequence[int]) -> list[Spent]:
    usages = [NO_USAGE] * len(inputs) if spent.usage is NO_USAGE else usage_shares(spent.usage, inputs, outputs)
    costs: Sequence[Decimal | None] = [None] * len(inputs)
    # Mostly each share has the pack's price, which is looked up only if somebody asks.
    if (spent.cost is not None or spent.usage.input_tokens > _LOWEST_TIER) and (dollars := spent.dollars) is not None:
        weights = [each.total_tokens or 1 for each in usages]
        ends = [(dollars * end / sum(weights)).quantize(_SMALLEST_SHARE) for end in accumulate(weights[:-1])]
        costs = [end - start for start, end in pairwise([Decimal(0), *ends, dollars])]
    return [
        Spent(
            spent.model,
            usage,
            price=spent.price if cost is None else None,
            cost=cost,
            time=spent.time,
            response_model=spent.response_model,
        )
        for usage, cost in zip(usages, costs, strict=True)
    ]


def usage_shares(usage: Usage, inputs: Sequence[int], outputs: Sequence[int]) -> list[Usage]:
    """Divide each kind of token by itself, so that no row has more cached tokens than input."""
    read, written = _parts(usage.cached_input_tokens, inputs), _parts(usage.cache_write_tokens, inputs)
    plain = _parts(usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens, inputs)
    reasoning = _parts(usage.reasoning_tokens, outputs)
    said = _parts(usage.output_tokens - usage.reasoning_tokens, outputs)
    whole = [sum(each) for each in zip(plain, read, written, strict=True)]
    same_counts = {usage.cache_write_tokens: written, usage.input_tokens: whole}  # As of the tokens of a service tier.
    extras = [(name, same_counts.get(count) or _parts(count, inputs)) for name, count in usage.extras]
    return [
        Usage(
            whole[at],
            said[at] + reasoning[at],
            read[at],
            written[at],
            reasoning[at],
            tuple([(name, counts[at]) for name, counts in extras]),
        )
        for at in range(len(inputs))
    ]


def _parts(count: int, weights: Sequence[int]) -> list[int]:
    if not count:
        return [0] * len(weights)
    whole = sum(weights)
    return [end - start for start, end in pairwise([count * each // whole for each in accumulate(weights, initial=0)])]
