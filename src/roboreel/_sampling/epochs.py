"""Which samples a rank gets, epoch after epoch, and where an interrupted run goes on."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import UsageError, require_choice, require_whole
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.blocks import BlockOrder, Deal
from roboreel._sampling.order import shuffled
from roboreel._sampling.ranks import resolve_rank
from roboreel._storage.cache_home import digest

Shuffle = bool | Literal["blocks"]

STATE_VERSION = 1
SHUFFLE_WINDOW = 2048
_PLACES_AT_ONCE = 1 << 16


@dataclass
class Cursor:
    epoch: int
    delivered: int = 0
    """Samples of the epoch that all ranks together have been given."""
    earlier: tuple[Deal, ...] = ()
    """How the first of them were dealt, if to other numbers of ranks than now."""


class Epochs:
    """Each pass is the next epoch, even after a `break`."""

    def __init__(
        self,
        dataset: BaseDataset,
        shuffle: Shuffle,
        seed: int,
        rank: int | None,
        world_size: int | None,
        shuffle_window: int = SHUFFLE_WINDOW,
    ) -> None:
        if not isinstance(dataset, BaseDataset):
            raise UsageError(f"Expected a roboreel dataset, found {dataset!r:.80}.")
        require_choice("shuffle", shuffle, (True, False, "blocks"))
        self.dataset = dataset
        self.shuffle: Shuffle = "blocks" if shuffle == "blocks" else bool(shuffle)
        self.seed = require_whole("seed", seed, -(2**63))
        self.shuffle_window = require_whole("shuffle_window", shuffle_window, 1)
        self.rank, self.world_size = resolve_rank(rank, world_size)
        self._next = self._current = Cursor(0)
        self._is_loaded = False

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A state just loaded for that epoch keeps its place."""
        if require_whole("epoch", epoch, 0) != self._next.epoch or not self._is_loaded:
            self._next = Cursor(int(epoch))
        self._current = self._next

    def _begin(self) -> Cursor:
        self._current, self._next = self._next, Cursor(self._next.epoch + 1)
        self._is_loaded = False
        return self._current

    def _end(self, cursor: Cursor) -> None:
        if self._current is cursor:
            self._current = self._next

    def _share(self, delivered: int) -> int:
        """The samples that each rank has still to get."""
        return max(0, len(self.dataset) - delivered) // self.world_size

    def _plan(self, cursor: Cursor, count: int, size: int) -> Iterator[Ints]:
        """This rank's next `count` samples, in batches of `size`. `cursor` is read at the first."""
        epoch, delivered, seed, world = cursor.epoch, cursor.delivered, self.seed, self.world_size
        total = len(self.dataset)
        stride = size * max(1, _PLACES_AT_ONCE // size)
        blocks = (
            BlockOrder(self._block_starts, total, self.shuffle_window, seed, epoch)
            if self.shuffle == "blocks"
            else None
        )
        taken = self._taken(cursor)
        for start in range(0, count, stride):
            turns = np.arange(start, min(start + stride, count))
            samples = delivered + turns * world + self.rank
            if blocks is not None:
                samples = blocks.samples(cursor.earlier, world, self.rank, taken + turns)
            elif self.shuffle:
                samples = shuffled(samples, total, seed, epoch)
            yield from (samples[first : first + size] for first in range(0, len(samples), size))

    def _taken(self, cursor: Cursor) -> int:
        return (
            cursor.delivered - sum(ranks * taken for ranks, taken in cursor.earlier)
        ) // self.world_size

    @functools.cached_property
    def _block_starts(self) -> Ints:
        return self.dataset.block_starts()

    def _state(self) -> dict[str, Any]:
        cursor = self._current
        state: dict[str, Any] = {
            "version": STATE_VERSION,
            "seed": self.seed,
            "shuffle": self.shuffle,
            "epoch": cursor.epoch,
        }
        state |= {"delivered": cursor.delivered, "fingerprint": self.dataset.fingerprint}
        if self.shuffle == "blocks":
            deals = [*map(list, cursor.earlier), [self.world_size, self._taken(cursor)]]
            state |= {
                "shuffle_window": self.shuffle_window,
                "deals": deals,
                "blocks": digest(self._block_starts.tobytes()),
            }
        return state

    def _load(self, state: Mapping[str, Any]) -> None:
        ours = self._state()
        if isinstance(state, Mapping) and state.get("shuffle", self.shuffle) != self.shuffle:
            raise UsageError(
                f"This state was saved with shuffle={state['shuffle']!r}. Pass the same."
            )
        if (
            not isinstance(state, Mapping)
            or state.get("version") != STATE_VERSION
            or ours.keys() - state
        ):
            raise UsageError(
                f"Expected the result of Loader.state_dict(), version {STATE_VERSION}, but found"
                f" {state!r:.200}."
            )
        if any(state.get(name) != ours.get(name) for name in ("fingerprint", "blocks")):
            raise UsageError(
                "This state was saved for another dataset: its episodes or features differ. "
                "Open the same data, or start a fresh epoch with set_epoch."
            )
        cursor = Cursor(
            require_whole("epoch", state["epoch"], 0),
            require_whole("delivered", state["delivered"], 0),
        )
        if self.shuffle == "blocks":
            deals = [(ranks, taken) for ranks, taken in state["deals"] if taken]
            cursor.earlier = tuple(
                deals[:-1] if deals and deals[-1][0] == self.world_size else deals
            )
            self.shuffle_window = require_whole("shuffle_window", state["shuffle_window"], 1)
        self.seed = require_whole("seed", state["seed"], -(2**63))
        self._next = self._current = cursor
        self._is_loaded = True
