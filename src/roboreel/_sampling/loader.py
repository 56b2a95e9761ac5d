"""Batches in a reproducible order, made ahead by threads or processes."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from roboreel._core.arguments import require_choice, require_flag, require_whole
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._core.threads import map_ahead
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Request
from roboreel._sampling.epochs import Cursor, Shuffle
from roboreel._sampling.feeding import Feeder
from roboreel._sampling.frames import read_frames
from roboreel._sampling.joining import batches_at_once, read_joined
from roboreel._sampling.prefetch import PLANNED_AHEAD, Ready, Turns, wait_for
from roboreel._sampling.ranks import default_threads
from roboreel._sampling.tensors import Output, Uploader, require_output, to_torch
from roboreel._sampling.workers import Workers


class Loader(Feeder):
    """Iterating gives one epoch of batches; each pass is the next epoch, even after a `break`.

    The order depends on the dataset, `seed`, the epoch and the options of the shuffle alone. Ranks
    get disjoint samples and equally many.

    Args:
        dataset: A `Dataset`, a `Mixture`, or the result of `from_config`.
        batch_size: Samples in a batch on each rank.
        shuffle: True for an exact shuffle, False for the dataset's order, or "rolling" for video
            that does not fit the cache. "blocks" is like "rolling", but mixes less.
        seed: Names the order. Give every rank the same.
        drop_last: Whether a last, smaller batch is left out.
        rank: This process's number among those that train together, from 0.
        world_size: How many they are. By default it and `rank` come from torch.distributed, if that
            is running.
        threads: Threads that make batches; this rank's share of the cores by default, 0 for none.
        prefetch: The most batches made ahead; by default one more than the threads or processes.
            Unless it is given, small batches of numbers alone are read up to 16 at a time.
        shuffle_window: The samples that each rank mixes together, and holds the frames of: 16,384
            for "rolling" and 2,048 for "blocks".
        echo: How often "rolling" serves each sample in an epoch, from one decoding. Each time has
            its own random draws.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.
        device: A torch device. Batches arrive there as tensors, pinned and copied ahead of use.
        transform_backend: "torch" uploads uint8 frames and runs the image transforms on `device`,
            with the same draws. By default they run compiled, on the CPU.
        processes: Worker processes that make the batches in place of the threads, with the same
            results. They help where many cores wait for the GIL, or your transforms hold it. There,
            the global generators of NumPy, torch and `random` are seeded for each batch.

    Examples:
        >>> dataset = roboreel.Dataset(roboreel.open("demo/lerobot"), keys=["action"])
        >>> loader = roboreel.Loader(dataset, batch_size=100)
        >>> [len(batch["action"]) for batch in loader]
        [100, 100, 100, 60]
        >>> [len(batch["action"]) for batch in loader.steps(5)]
        [100, 100, 100, 100, 100]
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
        shuffle_window: int | None = None,
        echo: int = 1,
        output: Output = "numpy",
        device: Any = None,
        transform_backend: Literal["compiled", "torch"] = "compiled",
        processes: int = 0,
    ) -> None:
        super().__init__(dataset, shuffle, seed, rank, world_size, shuffle_window, echo)
        require_output(output)
        self.batch_size = require_whole("batch_size", batch_size, 1)
        self.drop_last = require_flag("drop_last", drop_last)
        self.threads = (
            default_threads() if threads is None else require_whole("threads", threads, 0)
        )
        self._prefetch = None if prefetch is None else require_whole("prefetch", prefetch, 1)
        self._gives_tensors = "torch" in (output, dataset.output)
        self._uploader = None if device is None else Uploader(device)
        require_choice("transform_backend", transform_backend, ("compiled", "torch"))
        self._transforms_on_device = transform_backend == "torch"
        if self._transforms_on_device and (device is None or dataset.reads_frames_early):
            raise UsageError(
                'transform_backend="torch" needs device=, and frames that nothing looks at before'
                " they get there. Write a transform as a BatchTransform with uses_cameras = False,"
                " and override no method of the dataset."
            )
        self.processes = require_whole("processes", processes, 0)
        if self._transforms_on_device and self.processes:
            raise UsageError(
                'transform_backend="torch" needs the batches made in the process that has the'
                " device. Leave out either it or processes."
            )
        self._makers = self.processes or self.threads
        may_join = self.threads and prefetch is None and device is None and not self.processes
        self._at_once = batches_at_once(dataset, self.batch_size) if may_join else 1
        on_their_way = (self._prefetch or self._makers + 1) + PLANNED_AHEAD + 2
        self._set_up(self.threads, on_their_way * self.batch_size, f"dataset, {self.batch_size}")

    def __len__(self) -> int:
        """The batches of a whole epoch on this rank."""
        return -(-self._wanted(Cursor(0)) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        if not self._wanted(Cursor(0)):
            warn(self._why_empty())
        return self._pass(self._begin())

    def steps(self, count: int) -> Iterator[Batch]:
        """The next `count` full batches from where the loader stands, across epochs.

        An epoch's last samples share a batch with the next one's first, unless `drop_last` leaves
        them out. Afterwards the loader stands where these ended, as `state_dict` says.

        Args:
            count: The number of batches, such as a run's remaining training steps.

        Raises:
            UsageError: The dataset is too small to give any batch.
        """
        if require_whole("count", count, 0) and not self._wanted(Cursor(0)):
            raise UsageError(self._why_empty())
        return self._steps(count)

    def state_dict(self) -> dict[str, Any]:
        """Where to go on from, as plain JSON values. It is the same on every rank."""
        return self._state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on after the last delivered batch, with any batch size and number of ranks.

        Args:
            state: From `state_dict` of a loader with the same dataset, `shuffle` and `echo`. Its
                seed and shuffle window replace this loader's.

        Examples:
            >>> dataset = roboreel.Dataset(roboreel.open("demo/lerobot"), keys=["action"])
            >>> first, resumed = roboreel.Loader(dataset, 100), roboreel.Loader(dataset, 100)
            >>> batches = list(first.steps(2))
            >>> resumed.load_state_dict(first.state_dict())
            >>> [len(batch["action"]) for batch in resumed]
            [100, 60]
        """
        self._load(state)

    def _pass(self, cursor: Cursor) -> Iterator[Batch]:
        start, size = dataclasses.replace(cursor), self.batch_size
        plan = self._plan(start, self._wanted(start), size)
        with contextlib.closing(self._run(plan)) as run:
            for request, batch in run:
                cursor.delivered += request.size * self.world_size
                yield batch
        self._end(cursor)

    def _steps(self, count: int) -> Iterator[Batch]:
        self._next, self._is_loaded = self._current, False
        plan = self._endless(dataclasses.replace(self._current))
        with contextlib.closing(self._run(plan, count)) as run:
            for request, batch in run:
                cursor, epoch = self._current, int(request.epochs[-1])
                cursor = cursor if cursor.epoch == epoch else Cursor(epoch)
                cursor.delivered += int((request.epochs == epoch).sum()) * self.world_size
                is_over = not self._wanted(cursor)
                self._next = self._current = Cursor(epoch + 1) if is_over else cursor
                yield batch

    def _endless(self, cursor: Cursor) -> Iterator[Turns]:
        size, waiting = self.batch_size, np.empty((4, 0), np.int64)
        while True:
            for turns in self._plan(cursor, self._wanted(cursor), size):
                waiting = np.hstack([waiting, turns])
                if waiting.shape[1] >= size:
                    yield waiting[:, :size]
                    waiting = waiting[:, size:]
            cursor = Cursor(cursor.epoch + 1)

    def _run(
        self, plan: Iterator[Turns], count: int | None = None
    ) -> Generator[tuple[Request, Batch], None, None]:
        def make(ready: Ready) -> tuple[Request, Batch]:
            request, decoding = ready
            wait_for(decoding)
            return request, self._as_output(deliver(self.dataset.weighted(request)))

        with contextlib.ExitStack() as stack:
            fed = itertools.islice(stack.enter_context(contextlib.closing(self._feed(plan))), count)
            deliver = self.dataset.deliver
            if self.processes:  # Only now, so that they get the rings that `_feed` has set up.
                workers = Workers.running(self.dataset, self.processes, self.seed)
                deliver = stack.enter_context(workers).make
            if self._at_once > 1:
                requests = (request for request, _ in fed)
                read = read_joined(self.dataset, requests, self._at_once, self.threads)
                stack.enter_context(contextlib.closing(read))
                batches = ((request, self._as_output(batch)) for request, batch in read)
            else:
                batches = map_ahead(make, fed, threads=self._makers, ahead=self._prefetch)
            for request, batch in stack.enter_context(contextlib.closing(batches)):
                yield request, batch if self._uploader is None else self._uploader.receive(batch)

    def _as_output(self, batch: Batch) -> Batch:
        batch = batch if self._transforms_on_device else read_frames(batch)
        if self._uploader is not None:
            return self._uploader.send(batch)
        return to_torch(batch) if self._gives_tensors else batch

    def _why_empty(self) -> str:
        least = self.world_size * (self.batch_size if self.drop_last else 1)
        return (
            f"This loader has no batches: the dataset has {len(self.dataset)} samples, but with"
            f" world_size={self.world_size}, batch_size={self.batch_size} and"
            f" drop_last={self.drop_last} an epoch needs {least}."
        )

    def _wanted(self, cursor: Cursor) -> int:
        share = self._share(cursor)
        return share - share % self.batch_size if self.drop_last else share
