"""One row on its way through a job, and the response that it gets."""

from dataclasses import dataclass
from typing import Any

from golato_rx.extraction.archive import RowRequest
from golato_rx.structured.instruct import Instruct
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.quick_init import quick_init
from golato_rx.values.results import Result


@dataclass(slots=True, eq=False)
class Row:
    """A row that a job has pulled. `data` is the user's own object, and `question` finds it in the checkpoint."""

    position: int
    key: object
    data: Any
    instruct: Instruct[Any] | None = None
    question: RowRequest | None = None
    sample: int | None = None  # How many earlier rows had its prompt, where each should have its own answer.
    is_first_of_equals: bool = False  # Rows with an equal request wait for its response.
    is_replayed: bool = False
    has_sent: bool = False


@quick_init
@dataclass(frozen=True, slots=True)
class RowResponse:
    """A run's result, which each row parses with its own context. `attempts` has the model of each message's id."""

    result: Result[Any]
    attempts: dict[str, ModelInfo]
    has_sent: bool = True
    pack: int = 1  # The job's `pack`, if other rows were in the request.
