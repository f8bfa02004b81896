"""Showing a job's progress on a terminal or in a notebook: rows, failures, tokens and dollars."""

import sys

from golato_rx.extraction.failures import failures_in_words
from golato_rx.extraction.tally import JobTally
from golato_rx.values.price import format_dollars


class ProgressBar:
    """A bar on standard error, if it is `wanted`, or if that is `None` and somebody can see it.

    It is plain text in a notebook too, where a widget would need another package, and is blank once saved.
    """

    def __init__(self, wanted: bool | None, total: int | None, tally: JobTally) -> None:
        self._tally = tally
        self._bar = None
        if wanted or (wanted is None and _is_watched()):
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit=" rows")

    def count_row(self) -> None:
        if self._bar is not None:
            usage, cost = self._tally.usage, self._tally.cost
            figures = f"failures={self._tally.failures.count}, tokens={usage.total_tokens if usage else 0}"
            self._bar.set_postfix_str(
                figures if cost is None else f"{figures}, cost={format_dollars(cost)}", refresh=False
            )
            self._bar.update()

    def close(self) -> None:
        """End the bar, and say how many rows failed, and why."""
        if self._bar is not None:
            self._bar.close()
            if (failures := self._tally.failures).count:
                print(failures_in_words(failures.count, int(self._bar.n), failures.commonest), file=sys.stderr)


def _is_watched() -> bool:
    ipython = sys.modules.get("IPython")
    is_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return is_notebook or bool(sys.stderr and sys.stderr.isatty())
