"""Numbering equal rows across all blocks, as a job in one process does. A worker sees only its own blocks."""

from typing import Any

from ray.data import ActorPoolStrategy, Dataset

from golato_rx.extraction.rows import instruct_for
from golato_rx.extraction.samples import SampleCounter
from golato_rx.extraction.tables.arrow import pyarrow
from golato_rx.extraction.tables.frames import open_frame
from golato_rx.extraction.tables.keywords import RowInstruct
from golato_rx.extraction.tables.names import wanted_by
from golato_rx.extraction.tables.rows import TableRow, TableRows
from golato_rx.integrations.ray.checkpoint import on_this_machine
from golato_rx.values.errors import OptionsError

SAMPLE_COLUMN = "__golato_rx_sample"


def with_sample_numbers(dataset: Dataset, instruct: RowInstruct, key: object) -> Dataset:
    """Add the column `SAMPLE_COLUMN`. One actor counts the blocks in their order, so every run numbers alike."""
    numbered = dataset.map_batches(
        _Numbering,
        fn_constructor_args=(instruct, key),
        batch_size=None,
        batch_format="pyarrow",
        compute=ActorPoolStrategy(size=1, max_tasks_in_flight_per_actor=1),
        num_cpus=0,
        scheduling_strategy=on_this_machine(),  # Its counts would be lost with a worker's machine.
    )
    numbered.context.execution_options.preserve_order = True
    return numbered


class _Numbering:
    """The Ray actor that numbers the rows. Each time that the dataset is consumed, a new one begins at 0."""

    def __init__(self, instruct: RowInstruct, key: object) -> None:
        self._instruct, self._wanted, self._counter = instruct, wanted_by(instruct, key), SampleCounter()

    def __call__(self, block: Any) -> Any:
        numbers = [self._number_for(row) for row in TableRows(open_frame(block)[0], self._wanted)]
        return block.append_column(SAMPLE_COLUMN, pyarrow.array(numbers, pyarrow.int64()))

    def _number_for(self, row: TableRow) -> int:
        try:
            return self._counter.number_for(instruct_for(row, self._instruct))
        except OptionsError:  # The worker makes it the row's error.
            return 0
