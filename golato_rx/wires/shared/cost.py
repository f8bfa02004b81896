"""What a provider says that a response cost."""

from decimal import Decimal

from golato_rx.values.jsontext import Json

_TICKS_IN_A_DOLLAR = 10**10


def reported_cost(usage: Json) -> Decimal | None:
    """In dollars, from the `usage` of OpenRouter, xAI or Perplexity."""
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_IN_A_DOLLAR
    stated = usage.get("cost")
    cost = _amount(stated.get("total_cost") if isinstance(stated, dict) else stated)
    if cost is None or not usage.get("is_byok"):
        return cost
    # With the user's own key at the vendor, `cost` is only OpenRouter's fee.
    details = usage.get("cost_details")
    upstream = _amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    return None if upstream is None else cost + upstream


def _amount(value: object) -> Decimal | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1 << 53
    return Decimal(str(value)) if is_number else None
