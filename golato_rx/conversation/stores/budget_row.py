"""The row in which a database keeps what one budget has been charged in one period."""

import dataclasses
from dataclasses import dataclass
from decimal import Decimal

from golato_rx.conversation.stores.database import Database, Swap
from golato_rx.values.errors import StoreError
from golato_rx.values.jsontext import WRONG_SHAPE, dumps, loads
from golato_rx.values.usage import Usage

_WRITERS_REMEMBERED = 32


@dataclass(frozen=True, slots=True)
class Totals:
    """A sum of charges and reservations, or a change to one. `unpriced` counts the charges whose cost is unknown."""

    usage: Usage = Usage()
    dollars: Decimal = Decimal(0)
    unpriced: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.usage + other.usage, self.dollars + other.dollars, self.unpriced + other.unpriced)

    def __sub__(self, other: "Totals") -> "Totals":
        return Totals(self.usage - other.usage, self.dollars - other.dollars, self.unpriced - other.unpriced)


@dataclass(frozen=True, slots=True)
class BudgetRow:
    """One version of the row. The default is that of a budget that has not been charged yet.

    `stamps` has the last stamp of each recent writer, oldest first. A writer that lost its connection looks there to
    see whether its change was stored, so that no change is made twice. A stamp is its writer's id, a slash and a count.
    """

    totals: Totals = Totals()
    stamps: tuple[str, ...] = ()

    @property
    def stamp(self) -> str:
        return self.stamps[-1] if self.stamps else ""

    def changed_by(self, change: Totals, stamp: str) -> "BudgetRow":
        others = [each for each in self.stamps if each.partition("/")[0] != stamp.partition("/")[0]]
        return BudgetRow(self.totals + change, (*others, stamp)[-_WRITERS_REMEMBERED:])


def read_row(database: Database, key: str) -> BudgetRow:
    if (text := database.read_budget(key)) is None:
        return BudgetRow()
    try:
        data = loads(text)
        return BudgetRow(Totals(Usage(**data["usage"]), Decimal(data["dollars"]), data["unpriced"]), (*data["stamps"],))
    except (*WRONG_SHAPE, ArithmeticError) as error:
        raise StoreError(f"a budget's row cannot be read: {error}") from error


def replace_row(database: Database, key: str, old: BudgetRow, new: BudgetRow) -> BudgetRow:
    """Store `new` if the row is still `old`, and give the row as it then is."""
    data = dumps(dataclasses.asdict(new.totals) | {"stamps": new.stamps}).decode()
    return new if database.swap(Swap(key, old.stamp, new.stamp, data)) else read_row(database, key)
