"""What a feature says when its library is not installed."""

import contextlib
from collections.abc import Iterator


def how_to_install(extra: str) -> str:
    """Give the sentence that says how to install an extra. The package is on no index, so it installs from a path."""
    return f'In a clone of golato_rx, run: pip install ".[{extra}]"'


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional library, so that a missing one names the extra to install."""
    try:
        yield
    except ImportError as error:
        message = f"This needs the extra golato_rx[{extra}] ({error}). {how_to_install(extra)}"
        raise ImportError(message, name=error.name) from error
