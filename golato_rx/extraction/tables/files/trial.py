"""Where the rows of a sample go, so that they never take the place of a finished table."""

import hashlib
import itertools
import re
from pathlib import Path

from golato_rx.extraction.tables.files.target import is_same_file

_FORMAT = "golato_rx trial 1"


def path_for_trial(target: Path, source: Path) -> Path:
    """Give the target if nothing would be lost with it, and else such a file beside it, as `out.trial.csv`."""
    beside = (
        target.with_suffix(f".trial{number if number > 1 else ''}{target.suffix}") for number in itertools.count(1)
    )
    return next(each for each in itertools.chain([target], beside) if _is_free(each) and not is_same_file(each, source))


def trials_beside(target: Path) -> list[Path]:
    """List the files that trials left beside a target, finished or not."""
    name = re.compile(rf"{re.escape(target.stem)}\.trial\d*(\.unfinished)*{re.escape(target.suffix)}", re.IGNORECASE)
    return [each for each in target.parent.iterdir() if name.fullmatch(each.name)]


def mark_as_trial(path: Path) -> None:
    """Let the next trial replace this file, unless it is changed before then, as by writing labels into it."""
    _mark_of(path).write_bytes(_fingerprint(path))


def unmark(path: Path) -> None:
    _mark_of(path).unlink(missing_ok=True)


def _is_free(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    mark = _mark_of(path)
    return not path.stat().st_size or (mark.is_file() and mark.read_bytes() == _fingerprint(path))


def _mark_of(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.trial")


def _fingerprint(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"{_FORMAT} {hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode()
