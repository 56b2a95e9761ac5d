"""Where rings lie: in memory, or in an entry of the cache that lasts as long as they do."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable
from pathlib import Path

from roboreel._media.cache.entries import RING, CacheEntry, list_entries
from roboreel._media.cache.holds import Hold
from roboreel._media.cache.ring import Ring, ring_size
from roboreel._media.cache.usage import DiskUsage
from roboreel._storage.cache_home import digest


def ring_in_memory(slots: int, frame_bytes: int) -> Ring:
    """It takes memory only as it is written. Where there is no memfd, it is a temporary file."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("roboreel-ring")
        return Ring(f"/proc/{os.getpid()}/fd/{descriptor}", descriptor, slots, frame_bytes)
    descriptor, path = tempfile.mkstemp(prefix="roboreel-ring-")
    ring = Ring(path, descriptor, slots, frame_bytes)
    weakref.finalize(ring, _unlink, path, os.getpid())
    return ring


def ring_on_disk(
    home: Path, budget: int, slots: int, frame_bytes: int, spare: Iterable[Path]
) -> Ring | None:
    """None if there is no room, even after deleting the `spare` slot files. Raises `OSError`."""
    for entry in list_entries(home):
        if entry.dataset == RING:  # Its process was killed, unless it is in use.
            entry.remove()
    usage, size = DiskUsage(home, budget), ring_size(slots, frame_bytes)
    entry = CacheEntry.of(home, RING, f"of process {os.getpid()}, {uuid.uuid4().hex[:8]}")
    held, path = entry.hold(), str(entry.path / digest())
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    ring = Ring(path, descriptor, slots, frame_bytes)
    weakref.finalize(ring, _remove, entry, usage, held, os.getpid())
    usage.recount()
    spare = iter(spare)
    while not usage.spend(size, lambda: _allocate(descriptor, size)):
        if (file := next(spare, None)) is None:
            return None
        usage.delete(file)
    return ring


def _allocate(descriptor: int, size: int) -> None:
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)


def _unlink(path: str, owner: int) -> None:
    if os.getpid() == owner:
        Path(path).unlink(missing_ok=True)


def _remove(entry: CacheEntry, usage: DiskUsage, held: Hold, owner: int) -> None:
    """The collector may call this within any lock, so it takes none."""
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            os.truncate(entry.path / digest(), 0)  # Workers may still have it open.
        shutil.rmtree(entry.path, ignore_errors=True)
        usage.doubt()
