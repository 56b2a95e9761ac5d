"""`roboreel.from_config`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from roboreel._model.arrays import Ints
from roboreel._model.errors import UsageError, require_choice, require_whole
from roboreel._model.progress import Progress, no_progress
from roboreel._sampling.mixture import Mixture
from roboreel._sampling.samples import Batch
from roboreel._sampling.tensors import Output, require_output
from roboreel._schema import fitting
from roboreel._schema.building import make_processors
from roboreel._schema.config import Config, read_shape_config
from roboreel._schema.directories import SPLITS, Directory, split_group
from roboreel._schema.interpolation import Overrides
from roboreel._schema.opening import open_group
from roboreel._schema.part_samples import PartSamples
from roboreel._schema.processor import Processor
from roboreel._storage.files import PathLike


class ConfigDataset(Mixture):
    """The samples that a `shape_meta` config describes.

    Attributes:
        processors: The fitted processor of each embodiment type.
    """

    def __init__(
        self, config: Config, split: str, seed: int, cache: bool, progress: Progress
    ) -> None:
        self.config, self.processors = config, make_processors(config)
        listed = [
            (entry, n, group)
            for entry in config.entries
            for n, group in enumerate(entry.settings.dataset_groups or ())
        ]
        self._groups = [
            open_group(config.path, entry, number, progress) for entry, number, _ in listed
        ]
        for name, processor in self.processors.items():
            if config.dataset_stats is not None:
                processor.fit(
                    fitting.read_dataset_stats(Path(config.dataset_stats), name, processor),
                    config.dataset_stats,
                )
            else:
                is_stepwise = processor.definition.processing.use_stepwise_action_norm
                measured = (
                    self._measure(name, progress, stepwise=is_stepwise)
                    if processor.numbers.needs_statistics
                    else {}
                )
                processor.fit(measured, f"The statistics of {name}")

        groups = [
            [
                PartSamples(d, self.processors.get(d.entry.type), split, seed, cache=cache)
                for d in split_group(each, split)
            ]
            for each in self._groups
        ]
        self.members: list[PartSamples] = [member for group in groups for member in group]
        if not self.members:
            raise UsageError(
                f"{config.path} has no {split} episodes. Set val_set_proportion so that some are"
                " left for it."
            )
        weights = [
            group.weight if split == "train" and entry.settings.use_weight_for_sampling else None
            for entry, _, group in listed
        ]
        is_normalised = any(entry.settings.use_weight_normalization for entry in config.entries)
        try:
            super().__init__(groups, weights, normalize_weights=is_normalised)
            example = self.batch([])  # Finds members that cannot share a batch.
        except UsageError as error:
            raise UsageError(f"{config.path}: {error}") from error
        if len(config.entries) > 1:
            for member in self.members:
                if member.processor is not None:
                    member.processor.pad_like(example)

    @property
    def processor(self) -> Processor:
        """The processor, where there is one embodiment type."""
        if len(self.processors) != 1:
            raise UsageError(
                f"{self.config.path} has processors for {list(self.processors)}. Choose from"
                " dataset.processors."
            )
        return next(iter(self.processors.values()))

    def save_statistics(self, path: PathLike, progress: Progress = no_progress) -> None:
        """Write the training split's statistics as a dataset_stats.json."""
        if not self.processors:
            raise UsageError(f"{self.config.path} has no processor, so there is nothing to fit.")
        fitted = {name: self._measure(name, progress, stepwise=True) for name in self.processors}
        fitting.write_dataset_stats(Path(path).expanduser(), fitted, self.processors)

    def gather(self, indices: Ints, epoch: int, seeds: Ints | None = None) -> Batch:
        return super().gather(indices, epoch, seeds) | {"idx": np.array(indices)}

    def _measure(self, name: str, progress: Progress, *, stepwise: bool) -> fitting.Fitted:
        own: Sequence[Directory] = [
            d for each in self._groups for d in split_group(each, "train") if d.entry.type == name
        ]
        members = [
            PartSamples(d, self.processors[name], "train", 0, with_images=False) for d in own
        ]
        return fitting.measure(members, progress, stepwise=stepwise)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples from {self.config.path}>"


def from_config(
    path: PathLike,
    split: Literal["train", "val"] = "train",
    *,
    overrides: Overrides = (),
    seed: int | None = None,
    cache: bool = True,
    output: Output = "numpy",
    progress: Progress = no_progress,
) -> ConfigDataset:
    """The dataset that a `shape_meta` config describes, checked and with its processors fitted.

    Args:
        split: "val" has the episodes that `val_set_proportion` holds out, and `val_transforms`.
        overrides: Such as `["action_size=16"]`, or a dict by dotted key.
        seed: With the epoch and the sample, it seeds random transforms. The config's by default.
        cache: Whether decoded frames are kept in the machine's frame cache.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.
        progress: Called with the work done and its total, while indexing and measuring.
    """
    require_choice("split", split, SPLITS)
    require_output(output)
    config = read_shape_config(os.fspath(path), overrides)
    dataset = ConfigDataset(
        config,
        split,
        config.seed if seed is None else require_whole("seed", seed, 0),
        cache,
        progress,
    )
    dataset.output = output
    return dataset
