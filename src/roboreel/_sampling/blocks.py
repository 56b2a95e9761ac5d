"""The block shuffle: shuffled runs of whole GOPs, mixed within a window.

It trades mixing for decoding. A block's samples all come within about a window of each other, so
its frames can be held in a ring from the first to the last, and are decoded once without a cache.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._sampling.order import mix, shuffled, stream

Deal = tuple[int, int]
"""A number of ranks, and how many samples each of them has taken."""


def first_dealt(
    count: int, share: int, earlier: Sequence[Deal], world_size: int, rank: int, turns: Ints
) -> Ints:
    """Where a rank's turns lie in the stretches of `share` that an epoch's first ranks had.

    What `earlier` numbers of ranks left of their stretches lies end to end, and is dealt anew.
    """
    shares = [share]
    for (ranks, taken), (later, _) in itertools.pairwise([*earlier, (world_size, 0)]):
        count -= ranks * taken
        shares.append(count // later)
    places = rank * shares.pop() + turns
    for (ranks, taken), own in zip(reversed(earlier), reversed(shares), strict=True):
        rest = own - taken
        places = places + taken * (np.minimum(places // rest + 1, ranks) if rest else ranks)
    return places


class BlockOrder:
    """The blocks lie end to end in a shuffled order, and each rank has one stretch of that.

    Stretches are equally long, so a block is split only where two of them meet.
    """

    def __init__(self, block_starts: Ints, count: int, window: int, seed: int, epoch: int) -> None:
        order = shuffled(np.arange(len(block_starts)), len(block_starts), seed, epoch)
        self._firsts = block_starts[order]
        self._starts = starts_of(np.diff(block_starts, append=count)[order])
        self._count = count
        self._window = window
        self._key = stream(seed, epoch, 1)

    def samples(self, earlier: Sequence[Deal], world_size: int, rank: int, turns: Ints) -> Ints:
        """A rank's samples at these turns."""
        share = self._count // (earlier[0][0] if earlier else world_size)
        places = first_dealt(self._count, share, earlier, world_size, rank, turns)
        samples = np.empty_like(places)
        for stretch in np.unique(places // share).tolist():
            chosen = places // share == stretch
            samples[chosen] = self._mixed(
                places[chosen], stretch * share, min(self._count, (stretch + 1) * share)
            )
        return samples

    def _mixed(self, places: Ints, start: int, stop: int) -> Ints:
        """Each sample is delayed at random by up to a window from its block's start.

        No sample moves by two windows, so sorting the neighbourhood of `places` is enough.
        """
        low = max(start, int(places.min()) - 4 * self._window)
        near = np.arange(low, min(stop, int(places.max()) + 4 * self._window))
        blocks = run_at(self._starts, near)
        delays = mix(near.astype(np.uint64) ^ self._key) / 2.0**64 * self._window
        order = np.argsort(
            np.maximum(self._starts[blocks], near - self._window // 2) + delays, kind="stable"
        )
        samples: Ints = (self._firsts[blocks] + near - self._starts[blocks])[order[places - low]]
        return samples
