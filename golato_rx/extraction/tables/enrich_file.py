"""A file or a folder in, and a table out with the answers as more columns."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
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
    """What `enrich_file` did.

    The target has `rows` rows, of which `failed` have an error. `usage` and `cost` are this run's alone. `short_rows`
    counts the source's rows that lacked their last cells, and `notes` has the lines below its table that are no rows.

    `projected_cost` is what all the source's rows would cost, allowing for their lengths and with replayed rows at
    their first usage, or `None` with no price. `commonest_error` is one error with the cause that failed the most rows.
    `trial_path` is the file that has the rows of a `sample`.
    """

    rows: int
    failed: int
    usage: Usage | None
    cost: Decimal | None
    short_rows: int = 0
    notes: tuple[str, ...] = ()
    projected_cost: Decimal | None = field(default=None, compare=False)
    commonest_error: str | None = field(default=None, compare=False)
    trial_path: Path | None = None


def enrich_file(
    model: Model,
    instruct: RowInstruct,
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    sheet: str | int | None = None,
    prefix: str = "",
    explode: str | None = None,
    sample: int | None = None,
    details: bool = False,
    **keywords: Unpack[TableKeywords],
) -> FileSummary:
    """Ask `instruct` about each row of the table `source`, and write it to `target` with the answers as new columns.

    Each file is CSV, TSV, JSON Lines, Parquet or xlsx, as its suffix says. `source` may also be a folder or a glob.
    Each of its files is then a row, with the column `path` and the slot `{{file}}`, and a single document such
    as a PDF is one such row. This needs the extra `tables`.

    - `encoding`: the encoding of text files, by default UTF-8.
    - `sheet`: a sheet's name, or its position from 0. The default is the sheet that has the prompt's columns.
    - `explode`: a list field of the answer. Each of its elements gets a row.
    - `sample`, `details`: as for `enrich`. A sample's summary says what all rows would cost. A sample overwrites only
      an earlier sample: if `target` holds anything else, it goes to a file such as `out.trial.csv`.

    The whole source is checked before anything is sent, and `target` is replaced only when every row is done. If the
    job ends early, the error's `partial` is a file with the rows so far. Answers are kept in `<target>.checkpoint`, so
    a rerun pays only for the rows that it lacks.
    """
    from golato_rx.extraction.tables.files.by_suffix import is_document, read_table, suffix_of, writer_for
    from golato_rx.extraction.tables.files.folder import read_folder
    from golato_rx.extraction.tables.files.target import check_target, replacing, unfinished_beside
    from golato_rx.extraction.tables.files.trial import mark_as_trial, path_for_trial, trials_beside, unmark
    from golato_rx.extraction.tables.job import TableJob
    from golato_rx.extraction.tables.projection import Projection
    from golato_rx.extraction.tables.spool import Spool
    from golato_rx.extraction.tables.workbook.reader import WorkbookUse

    for name, path in ("source", source), ("target", target):
        require(isinstance(path, str | os.PathLike) and os.fspath(path), name, "a path", path)
    source, target = Path(source).expanduser(), Path(target).expanduser()
    check_target(target, source)
    suffix = suffix_of(target)
    # A trial that ends early must not replace the rows of a full run that did, so each has a file of its own.
    of_full_run, of_trial = (
        unfinished_beside(each, source) for each in (target, target.with_suffix(f".trial{suffix}"))
    )
    unfinished = of_full_run if sample is None else of_trial
    checkpoint = keywords.setdefault("checkpoint", f"{target}.checkpoint")
    checkpoints = [Path(checkpoint).expanduser()] if isinstance(checkpoint, str | os.PathLike) else []
    if any(each.resolve() in (target.resolve(), unfinished.resolve()) for each in checkpoints):
        raise OptionsError(f"{target} is the checkpoint too: give that another name")
    version, wanted = _version_of(source), wanted_by(instruct, keywords.get("key"))
    if version is not None and not is_document(source, wanted):
        use = WorkbookUse.VALUES
        if suffix == ".xlsx" and explode is None:
            use = WorkbookUse.COPY if sample is None else WorkbookUse.TRIAL_OF_COPY
        table = read_table(source, wanted, encoding, sheet, use)
    else:
        table = read_folder(source, [target, of_full_run, *trials_beside(target), *checkpoints], encoding)
        require(sheet is None, "sheet", "left out for a folder, a glob or a document", sheet)
    job = TableJob(model, instruct, table, prefix, keywords, explode, sample=sample, details=details)
    writer = writer_for(suffix, table, job.columns)
    rows = failed = 0

    def write_to(path: Path) -> None:
        with replacing(path, permissions_of=target) as temporary:
            try:
                writer.write(temporary, spool)
            finally:  # The writer read the source again, so answers would now stand beside the wrong rows.
                if _version_of(source) != version:
                    raise OptionsError(f"{source} changed while the job ran: run it again")

    spool = Spool(table.size, lambda position: [job.unfinished] * (position in job.positions))
    with spool, Projection(model, is_sample=sample is not None) as projection:
        try:
            for position, new_rows in job.answers(writer.to_cell, projection.add):
                spool.add(position, new_rows)
                rows += len(new_rows)
                failed += sum(map(job.columns.has_failed, new_rows))
        except BaseException as error:  # Ctrl-C too: the answers so far were paid for.
            if rows:
                _keep_rows(error, write_to, unfinished)
            raise
        trial = None if sample is None else path_for_trial(target, source)
        write_to(trial or target)
        for outdated in {unfinished, of_trial}:
            outdated.unlink(missing_ok=True)
        run = job.extraction
        if trial is None:
            unmark(target)
            projected = projection.of_whole_run(run.cost)
        else:
            mark_as_trial(trial)
            if trial != target:
                logging.getLogger("golato_rx").warning("%s was kept as it is: the sample is in %s", target, trial)
            projected = projection.of_prompts(job.all_prompts(), run.is_sharing)
    return FileSummary(
        rows, failed, run.usage, run.cost, table.short_rows, table.notes, projected, run.commonest_error, trial
    )


def _keep_rows(error: BaseException, write_to: Callable[[Path], None], path: Path) -> None:
    """Write the rows so far, and name their file in the error that ended the job."""
    try:
        write_to(path)
    except (OSError, OptionsError) as failure:
        error.add_note(f"The rows so far could not be written to a file: {failure}")
    else:
        vars(error)["partial"] = path
        error.add_note(f"The rows so far are in {path}, which is this error's `partial`. The target is unchanged.")


def _version_of(path: Path) -> tuple[int, int] | None:
    """Give what changes when a file is saved again, or `None` if the path is no file."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if os.path.isfile(path) else None
