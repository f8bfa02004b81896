"""Choosing the places of decimal columns whose fields declare none. Arrow has one number of places for a column."""

from decimal import Decimal
from typing import Any

from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.column_types import ANY_DECIMAL, ColumnType


class FittedType:
    """A column's type, in which each such decimal has the most places that it has in any cell that was added."""

    def __init__(self, kind: ColumnType) -> None:
        self._kind, self._places = kind, 0
        self._element = kind.element and FittedType(kind.element)
        self._fields = {name: FittedType(each) for name, each in (kind.fields or {}).items()}
        inner = [self._element] if self._element else self._fields.values()
        self.depends_on_cells: bool = kind is ANY_DECIMAL or any(each.depends_on_cells for each in inner)

    def add(self, cell: Any) -> None:
        if cell is None or not self.depends_on_cells:
            return
        if isinstance(cell, Decimal):
            self._places = max(self._places, -int(cell.as_tuple().exponent))
        elif self._element:
            for each in cell:
                self._element.add(each)
        else:
            for name, field in self._fields.items():
                field.add(cell[name])

    @property
    def arrow(self) -> Any:
        widest = self._kind.arrow
        if not self.depends_on_cells:
            return widest
        if self._element:
            return pyarrow.list_(self._element.arrow)
        if self._fields:
            return pyarrow.struct({name: each.arrow for name, each in self._fields.items()})
        return pyarrow.decimal128(widest.precision, min(self._places, widest.scale))  # Any further places are zeros.
