"""What `enrich` and `enrich_file` both take."""

from collections.abc import Callable
from typing import Any, TypeAlias

from golato_rx.extraction.keywords import JobKeywords
from golato_rx.structured.instruct import Instruct

RowInstruct: TypeAlias = Instruct[Any] | Callable[[dict[str, Any]], Instruct[Any]]


class TableKeywords(JobKeywords, total=False):
    """The keywords of `extract`, with a `key` that takes a table's row."""

    key: str | Callable[[dict[str, Any]], object] | None
