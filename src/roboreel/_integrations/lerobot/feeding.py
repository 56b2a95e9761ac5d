"""Our batches in LeRobot's training loop: made by threads, with no torch workers in between."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import UsageError
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Request
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.epochs import Cursor
from roboreel._sampling.frames import read_frames
from roboreel._sampling.loader import Loader
from roboreel._sampling.prefetch import Turns
from roboreel._sampling.tensors import to_torch

_BLOCK = 4096


class Served(NamedTuple):
    """A dataset, and what turns its batches into LeRobot's."""

    dataset: BaseDataset
    finish: Callable[[Batch], Batch]


class Epoch(NamedTuple):
    number: int
    samples: Iterable[int]
    opening: Iterable[int] = ()
    """The samples that it began with, if `samples` are only its rest."""


class InnerSteps(Dataset):
    """For a loader: a dataset's steps, but for some at the start and the end of each episode."""

    def __init__(self, dataset: Dataset, first: int, last: int) -> None:
        vars(self).update(vars(dataset))
        self._firsts = self._starts[:-1] + first
        self._kept = starts_of(np.maximum(0, self._lengths - first - last))

    def __len__(self) -> int:
        return int(self._kept[-1])

    def weighted(self, request: Request) -> Request:
        episodes = run_at(self._kept, request.indices)
        rows = self._firsts[episodes] + request.indices - self._kept[episodes]
        return request._replace(indices=rows)


def dropped_steps(policy: Any) -> tuple[int, int]:
    """Those at the start and the end of an episode that the policy does not train on."""
    return getattr(policy, "drop_n_first_frames", 0), getattr(policy, "drop_n_last_frames", 0)


class TrainerLoader(Loader):
    def __init__(self, served: Served, batch_size: int, **options: Any) -> None:
        super().__init__(served.dataset, batch_size, **options)
        self._finish = served.finish

    def after(self, delivered: int, count: int) -> Iterator[Batch]:
        """`count` batches in our order, once all ranks together have had `delivered` samples."""
        if not (share := self._wanted(Cursor(0))):
            raise UsageError(
                f"{len(self.dataset)} samples are left without the steps that the policy drops,"
                f" which is too few for {self.world_size} ranks."
            )
        epoch, taken = divmod(delivered // self.world_size, share)
        self._next = self._current = Cursor(epoch, taken * self.world_size)
        return self.steps(count)

    def following(self, epochs: Iterable[Epoch]) -> Iterator[Batch]:
        """This rank's batches of someone else's order."""
        plan = (turns for epoch in epochs for turns in self._dealt(epoch))
        with contextlib.closing(self._run(plan)) as run:
            yield from (batch for _, batch in run)

    def _dealt(self, epoch: Epoch) -> Iterator[Turns]:
        """As Accelerate deals: a batch to each rank in turn, the last filled up from the first."""
        size, world, order = self.batch_size, self.world_size, iter(epoch.samples)
        first = list(itertools.islice(epoch.opening, size * world))
        while samples := list(itertools.islice(order, size * world)):
            first = first or samples
            if world > 1:
                samples += itertools.islice(itertools.cycle(first), size * world - len(samples))
            own = np.array(samples[self.rank * size :][:size], np.int64)
            yield np.stack([own, np.full_like(own, epoch.number), own, own])

    def _as_output(self, batch: Batch) -> Batch:
        batch = self._finish(read_frames(batch))
        return to_torch(batch) if self._uploader is None else self._uploader.send(batch)

    def _call(self, window: int) -> str:
        return f"--roboreel.shuffle=rolling --roboreel.shuffle_window={window}"


class Feed:
    """What the trainer takes for a DataLoader and its sampler. Accelerate leaves it as it is."""

    def __init__(self, batches: Callable[[], Iterator[Batch]]) -> None:
        self._batches, self.sampler = batches, self

    def __iter__(self) -> Iterator[Batch]:
        return self._batches()

    def state_dict(self) -> dict[str, int]:
        return {"epoch": 0}

    def set_epoch(self, epoch: int) -> None:
        """The trainer calls this when it resumes, but `batches` start at the right place."""


def evaluation_samples(dataset: BaseDataset, most: int) -> Ints:
    """All samples; or for `max_eval_samples`, as LeRobot has it, equally many of each task."""
    samples = np.arange(len(dataset))
    if most <= 0 or not len(samples):
        return samples
    tasks = [
        task
        for start in range(0, len(samples), _BLOCK)
        for task in dataset.read(dataset.weighted(Request.of(samples[start:][:_BLOCK])))["task"]
    ]
    each, seen, kept = max(1, most // len(set(tasks))), Counter[str](), []
    for task in tasks:
        seen[task] += 1
        kept.append(seen[task] <= each)
    return samples[kept]
