"""What `evaluate` gives: the scores, and the rows behind them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Generic, NamedTuple, TypeVar

from golato_rx.extraction.evaluation.share import Share, difference_of, share_of
from golato_rx.extraction.extract import Extraction
from golato_rx.extraction.failures import failures_in_words
from golato_rx.extraction.job import Extracted
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.price import format_dollars
from golato_rx.values.usage import Usage

T = TypeVar("T")


class MarkedRow(NamedTuple):
    """One row's outcome, and whether each of its labelled fields was right. Equal rows have one `identity`."""

    identity: str
    done: Extracted[Any, Any]
    marks: Mapping[str, bool]


class Evaluation(Generic[T]):
    """The scores that `evaluate` gives. It prints as a table.

    `accuracy` has a `Share` for each field with labels, and `exact` is the share of rows with no wrong field. `wrong`
    and `right` list the rows, in their order. A failed row counts as wrong, and `failed` counts those. `usage` and
    `cost` are this run's.
    """

    def __init__(self, fields: Sequence[str], rows: Sequence[MarkedRow], job: Extraction[Any, T]) -> None:
        self._rows, self._commonest_error = rows, job.commonest_error
        marks = {name: [row.marks[name] for row in rows if name in row.marks] for name in fields}
        self.accuracy: dict[str, Share] = {name: share_of(sum(each), len(each)) for name, each in marks.items() if each}
        self.right: list[Extracted[Any, T]] = [row.done for row in rows if all(row.marks.values())]
        self.wrong: list[Extracted[Any, T]] = [row.done for row in rows if not all(row.marks.values())]
        self.exact: Share = share_of(len(self.right), len(rows))
        self.failed: int = sum(not each.result.ok for each in self.wrong)
        self.usage: Usage | None = job.usage
        self.cost: Decimal | None = job.cost

    def compare(self, other: "Evaluation[Any]") -> dict[str, Share]:
        """Give this accuracy minus the other's, for each field that both have. Both must be of the same rows.

        Rows are compared in pairs, so the interval is much narrower than the two accuracies' own would suggest. If it
        holds 0, these rows cannot tell which is better.
        """
        require(isinstance(other, Evaluation), "what is compared", "a gx.Evaluation", other)
        mine, theirs = (sorted(each._rows, key=lambda row: row.identity) for each in (self, other))
        if [row.identity for row in mine] != [row.identity for row in theirs]:
            raise OptionsError(
                f"these evaluations are of different rows ({len(mine)} and {len(theirs)}): score both on the same"
            )
        differences = {}
        for name in self.accuracy:
            pairs = Counter((a.marks.get(name), b.marks.get(name)) for a, b in zip(mine, theirs, strict=True))
            if count := sum(times for pair, times in pairs.items() if None not in pair):
                differences[name] = difference_of(pairs[True, False], pairs[False, True], count)
        if not differences:
            raise OptionsError(f"these evaluations share no field: {[*self.accuracy]} and {[*other.accuracy]}")
        return differences

    def __repr__(self) -> str:
        shares = [*self.accuracy.items(), *([("(exact)", self.exact)] if len(self.accuracy) > 1 else [])]
        width = max(len("field"), *[len(name) for name, _ in shares])
        lines = [f"{'field':{width}}  accuracy      95% interval    rows"]
        for name, share in shares:
            interval = f"{share.low:.1%} to {share.high:.1%}"
            lines.append(f"{name:{width}}  {share.value:8.1%}  {interval:>16}  {share.count:6,}")
        lines.append(failures_in_words(self.failed, len(self._rows), self._commonest_error))
        return "\n".join(lines if self.cost is None else [*lines, f"It cost {format_dollars(self.cost)}."])
