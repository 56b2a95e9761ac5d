"""Batches in a reproducible order, made ahead by threads."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from roboreel._core.arrays import Ints
from roboreel._core.errors import require_whole
from roboreel._core.notices import warn
from roboreel._core.threads import map_ahead
from roboreel._media.held import HeldFrames, held_frames
from roboreel._sampling.base import BaseDataset, Batch
from roboreel._sampling.epochs import SHUFFLE_WINDOW, Cursor, Epochs, Shuffle
from roboreel._sampling.ranks import default_threads
from roboreel._sampling.tensors import Output, Uploader, require_output, to_torch

_COSTLY_DECODES = 8
_PREPARED_SAMPLES = 128
"""For each thread. A block of 250 samples is work for one thread a camera."""


class Loader(Epochs):
    """Iterating gives one epoch of batches; each pass is the next epoch, even after a `break`.

    The order depends on the dataset, `seed`, the epoch and `shuffle` alone. Ranks get disjoint
    samples and equally many.

    Args:
        dataset: A `Dataset`, a `Mixture`, or the result of `from_config`.
        batch_size: Samples in a batch on each rank.
        shuffle: True for an exact shuffle, False for the dataset's order, or "blocks" for long-GOP
            video that does not fit the cache.
        seed: Names the order. Give every rank the same.
        drop_last: Whether a last, smaller batch is left out.
        rank: With `world_size`, taken from torch.distributed if that is running.
        threads: Threads that make batches; this rank's share of the cores by default, 0 for none.
        prefetch: The most batches made ahead; one more than `threads` by default.
        shuffle_window: The samples that "blocks" mixes together, and holds in memory.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.
        device: A torch device. Batches arrive there as tensors, pinned and copied ahead of use.
    """

    def __init__(
        self,
        dataset: BaseDataset,
        batch_size: int = 32,
        shuffle: Shuffle = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        *,
        prefetch: int | None = None,
        shuffle_window: int = SHUFFLE_WINDOW,
        output: Output = "numpy",
        device: Any = None,
    ) -> None:
        super().__init__(dataset, shuffle, seed, rank, world_size, shuffle_window)
        require_output(output)
        self.batch_size = require_whole("batch_size", batch_size, 1)
        self.drop_last = drop_last
        self.threads = (
            default_threads() if threads is None else require_whole("threads", threads, 0)
        )
        self._prefetch = None if prefetch is None else require_whole("prefetch", prefetch, 1)
        self._output = output
        self._uploader = None if device is None else Uploader(device)
        if self.shuffle is True and (cost := dataset.uncached_cost()) >= _COSTLY_DECODES:
            warn(
                f"Not all frames fit the cache, and an exact shuffle decodes about {cost:.0f}"
                " frames for each that it uses. Raise ROBOREEL_CACHE_SIZE, set a smaller"
                ' image_size, pass shuffle="blocks", or run "roboreel convert'
                ' --keyframe-interval 2".'
            )

    def __len__(self) -> int:
        """The batches of a whole epoch on this rank."""
        return -(-self._wanted(0) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        return self._run(self._begin())

    def state_dict(self) -> dict[str, Any]:
        """Where to go on from, as plain JSON values. It is the same on every rank."""
        return self._state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on after the last delivered batch, with any batch size and number of ranks."""
        self._load(state)

    def _run(self, cursor: Cursor) -> Iterator[Batch]:
        held = HeldFrames(self.shuffle_window) if self.shuffle == "blocks" else None

        def make(indices: Ints) -> tuple[int, Batch]:
            with held_frames.set(held):
                batch = self.dataset.batch(indices, cursor.epoch)
            if self._uploader is not None:
                return len(indices), self._uploader.send(batch)
            return len(indices), to_torch(batch) if self._output == "torch" else batch

        def prepare(indices: Ints) -> Ints:
            with held_frames.set(held):
                self.dataset.prepare(indices, cursor.epoch)
            return indices

        with contextlib.ExitStack() as stack:
            plan = self._plan(
                dataclasses.replace(cursor), self._wanted(cursor.delivered), self.batch_size
            )
            if held is not None and self.threads:
                # Decode the coming blocks while these are served.
                reach = min(self.shuffle_window // 2, self.threads * _PREPARED_SAMPLES)
                ahead = max(1, reach // self.batch_size)
                prepared = map_ahead(prepare, plan, threads=self.threads, ahead=ahead)
                plan = stack.enter_context(contextlib.closing(prepared))
            batches = map_ahead(make, plan, threads=self.threads, ahead=self._prefetch)
            for size, batch in stack.enter_context(contextlib.closing(batches)):
                cursor.delivered += size * self.world_size
                yield batch if self._uploader is None else self._uploader.receive(batch)
        self._end(cursor)

    def _wanted(self, delivered: int) -> int:
        share = self._share(delivered)
        return share - share % self.batch_size if self.drop_last else share
