"""The counts of tokens that requests have used."""

from collections.abc import Iterable
from dataclasses import dataclass

from golato_rx.values.quick_init import quick_init
from golato_rx.values.short_repr import ShortRepr

Extras = tuple[tuple[str, int], ...]


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Usage(ShortRepr):
    """The tokens that were spent. Input includes the cached and cache-write counts, and output includes reasoning.

    `extras` has whatever else the price depends on, as pairs of a name and a count, such as `("web_searches", 3)`.
    A name such as `"service_tier:flex"` counts the input tokens of the requests that were billed at that rate.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    extras: Extras = ()

    def __post_init__(self) -> None:
        if self.extras != ():
            object.__setattr__(self, "extras", _summed(self.extras))

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.extras + other.extras,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens - other.input_tokens,
            self.output_tokens - other.output_tokens,
            self.cached_input_tokens - other.cached_input_tokens,
            self.cache_write_tokens - other.cache_write_tokens,
            self.reasoning_tokens - other.reasoning_tokens,
            self.extras + (other.extras and tuple([(name, -count) for name, count in other.extras])),
        )


def _summed(extras: Extras) -> Extras:
    """Give each name once, in order and with no zeros, so that equal counts compare equal."""
    counts: dict[str, int] = {}
    for name, count in extras:
        counts[name] = counts.get(name, 0) + count
    return tuple(sorted([each for each in counts.items() if each[1]]))


NO_USAGE = Usage()


def total(usages: Iterable[Usage]) -> Usage | None:
    """Add up the usages, or give `None` if there are none."""
    result = None
    for usage in usages:
        result = usage if result is None else result + usage
    return result


def charge(by_model: dict[str, Usage], model: str, usage: Usage | None) -> None:
    """Add `usage` to the total of that model."""
    if usage is not None:
        by_model[model] = by_model[model] + usage if model in by_model else usage
