"""The errors with which responses really failed, which tell an operator's edit of `Failed` from its `catch`.

After either, the error in `Failed` is not the one with which the stream ends. The response's own is the one that was
noted last. The operator's may have been noted too, if it is one object that has served before.
"""

import contextlib
import itertools
import weakref
from dataclasses import replace

from golato_rx.values.errors import GolatoError
from golato_rx.values.events import Failed

_turns = itertools.count(1)
_noted: weakref.WeakKeyDictionary[Exception, int] = weakref.WeakKeyDictionary()


def note_response_error(error: Exception) -> None:
    """Say that a `Failed` with this error is about to be emitted, and that its stream then ends with it."""
    with contextlib.suppress(TypeError):  # A user's own class of error may have no hash.
        _noted[error] = next(_turns)


def is_edited(failed: Failed, ending: Exception) -> bool:
    """Whether the error in `failed` is an operator's, and the `ending` of the stream the response's own."""
    try:
        return _noted.get(ending, 0) > _noted.get(failed.error, 0)
    except TypeError:
        return False


def with_error(failed: Failed, error: GolatoError) -> Failed:
    """Give a failure with another error, of which its partial message then tells too."""
    return Failed(error, failed.message and replace(failed.message, error=str(error)))
