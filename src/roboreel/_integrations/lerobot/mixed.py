"""Several datasets as one policy's data: one layout, its statistics, and its batches."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, starts_of
from roboreel._core.errors import UsageError
from roboreel._core.progress import Progress
from roboreel._integrations.lerobot import policies
from roboreel._integrations.lerobot.augmentation import Augmentation
from roboreel._integrations.lerobot.feeding import InnerSteps, Served, dropped_steps
from roboreel._integrations.lerobot.layout import mixed_features, order_by_name
from roboreel._integrations.lerobot.recipe import Recipe
from roboreel._integrations.lerobot.relative import mixed_relative_actions
from roboreel._integrations.lerobot.shares import (
    imagenet_statistics,
    pooled_pixels,
    weighted_statistics,
)
from roboreel._sampling.batches import Batch, Request
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.mixture import Mixture
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._statistics.summary import Statistics

log = logging.getLogger("roboreel")


class _Member(InnerSteps):
    """With dimensions in the mixture's order, and its numbers for tasks."""

    orders: dict[str, list[int]]
    task_numbers: dict[str, int]

    def read(self, request: Request) -> Batch:
        batch = super().read(request)
        batch["task_index"] = np.array([self.task_numbers[t] for t in batch["task"]], np.int64)
        return batch | {key: batch[key][..., order] for key, order in self.orders.items()}


