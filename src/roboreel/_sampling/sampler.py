"""Our order for torch's DataLoader."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from roboreel._core.arguments import require_whole
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import EpochIndex
from roboreel._sampling.epochs import Cursor, Shuffle
from roboreel._sampling.feeding import Feeder
from roboreel._sampling.prefetch import wait_for
from roboreel._sampling.ranks import default_threads

_AT_ONCE = 64


class Sampler(Feeder):
    """A `sampler` for torch's DataLoader, with the order, ranks and epochs of `Loader`.

    Its indices carry the epoch, so random transforms follow it in persistent workers too.

    With "rolling" or "blocks", the sampler's own threads decode the frames and the workers read
    them. Make it before the workers start.

    Args:
        dataset: The one that the DataLoader gets: a `Dataset`, a `Mixture`, or the result of
            `from_config`.
        shuffle: True for an exact shuffle, False for the dataset's order, or "rolling" or "blocks"
            as `Loader` has them.
        seed: Names the order. Give every rank the same.
        rank: This process's number among those that train together, from 0.
        world_size: How many they are. By default it and `rank` come from torch.distributed, if that
            is running.
        shuffle_window: The samples that each rank mixes together, with "rolling" or "blocks".
        echo: How often "rolling" serves each sample in an epoch, from one decoding.
        threads: Those that decode; this rank's share of the cores by default.
        in_flight: The samples that the DataLoader asks for ahead of use, whose frames must stay:
            `batch_size * num_workers * prefetch_factor`. A quarter of the window by default, from
            256 to 2,048.

    Examples:
        >>> dataset = roboreel.Dataset(roboreel.open("demo/lerobot"), keys=["action"])
        >>> len(roboreel.Sampler(dataset, rank=0, world_size=2))
        180
    """

    def __init__(
        self,
        dataset: BaseDataset,
        shuffle: Shuffle = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        shuffle_window: int | None = None,
        echo: int = 1,
        threads: int | None = None,
        in_flight: int | None = None,
    ) -> None:
        super().__init__(dataset, shuffle, seed, rank, world_size, shuffle_window, echo)
        threads = default_threads() if threads is None else require_whole("threads", threads, 0)
        if in_flight is None:
            in_flight = min(2048, max(256, self.shuffle_window // 4))
        self._set_up(threads, require_whole("in_flight", in_flight, 0) + 4 * _AT_ONCE, "dataset")

    def __len__(self) -> int:
        return self._share(Cursor(0))

    def __iter__(self) -> Iterator[int]:
        # A generator, so that an epoch begins with its first index: torch asks for iterators
        # that it never uses.
        cursor = self._begin()
        plan = self._plan(cursor, self._share(cursor), _AT_ONCE)
        with contextlib.closing(self._feed(plan)) as fed:
            for request, decoding in fed:
                wait_for(decoding)
                yield from EpochIndex.each_of(self.dataset.weighted(request))
