"""The identity of the model that a request goes to."""

from dataclasses import dataclass, field

from golato_rx.values.price import ListPrice, Price
from golato_rx.values.request import NO_OPTIONS, Options
from golato_rx.values.short_repr import ShortRepr


@dataclass(frozen=True, slots=True, repr=False)
class ModelInfo(ShortRepr):
    """A model's identity. Two that compare equal give the same answers, whatever their prices.

    `service` is the preset, and `address` a digest of the base URL less its secrets. `options` are the model's own.
    `headers` is a digest of its headers, less secrets and tracing ids.
    """

    name: str
    service: str | None = None
    address: str | None = None
    wire: str | None = None
    options: Options = NO_OPTIONS
    price: Price | ListPrice | None = field(default=None, compare=False)
    headers: str | None = field(default=None, repr=False)
