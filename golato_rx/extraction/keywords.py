"""The keywords that every job takes."""

import os
from typing import Literal

from golato_rx.runs.params import Params


class JobKeywords(Params, total=False):
    """The keywords of `extract`, but for `key`, whose type depends on the rows."""

    concurrency: int | None
    pack: int | None
    ordered: bool
    share: bool | Literal["auto"]
    checkpoint: str | os.PathLike[str] | None
    version: str | int | None
    patience: float | None
    give_up_after: int | None
    progress: bool | None
