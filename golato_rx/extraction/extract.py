"""The same `Instruct` over any number of rows."""

import os
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar, Unpack

from golato_rx.extraction.archive import Archive
from golato_rx.extraction.checkpoint import Checkpoint
from golato_rx.extraction.defaults import concurrency_for, options_for, wants_variety
from golato_rx.extraction.job import Extracted, Job
from golato_rx.extraction.packing.prompt import PackPrompt
from golato_rx.extraction.patience import patience_for
from golato_rx.extraction.plan import Plan
from golato_rx.extraction.replay import Rule
from golato_rx.extraction.rows import check_instruct
from golato_rx.extraction.samples import CountedSamples
from golato_rx.extraction.tally import JobTally
from golato_rx.flows.patience.patient import DEFAULT_PATIENCE
from golato_rx.models.model import Model
from golato_rx.reactive.iterate import Iteration
from golato_rx.runs.observe import check_params
from golato_rx.runs.params import Params
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import check_count, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Spent
from golato_rx.values.give_up import DEFAULT_GIVE_UP_AFTER
from golato_rx.values.usage import Usage

R = TypeVar("R")
T = TypeVar("T")


def extract(
    model: Model,
    instruct: Instruct[T] | Callable[[R], Instruct[T]],
    rows: Iterable[R] | AsyncIterable[R],
    *,
    concurrency: int | None = None,
    pack: int | None = None,
    ordered: bool = False,
    key: str | Callable[[R], object] | None = None,
    share: bool | Literal["auto"] = False,
    checkpoint: str | os.PathLike[str] | None = None,
    version: str | int | None = None,
    patience: float | None = DEFAULT_PATIENCE,
    give_up_after: int | None = DEFAULT_GIVE_UP_AFTER,
    progress: bool | None = None,
    **params: Unpack[Params],
) -> "Extraction[R, T]":
    """Ask `instruct` about each row, and yield an `Extracted` with each row's result.

    Each row fills the slots of `instruct`, which may also be a function from a row to an `Instruct`. A row that fails
    has an `Err`, and the job goes on. It raises at a bad API key or a spent quota.

    - `concurrency`: how many rows are in flight. The default is 16, or what a flow such as `batched` asks for.
    - `pack`: the most rows in one request, so that the instructions are paid for once. `concurrency` then counts
      requests. Rows in a pack can influence each other's answers, so check with `evaluate`.
    - `key`: the field or the function that names a row. The default is the row's position.
    - `share`: rows with equal requests share one response. With `"auto"` they do unless a `temperature` is above 0.
    - `checkpoint`: a file in which each success is stored before it is yielded. Any later job that could have produced
      that answer replays it. It needs `key` or `share`.
    - `version`: change it when your own code changes, such as a tool or a stage, so that stored rows are asked again.
    - `patience`: the seconds with no success for which the job waits out rate limits and outages.
    - `give_up_after`: how many consecutive failed rows end the job. Once a row has succeeded, it takes 1,000 if they
      fail for reasons of their own, such as answers that do not parse.
    - `progress`: whether to show a bar. By default there is one on a terminal and in a notebook.
    """
    check_instruct(instruct)
    # A path, a single row and a DataFrame can all be iterated, but not over rows.
    holds_rows = not isinstance(rows, str | bytes | Mapping) and not hasattr(rows, "columns")
    wanted = 'rows, such as df.to_dict("records") (gx.enrich takes a whole frame)'
    require(holds_rows and isinstance(rows, Iterable | AsyncIterable), "rows", wanted, type(rows))
    require(key is None or isinstance(key, str) or callable(key), "key", "a field's name or a function", key)
    require(isinstance(version, str | int | None), "version", "text or a number", version)
    # A Ray worker's rows were numbered across all blocks, and it passes those numbers in place of `share=False`.
    counted_samples = share if isinstance(share, CountedSamples) else None
    share = False if counted_samples else share
    require(share in (True, False, "auto"), "share", 'True, False or "auto"', share)
    for name, count in (("concurrency", concurrency), ("pack", pack)):
        if count is not None:
            check_count(name, count)
    check_params(model, params)
    if checkpoint is not None and key is None and not share:
        raise OptionsError(
            "a checkpoint needs key, or share=True: a position would name another row once the input changes"
        )
    if share == "auto":
        share = not wants_variety(model, params.get("options"))
    plan = Plan(
        patience_for(model, {**params, "patience": patience, "give_up_after": give_up_after}),
        {**params, "max_retries": 0, "file_resolver": None, "options": options_for(model, params.get("options"))},
        instruct,
        rows,
        key,
        concurrency or concurrency_for(model),
        ordered,
        share,
        _archive(model, checkpoint, version, params, pack or 1) if share or checkpoint is not None else None,
        progress,
        PackPrompt(pack, model, instruct, params) if pack and pack > 1 else None,
        counted_samples,
    )
    return Extraction(plan)


def _archive(
    model: Model,
    checkpoint: str | os.PathLike[str] | Checkpoint | None,
    version: str | int | None,
    params: Params,
    pack: int,
) -> Callable[[], Archive]:
    if checkpoint is None:
        return lambda: Archive(Checkpoint(None), None, params, None)
    require(isinstance(checkpoint, str | os.PathLike | Checkpoint) and checkpoint, "checkpoint", "a path", checkpoint)
    text = None if version is None else str(version)
    rule = Rule(model, params, text, pack)
    return lambda: Archive(
        checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint), rule, params, text
    )


class Extraction(Iteration[Extracted[R, T]], Generic[R, T]):
    """The job that `extract` gives, to read once with `async for` or `for`.

    Leaving that loop early, or leaving a `with` block, cancels the rows in flight.
    """

    def __init__(self, plan: Plan) -> None:
        tally = self._tally = JobTally()
        self._is_entered, self._is_sharing = False, plan.share
        super().__init__(lambda loop: Job(plan, loop, tally))

    @property
    def usage(self) -> Usage | None:
        """The tokens of this run's attempts so far, failed ones included and replayed rows not."""
        return self._tally.usage

    @property
    def cost(self) -> Decimal | None:
        """What those attempts cost in dollars, or `None` if any price is unknown."""
        return self._tally.cost

    @property
    def commonest_error(self) -> str | None:
        """The text of an error with the cause that has failed the most rows so far."""
        return self._tally.failures.commonest

    @property
    def is_sharing(self) -> bool:
        """Whether rows with equal requests share one response."""
        return self._is_sharing

    def keep_spent(self) -> list[Spent]:
        """Give a list to which the job adds each request from now on, also those of rows that it never yields."""
        if self._tally.kept is None:
            self._tally.kept = []
        return self._tally.kept

    def _enter(self, *, blocking: bool) -> None:
        self._is_entered = True  # The job starts with its loop, whichever kind of `with` stands around that.

    def _read(self, *, blocking: bool, hold: bool) -> Any:
        return super()._read(blocking=blocking, hold=hold or self._is_entered)

    def _used_up(self) -> Exception:
        return OptionsError("this job has already been iterated: call extract again")
