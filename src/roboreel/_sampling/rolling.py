"""The rolling shuffle: a window of blocks that is full from an epoch's first batch to its last.

The blocks lie end to end in a shuffled order. Each is open for a span of time, and its samples come
at random moments of that span. A whole window of blocks opens at once, each later block opens as
the one a window before it closes, and the last window closes at once.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Array, Ints, run_at, starts_of, steps_of
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Request
from roboreel._sampling.blocks import Deal, first_dealt
from roboreel._sampling.order import mix, stream

_PLACES_AT_ONCE = 1 << 16
_LONGEST_RUN = 1024


def find_runs(dataset: BaseDataset, epoch: int, window: int) -> tuple[Ints, Ints]:
    """Where an epoch's runs of neighbouring places in one block start, and their blocks' ids.

    Most blocks are one run. Those of a thinned dataset are scattered.
    """
    firsts, ids = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for start in range(0, len(dataset), _PLACES_AT_ONCE):
        places = np.arange(start, min(start + _PLACES_AT_ONCE, len(dataset)))
        found = dataset.block_ids(dataset.weighted(Request.of(places, epoch)), window)
        edges = np.flatnonzero(np.diff(found, prepend=~found[0]))
        firsts.append(places[edges])
        ids.append(found[edges])
    # Heavy sample weights make runs of any length, whose pieces become blocks of their own.
    starts, longest = np.concatenate(firsts), max(window // 4, _LONGEST_RUN)
    counts = -(-np.diff(starts, append=len(dataset)) // longest)
    pieces = steps_of(counts)
    return starts.repeat(counts) + pieces * longest, np.concatenate(ids).repeat(counts) ^ (
        pieces << 40
    )


class RollingOrder:
    """Each rank has one stretch of the blocks, and `echo` turns for each of its samples."""

    def __init__(
        self, runs: tuple[Ints, Ints], count: int, window: int, echo: int, seed: int, epoch: int
    ) -> None:
        firsts, ids = runs
        keys = mix(mix(ids.view(np.uint64)) ^ stream(seed, epoch, 2))
        order = np.argsort(keys, kind="stable")
        self._firsts = firsts[order]
        self._runs = starts_of(np.diff(firsts, append=count)[order])
        is_first = np.diff(keys[order], prepend=~keys[order[:1]]) != 0
        self._blocks = self._runs[:-1][is_first]
        self._count, self._window, self._echo = count, window, echo
        self._reach = window + 2 * int(np.diff(self._blocks, append=count).max(initial=0))
        self._key = stream(seed, epoch, 3)

    def samples(
        self, earlier: Sequence[Deal], world_size: int, rank: int, turns: Ints
    ) -> tuple[Ints, Ints, Ints]:
        """A rank's samples at these turns, which of its echoes each is, and their blocks."""
        echo = self._echo
        share = self._count // (earlier[0][0] if earlier else world_size)
        places = first_dealt(self._count * echo, share * echo, earlier, world_size, rank, turns)
        stretches = places // (share * echo)
        for stretch in np.unique(stretches).tolist():
            chosen, start = stretches == stretch, stretch * share
            places[chosen] = self._mixed(places[chosen], start, min(self._count, start + share))
        line, echoes = np.divmod(places, echo)
        runs = run_at(self._runs, line)
        return self._firsts[runs] + line - self._runs[runs], echoes, run_at(self._blocks, line)

    def _mixed(self, places: Ints, start: int, stop: int) -> Ints:
        """No sample moves further than `_reach`, so sorting the neighbourhood is enough."""
        echo, window = self._echo, self._window
        low = max(start, int(places.min()) // echo - self._reach)
        near = np.arange(low, min(stop, int(places.max()) // echo + 1 + self._reach))
        at = np.maximum(self._blocks[run_at(self._blocks, near)] - start, 0)
        opens = np.where(at < window, 0, at)
        closes = np.where(at + window < stop - start, at, stop - start) + window
        moments = opens[:, None] + self._phases(near) * (closes - opens)[:, None]
        found: Ints = low * echo + np.argsort(moments.ravel(), kind="stable")[places - low * echo]
        return found

    def _phases(self, near: Ints) -> Array:
        """From 0 to 1, [samples, echo]. A sample's are at least 1 / (2·echo) apart."""
        words = mix(near.astype(np.uint64) ^ self._key)[:, None]
        if self._echo == 1:
            return np.asarray(words / 2.0**64)
        echoes = np.arange(self._echo, dtype=np.uint64)
        jitter = mix(words + echoes) / 2.0**65
        return np.asarray((words / 2.0**64 + (echoes + jitter) / self._echo) % 1)
