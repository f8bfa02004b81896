"""How much of a budget one request may take, and how much its usage counts for."""

import functools
import time
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from golato_rx.flows.budget import Amount
from golato_rx.state.estimate import estimate_tokens
from golato_rx.values.events import Spent
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage


class Estimator:
    """Gives `Amount`s for one request, which any of `models` may answer.

    Unless it `counts_dollars`, it looks up no price. A model with no price counts as the dearest of `stand_ins`.
    """

    def __init__(
        self, request: Request, models: tuple[ModelInfo, ...], counts_dollars: bool, stand_ins: Iterable[ModelInfo] = ()
    ) -> None:
        self.models = models
        self._request, self._counts_dollars, self._stand_ins = request, counts_dollars, tuple(stand_ins)

    @functools.cached_property
    def input_tokens(self) -> int:
        return estimate_tokens(self._request)

    def output_limit(self, model: ModelInfo | None) -> int | None:
        return self._request.options.max_output_tokens or (model.options.max_output_tokens if model else None)

    def attempt(self, model: ModelInfo, output_if_unlimited: int = 1) -> Amount:
        """Estimate an attempt that writes up to its output limit, and whose input may be priced as a cache write."""
        usage = Usage(self.input_tokens, self.output_limit(model) or output_if_unlimited)
        as_cache_write = replace(usage, cache_write_tokens=usage.input_tokens)
        return Amount.of(usage, self._highest_cost([model], usage, as_cache_write))

    def one_token(self, model: ModelInfo) -> Amount:
        """Give the least that any request to that model takes."""
        return Amount(1, 0, self._highest_cost([model], Usage(1, 0)))

    def cost(self, spent: Spent) -> Decimal | None:
        """Give the dollars that were spent, or `None` if they are unknown or not counted."""
        return spent.dollars if self._counts_dollars else None

    def amount(self, spent: Spent, cost: Decimal | None) -> Amount:
        """Give what counts against the limits for `spent`, even if its `cost` is unknown.

        A fee with no price is left out. Tokens with no price count at that of the dearest model.
        """
        tokens_alone = replace(spent.usage, extras=())
        if cost is None:
            cost = self.cost(replace(spent, usage=tokens_alone))
        return Amount.of(spent.usage, self._highest_cost(self.models, tokens_alone) if cost is None else cost)

    def _highest_cost(self, models: Iterable[ModelInfo], *usages: Usage) -> Decimal:
        if not self._counts_dollars:
            return Decimal(0)
        if self._stand_ins:
            models = [each for each in models if has_price(each)] or self._stand_ins
        return max(_cost_now(model, usage) or Decimal(0) for model in models for usage in usages)


def has_price(model: ModelInfo) -> bool:
    return _cost_now(model, Usage(1, 1)) is not None


def _cost_now(model: ModelInfo, usage: Usage) -> Decimal | None:
    return Spent(model.name, usage, price=model.price, time=time.time()).dollars
