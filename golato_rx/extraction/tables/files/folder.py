"""The files of a folder or a glob, or a single document, as a table, with one row for each."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from golato_rx.extraction.tables.files.text import FORMULA_STARTS
from golato_rx.extraction.tables.table import Table
from golato_rx.formats.document import document_or_file
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import well_formed

# Windows hides the last three: the lock of a document that is open, and a folder's own settings.
_HIDDEN = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL)
_SUFFIX = re.compile(r"\.[A-Za-z0-9]+$")
_COMPANIONS = ("", "-wal", "-shm", "-journal", "-lock", ".lock")  # The files beside a checkpoint.
_CHECKPOINTS = tuple(f".checkpoint{ending}" for ending in _COMPANIONS)  # Those of earlier jobs are no documents either.


def read_folder(source: Path, own_files: Iterable[Path], encoding: str | None) -> Table:
    """List the files now, and read each when its row's turn comes. `own_files` are the job's, and are left out."""
    paths = [source] if os.path.isfile(source) else _files_in(source, own_files)
    return Table(
        ["path"],
        len(paths),
        lambda: ([_as_cell(path)] for path in paths),
        read_file=lambda position: document_or_file(paths[position], encoding),
    )


def _files_in(source: Path, own_files: Iterable[Path]) -> list[Path]:
    if not source.is_dir() and not re.search(r"[*?[]", str(source)):
        raise OptionsError(f"{source}: there is no such file or folder")
    own = {os.path.realpath(path) + ending for path in own_files for ending in _COMPANIONS}
    found = _below(source) if source.is_dir() else _matches(source)
    shown = (path for path in found if not _is_hidden(path) and not path.name.endswith(_CHECKPOINTS))
    paths = sorted({path for path in shown if os.path.realpath(path) not in own})
    if not paths:
        raise OptionsError(f"{source}: " + ("the folder has no files" if source.is_dir() else "no file matches"))
    return paths


def _below(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth. A folder that cannot be listed is yielded too, so that its row shows an error."""
    failures: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=failures.append):
        folders[:] = [name for name in folders if not _is_hidden(Path(parent, name))]
        yield from (Path(parent, name) for name in names)
    yield from (Path(each.filename) for each in failures)


def _matches(pattern: Path) -> Iterator[Path]:
    # The folder that exists is taken as it is spelled, even with brackets in its name.
    root = next(each for each in (*pattern.parents, Path()) if os.path.isdir(each))
    # Scanners and cameras write `.PDF` and `.JPG`, so the letter case of a plain suffix does not count.
    below = _SUFFIX.sub(_in_either_case, str(pattern.relative_to(root)))
    names = glob.iglob(below, root_dir=root, recursive=True)
    return (root / name for name in names if not (root / name).is_dir())


def _in_either_case(suffix: re.Match[str]) -> str:
    return "".join(f"[{each.lower()}{each.upper()}]" if each.isalpha() else each for each in suffix[0])


def _is_hidden(path: Path) -> bool:
    if _HIDDEN.fullmatch(path.name):
        return True
    return os.name == "nt" and bool(getattr(path.lstat(), "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN)


def _as_cell(path: Path) -> str:
    """Write a path so that a spreadsheet cannot take it for a formula."""
    text = well_formed(str(path))
    return os.path.join(os.curdir, text) if text.startswith(FORMULA_STARTS) else text
