"""A lock on a file that lasts until it is released, or its process ends.

SQLite's own lock will not do on POSIX, where it is lost as soon as the process closes any descriptor of the file, as
copying the file does. This lock belongs to its descriptor.
"""

import os
import struct
import sys
import weakref
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_F_OFD_SETLK = 37  # This is Linux's number on every processor. A Python built with old headers lacks the name.
_UNUSED_BYTE = 2**30 + 512  # On Windows a lock also blocks reading, and SQLite never reads or locks this byte.

_held: weakref.WeakSet["FileLock"] = weakref.WeakSet()


class FileLock:
    """Locks `path`, and makes the file if it is missing. It raises `BlockingIOError` if another has the lock."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        _held.add(self)
        try:
            self._set(is_locked=True)
        except OSError as error:
            self._file.close()
            if isinstance(error, PermissionError):  # Windows and some network disks report a taken lock in this way.
                raise BlockingIOError(*error.args) from None
            raise

    @property
    def is_held(self) -> bool:
        """Whether this process has the lock. A forked child does not."""
        return not self._file.closed

    def release(self) -> None:
        if self.is_held:
            self._set(is_locked=False)
            self._file.close()

    def _set(self, is_locked: bool) -> None:
        if sys.platform == "linux":
            whole_file = struct.pack("hhqqi4x", fcntl.F_WRLCK if is_locked else fcntl.F_UNLCK, os.SEEK_SET, 0, 0, 0)
            fcntl.fcntl(self._file, _F_OFD_SETLK, whole_file)
        elif sys.platform == "win32":
            self._file.seek(_UNUSED_BYTE)
            msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK if is_locked else msvcrt.LK_UNLCK, 1)
        else:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB if is_locked else fcntl.LOCK_UN)


def address_when_locked(path: Path) -> tuple[str, bool]:
    """Give the address by which SQLite can open a file that has a `FileLock`, and say whether it is a URI.

    On POSIX our lock keeps out SQLite's, so the connection must take none. On Windows the two get on, and the path is
    given as it is, since SQLite refuses the URI of a file on a network share.
    """
    return (str(path), False) if sys.platform == "win32" else (f"{path.as_uri()}?vfs=unix-none", True)


def _leave_to_parent() -> None:
    """Close a forked child's copies of the descriptors, which would keep the locks after the parent has died."""
    for lock in _held:
        lock._file.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
