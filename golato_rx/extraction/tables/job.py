"""`extract` over a table: rows go in, and the cells of their answers come out."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from golato_rx.extraction.extract import extract
from golato_rx.extraction.job import Extracted
from golato_rx.extraction.tables.columns import AnswerColumns, ToCell
from golato_rx.extraction.tables.keywords import RowInstruct, TableKeywords
from golato_rx.extraction.tables.names import wanted_by
from golato_rx.extraction.tables.rows import TableRow, TableRows, UnreadableRow
from golato_rx.extraction.tables.table import NewRows, Table
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.messages import UserMessage


class TableJob:
    """One job over a table. Building it checks all that can be checked, and sends nothing."""

    def __init__(
        self,
        model: Model,
        instruct: RowInstruct,
        table: Table,
        prefix: str,
        keywords: TableKeywords,
        explode: str | None = None,
        *,
        sample: int | None = None,
        details: bool = False,
    ) -> None:
        self._table, self._instruct, self._wanted = table, instruct, wanted_by(instruct, keywords.get("key"))
        rows = TableRows(table, self._wanted, sample)
        self.positions = rows.positions
        checked = (lambda row: self._instruct_for(row, instruct)) if callable(instruct) else instruct
        keywords.setdefault("share", "auto")
        self.extraction = extract(model, checked, rows, **keywords)
        self._columns_for = functools.partial(AnswerColumns, prefix=prefix, explode=explode, details=details)
        self._output = instruct.output if isinstance(instruct, Instruct) else _first_output(instruct, rows)
        self.columns = self._columns_for(self._output)
        self.columns.check_free(table.names)
        self.unfinished = self.columns.failure(Aborted("the job ended before this row was done"))

    def answers(
        self, to_cell: ToCell, on_done: Callable[[Extracted[Any, Any]], None] | None = None
    ) -> Iterator[tuple[int, NewRows]]:
        """Yield each row's position and new cells as it finishes, so that one slow row holds up no other."""
        with self.extraction:
            for done in self.extraction:
                if on_done is not None:
                    on_done(done)
                columns = done.row.own_columns or self.columns
                yield done.row.position, columns.with_details(columns.rows(done.result, to_cell), done, to_cell)

    def all_prompts(self) -> Iterator[UserMessage]:
        """Yield the prompt of each row of the whole table that has one, in the sample or not."""
        instruct = self._instruct
        for row in TableRows(self._table, self._wanted):
            with contextlib.suppress(OptionsError):
                if isinstance(instruct, Instruct):
                    made = instruct.fill(**{name: row[name] for name in self._wanted.slots if name in row})
                else:
                    made = self._instruct_for(row, instruct)
                yield made.render()

    def _instruct_for(self, row: TableRow, make: Callable[[Any], Instruct[Any]]) -> Instruct[Any]:
        if isinstance(row, UnreadableRow):
            raise row.error
        made = make(row)
        if isinstance(made, Instruct) and made.output != self._output:
            columns = self._columns_for(made.output)
            if columns.schema != self.columns.schema:
                raise OptionsError(f"this row's output, {made.output!r}, needs other columns than the first row's")
            row.own_columns = columns
        return made


def _first_output(make: Callable[[Any], Instruct[Any]], rows: TableRows) -> Any:
    """Give the output type of the first row for which the function makes a prompt."""
    for row in (each for each in rows if type(each) is TableRow):
        with contextlib.suppress(OptionsError, StopIteration):  # The job will report them.
            return getattr(make(row), "output", str)
    return str
