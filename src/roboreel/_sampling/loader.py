"""Batches in a reproducible order, made ahead by threads."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from roboreel._model.errors import UsageError, require_choice, require_whole
from roboreel._model.source import Ints
from roboreel._model.threads import map_ahead
from roboreel._sampling.order import shuffled
from roboreel._sampling.ranks import default_threads, resolve_rank
from roboreel._sampling.samples import Batch, Samples
from roboreel._sampling.tensors import Output, require_output, to_torch

STATE_VERSION = 1
_PLACES_AT_ONCE = 1 << 16


@dataclass
class _Cursor:
    epoch: int
    delivered: int = 0
    """Samples of the epoch that all ranks together have been given."""


class Loader:
    """Iterating gives one epoch of batches; each pass is the next epoch, even after a `break`.

    The order depends on the dataset's length, `seed` and the epoch alone. Ranks deal it out in
    turn, so they get disjoint samples and equally many.

    Args:
        dataset: A `Dataset`, or the result of `from_config`.
        batch_size: Samples in a batch on each rank.
        shuffle: True for an exact shuffle, False for the dataset's order.
        seed: Names the order. Give every rank the same.
        drop_last: Whether a last, smaller batch is left out.
        rank: With `world_size`, taken from torch.distributed if that is running.
        threads: Threads that make batches; this rank's share of the cores by default, 0 for none.
        prefetch: The most batches made ahead; one more than `threads` by default.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.
    """

    def __init__(
        self,
        dataset: Samples,
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        *,
        prefetch: int | None = None,
        output: Output = "numpy",
    ) -> None:
        if not isinstance(dataset, Samples):
            raise UsageError(f"Loader takes a roboreel.Dataset, not {dataset!r:.80}.")
        require_choice("shuffle", shuffle, (True, False))
        require_output(output)
        self.dataset, self.shuffle, self.drop_last = dataset, shuffle, drop_last
        self.batch_size = require_whole("batch_size", batch_size, 1)
        self.seed = require_whole("seed", seed, -(2**63))
        self.rank, self.world_size = resolve_rank(rank, world_size)
        self.threads = (
            default_threads() if threads is None else require_whole("threads", threads, 0)
        )
        self._prefetch = None if prefetch is None else require_whole("prefetch", prefetch, 1)
        self._output = output
        self._next = self._current = _Cursor(0)

    def __len__(self) -> int:
        """The batches of a whole epoch on this rank."""
        return -(-self._share(0) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        self._current, self._next = self._next, _Cursor(self._next.epoch + 1)
        return self._run(self._current)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A state just loaded for that epoch keeps its place."""
        if require_whole("epoch", epoch, 0) != self._next.epoch:
            self._next = _Cursor(int(epoch))
        self._current = self._next

    def state_dict(self) -> dict[str, Any]:
        """Where to go on from, as plain JSON values. It is the same on every rank."""
        return {
            "version": STATE_VERSION,
            "seed": self.seed,
            "shuffle": self.shuffle,
            "epoch": self._current.epoch,
            "delivered": self._current.delivered,
            "fingerprint": self.dataset.fingerprint,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on after the last delivered batch, with any batch size and number of ranks."""
        ours = self.state_dict()
        if (
            not isinstance(state, Mapping)
            or state.get("version") != STATE_VERSION
            or ours.keys() - state
        ):
            raise UsageError(
                f"Expected the result of Loader.state_dict(), version {STATE_VERSION}, "
                f"but found {state!r:.200}."
            )
        if state["fingerprint"] != ours["fingerprint"]:
            raise UsageError(
                "This state was saved for another dataset: its episodes or features differ. "
                "Open the same data, or start a fresh epoch with set_epoch."
            )
        if state["shuffle"] != self.shuffle:
            raise UsageError(
                f"This state was saved with shuffle={state['shuffle']!r}. Pass the same."
            )
        cursor = _Cursor(*(require_whole(name, state[name], 0) for name in ("epoch", "delivered")))
        self.seed = require_whole("seed", state["seed"], -(2**63))
        self._next = self._current = cursor

    def _run(self, cursor: _Cursor) -> Iterator[Batch]:
        def make(indices: Ints) -> tuple[int, Batch]:
            batch = self.dataset.batch(indices, cursor.epoch)
            return len(indices), to_torch(batch) if self._output == "torch" else batch

        plan = self._plan(cursor.epoch, cursor.delivered, self.seed)
        made = map_ahead(make, plan, threads=self.threads, ahead=self._prefetch)
        with contextlib.closing(made):
            for size, batch in made:
                cursor.delivered += size * self.world_size
                yield batch
        if self._current is cursor:
            self._current = self._next

    def _plan(self, epoch: int, delivered: int, seed: int) -> Iterator[Ints]:
        """This rank's batches of sample numbers."""
        share, size = self._share(delivered), self.batch_size
        stride = size * max(1, _PLACES_AT_ONCE // size)
        for start in range(0, share, stride):
            turns = np.arange(start, min(start + stride, share))
            places = delivered + turns * self.world_size + self.rank
            samples = shuffled(places, len(self.dataset), seed, epoch) if self.shuffle else places
            for first in range(0, len(samples), size):
                yield samples[first : first + size]

    def _share(self, delivered: int) -> int:
        """The samples that each rank has still to get."""
        share = max(0, len(self.dataset) - delivered) // self.world_size
        return share - share % self.batch_size if self.drop_last else share
