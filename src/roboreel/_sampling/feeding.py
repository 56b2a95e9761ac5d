"""What loaders and samplers do about frames: plan their room, and have them decoded ahead."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import Any

from roboreel._core.notices import warn
from roboreel._sampling.epochs import Epochs
from roboreel._sampling.prefetch import Prefetcher, Ready, Turns, as_ready
from roboreel._sampling.ranks import local_ranks
from roboreel._sampling.window import WindowSize, WindowStore

_COSTLY_DECODES = 8


class Feeder(Epochs):
    _store: WindowStore | None = None

    def _set_up(self, threads: int, lag: int, arguments: str) -> None:
        """`lag` is as `WindowSize` takes it. `arguments` start the call that a warning advises."""
        self._threads, self._lag, self._arguments = threads, lag, arguments
        if isinstance(self.shuffle, str):
            # In `loader = Loader(...)`, the loader that is replaced has not left its room yet.
            if not (store := self._window_store()).has_rivals:
                self._report_shortage(store)
            return
        size = self._window_size()
        room = size.plan.make(is_urgent=True)
        costs = [(1 - camera.share) * camera.decode_cost for camera in size.cameras if camera.cache]
        if self.shuffle and (cost := max(costs, default=0)) >= _COSTLY_DECODES:
            warn(
                f"Not all frames fit the cache, and an exact shuffle decodes about {cost:.0f}"
                f" frames for each that it uses. {self._remedy(size.advised(room))}"
            )

    def _feed(self, plan: Iterator[Turns]) -> Generator[Ready, None, None]:
        if not isinstance(self.shuffle, str):
            return (as_ready(turns) for turns in plan)
        span = self.shuffle_window * self.echo
        self._report_shortage(store := self._window_store())
        return Prefetcher(self.dataset, store, span, self._threads).run(plan)

    def _window_size(self) -> WindowSize:
        return WindowSize(list(self.dataset.camera_sets()), self._lag, local_ranks(self.world_size))

    def _window_store(self) -> WindowStore:
        """A loaded state may bring another window, and a forked copy needs rings of its own."""
        store = self._store
        wanted = self.shuffle_window, os.getpid()
        if store is None or (store.window, store.process) != wanted or store.may_grow:
            store = self._store = None
            store = self._store = WindowStore(
                self._window_size(), self.shuffle_window, may_fill_memory=self.shuffle == "blocks"
            )
        return store

    def _report_shortage(self, store: WindowStore) -> None:
        if not store.is_short or store.is_reported:
            return
        store.is_reported = True
        rivals = " Another loader's window takes room too, until it is deleted." * store.has_rivals
        warn(f"{store.shortage()}{rivals} {self._remedy(store.size.window_in(store.samples))}")

    def _remedy(self, window: int) -> str:
        others = "ROBOREEL_CACHE_SIZE or set a smaller image_size."
        if not window:
            return f"Not even the batches under way fit. Lower the batch size, raise {others}"
        return (
            f"On this machine, {self._call(window)} decodes each frame once an epoch. To mix more,"
            f" raise {others}"
        )

    def _call(self, window: int) -> str:
        options = f'shuffle="rolling", shuffle_window={window}'
        echo = f", echo={self.echo}" if self.echo > 1 else ""
        return f"{type(self).__name__}({self._arguments}, {options}{echo})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_store": None}
