"""Our order for torch's DataLoader."""

from __future__ import annotations

from collections.abc import Iterator

from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import EpochIndex, Request
from roboreel._sampling.epochs import Epochs


class Sampler(Epochs):
    """A `sampler` for torch's DataLoader, with the order, ranks and epochs of `Loader`.

    Its indices carry the epoch, so random transforms follow it in persistent workers too.
    """

    def __init__(
        self,
        dataset: BaseDataset,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(dataset, shuffle, seed, rank, world_size)

    def __len__(self) -> int:
        return self._share(0)

    def __iter__(self) -> Iterator[int]:
        # A generator, so that an epoch begins with its first index: torch asks for iterators
        # that it never uses.
        cursor = self._begin()
        for indices in self._plan(cursor, len(self), 1024):
            yield from EpochIndex.each_of(self.dataset.weighted(Request.of(indices, cursor.epoch)))
