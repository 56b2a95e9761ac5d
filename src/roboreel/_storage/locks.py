"""Advisory locks between threads and processes. The kernel frees them when a holder dies."""

from __future__ import annotations

import errno
import fcntl
import os
import weakref
from pathlib import Path

UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


class FileLock:
    """A lock on a file or folder, held until `release` or garbage collection.

    Where the file system has no locks, as Lustre without its flock option, everyone gets one that
    is not `is_real`.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.is_real = descriptor, True
        self.release = weakref.finalize(self, _release, descriptor, os.getpid())

    @staticmethod
    def take(path: Path | str, *, wait: bool = False, create: bool = False) -> FileLock | None:
        """The lock, or None if someone else has it and `wait` is false."""
        flags = os.O_RDWR | os.O_CREAT if create else os.O_RDONLY
        lock = FileLock(os.open(path, flags, 0o666))
        mode = fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)
        try:
            fcntl.flock(lock.descriptor, mode)
        except BlockingIOError:
            lock.release()
            return None
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
            lock.is_real = False
        return lock


def _release(descriptor: int, owner: int) -> None:
    # Forked children share the lock. Closing alone would leave it with them, and unlocking in
    # one of them would take it from the owner.
    try:
        if os.getpid() == owner:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)
