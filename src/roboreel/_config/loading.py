"""`roboreel.from_config`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from roboreel._config import fitting
from roboreel._config.auditing import warn_of_clamped_targets
from roboreel._config.building import make_pipelines
from roboreel._config.config import Config, read_shape_config
from roboreel._config.directories import (
    SPLITS,
    Directory,
    require_apart,
    require_successes,
    split_group,
)
from roboreel._config.embodiment import EmbodimentDataset
from roboreel._config.interpolation import Overrides
from roboreel._config.opening import open_groups
from roboreel._config.pipeline import EmbodimentPipeline
from roboreel._config.processor import Processor
from roboreel._core.arguments import require_choice, require_flag, require_path, require_whole
from roboreel._core.errors import UsageError, located
from roboreel._core.progress import Progress, no_progress, require_progress
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Request
from roboreel._sampling.mixture import Mixture
from roboreel._sampling.tensors import Output, require_output
from roboreel._sampling.transforming import BatchPipeline, Transforms
from roboreel._storage.files import PathLike


class ConfigDataset(Mixture):
    """The samples that a `shape_meta` config describes. Get it from `from_config`.

    Attributes:
        processors: The fitted processor of each embodiment type.
    """

    def __init__(
        self, config: Config, split: str, seed: int, cache: bool, progress: Progress
    ) -> None:
        self.config, self._pipelines = config, make_pipelines(config)
        self.processors = {name: Processor(each) for name, each in self._pipelines.items()}
        opened = open_groups(config, progress)
        self._groups = [directories for _, directories in opened]
        require_apart(self._groups)
        require_successes(self._groups)
        for name in self.processors:
            self._fit(name, progress)
        self._samples_of = functools.partial(_samples, self._pipelines, split, seed)
        groups = [
            [self._samples_of(each, cache) for each in split_group(directories, split)]
            for directories in self._groups
        ]
        self.members: list[EmbodimentDataset] = [member for group in groups for member in group]
        if not self.members:
            raise UsageError(
                f"{config.path} has no {split} episodes. Set val_set_proportion so that some are"
                " left for it, or name val_dirs."
            )
        weights = [
            group.weight
            if split == "train" and first.entry.settings.use_weight_for_sampling
            else None
            for group, (first, *_) in opened
        ]
        is_normalised = any(entry.settings.use_weight_normalization for entry in config.entries)
        with located(config.path):
            super().__init__(groups, weights, normalize_weights=is_normalised)
            example = self.example()  # Finds members that cannot share a batch.
        for pipeline in self._pipelines.values() if len(config.entries) > 1 else ():
            pipeline.pad_like(example)

    @property
    def processor(self) -> Processor:
        """The processor, where there is one embodiment type."""
        if len(self.processors) != 1:
            raise UsageError(
                f"{self.config.path} has processors for {list(self.processors)}. Choose from"
                " dataset.processors."
            )
        return next(iter(self.processors.values()))

    def save_statistics(self, path: PathLike, progress: Progress | None = no_progress) -> None:
        """Write the training split's statistics as a dataset_stats.json.

        Args:
            path: The file to write. A config's `dataset_stats` can then name it.
            progress: Called with the work done and its total.
        """
        if not self.processors:
            raise UsageError(f"{self.config.path} has no processor, so there is nothing to fit.")
        target, progress = Path(require_path("path", path)), require_progress(progress)
        members = {name: self._training(name) for name in self._pipelines}
        fitted = {
            name: fitting.measure(own, progress, stepwise=True) for name, own in members.items()
        }
        fitting.write_dataset_stats(target, fitted, self._pipelines, members)

    def read(self, request: Request) -> Batch:
        return self._merged(request) | {"idx": np.array(request.indices)}

    def _shaping_members(self) -> list[BaseDataset]:
        """Also a stand-in for each robot that this split lacks, so that both have one shape."""
        present = {member.directory.entry.name for member in self.members}
        firsts = {directories[0].entry.name: directories[0] for directories in self._groups}
        absent = [
            dataclasses.replace(first, source=first.source.take([0]))
            for name, first in firsts.items()
            if name not in present and first.source.num_frames
        ]
        return [*self.members, *(self._samples_of(each, False) for each in absent)]

    def _fit(self, name: str, progress: Progress) -> None:
        pipeline, stored = self._pipelines[name], self.config.dataset_stats
        first = next(each[0] for each in self._groups if each[0].entry.type == name)
        columns, source = first.entry.settings.shape_meta.numeric_columns, first.source
        pipeline.expect({key: source.features[first.column(key)] for key in columns}, source.fps)
        cameras = (d.images for group in self._groups for d in group if d.entry.type == name)
        pipeline.expect_cameras(max(cameras, key=lambda own: sum(bool(i.column) for i in own)))
        members = functools.cache(functools.partial(self._training, name))
        if stored is not None:
            pipeline.fit(
                fitting.read_dataset_stats(Path(stored), name, pipeline, members()), stored
            )
        else:
            is_stepwise = pipeline.definition.processing.use_stepwise_action_norm
            is_needed = pipeline.numbers.needs_statistics
            measured = (
                fitting.measure(members(), progress, stepwise=is_stepwise) if is_needed else {}
            )
            pipeline.fit(measured, f"The statistics of {name}")
        if pipeline.numbers.may_clamp(pipeline.statistics, are_own=stored is None):
            warn_of_clamped_targets(name, pipeline, members())

    def _training(self, name: str) -> list[EmbodimentDataset]:
        """One embodiment type's training split, without images."""
        return [
            EmbodimentDataset(directory, self._pipelines[name], "train", 0, with_images=False)
            for group in self._groups
            for directory in split_group(group, "train")
            if directory.entry.type == name
        ]

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples from {self.config.path}>"


