"""The rolling shuffle in LeRobot's trainer, in place of its own sampler."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from roboreel._core.arrays import run_at, starts_of
from roboreel._core.errors import UsageError
from roboreel._integrations.lerobot.recipe import Loading
from roboreel._sampling.batches import Request
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.epochs import Cursor
from roboreel._sampling.sampler import Sampler


class InnerSteps(Dataset):
    """For a sampler: a dataset's steps, but for some at the start and the end of each episode."""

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


class TrainingSampler(Sampler):
    """Accelerate has every rank go through one sampler, and keep one batch of each round.

    So each of this rank's batches comes once for every rank. With several ranks, the last is filled
    up from the first, as Accelerate would do it.
    """

    def __init__(self, dataset: Dataset, batch_size: int, **options: Any) -> None:
        super().__init__(dataset, "rolling", **options)
        self._batch_size = batch_size
        if not super().__len__():
            raise UsageError(
                f"{len(dataset)} samples are left without the steps that the policy drops, which"
                f" is too few for {self.world_size} ranks."
            )

    def __len__(self) -> int:
        own, size = super().__len__(), self._batch_size
        return own if self.world_size == 1 else -(-own // size) * size * self.world_size

    def __iter__(self) -> Iterator[int]:
        own, size, first = super().__iter__(), self._batch_size, list[int]()
        while batch := list(itertools.islice(own, size)):
            first = first or batch
            if self.world_size > 1:
                batch = (batch + first * size)[:size]
            yield from batch * self.world_size

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self._next.epoch, "start_index": self._next.delivered}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """As LeRobot works it out from the step."""
        delivered = state["start_index"] - state["start_index"] % self.world_size
        self._next = self._current = Cursor(state["epoch"], delivered)
        self._is_loaded = True

    def _call(self, window: int) -> str:
        return f"--roboreel.shuffle_window={window}"


@contextlib.contextmanager
def rolling_sampler(trainer: Any, loading: Loading) -> Iterator[None]:
    """The trainer has no hook for a sampler, so this stands in for two names of its module."""
    make_dataloaders, exact = trainer.make_dataloaders, trainer.EpisodeAwareSampler

    def make(config: Any, dataset: Any, held_out: Any, step: int, ranks: Any) -> Any:
        def sampler(*bounds: Any, **options: Any) -> Any:
            if not options.get("shuffle"):
                return exact(*bounds, **options)
            dropped = options["drop_n_first_frames"], options["drop_n_last_frames"]
            batches = config.num_workers * (config.prefetch_factor or 2) + 2
            return TrainingSampler(
                InnerSteps(dataset.reader.dataset, *dropped),
                config.batch_size,
                seed=options["seed"],
                rank=ranks.dp_rank,
                world_size=ranks.dp_world_size,
                shuffle_window=loading.shuffle_window,
                echo=loading.echo,
                in_flight=batches * config.batch_size,
            )

        trainer.EpisodeAwareSampler = sampler
        return make_dataloaders(config, dataset, held_out, step, ranks)

    trainer.make_dataloaders = make
    try:
        yield
    finally:
        trainer.make_dataloaders, trainer.EpisodeAwareSampler = make_dataloaders, exact
