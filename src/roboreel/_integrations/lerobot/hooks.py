"""The trainer has no hook for batches, so these stand in for two names of its module."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol
from unittest import mock

from roboreel._integrations.lerobot.augmentation import Augmentation
from roboreel._integrations.lerobot.feeding import (
    Epoch,
    Feed,
    InnerSteps,
    Served,
    TrainerLoader,
    dropped_steps,
    evaluation_samples,
)
from roboreel._integrations.lerobot.recipe import Loading
from roboreel._integrations.lerobot.samples import as_lerobot
from roboreel._sampling.batches import Batch

Windows = dict[str, list[int]]


class OwnData(Protocol):
    """Data that no one `LeRobotDataset` can stand for."""

    def serve(self, config: Any, windows: Windows) -> tuple[Served, Served | None]:
        """For training, and for validation if anything is held out."""


@contextlib.contextmanager
def own_datasets(trainer: Any, data: OwnData) -> Iterator[None]:
    datasets = importlib.import_module("lerobot.datasets")

    def make(config: Any) -> list[SimpleNamespace | None]:
        meta = datasets.LeRobotDatasetMetadata(config.dataset.repo_id, root=config.dataset.root)
        seconds = datasets.factory.resolve_delta_timestamps(
            config.trainable_config, meta, config.rename_map
        )
        windows = {key: [round(s * meta.fps) for s in own] for key, own in (seconds or {}).items()}
        return [
            served
            and SimpleNamespace(
                served=served,
                meta=meta,
                num_frames=len(served.dataset),
                num_episodes=meta.total_episodes,
                episodes=None,
                image_transforms=None,
            )
            for served in data.serve(config, windows)
        ]

    with mock.patch.object(trainer, "make_train_eval_datasets", make):
        yield


@contextlib.contextmanager
def own_loaders(trainer: Any, loading: Loading, augmentation: Augmentation) -> Iterator[None]:
    theirs = trainer.make_dataloaders

    def make(config: Any, dataset: Any, held_out: Any, step: int, ranks: Any) -> Any:
        loader = functools.partial(_loader, config, ranks)
        is_one = not hasattr(dataset, "served")
        if is_one:
            dataset.reader.set_image_transforms(augmentation.of(dataset.reader.dataset.source))
            dataset.reader.dataset.seed = config.seed or 0
        if is_one and loading.shuffle is True:  # LeRobot's own order, as a stock run has it.
            sampler = theirs(config, dataset, None, step, ranks)[0].sampler
            following = loader(_served(dataset, (0, 0)), processes=loading.processes).following
            batches = following(epochs_of(sampler))
        else:
            batches = loader(
                _served(dataset, dropped_steps(config.trainable_config)),
                shuffle=loading.shuffle,
                shuffle_window=loading.shuffle_window,
                echo=loading.echo,
                processes=loading.processes,
            ).after(_delivered(trainer, config, step, ranks), max(0, config.steps - step))
        stack.callback(batches.close)  # type: ignore[attr-defined]
        return Feed(lambda: batches), _validation(config, held_out, loader)

    with contextlib.ExitStack() as stack, mock.patch.object(trainer, "make_dataloaders", make):
        yield


def epochs_of(sampler: Any) -> Iterator[Epoch]:
    """Of LeRobot's sampler, from where it stands. Each pass over it is the next."""
    state, rewound = sampler.state_dict(), copy.copy(sampler)
    rewound.load_state_dict(state | {"start_index": 0})
    yield Epoch(state["epoch"], sampler, rewound if state["start_index"] else ())
    yield from (Epoch(number, sampler) for number in itertools.count(state["epoch"] + 1))


def _loader(config: Any, ranks: Any, served: Served, **options: Any) -> TrainerLoader:
    device = importlib.import_module("accelerate").PartialState().device
    return TrainerLoader(
        served,
        config.batch_size,
        seed=config.seed or 0,
        rank=ranks.dp_rank,
        world_size=ranks.dp_world_size,
        device=None if device.type == "cpu" else device,
        **options,
    )


def _served(dataset: Any, dropped: tuple[int, int]) -> Served:
    if hasattr(dataset, "served"):
        return Served(*dataset.served)
    own = dataset.reader.dataset
    steps = InnerSteps(own, *dropped) if any(dropped) else own
    return Served(steps, functools.partial(as_lerobot, own))


def _delivered(trainer: Any, config: Any, step: int, ranks: Any) -> int:
    """The samples that the checkpoint's steps took, at the batch size and ranks that it had."""
    if not step:
        return 0
    saved = trainer.load_training_metadata(config.checkpoint_path / trainer.TRAINING_STATE_DIR)
    size = saved["batch_size"] or config.batch_size
    return int(step * size * (saved["dp_world_size"] or ranks.dp_world_size))


def _validation(config: Any, held_out: Any, loader: Callable[..., TrainerLoader]) -> Feed | None:
    if held_out is None:
        return None
    served = _served(held_out, dropped_steps(config.trainable_config))
    samples = evaluation_samples(served.dataset, config.max_eval_samples)
    in_order = loader(served, shuffle=False)

    def batches() -> Iterator[Batch]:
        return in_order.following([Epoch(0, samples.tolist())])

    return Feed(batches)
