"""Which frames the cache keeps when not all of them fit.

Under a uniform shuffle every frame is as likely as any other, so swapping frames of one dataset
gains nothing. The room goes to the cameras that cost the most decoding for each byte; the one that
fits only in part keeps its first rows.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich import filesize

from roboreel._media.cache.entries import CacheEntry, list_entries
from roboreel._media.cache.usage import DiskUsage
from roboreel._storage.cache_home import cache_budget

log = logging.getLogger("roboreel")


@dataclass(frozen=True)
class Demand:
    """What one camera would like to keep."""

    size: int
    cost_per_byte: float


@dataclass(frozen=True)
class Plan:
    budget: int
    shares: dict[str, float]
    """The part of each camera's rows that is kept, from 0 to 1."""


def make_plan(home: Path, ours: Collection[CacheEntry], demands: Mapping[str, Demand]) -> Plan:
    """Share out the budget, after evicting unused datasets as far as that helps."""
    need = sum(demand.size for demand in demands.values())
    used = DiskUsage(home, 0).estimate()
    budget = cache_budget(home, used)
    room = budget - used
    if room < need:
        budget, room = _make_room(home, ours, need)

    shares, fitting = {}, max(0, min(room, need))
    for key, demand in sorted(demands.items(), key=lambda item: -item[1].cost_per_byte):
        shares[key] = min(1.0, max(0, room) / max(1, demand.size))
        room -= demand.size
    log.log(
        logging.INFO if fitting == need else logging.WARNING,
        "Frame cache in %s, up to %s: %d%% of this dataset's %s of frames fit.%s",
        home.parent,
        filesize.decimal(budget),
        100 * fitting // need if need else 100,
        filesize.decimal(need),
        "" if fitting == need else " To keep more, raise ROBOREEL_CACHE_SIZE or set image_size.",
    )
    return Plan(budget, shares)


def _make_room(home: Path, ours: Collection[CacheEntry], need: int) -> tuple[int, int]:
    """The budget, and what other datasets leave of it."""
    sizes = {entry: entry.size() for entry in list_entries(home)}
    budget = cache_budget(home, sum(sizes.values()))
    held = {entry.path for entry in ours}
    others = {entry: size for entry, size in sizes.items() if entry.path not in held}
    room = budget - _evict(others, keep=budget - need)
    DiskUsage(home, budget).recount()
    return budget, room


def _evict(sizes: dict[CacheEntry, int], keep: int) -> int:
    """Remove whole datasets, the longest unused first, down to `keep` bytes. Returns the rest."""
    total = sum(sizes.values())
    datasets: dict[str, list[CacheEntry]] = {}
    for entry in sizes:
        datasets.setdefault(entry.dataset, []).append(entry)
    for entries in sorted(datasets.values(), key=lambda entries: entries[-1].last_used()):
        if total <= keep:
            break
        total -= sum(sizes[entry] for entry in entries if entry.remove())
    return total
