"""The lines of a text file. Nothing is guessed about its encoding."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from golato_rx.values.errors import OptionsError

_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


def encoding_of(path: Path, stated: str | None) -> str:
    """Give Python's name for the encoding that a byte-order mark shows, or else `stated`, or else UTF-8."""
    with path.open("rb") as file:
        start = file.read(3)
    try:
        return _MARKS.get(start) or _MARKS.get(start[:2]) or codecs.lookup(stated or "utf-8").name
    except LookupError:
        raise OptionsError(f"{stated!r} is not an encoding") from None


def lines_of(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield each line with its own line end."""
    encoding = encoding_of(path, encoding)
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise OptionsError(
            f'it is not {encoding} text, near {near!r}: give its encoding, such as encoding="cp1252" for a file '
            "that Windows saved in Western Europe or America, or save it as UTF-8"
        ) from None
    except (LookupError, UnicodeError) as error:
        raise OptionsError(f"it cannot be read as {encoding} text: {error}") from None
