"""The sum of any number of requests, in flat memory."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from golato_rx.values.events import Spent
from golato_rx.values.price import FREE, ListPrice
from golato_rx.values.usage import NO_USAGE, Usage, charge, total

_MOST_UNPRICED = 1_000


class Tally:
    """The usage and cost of many requests. Each is priced by itself, since tiers depend on its size.

    List prices are looked up only when `cost` is read. `usage` is `None` until some was reported. Callers on several
    threads bring their own lock.
    """

    def __init__(self, spent: Iterable[Spent] = ()) -> None:
        self.usage: Usage | None = None
        self._dollars: Decimal | None = Decimal(0)
        self._unpriced: Counter[Spent] = Counter()
        self._lacks_usage = False
        for each in spent:
            self.add(each)

    def add(self, spent: Spent) -> None:
        if spent.usage != NO_USAGE:
            self.usage = spent.usage if self.usage is None else self.usage + spent.usage
        elif spent.usage is NO_USAGE and spent.price != FREE and spent.cost is None:  # Zeros that were reported cost 0.
            self._lacks_usage = True
        if type(spent.price) is not ListPrice or spent.cost is not None:
            return self._count(spent, 1)
        # List prices change on the minute at the finest, so equal requests of one minute are priced once.
        minute = spent.time and spent.time // 60 * 60
        alike = Spent(spent.model, spent.usage, price=spent.price, time=minute, response_model=spent.response_model)
        self._unpriced[alike] += 1
        return self._price() if len(self._unpriced) >= _MOST_UNPRICED else None

    @property
    def cost(self) -> Decimal | None:
        """Dollars, or `None` if a price is unknown, or if there is a price and nobody reported what to apply it to."""
        self._price()
        return None if self._lacks_usage and self.usage is None else self._dollars

    def _price(self) -> None:
        while self._unpriced:
            self._count(*self._unpriced.popitem())

    def _count(self, spent: Spent, times: int) -> None:
        if self._dollars is not None:
            self._dollars = None if (each := spent.dollars) is None else self._dollars + each * times


def spending_of(spent: tuple[Spent, ...]) -> dict[str, Any]:
    """Give the fields of a result that has spent this."""
    by_model: dict[str, Usage] = {}
    for each in spent:
        charge(by_model, each.model, None if each.usage is NO_USAGE else each.usage)
    return {"spent": spent, "usage_by_model": by_model, "usage": total(by_model.values())}
