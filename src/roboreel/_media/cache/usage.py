"""The machine-wide count of cached bytes, which holds every process to one budget."""

from __future__ import annotations

import contextlib
import os
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from roboreel._media.cache.entries import list_entries
from roboreel._storage.locks import FileLock

_ENTRY = struct.Struct("<qq")
"""The count and its complement, by which damage shows."""
_RECOUNT_SECONDS = 30.0
_BLOCK = 4096

_recounted: dict[Path, float] = {}
"""When a cache's budget last seemed spent and was counted again. A mixture's members share that."""


class DiskUsage:
    """The count may run high, since deletions go unrecorded; it is redone when it says full."""

    def __init__(self, home: Path, budget: int) -> None:
        self._home, self._budget = home, budget
        self._path = f"{home}/ledger"

    def spend(self, size: int, allocate: Callable[[], None], *, pieces: int = 1) -> bool:
        """Call `allocate` and count `size` bytes in so many `pieces`, if the budget has them."""
        size += 2 * _BLOCK * pieces
        with self._locked() as descriptor:
            used = _read(descriptor)
            last = _recounted.get(self._home, float("-inf"))
            is_due = time.monotonic() - last > _RECOUNT_SECONDS
            if used is None or (used + size > self._budget and is_due):
                used = self._recount(descriptor)
                _recounted[self._home] = time.monotonic()
            if used + size > self._budget:
                return False
            allocate()
            _write(descriptor, used + size)
            return True

    def delete(self, file: Path) -> None:
        """Delete a slot file, if it is there, and count that."""
        with contextlib.suppress(FileNotFoundError), self._locked() as descriptor:
            size = file.stat().st_blocks * 512
            file.unlink()
            if (used := _read(descriptor)) is not None:
                _write(descriptor, used - size)

    def doubt(self) -> None:
        """Have the count redone when it is next needed."""
        with contextlib.suppress(OSError):
            os.truncate(self._path, 0)

    def estimate(self) -> int:
        """The count as it stands, without a look at every entry."""
        with self._locked() as descriptor:
            used = _read(descriptor)
            return self._recount(descriptor) if used is None else used

    def recount(self) -> None:
        with self._locked() as descriptor:
            self._recount(descriptor)

    def _recount(self, descriptor: int) -> int:
        used = _BLOCK + sum(entry.size() for entry in list_entries(self._home))
        _write(descriptor, used)
        return used

    @contextlib.contextmanager
    def _locked(self) -> Iterator[int]:
        lock = FileLock.take(self._path, wait=True, create=True)
        assert lock is not None
        try:
            yield lock.descriptor
        finally:
            lock.release()


def _read(descriptor: int) -> int | None:
    entry = os.pread(descriptor, _ENTRY.size, 0)
    if len(entry) != _ENTRY.size:
        return None
    used, complement = _ENTRY.unpack(entry)
    return int(used) if used >= 0 and complement == ~used else None


def _write(descriptor: int, used: int) -> None:
    os.pwrite(descriptor, _ENTRY.pack(used, ~used), 0)
