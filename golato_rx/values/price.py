"""What a request costs: at a price that the user gave, or at the one that the package `genai-prices` lists."""

import functools
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from golato_rx.values.checks import check_number, require
from golato_rx.values.usage import Usage

# The presets that genai-prices lists, under its names. Its own matching is loose, and would price "my-openai-proxy".
_SAME_NAME = "anthropic azure cerebras deepseek fireworks google groq mistral openai openrouter together"
_PROVIDERS = {name: name for name in _SAME_NAME.split()} | {"bedrock": "aws", "vertex": "google", "xai": "x-ai"}
# The extras of a `Usage` that cost more, each with the name of its rate in the list. Without that the cost is unknown.
_RATES = {
    "cache_write_1h_tokens": "cache_write_1h_mtok",
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
}
# These cost what text does, unless the list has a rate for them.
_MEDIA = ("input_audio_tokens", "cache_audio_read_tokens", "output_audio_tokens", "output_image_tokens")


def check_dollars(name: str, value: object) -> None:
    check_number(name, float(value) if isinstance(value, Decimal) and value.is_finite() else value, zero=True)


@dataclass(frozen=True, slots=True)
class Price:
    """A model's price in dollars for a million tokens. A cache price that is unset is that of `input`.

    A write to an hour-long cache costs at least twice `input`. `search` is dollars for a thousand web searches: while
    it is unset, the cost of a response that searched is unknown.
    """

    input: float | Decimal
    output: float | Decimal
    cached_input: float | Decimal | None = None
    cache_write: float | Decimal | None = None
    search: float | Decimal | None = None

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            if (value := getattr(self, name)) is not None or name in ("input", "output"):
                check_dollars(f"the {name} price", value)

    def of(self, usage: Usage) -> Decimal:
        """Work out what `usage` costs in dollars, but for fees that this price does not state."""
        extras, write = dict(usage.extras), self.input if self.cache_write is None else self.cache_write
        uncached = max(usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens, 0)
        for_an_hour = extras.get("cache_write_1h_tokens", 0)
        amounts = (
            (uncached, self.input),
            (usage.output_tokens, self.output),
            (usage.cached_input_tokens, self.input if self.cached_input is None else self.cached_input),
            (usage.cache_write_tokens - for_an_hour, write),
            (for_an_hour, max(write, 2 * self.input)),
            (extras.get("web_searches", 0) * 1_000, self.search or 0),
        )
        return sum([count * exact(price) for count, price in amounts if count], Decimal(0)) / 1_000_000


FREE = Price(0, 0)


@dataclass(frozen=True, slots=True)
class ListPrice:
    """The published price of a model at this preset, times `share`. It is looked up when a cost is read.

    With `batch`, it is the price of the provider's batch API.
    """

    service: str
    share: float = 1
    batch: bool = False

    def __post_init__(self) -> None:
        require(isinstance(self.service, str), "the service of ListPrice", "a preset's name", self.service)
        check_number("share", self.share, zero=True)


def exact(number: float | Decimal) -> Decimal:
    """Take a number as it was written, so that 0.1 is a tenth."""
    return Decimal(str(number))


def dollars_for(
    usage: Usage,
    price: Price | ListPrice | None,
    reported: Decimal | None,
    model: str,
    response_model: str | None,
    time: float | None,
) -> Decimal | None:
    """Work out what one request cost, or give `None` if that is not known."""
    if isinstance(price, Price):
        lacks_fee = usage.extras and price.search is None and price != FREE and "web_searches" in dict(usage.extras)
        return reported if lacks_fee else price.of(usage)
    if reported is not None:
        return reported
    if price is None and time is None:  # No model of ours made this request, but its name may be "preset:name".
        service, _, model = model.partition(":")
        price = ListPrice(service)
    if price is None or price.service not in _PROVIDERS or (library := _genai_prices()) is None:
        return None
    # The provider's name comes first, since ours may be an alias or a deployment.
    for name in filter(None, (response_model, model)):
        try:
            dollars = _listed(library, usage, price, name, time)
        except LookupError:  # The list has no model of that name.
            continue
        except (ValueError, TypeError, AttributeError):  # The counts contradict each other, or the package is too old.
            return None
        return None if dollars is None else dollars * exact(price.share)
    return None


def _listed(library: Any, usage: Usage, price: ListPrice, model: str, time: float | None) -> Decimal | None:
    """Look the cost up. The list falls back on its standard rates in silence, so each other rate is checked for."""
    counts, tiers = {}, {"processing": "batch"} if price.batch else {}
    for name, count in usage.extras:
        kind, _, tier = name.partition(":")
        if name in _RATES or name in _MEDIA:
            counts[name] = count
        elif tier and count >= usage.input_tokens:
            tiers[kind] = tier
        else:  # A fee that no list has, or a sum of requests at several tiers.
            return None
    if "input_audio_tokens" in counts:
        counts.setdefault("cache_audio_read_tokens", 0)
    tokens = library.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_input_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_reasoning_tokens=min(usage.reasoning_tokens, usage.output_tokens),
        **counts,
    )
    look_up = functools.partial(
        library.calc_price,
        tokens,
        model.rpartition("/")[2] if price.service in ("bedrock", "vertex", "google") else model,  # An ARN or a path.
        provider_id=_PROVIDERS[price.service],
        genai_request_timestamp=None if time is None else datetime.fromtimestamp(time, UTC),
    )
    found = look_up()
    if tiers:
        if any(look_up(price_context={kind: tier}).model_price == found.model_price for kind, tier in tiers.items()):
            return None
        found = look_up(price_context=tiers)
    if any(getattr(found.model_price, _RATES[name]) is None for name in counts.keys() & _RATES):
        return None
    return Decimal(found.total_price)


@functools.cache
def _genai_prices() -> Any:
    try:
        import genai_prices
    except Exception:  # A copy that cannot be imported leaves the price unknown, as no copy does.
        return None
    return genai_prices


def format_dollars(dollars: Decimal) -> str:
    """Write dollars to the cent, or to two significant digits where that is finer: $1.25, $0.0031."""
    places = max(2, 1 - dollars.adjusted()) if dollars else 2
    return f"${dollars:,.{places}f}"