class MixedData:
    def __init__(
        self, recipe: Recipe, sources: Sequence[Source], config: Any, augmentation: Augmentation
    ) -> None:
        self._options, self._augmentation = recipe.dataset_options(), augmentation
        self._config, self.fps = config, sources[0].fps
        self.features = mixed_features(sources, recipe.loading.image_size)
        splits = [_split(source, config.dataset.eval_split) for source in sources]
        self.sources = [training for training, _ in splits]
        self._held_out = [held_out for _, held_out in splits if held_out is not None]
        self.tasks = list(dict.fromkeys(t for source in sources for t in source.tasks.values()))
        given = [member.probability for member in recipe.loading.datasets or ()]
        self._probabilities = [share for share in given if share] or None
        self._shares = self._probabilities or [source.num_frames for source in self.sources]
        self._relative = mixed_relative_actions(
            config.policy, sources, self.features, config.rename_map
        )
        self._fills: dict[str, Array] = {}

    def measure(self, progress: Progress) -> dict[str, Statistics]:
        """The training episodes' statistics, as they are sampled. Padding does not count."""
        found, relative = dict[str, Statistics](), self._relative
        last = relative and relative.action  # It needs the state's fill.
        for done, key in enumerate(sorted(self.features, key=lambda key: key == last), 1):
            if (feature := self.features[key]).is_camera:
                found[key] = self._pixels(key)
                continue
            if not feature.is_numeric:
                continue
            read = self._targets if key == last else functools.partial(self._episodes, key)
            blocks = list(map(read, self.sources))
            found[key] = weighted_statistics(blocks, self._shares, feature.shape)
            if any(source.features[key].shape != feature.shape for source in self.sources):
                name = self._config.rename_map.get(key, key)
                self._fills[key] = policies.neutral(self._config.policy, name, found[key])
                log.info("A narrower %s is padded from %s.", key, self._fills[key].tolist())
            progress(done, len(self.features))
        return found

    def serve(self, config: Any, windows: dict[str, list[int]]) -> tuple[Served, Served | None]:
        finish = functools.partial(self._finish, windows)
        member = functools.partial(self._member, config, windows)
        training = [member(source, self._augmentation) for source in self.sources]
        held_out = [member(source, Augmentation()) for source in self._held_out]
        return (
            Served(Mixture(training, probabilities=self._probabilities), finish),
            Served(Mixture(held_out), finish) if held_out else None,
        )

    def _member(
        self, config: Any, windows: dict[str, list[int]], source: Source, steps: Augmentation
    ) -> _Member:
        dataset = Dataset(
            source,
            [key for key in self.features if key in source.features],
            {key: window for key, window in windows.items() if key in source.features},
            image_transforms=steps.of(source),
            seed=config.seed or 0,
            **self._options,
        )
        member = _Member(dataset, *dropped_steps(config.policy))
        member.orders = self._orders(source)
        member.features = {key: self.features[key] for key in dataset.features}
        member.task_numbers = {task: number for number, task in enumerate(self.tasks)}
        return member

    def _orders(self, source: Source) -> dict[str, list[int]]:
        shared = [key for key in self.features if key in source.features]
        found = {key: order_by_name(key, source, self.sources) for key in shared}
        return {key: order for key, order in found.items() if order}

    def _finish(self, windows: dict[str, list[int]], batch: Batch) -> Batch:
        batch = dict(batch)
        for key, feature in self.features.items():
            if feature.is_camera and len(windows.get(key, ())) == 1:
                batch[key] = batch[key][:, 0]
            elif feature.is_numeric and feature.dtype != "bool":
                batch[key] = batch[key].astype("f4" if "float" in feature.dtype else "i8")
        for key, fill in self._fills.items():
            if (relative := self._relative) and key == relative.action:
                state = batch[relative.state]
                if relative.state in windows:
                    state = state[:, windows[relative.state].index(relative.anchor)]
                fill = fill + np.where(relative.mask, state[:, : len(fill)], 0)
            is_pad = batch[f"{key}_dim_is_pad"]
            if key in windows:
                fill, is_pad = fill[..., None, :], is_pad[:, None]
            batch[key] = np.where(is_pad, fill, batch[key]).astype(batch[key].dtype)
        return policies.with_masks(self._config.policy, batch)

    def _episodes(self, key: str, source: Source, fill: Any = np.nan) -> Iterator[Array]:
        """Each episode's column in the mixture's layout."""
        shape, order = self.features[key].shape, self._orders(source).get(key)
        for group in source.read_groups(range(len(source.episodes))):
            own = source.read(group, [key])[key].reshape(-1, *source.features[key].shape)
            wide = np.full((len(own), *shape), fill, np.float32)
            wide[..., : own.shape[-1]] = own if order is None else own[:, order]
            yield from np.split(wide, starts_of(source.lengths[list(group)])[1:-1])

    def _targets(self, source: Source) -> Iterator[Array]:
        relative = self._relative
        assert relative is not None
        actions = self._episodes(relative.action, source)
        states = self._episodes(relative.state, source, self._fills.get(relative.state, 0))
        only_whole = relative.has_whole_chunk(source)
        for action, state in zip(actions, states, strict=True):
            yield from relative.targets(action, state[:, : action.shape[1]], only_whole=only_whole)

    def _pixels(self, key: str) -> Statistics:
        if policies.is_given_imagenet_statistics(self._config) and not self.features[key].unit:
            return imagenet_statistics()
        owners = [n for n, source in enumerate(self.sources) if key in source.features]
        cameras = (Dataset(self.sources[n], [key], **self._options) for n in owners)
        found = [statistics(each, keys=[key])[key] for each in cameras]
        return pooled_pixels(found, [self._shares[n] for n in owners])


def _split(source: Source, share: float) -> tuple[Source, Source | None]:
    """As LeRobot holds episodes out: the last of each task. An episode's pieces stay together."""
    if not share:
        return source, None
    by_task: dict[str, dict[object, list[int]]] = {}
    tasks: dict[object, str] = {}
    for position, episode in enumerate(source.episodes):
        task = tasks.setdefault(origin := source.origin(position), "".join(episode.tasks[:1]))
        by_task.setdefault(task, {}).setdefault(origin, []).append(position)
    held_out = {
        position
        for recordings in by_task.values()
        for pieces in list(recordings.values())[-math.ceil(len(recordings) * share) :]
        for position in pieces
    }
    if not (training := sorted({*range(len(source.episodes))} - held_out)):
        raise UsageError(
            f"dataset.eval_split holds out an episode of each task, which leaves {source.name}"
            " none to train on. Lower it to 0, or give more episodes."
        )
    return source.take(training), source.take(sorted(held_out))
