"""A file in, and the same table out with the answers as more columns."""

import os
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Unpack

from golato_rx.extraction.tables.keywords import RowInstruct, TableKeywords
from golato_rx.extraction.tables.names import wanted_by
from golato_rx.models.model import Model
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.usage import Usage


@dataclass(frozen=True, slots=True)
class FileSummary:
    """What `enrich_file` did. `failed` of the `rows` have an error. `usage` and `cost` are this run's alone."""

    rows: int
    failed: int
    usage: Usage | None
    cost: Decimal | None


def enrich_file(
    model: Model,
    instruct: RowInstruct,
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    prefix: str = "",
    **keywords: Unpack[TableKeywords],
) -> FileSummary:
    """`enrich` from and to CSV, TSV, JSON Lines, Parquet or xlsx, as the suffixes say. Needs the extra `tables`.

    All of `source` is checked before anything is sent, and `target` is replaced only when every row is done. Answers
    are kept in `<target>.checkpoint`, so a rerun pays only for the rows that it lacks. `encoding` is a text source's,
    by default UTF-8. `sheet` is a name or a position from 0, by default the sheet with the prompt's columns.
    """
    from golato_rx.extraction.tables.files import read_table, replacing, writer_for
    from golato_rx.extraction.tables.job import TableJob
    from golato_rx.extraction.tables.spool import Spool

    for name, path in ("source", source), ("target", target):
        require(isinstance(path, str | os.PathLike), name, "a path", path)
    source, target = Path(source).expanduser(), Path(target).expanduser()
    make_writer = writer_for(target, source)
    version = _version_of(source)
    table = read_table(source, wanted_by(instruct, keywords.get("key")), encoding, sheet)
    checkpoint = keywords.setdefault("checkpoint", f"{target}.checkpoint")
    if isinstance(checkpoint, str | os.PathLike) and Path(checkpoint).expanduser().resolve() == target.resolve():
        raise OptionsError(f"{target} is the checkpoint too: give that another name")
    job = TableJob(model, instruct, table, prefix, keywords)
    writer = make_writer(table, job.columns)
    failed = 0
    with Spool() as spool:
        for position, cells in job.answers(writer.to_cell):
            spool.add(position, cells)
            failed += cells[-1] is not None
        with replacing(target) as temporary:
            try:
                writer.write(temporary, spool.in_order())
            finally:  # The writer read the source again, so answers would now stand beside the wrong rows.
                if _version_of(source) != version:
                    raise OptionsError(f"{source} changed while the job ran: run it again")
    return FileSummary(table.size, failed, job.extraction.usage, job.extraction.cost)


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
