"""Decoding each block once, ahead of the batches that need its frames.

It looks ahead in a rank's order, so it knows which frames a block's samples need and at which turn
each is needed last. It only saves time: a batch decodes whatever it does not find.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import RoboreelError
from roboreel._core.stopwatch import timed
from roboreel._core.threads import map_ahead, thread_pool
from roboreel._media.cache.ring import Ring
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Request
from roboreel._sampling.window import WindowStore
from roboreel._source.ahead import Wanted
from roboreel._storage.scattered import scattered_reads

PLANNED_AHEAD = 2
"""Batches."""
_JOBS_A_THREAD = 4

Turns = Ints
"""Four rows with a column for each sample: those of a `Request`, and an id of its block."""
Ready = tuple[Request, list[Future[None]]]
"""A batch's samples, and the decoding that it should wait for."""


class _Block(NamedTuple):
    first_turn: int
    frames: list[Wanted]


class _Job(NamedTuple):
    first_turn: int
    wanted: Wanted
    future: Future[None]


class Prefetcher:
    """One pass's decoding.

    Args:
        span: The turns that a window lasts.
        threads: With none, a block is decoded when its first batch is asked for.
    """

    def __init__(self, dataset: BaseDataset, store: WindowStore, span: int, threads: int) -> None:
        self._dataset, self._store, self._span, self._threads = dataset, store, span, threads
        self._stop, self._now = threading.Event(), 0
        self._pool = thread_pool(max(1, threads), self._stop)
        self._running: deque[_Job] = deque()
        for ring in store.rings.values():
            ring.restart()

    def run(self, batches: Iterator[Turns]) -> Generator[Ready, None, None]:
        """`batches` is advanced on another thread, if there are any."""
        staged = self._stage(batches) if self._store.rings else map(as_ready, batches)
        ready = map_ahead(
            lambda _: next(staged, None),
            itertools.repeat(None),
            threads=min(1, self._threads),
            ahead=PLANNED_AHEAD,
        )
        try:
            decoding: list[Future[None]] = []
            for request, decoding in iter(ready.__next__, None):
                yield request, decoding
            wait(decoding)  # The last batches are still being made, and need these jobs.
        finally:
            self._stop.set()
            ready.close()
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _stage(self, batches: Iterator[Turns]) -> Iterator[Ready]:
        batches, coming = itertools.tee(batches)
        blocks, end = self._blocks(coming), 0
        block = next(blocks, None)
        for turns in batches:
            self._now = max(0, end - self._store.size.lag)
            end += turns.shape[1]
            while self._running and self._running[0].future.done():
                self._running.popleft().future.result()
            while block and (block.first_turn < end or self._may_start_early(block, end)):
                self._start(block)
                block = next(blocks, None)
            yield Request(*turns[:3]), [job.future for job in self._running if job.first_turn < end]

    def _blocks(self, batches: Iterator[Turns]) -> Iterator[_Block]:
        """By their first turns. A block lasts less than two windows, or is taken in two parts."""
        waiting, seen, done = np.empty((5, 0), np.int64), 0, 0
        stride = max(self._span, 1024)
        while True:
            done, pieces = done + stride, [waiting]
            while seen < done + 2 * stride and (turns := next(batches, None)) is not None:
                pieces.append(np.vstack([turns, np.arange(seen, seen := seen + turns.shape[1])]))
            if not (waiting := np.hstack(pieces)).size and seen < done:
                return
            members = self._by_block(waiting)
            for columns in (each for each in members if waiting[4, each[0]] < done):
                yield self._block(waiting[:, columns])
            later = [each for each in members if waiting[4, each[0]] >= done]
            waiting = waiting[:, np.sort(np.concatenate([np.arange(0), *later]))]

    def _by_block(self, waiting: Ints) -> list[Ints]:
        """Where the rings are too small, a block is decoded once for each ringful of turns."""
        store, (_, epochs, _, blocks, turns) = self._store, waiting
        ringful = max(1, (store.samples - store.size.lag) * 3 // 4)
        keys = np.stack([blocks, epochs, turns // ringful * store.is_short])
        order = np.lexsort(keys)
        edges = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
        return sorted(np.split(order, edges), key=lambda each: each[0]) if order.size else []

    def _block(self, samples: Ints) -> _Block:
        request, turns = self._dataset.weighted(Request(*samples[:3])), samples[4]
        frames = [
            wanted
            for places, each in self._dataset.camera_frames(request)
            for wanted in each.uncached(turns[places])
        ]
        return _Block(int(turns[0]), frames)

    def _may_start_early(self, block: _Block, end: int) -> bool:
        if block.first_turn >= end + self._span:
            return False
        running = [job.wanted for job in self._running if not job.future.done()]
        if len(running) >= _JOBS_A_THREAD * self._threads:
            return False
        # Frames on their way to a cache that is filling up may yet need the ring.
        need = Counter[Ring]()
        for wanted in (*block.frames, *(each for each in running if each.is_lasting)):
            if wanted.camera.share < 1:
                need[self._ring(wanted)] += len(wanted.frames)
        return all(count <= ring.room(self._now) for ring, count in need.items())

    def _start(self, block: _Block) -> None:
        for wanted in block.frames:
            decode = wanted.decoding(self._ring(wanted), lambda: self._now)
            if self._threads:
                future = self._pool.submit(_quietly, decode)
                self._running.append(_Job(block.first_turn, wanted, future))
            else:
                _quietly(decode)

    def _ring(self, wanted: Wanted) -> Ring:
        return self._store.rings[wanted.camera.format.nbytes]


def as_ready(turns: Turns) -> Ready:
    return Request(*turns[:3]), []


def wait_for(jobs: Iterable[Future[None]]) -> None:
    for job in jobs:
        job.result()


def _quietly(decode: Callable[[], None]) -> None:
    """A fault recurs in the batch that needs the frame, and a full disk leaves it a miss."""
    with contextlib.suppress(RoboreelError, OSError), timed("decode"), scattered_reads():
        decode()
