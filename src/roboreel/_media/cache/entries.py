"""The cache's folders. An entry holds one dataset's frames at one size."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from roboreel._storage.cache_home import digest
from roboreel._storage.locks import FileLock

_LABEL = "shelf.json"


@dataclass(frozen=True)
class CacheEntry:
    """Whoever uses an entry holds a shared lock on its folder, which keeps it from eviction."""

    path: Path
    dataset: str
    images: str

    @staticmethod
    def of(home: Path, dataset: str, images: str) -> CacheEntry:
        return CacheEntry(home / "frames" / digest(dataset, images), dataset, images)

    def hold(self) -> FileLock | None:
        """Make the entry if need be, and mark it as in use."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock.take(self.path, shared=True, wait=True)
        self.path.mkdir(parents=True, exist_ok=True)  # It may have been evicted while we waited.
        label = {"dataset": self.dataset, "pictures": self.images}
        (self.path / _LABEL).write_text(json.dumps(label))
        return lock

    def size(self) -> int:
        """Bytes on disk."""
        total = 0
        with contextlib.suppress(FileNotFoundError), os.scandir(self.path) as files:
            for file in files:
                with contextlib.suppress(FileNotFoundError):
                    total += file.stat().st_blocks * 512
        return total

    def last_used(self) -> float:
        try:
            return (self.path / _LABEL).stat().st_mtime
        except OSError:
            return 0.0

    def is_in_use(self) -> bool:
        try:
            return FileLock.take(self.path) is None
        except FileNotFoundError:
            return False

    def remove(self) -> bool:
        """Delete the entry unless it is in use, and say whether it is gone."""
        with contextlib.suppress(FileNotFoundError):
            if (lock := FileLock.take(self.path)) is None:
                return False
            shutil.rmtree(self.path)
            lock.release()
        return True


def list_entries(home: Path) -> list[CacheEntry]:
    """Every entry, the longest unused first."""
    folders = (path for path in (home / "frames").glob("*") if path.is_dir())
    return sorted(map(_read_label, folders), key=CacheEntry.last_used)


def _read_label(path: Path) -> CacheEntry:
    try:
        label = json.loads((path / _LABEL).read_text())
        return CacheEntry(path, str(label["dataset"]), str(label["pictures"]))
    except (OSError, ValueError, KeyError, TypeError):
        return CacheEntry(path, "(unknown)", "(unknown)")
