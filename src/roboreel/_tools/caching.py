"""Looking at, filling and emptying the cache folder."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from typing import Any

from roboreel._core.progress import Progress
from roboreel._media.cache.entries import Shelf, list_shelves
from roboreel._media.cache.usage import Ledger
from roboreel._sampling.base import Samples
from roboreel._sampling.loader import Loader
from roboreel._storage.cache_home import cache_budget, cache_home
from roboreel._storage.durable import writing
from roboreel._storage.files import Folder, is_url
from roboreel._storage.records import RECORDS
from roboreel._tools.timing import time_pass


@dataclass(frozen=True)
class Cleared:
    freed: int
    in_use: list[Shelf]


def describe_cache() -> dict[str, Any]:
    home = cache_home()
    shelves: list[dict[str, Any]] = [
        {
            "dataset": shelf.dataset,
            "pictures": shelf.pictures,
            "bytes": shelf.size(),
            "last_used": shelf.last_used(),
            "in_use": shelf.is_in_use(),
        }
        for shelf in reversed(list_shelves(home))
    ]
    used = sum(shelf["bytes"] for shelf in shelves)
    return {
        "folder": str(home.parent),
        "bytes": used,
        "budget": cache_budget(home, used),
        "datasets": shelves,
    }


def warm_cache(dataset: Samples, progress: Progress) -> None:
    time_pass(Loader(dataset, batch_size=32, shuffle=False), 0, progress=progress)


def clear_cache(dataset: str | None = None) -> Cleared:
    """Remove one dataset's frames, or everything. Frames that are in use stay."""
    home = cache_home()
    wanted = dataset and (dataset.rstrip("/") if is_url(dataset) else Folder.at(dataset).path)
    with writing(home):
        sizes = {s: s.size() for s in list_shelves(home) if wanted in (None, s.dataset)}
        in_use = [shelf for shelf in sizes if not shelf.remove()]
        if dataset is None:
            shutil.rmtree(home / RECORDS, ignore_errors=True)
        if sizes:
            Ledger(home, 0).recount()
    return Cleared(sum(size for shelf, size in sizes.items() if shelf not in in_use), in_use)
