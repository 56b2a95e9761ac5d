"""Costly work that only one thread of a machine should do, while the others wait for its result."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from roboreel._core.threads import checkpoint
from roboreel._storage.locks import FileLock

STRIPES = 251
"""How many lock files one kind of work is spread over."""
_PATIENCE_SECONDS = 60.0
"""How long to wait for another process before doing its work too: it may be suspended."""


class BusyError(Exception):
    """Another thread or process is doing the same work."""


@contextlib.contextmanager
def claimed(path: str, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file, if one can be had. Raises `BusyError` unless it may `wait`."""
    lock, deadline = None, time.monotonic() + _PATIENCE_SECONDS
    with contextlib.suppress(OSError):
        while (lock := FileLock.take(path, create=True)) is None and time.monotonic() < deadline:
            if not wait:
                raise BusyError
            checkpoint()
            time.sleep(0.001)
    try:
        yield
    finally:
        if lock is not None:
            lock.release()
