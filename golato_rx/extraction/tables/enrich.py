"""A frame in, and the same frame out with the answers as more columns."""

from typing import TypeVar, Unpack

from golato_rx.extraction.tables.keywords import RowInstruct, TableKeywords
from golato_rx.extraction.tables.rows import sampled_positions
from golato_rx.models.model import Model

Frame = TypeVar("Frame")


def enrich(
    model: Model,
    instruct: RowInstruct,
    frame: Frame,
    *,
    prefix: str = "",
    sample: int | None = None,
    details: bool = False,
    **keywords: Unpack[TableKeywords],
) -> Frame:
    """Ask `instruct` about each row of a pandas, polars or Arrow frame, and give a new frame with the answers.

    The new frame has the old columns, one for each field of the answer, and `error`. This blocks until every row is
    done. If the job raises, the error's `partial` is the frame with the answers so far. It needs the extra `tables`.

    `prefix` goes before each new column's name. With `sample`, only that many rows are run and given, drawn from the
    whole frame with a fixed seed. `details` adds the columns `_model`, `_cost` and `_confidence`. The other keywords
    are those of `extract`.
    """
    from golato_rx.extraction.tables.column_types import ColumnType
    from golato_rx.extraction.tables.frames import open_frame, rows_of
    from golato_rx.extraction.tables.job import TableJob

    table, with_columns = open_frame(frame)
    if sample is not None:
        table, with_columns = open_frame(rows_of(frame, sampled_positions(table.size, sample)))
    job = TableJob(model, instruct, table, prefix, keywords, details=details)
    rows = [job.unfinished] * table.size
    try:
        for position, [cells] in job.answers(ColumnType.value):
            rows[position] = cells
    except BaseException as error:  # Ctrl-C too: the answers so far were paid for.
        vars(error)["partial"] = with_columns(job.columns, rows)
        error.add_note("The frame with the answers so far is this error's `partial`.")
        raise
    enriched: Frame = with_columns(job.columns, rows)
    return enriched
