"""What a provider says of a response's cost: the dollars themselves, or the tier that it was billed at."""

from decimal import Decimal

from golato_rx.values.jsontext import Json, well_formed
from golato_rx.values.usage import Extras

_TICKS_IN_A_DOLLAR = 10**10
# Providers' names for the ordinary rate. A batch's rate is set by its model's price, so it is no tier here.
_STANDARD = {
    *("", "default", "auto", "standard", "on_demand", "batch"),
    *("global", "not_available", "unspecified", "traffic_type_unspecified"),
}


def tier(kind: str, name: object, input_tokens: int) -> Extras:
    """Give the `extras` of a `Usage` that was billed at a tier, such as `tier("service_tier", "flex", 900)`.

    There are none for the standard tier, or if the provider named none.
    """
    if not isinstance(name, str) or name.lower() in _STANDARD:
        return ()
    return ((f"{kind}:{well_formed(name).lower()}", max(input_tokens, 1)),)


def reported_cost(usage: Json) -> Decimal | None:
    """Read the dollars that OpenRouter, xAI or Perplexity states in its `usage`."""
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
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 1 << 53
    return Decimal(str(value)) if is_number else None
