"""Which cache entries are in use, on one open file however many they are.

Each entry has a byte of one lock file, on which its users hold shared locks. The kernel frees them
when a process dies. Such locks belong to a whole process, so it keeps its own list of them.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from xxhash import xxh3_64_intdigest

from roboreel._storage.locks import UNSUPPORTED


class _LockFile:
    """Opened once in a process, since closing it anywhere lets go of all locks on it."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def lock(self, byte: int, mode: int) -> bool:
        """False if it is taken. Where the file system has no locks, everyone gets it."""
        try:
            fcntl.lockf(self.descriptor, mode, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
        return True


class Hold:
    """Keeps an entry from eviction until it is garbage."""

    def __init__(self, file: _LockFile, byte: int) -> None:
        file.lock(byte, fcntl.LOCK_SH)
        weakref.finalize(self, _release, file, byte).atexit = False


_files: weakref.WeakValueDictionary[tuple[int, int], _LockFile] = weakref.WeakValueDictionary()
_holds: weakref.WeakValueDictionary[tuple[int, _LockFile, int], Hold]
_holds = weakref.WeakValueDictionary()
_guard = threading.RLock()
os.register_at_fork(
    before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_guard.release
)


def hold(entry: Path) -> Hold:
    """Waits while the entry is being evicted."""
    with _guard:
        file, byte = _place(entry)
        found = _holds.get((os.getpid(), file, byte)) or Hold(file, byte)
        _holds[os.getpid(), file, byte] = found
        return found


@contextlib.contextmanager
def reserved(entry: Path) -> Iterator[bool]:
    """Whether nobody holds the entry. If so, nobody can begin to within this."""
    with _guard:
        file, byte = _place(entry)
        try:
            is_ours = (os.getpid(), file, byte) in _holds
            yield not is_ours and file.lock(byte, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            _release(file, byte)


def _release(file: _LockFile, byte: int) -> None:
    with _guard:
        if (os.getpid(), file, byte) not in _holds:
            file.lock(byte, fcntl.LOCK_UN)


def _place(entry: Path) -> tuple[_LockFile, int]:
    """Files are told apart by inode, because the cache may be deleted and made anew."""
    path = entry.parents[1] / "locks" / "entries"
    try:
        file = _files[_identity(path.stat())]
    except (FileNotFoundError, KeyError):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = _LockFile(path)
        _files[_identity(os.fstat(file.descriptor))] = file
    return file, xxh3_64_intdigest(os.fsencode(entry.name)) >> 2


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
