"""The episodes of one split: which record of which shard each is."""

from __future__ import annotations

import os
import posixpath
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np

from roboreel._formats.rlds.schema import Schema
from roboreel._formats.rlds.shard import Shard
from roboreel._formats.rlds.splits import Split
from roboreel.formats import DataError, Folder, Notices

_COPY = "Copy or download it again."
_MOST_THREADS = 8


class Catalog:
    """Episodes keep their numbers within the split, whichever shards are there.

    Attributes:
        numbers: Each episode's `episode_index`.
        lengths: Its stored steps; 0 if it is damaged.
        damaged: The positions of those that cannot be read.
    """

    def __init__(
        self,
        root: Folder,
        folder: str,
        split: Split,
        wanted: range | None,
        schema: Schema,
        notices: Notices,
        progress: Callable[[int, int], object],
    ) -> None:
        paths = dict(enumerate(split.paths(root, folder)))
        counts = np.array(split.counts or [0] * len(paths), np.int64)
        if wanted is not None:
            first, last = np.searchsorted(counts.cumsum(), [wanted[0], wanted[-1]], "right")
            paths = {number: paths[number] for number in range(first, last + 1)}
        present = _present(root, split, paths, notices)
        self.shards = [
            Shard(root.file(path), schema, split.counts[number] if split.counts else None)
            for number, path in present.items()
        ]
        _index_all(self.shards, progress)
        self._compare_with(split, notices)
        counts[list(present)] = found = [shard.count for shard in self.shards]
        self._shard_of = np.repeat(np.arange(len(found)), found)
        self._records = np.concatenate([np.arange(count) for count in found])
        self.numbers = np.repeat((counts.cumsum() - counts)[list(present)], found) + self._records
        self.lengths = np.concatenate(
            [np.pad(shard.lengths, (0, shard.count - len(shard.lengths))) for shard in self.shards]
        )
        if wanted is not None:
            kept = (wanted.start <= self.numbers) & (self.numbers < wanted.stop)
            self._shard_of, self._records = self._shard_of[kept], self._records[kept]
            self.numbers, self.lengths = self.numbers[kept], self.lengths[kept]
        empty = np.flatnonzero(self.lengths == 0).tolist()
        self.damaged = {episode for episode in empty if self.fault(episode)}

    def find(self, episode: int) -> tuple[Shard, int]:
        return self.shards[self._shard_of[episode]], int(self._records[episode])

    def fault(self, episode: int) -> DataError | None:
        shard, record = self.find(episode)
        return shard.fault(record)

    def first(self, count: int) -> list[int]:
        """The positions of the first episodes that have steps."""
        return [int(episode) for episode in np.flatnonzero(self.lengths)[:count]]

    def _compare_with(self, split: Split, notices: Notices) -> None:
        for shard in self.shards:
            found, end = len(shard.lengths), shard.index().facts["end"]
            if shard.listed is None:
                continue
            if end and found >= shard.listed:
                raise DataError(
                    f"{shard.file.path}, after its last episode: {end[0]}", end[1], _COPY
                )
            if found > shard.listed:
                notices.add(
                    "stale-totals",
                    f"{shard.file.path} has {found} episodes, but dataset_info.json lists"
                    f" {shard.listed}. All are read.",
                )
        size = sum(shard.index().facts["bytes"] for shard in self.shards)
        is_whole = [len(shard.lengths) for shard in self.shards] == split.counts
        if is_whole and split.size not in (0, size, size + 16 * sum(split.counts)):
            notices.add(
                "stale-totals",
                f"The records of {split.dataset}, split {split.name}, hold {size:,} bytes, but"
                f" dataset_info.json says {split.size:,}. A shard was edited or replaced.",
            )


def _present(root: Folder, split: Split, paths: dict[int, str], notices: Notices) -> dict[int, str]:
    present = {number: path for number, path in paths.items() if root.has(path)}
    lost = [posixpath.basename(path) for number, path in paths.items() if number not in present]
    if not present:
        example = f", such as {lost[0]}" if lost else ""
        raise DataError(
            f"{root.path} has no shard of the split {split.name!r}{example}.",
            "missing-file",
            "Download one or more, or choose another split.",
        )
    total = re.search(r"-of-(\d{1,9})$", next(iter(present.values())))
    if not split.counts and total and int(total[1]) > len(present):
        notices.add(
            "missing-file",
            f"{root.path} has {len(present):,} of the {int(total[1]):,} shards of the split"
            f" {split.name!r}. Only their episodes are read, and numbered from 0.",
        )
    if lost:
        held, listed = (sum(split.counts[number] for number in each) for each in (present, paths))
        notices.add(
            "missing-file",
            f"{root.path} has {len(present):,} of the {len(paths):,} shards of the split"
            f" {split.name!r}, so {held:,} of its {listed:,} episodes are read. The first that is"
            f" missing is {lost[0]}.",
        )
    return present


def _index_all(shards: Sequence[Shard], progress: Callable[[int, int], object]) -> None:
    """Progress is counted in shards, and told in the caller's thread."""
    stop = threading.Event()

    def checkpoint() -> None:
        if stop.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        for done, future in enumerate(
            [pool.submit(shard.index, checkpoint) for shard in shards], 1
        ):
            future.result()
            progress(done, len(shards))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
