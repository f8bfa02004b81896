"""Tables of letters, as a pandas frame and as a CSV file."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from suite import inputs
from suite.case import Job


def frame(job: Job) -> Callable[[], pd.DataFrame]:
    return job.prebuilt(lambda count: pd.DataFrame(inputs.rows(count)))


def files(job: Job) -> Callable[[], tuple[Path, Path]]:
    """Gives the source and a new target, so that no run finds an earlier one's checkpoint."""
    folder, numbers = job.folder(), itertools.count()

    def write(count: int) -> Path:
        pd.DataFrame(inputs.rows(count)).to_csv(path := folder / f"source-{count}.csv", index=False)
        return path

    source = job.prebuilt(write)
    return lambda: (source(), folder / f"target-{next(numbers)}.csv")


def rows_of(table: pd.DataFrame | Path) -> list[dict[str, Any]]:
    """Give the rows of a frame or a file. A row that failed has no answer, so its `error` is not needed."""
    read = pd.read_csv(table) if isinstance(table, Path) else table
    return read.drop(columns="error", errors="ignore").to_dict("records")
