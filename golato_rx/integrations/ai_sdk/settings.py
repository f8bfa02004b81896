"""The settings that all writers of one chat share."""

from collections.abc import Collection
from typing import NamedTuple

from golato_rx.integrations.ai_sdk.signing import StepSigner
from golato_rx.values.checks import require


class WriterSettings(NamedTuple):
    """What the client is shown, and what it may answer.

    `nested` has the names of the inner runs to show, and `browser_tools` those of the tools that the client runs.
    `is_stored` says that the server keeps the history, without which a paused inner run cannot go on.
    """

    signer: StepSigner
    nested: frozenset[str] = frozenset()
    browser_tools: frozenset[str] = frozenset()
    is_stored: bool = False


def as_names(parameter: str, names: Collection[str]) -> frozenset[str]:
    """Check a parameter that lists names. One text would be taken for its letters."""
    fits = isinstance(names, Collection) and not isinstance(names, str) and all(isinstance(n, str) for n in names)
    require(fits, parameter, 'a set of names, such as {"name"}', names)
    return frozenset(names)
