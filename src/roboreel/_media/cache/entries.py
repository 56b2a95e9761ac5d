"""The cache's folders. An entry holds one dataset's frames at one size."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from roboreel._media.cache.holds import Hold, hold, reserved
from roboreel._storage.cache_home import digest, is_digest

_LABEL = "shelf.json"
ORIGINS = "origins.jsonl"
RING = "(shuffle window)"
"""In place of the dataset, for an entry that holds a ring."""


@dataclass(frozen=True)
class CacheEntry:
    """Whoever uses an entry has a `Hold` on it, which keeps it from eviction."""

    path: Path
    dataset: str
    images: str

    @staticmethod
    def of(home: Path, dataset: str, images: str) -> CacheEntry:
        return CacheEntry(home / "frames" / digest(dataset, images), dataset, images)

    def hold(self) -> Hold:
        """Make the entry if need be, and mark it as in use."""
        held = hold(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        label = {"dataset": self.dataset, "pictures": self.images}
        (self.path / _LABEL).write_text(json.dumps(label))
        return held

    def size(self) -> int:
        """Bytes on disk."""
        total = 0
        with contextlib.suppress(FileNotFoundError), os.scandir(self.path) as files:
            for file in filter(_is_ours, files):
                with contextlib.suppress(FileNotFoundError):
                    total += file.stat().st_blocks * 512
        return total

    def last_used(self) -> float:
        try:
            return (self.path / _LABEL).stat().st_mtime
        except OSError:
            return 0.0

    def is_in_use(self) -> bool:
        """As far as can be told: a cache that is not ours to write says nothing."""
        with contextlib.suppress(OSError), reserved(self.path) as is_free:
            return not is_free
        return False

    def remove(self) -> bool:
        """Delete the entry unless it is in use, and say whether it is gone."""
        with contextlib.suppress(FileNotFoundError), reserved(self.path) as is_free:
            if not is_free:
                return False
            for file in list(filter(_is_ours, os.scandir(self.path))):
                if file.name != _LABEL:
                    os.unlink(file.path)
            (self.path / _LABEL).unlink(missing_ok=True)  # Last, so that a kill leaves an entry.
            with contextlib.suppress(OSError):  # Someone else has put a file there.
                self.path.rmdir()
        return True


def list_entries(home: Path) -> list[CacheEntry]:
    """Every entry, the longest unused first. The cache's folder may hold others' files too."""
    labels = (home / "frames").glob(f"*/{_LABEL}")
    folders = (label.parent for label in labels if is_digest(label.parent.name))
    return sorted(map(_read_label, folders), key=CacheEntry.last_used)


def _is_ours(file: os.DirEntry[str]) -> bool:
    is_named = file.name in (_LABEL, ORIGINS) or is_digest(file.name)
    return is_named and file.is_file(follow_symlinks=False)


def _read_label(path: Path) -> CacheEntry:
    try:
        label = json.loads((path / _LABEL).read_text())
        return CacheEntry(path, str(label["dataset"]), str(label["pictures"]))
    except (OSError, ValueError, KeyError, TypeError):
        return CacheEntry(path, "(unknown)", "(unknown)")
