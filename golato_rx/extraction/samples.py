"""Numbers that tell equal rows apart, so that a `cache` or `batched` keeps an answer for each.

The first of equal rows has the number 0, and with it the same key as a request outside a job.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from golato_rx.extraction.checkpoint import SeenKeys
from golato_rx.flows.identity import messages_identity
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.jsontext import digest


class SampleCounter(SeenKeys):
    """Numbers the rows that it is shown. A rerun shows the same rows, and so finds their stored answers."""

    def number_for(self, instruct: Instruct[Any]) -> int:
        """Give how many earlier rows had this prompt."""
        return self.count(digest(messages_identity([instruct.render()])))


@dataclass(frozen=True, slots=True)
class CountedSamples:
    """The `share` of a job that is one block of a larger table: no row shares, and each has its number already."""

    numbers: Sequence[int]


def sample_of_pack(samples: Sequence[int | None]) -> int | None:
    """Give a pack one number for those of its rows, so that equal packs of other rows have another."""
    return int(digest(samples), 16) >> 76 if any(samples) else samples[0]  # JSON holds 52 bits exactly.


def with_sample(model: Model, sample: int | None) -> Model:
    """Give a model that puts this number, if there is one, on each request."""
    return model if sample is None else lambda request: model(replace(request, sample=sample))
