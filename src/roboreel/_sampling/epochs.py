"""Which samples a rank gets, epoch after epoch, and where an interrupted run goes on."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from xxhash import xxh3_128_hexdigest

from roboreel._core.arguments import require_choice, require_whole
from roboreel._core.arrays import Ints, run_at
from roboreel._core.errors import UsageError
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.blocks import BlockOrder, Deal
from roboreel._sampling.order import shuffled
from roboreel._sampling.prefetch import Turns
from roboreel._sampling.ranks import resolve_rank
from roboreel._sampling.rolling import RollingOrder, find_runs
from roboreel._sampling.window import ROLLING_WINDOW
from roboreel._storage.cache_home import digest

Shuffle = bool | Literal["blocks", "rolling"]

STATE_VERSION = 1
_WINDOWS = {"blocks": 2048, "rolling": ROLLING_WINDOW}
_SHORTEST_PIECE = 256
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
        shuffle_window: int | None = None,
        echo: int = 1,
    ) -> None:
        if not isinstance(dataset, BaseDataset):
            raise UsageError(
                f"Expected a roboreel dataset, found {dataset!r:.80}. Make one with"
                " roboreel.Dataset(source)."
            )
        require_choice("shuffle", shuffle, (True, False, *_WINDOWS))
        self.dataset = dataset
        self.shuffle: Shuffle = shuffle if isinstance(shuffle, str) else bool(shuffle)
        self.seed = require_whole("seed", seed, -(2**63))
        if shuffle_window is None:
            shuffle_window = _WINDOWS.get(str(shuffle), _WINDOWS["blocks"])
        self.shuffle_window = require_whole("shuffle_window", shuffle_window, 1)
        self.echo = require_whole("echo", echo, 1)
        if self.echo > 1 and shuffle != "rolling":
            raise UsageError(
                f"echo={echo} repeats samples while they are in a rolling window, so it needs"
                f' shuffle="rolling", not {shuffle!r}.'
            )
        self.rank, self.world_size = resolve_rank(rank, world_size)
        self._next = self._current = Cursor(0)
        self._is_loaded = False
        self._digests: dict[int, str] = {}

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A state just loaded for that epoch keeps its place.

        Args:
            epoch: Its number, from 0. Without this call, each pass is the epoch after the last.
        """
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

    def _share(self, cursor: Cursor) -> int:
        """The samples that each rank has still to get. At first, all echoes go with a sample."""
        count, world = len(self.dataset), self.world_size
        total = (count if cursor.earlier or self.echo == 1 else count - count % world) * self.echo
        return max(0, total - cursor.delivered) // world

    def _plan(self, cursor: Cursor, count: int, size: int) -> Iterator[Turns]:
        """This rank's next `count` samples, in batches of `size`. `cursor` is read at the first."""
        cursor, longest = dataclasses.replace(cursor), self.shuffle_window * self.echo
        stride = size * max(1, max(_PLACES_AT_ONCE, longest * (self.shuffle == "rolling")) // size)
        order = self._order(cursor)
        for start in range(0, count, stride):
            samples, draws, blocks = order(np.arange(start, min(start + stride, count)))
            turns = np.stack([samples, np.full_like(samples, cursor.epoch), draws, blocks])
            yield from (turns[:, first : first + size] for first in range(0, len(samples), size))

    def _order(self, cursor: Cursor) -> Callable[[Ints], tuple[Ints, Ints, Ints]]:
        """From this rank's turns after `cursor` to their samples, draws and blocks."""
        total, window, names = len(self.dataset), self.shuffle_window, (self.seed, cursor.epoch)
        deal, taken = (cursor.earlier, self.world_size, self.rank), self._taken(cursor)

        def by_place(turns: Ints) -> tuple[Ints, Ints, Ints]:
            places = cursor.delivered + turns * self.world_size + self.rank
            samples = shuffled(places, total, *names) if self.shuffle else places
            return samples, samples, samples

        def by_block(turns: Ints) -> tuple[Ints, Ints, Ints]:
            samples = blocks.samples(*deal, taken + turns)
            steps = samples - self._block_starts[run_at(self._block_starts, samples)]
            return samples, samples, samples - steps % max(window // 2, _SHORTEST_PIECE)

        def by_window(turns: Ints) -> tuple[Ints, Ints, Ints]:
            samples, echoes, ids = rolling.samples(*deal, taken + turns)
            return samples, samples + echoes * total, ids

        if self.shuffle == "blocks":
            blocks = BlockOrder(self._block_starts, total, window, *names)
            return by_block
        if self.shuffle == "rolling":
            runs = find_runs(self.dataset, cursor.epoch, window)
            rolling = RollingOrder(runs, total, window, self.echo, *names)
            return by_window
        return by_place

    def _taken(self, cursor: Cursor) -> int:
        return (
            cursor.delivered - sum(ranks * taken for ranks, taken in cursor.earlier)
        ) // self.world_size

    @functools.cached_property
    def _block_starts(self) -> Ints:
        return self.dataset.served_block_starts()

    def _blocks_digest(self, window: int) -> str:
        if self.shuffle == "blocks":
            return digest(self._block_starts.tobytes())
        if window not in self._digests:
            runs = find_runs(self.dataset, 0, window)
            self._digests[window] = digest(xxh3_128_hexdigest(np.stack(runs).astype("<i8").data))
        return self._digests[window]

    def _state(self) -> dict[str, Any]:
        cursor = self._current
        state: dict[str, Any] = {
            "version": STATE_VERSION,
            "seed": self.seed,
            "shuffle": self.shuffle,
            "epoch": cursor.epoch,
        }
        state |= {"delivered": cursor.delivered, "fingerprint": self.dataset.fingerprint}
        if self.shuffle in _WINDOWS:
            deals = [*map(list, cursor.earlier), [self.world_size, self._taken(cursor)]]
            state |= {
                "shuffle_window": self.shuffle_window,
                "deals": deals,
                "blocks": self._blocks_digest(self.shuffle_window),
            }
        return state | ({"echo": self.echo} if self.shuffle == "rolling" else {})

    def _load(self, state: Mapping[str, Any]) -> None:
        ours = self._state()
        for name in ("shuffle", "echo") if isinstance(state, Mapping) else ():
            if name in ours and state.get(name, ours[name]) != ours[name]:
                raise UsageError(
                    f"This state was saved with {name}={state[name]!r}. Pass the same."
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
        window = self.shuffle_window
        if self.shuffle in _WINDOWS:
            window = require_whole("shuffle_window", state["shuffle_window"], 1)
            ours["blocks"] = self._blocks_digest(window)
        if any(state.get(name) != ours.get(name) for name in ("fingerprint", "blocks")):
            raise UsageError(
                "This state was saved for another dataset: its episodes or features differ. "
                "Open the same data, or start a fresh epoch with set_epoch."
            )
        cursor = Cursor(
            require_whole("epoch", state["epoch"], 0),
            require_whole("delivered", state["delivered"], 0),
        )
        if self.shuffle in _WINDOWS:
            deals = [(ranks, taken) for ranks, taken in state["deals"] if taken]
            cursor.earlier = tuple(
                deals[:-1] if deals and deals[-1][0] == self.world_size else deals
            )
        self.shuffle_window = window
        self.seed = require_whole("seed", state["seed"], -(2**63))
        self._next = self._current = cursor
        self._is_loaded = True
