"""What `extract` was asked to do, once it is checked and its defaults are chosen."""

from collections.abc import AsyncIterable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from golato_rx.extraction.archive import Archive
from golato_rx.extraction.packing.prompt import PackPrompt
from golato_rx.extraction.patience import JobPatience
from golato_rx.extraction.samples import CountedSamples
from golato_rx.runs.params import Params
from golato_rx.structured.instruct import Instruct


@dataclass(frozen=True, slots=True)
class Plan:
    """A job's settings. Each row is one run of `patience.model`, with `params`."""

    patience: JobPatience
    params: Params
    instruct: Instruct[Any] | Callable[[Any], Instruct[Any]]
    rows: Iterable[Any] | AsyncIterable[Any]
    key: str | Callable[[Any], object] | None
    concurrency: int
    ordered: bool
    share: bool
    open_archive: Callable[[], Archive] | None
    progress: bool | None
    pack: PackPrompt | None
    counted_samples: CountedSamples | None
