"""Looking at, filling and emptying the cache folder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from roboreel._core.progress import Progress
from roboreel._media.cache.entries import CacheEntry, list_entries
from roboreel._media.cache.usage import DiskUsage
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.loader import Loader
from roboreel._storage.cache_home import cache_budget, cache_home
from roboreel._storage.durable import writing
from roboreel._storage.files import is_url
from roboreel._storage.folders import Folder
from roboreel._storage.records import clear_records
from roboreel._tools.timing import time_pass


@dataclass(frozen=True)
class Cleared:
    freed: int
    in_use: list[CacheEntry]


def describe_cache() -> dict[str, Any]:
    home = cache_home()
    entries: list[dict[str, Any]] = [
        {
            "dataset": entry.dataset,
            "pictures": entry.images,
            "bytes": entry.size(),
            "last_used": entry.last_used(),
            "in_use": entry.is_in_use(),
        }
        for entry in reversed(list_entries(home))
    ]
    used = sum(entry["bytes"] for entry in entries)
    return {
        "folder": str(home.parent),
        "bytes": used,
        "budget": cache_budget(home, used),
        "datasets": entries,
    }


def warm_cache(dataset: BaseDataset, progress: Progress) -> None:
    time_pass(Loader(dataset, batch_size=32, shuffle=False), 0, progress=progress)


def clear_cache(dataset: str | None = None) -> Cleared:
    """Remove one dataset's frames, or everything. Frames that are in use stay."""
    home = cache_home()
    wanted = dataset and (dataset.rstrip("/") if is_url(dataset) else Folder.at(dataset).path)
    with writing(home):
        sizes = {s: s.size() for s in list_entries(home) if wanted in (None, s.dataset)}
        in_use = [entry for entry in sizes if not entry.remove()]
        if dataset is None:
            clear_records()
        if sizes:
            DiskUsage(home, 0).recount()
    return Cleared(sum(size for entry, size in sizes.items() if entry not in in_use), in_use)
