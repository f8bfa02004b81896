"""Putting a finished file in its place in one step, so that an old one stays whole until then."""

import contextlib
import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from golato_rx.values.errors import OptionsError


def check_target(target: Path, source: Path) -> None:
    if is_same_file(target, source):
        raise OptionsError(f"{target} is the source too: give the target another name")
    folder = target.resolve().parent
    if target.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise OptionsError(f"{target} must name a file in a folder that exists and can be written to")


def is_same_file(first: Path, second: Path) -> bool:
    return os.path.exists(first) and os.path.exists(second) and first.samefile(second)


def unfinished_beside(target: Path, source: Path) -> Path:
    """Name the file that takes the rows of a job that ends early, such as `out.unfinished.csv`."""
    path = target.with_suffix(f".unfinished{target.suffix}")
    return unfinished_beside(path, source) if is_same_file(path, source) else path


@contextlib.contextmanager
def replacing(path: Path, permissions_of: Path) -> Iterator[Path]:
    """Give a file to write to, which then takes the place of `path`. It is never more readable than the old target."""
    path = path.resolve()
    for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.partial"):
        left_by_a_kill.unlink(missing_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        temporary.touch(0o600 if permissions_of.exists() else 0o666)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if permissions_of.exists():
            shutil.copymode(permissions_of, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
