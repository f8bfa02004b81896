"""Ray spreads a dataset's blocks over workers, and each block is one job."""

import pickle
from typing import Any, Unpack

import ray
from ray import cloudpickle
from ray.data import ActorPoolStrategy, Dataset

from golato_rx.extraction.defaults import needs_sample_numbers, wants_variety
from golato_rx.extraction.extract import extract as extract_locally
from golato_rx.extraction.patience import patience_for
from golato_rx.extraction.samples import CountedSamples
from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.frames import open_frame
from golato_rx.extraction.tables.job import TableJob
from golato_rx.extraction.tables.keywords import RowInstruct, TableKeywords
from golato_rx.integrations.ray.checkpoint import RemoteCheckpoint
from golato_rx.integrations.ray.samples import SAMPLE_COLUMN, with_sample_numbers
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import check_count, require
from golato_rx.values.errors import OptionsError

_ONE_PROCESS_ONLY = {
    "ordered": "set ray.data.DataContext.get_current().execution_options.preserve_order instead",
    "progress": "Ray shows its own",
    "span": "a span belongs to the process that opened it",
}


def extract(
    dataset: Dataset,
    model: Model,
    instruct: RowInstruct,
    *,
    workers: int | None = None,
    prefix: str = "",
    **keywords: Unpack[TableKeywords],
) -> Dataset:
    """Give a lazy Dataset of the rows, with the columns that `enrich` adds: one for each answer field, and `error`.

    There are `workers` processes, by default one for each CPU of the cluster. Each has its own copy of `model`, and so
    its own rate limits, and its own `concurrency`. `checkpoint` is a path on this machine. To limit what they all
    spend, meter the model with a `store.budget`.
    """
    require(isinstance(dataset, Dataset), "dataset", "a ray.data.Dataset", type(dataset))
    chosen: dict[str, Any] = dict(keywords)
    for name, why in _ONE_PROCESS_ONLY.items():
        if chosen.pop(name, None) not in (None, False):
            raise OptionsError(f"{name} cannot be used across Ray workers: {why}")
    if workers is not None:
        check_count("workers", workers)
    path = chosen.get("checkpoint")
    is_found_by_request = path is not None and chosen.get("key") is None
    chosen.setdefault("share", "auto" if is_found_by_request else False)
    empty_job = extract_locally(model, instruct, [], **chosen)  # This checks the parameters, and sends nothing.
    if is_found_by_request and chosen["share"] == "auto" and wants_variety(model, chosen.get("options")):
        raise OptionsError(
            "with a temperature above 0, a checkpoint needs key, since equal rows of different blocks could not be "
            "told apart: name a column as key, or give them one answer with share=True"
        )
    if isinstance(instruct, Instruct):
        schema = dataset.schema(fetch_if_missing=False)
        AnswerColumns(instruct.output, prefix).check_free(() if schema is None else schema.names)
    try:
        cloudpickle.dumps((model, instruct, chosen))  # type: ignore[no-untyped-call]
    except (TypeError, pickle.PicklingError) as error:
        raise OptionsError(f"the model, instruct and keywords must be picklable to reach a worker: {error}") from error
    if not empty_job.is_sharing and needs_sample_numbers(model, chosen.get("options")):
        dataset = with_sample_numbers(dataset, instruct, chosen.get("key"))
    # Actors outlive a block, so that a rate limit, its connections and the job's patience do too.
    pool = ActorPoolStrategy(size=workers or max(int(ray.cluster_resources().get("CPU", 1)), 1))
    chosen |= {"progress": False, "checkpoint": None if path is None else RemoteCheckpoint(path)}
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(model, instruct, prefix, chosen),
        batch_size=None,
        batch_format="pyarrow",
        compute=pool,
        num_cpus=0,  # Workers mostly wait. Holding the CPUs would starve the tasks that read and write the blocks.
    )


class _Worker:
    """The Ray actor that enriches one block at a time."""

    def __init__(self, model: Model, instruct: RowInstruct, prefix: str, keywords: Any) -> None:
        self._model, self._instruct, self._prefix = model, instruct, prefix
        patience = patience_for(model, keywords)
        self._keywords = keywords | {"patience": patience}

    def __call__(self, block: Any) -> Any:
        keywords = self._keywords.copy()
        if SAMPLE_COLUMN in block.column_names:
            keywords["share"] = CountedSamples(block[SAMPLE_COLUMN].to_pylist())
            block = block.drop_columns(SAMPLE_COLUMN)
        job = TableJob(self._model, self._instruct, open_frame(block)[0], self._prefix, keywords)
        by_position = dict(job.answers(ColumnType.value))
        rows = [by_position[position][0] for position in range(len(block))]
        # All blocks need one schema, so a decimal's places cannot be fitted to the answers as `enrich` does.
        return job.columns.append_to(block, rows, job.columns.schema)
