"""Which frames the cache keeps when not all of them fit.

Under a uniform shuffle every frame is as likely as any other, so swapping frames of one dataset
gains nothing. The room goes to the cameras that cost the most decoding for each byte; the one that
fits only in part keeps its first rows.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import filesize

from roboreel._media.cache.entries import RING, CacheEntry, list_entries
from roboreel._media.cache.origins import free_outdated
from roboreel._media.cache.usage import DiskUsage
from roboreel._storage.cache_home import cache_budget

log = logging.getLogger("roboreel")

_ENTRIES_FOR_EACH = 32
_REST = 20
"""A look at every entry is cheap beside a plan that has one in `_ENTRIES_FOR_EACH` of them. Any
other plan takes one only `_REST` times the last one's duration after that."""

_surveys: dict[Path, tuple[int, float]] = {}
"""How many entries a cache had when all were last looked at, and when they may be again."""


@dataclass(frozen=True)
class Demand:
    """What one camera would like to keep."""

    size: int
    cost_per_byte: float


@dataclass(frozen=True)
class Room:
    """Bytes.

    Attributes:
        free: What other datasets leave of the budget, for these frames and for all rings.
        rings: What the rings of running loaders take of that.
        is_final: False if there may be more, once unused datasets have been evicted.
    """

    budget: int = 0
    free: int = 0
    rings: int = 0
    is_final: bool = True


def find_room(home: Path, ours: Collection[CacheEntry], need: int, *, is_urgent: bool) -> Room:
    """Room for `need` bytes, after evicting unused datasets as far as that helps."""
    home.mkdir(parents=True, exist_ok=True)
    usage = DiskUsage(home, 0)
    used = usage.estimate()
    budget = cache_budget(home, used)
    if budget - used >= need:
        return Room(budget, budget - used)
    for entry in ours:
        free_outdated(entry.path, usage)
    free = budget - usage.estimate() + sum(entry.size() for entry in ours)
    count, due = _surveys.get(home, (0, 0.0))
    is_cheap = count <= _ENTRIES_FOR_EACH * len(ours) or time.monotonic() >= due
    if free >= need or not (is_urgent or is_cheap):
        return Room(budget, free, is_final=free >= need)
    return _make_room(home, ours, need)


def share_out(demands: Sequence[Demand], room: int) -> list[float]:
    """The part of each camera's rows that is kept, from 0 to 1."""
    shares = [0.0] * len(demands)
    for number in sorted(range(len(demands)), key=lambda each: -demands[each].cost_per_byte):
        shares[number] = min(1.0, max(0, room) / max(1, demands[number].size))
        room -= demands[number].size
    return shares


def report(home: Path, room: Room, need: int) -> None:
    fitting = max(0, min(room.free - room.rings, need))
    log.log(
        logging.INFO if fitting == need else logging.WARNING,
        "Frame cache in %s, up to %s: %d%% of this dataset's %s of frames fit.%s",
        home.parent,
        filesize.decimal(room.budget),
        100 * fitting // need if need else 100,
        filesize.decimal(need),
        "" if fitting == need else " To keep more, raise ROBOREEL_CACHE_SIZE or set image_size.",
    )


def _make_room(home: Path, ours: Collection[CacheEntry], need: int) -> Room:
    start = time.monotonic()
    sizes = {entry: entry.size() for entry in list_entries(home)}
    budget = cache_budget(home, sum(sizes.values()))
    rings = sum(
        size for entry, size in sizes.items() if entry.dataset == RING and not entry.remove()
    )
    held = {entry.path for entry in ours}
    others = {e: size for e, size in sizes.items() if e.path not in held and e.dataset != RING}
    free = budget - _evict(others, keep=budget - rings - need)
    DiskUsage(home, budget).recount()
    _surveys[home] = len(sizes), time.monotonic() + _REST * (time.monotonic() - start)
    return Room(budget, free, rings)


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