def _samples(
    pipelines: Mapping[str, EmbodimentPipeline],
    split: str,
    seed: int,
    directory: Directory,
    cache: bool,
) -> EmbodimentDataset:
    return EmbodimentDataset(
        directory, pipelines.get(directory.entry.type), split, seed, cache=cache
    )


def from_config(
    path: PathLike,
    split: Literal["train", "val"] = "train",
    *,
    overrides: Overrides = (),
    seed: int | None = None,
    cache: bool = True,
    output: Output = "numpy",
    progress: Progress | None = no_progress,
    transform: Transforms = None,
) -> ConfigDataset:
    """The dataset that a `shape_meta` config describes, checked and with its processors fitted.

    Args:
        path: The config's YAML file.
        split: "val" has `val_dirs` and the episodes that `val_set_proportion` holds out, with
            `val_transforms` and the training split's statistics.
        overrides: Such as `["my_robot.action_size=16"]`, or a dict by dotted key.
        seed: With the epoch and the sample, it seeds random transforms. The config's by default.
        cache: Whether decoded frames are kept in the machine's frame cache.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.
        progress: Called with the work done and its total, while indexing and measuring.
        transform: As `Dataset` takes it. It runs after the processor, which does not save it.

    Raises:
        UsageError: The config is wrong. The message has the key's path.
        DataError: One of its datasets is damaged.

    Examples:
        >>> path = "examples/two_robots/robots.yaml"
        >>> dataset = roboreel.from_config(path, overrides=["action_size=8"])
        >>> dataset[0]["action"].shape, sorted(dataset.processors)
        ((8, 4), ['desk', 'mobile'])
    """
    require_choice("split", split, SPLITS)
    require_output(output)
    config = read_shape_config(require_path("path", path), overrides)
    seed = config.seed if seed is None else require_whole("seed", seed, 0)
    cache, progress = require_flag("cache", cache), require_progress(progress)
    dataset = ConfigDataset(config, split, seed, cache, progress)
    dataset.batch_pipeline = BatchPipeline(transform, seed, {}, {})
    dataset.output = output
    return dataset
