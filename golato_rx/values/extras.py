"""What a feature says when its library is not installed."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional library, so that a missing one names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This needs the extra golato_rx[{extra}] ({error}). "
            f'In a clone of golato_rx, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
