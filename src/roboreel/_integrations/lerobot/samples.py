"""Samples as LeRobot gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from roboreel._core.errors import UsageError
from roboreel._core.optional import import_optional
from roboreel._sampling.batches import Batch, pick
from roboreel._sampling.cameras import image_pipelines
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.tensors import to_torch
from roboreel._source.source import Source
from roboreel.transforms import ImageTransform, ToTensor

Deltas = Mapping[str, Sequence[float]]


class LeRobotSamples:
    """Tensors of float32 and int64. Colour is float32 in 0..1, unless `uint8`.

    `image_transforms` is a function of one tensor, as LeRobot takes it, or what `Dataset` takes.
    """

    def __init__(
        self,
        source: Source,
        delta_timestamps: Deltas | None,
        image_transforms: Any,
        *,
        tolerance_s: float = 1e-4,
        uint8: Sequence[str] = (),
        **options: Any,
    ) -> None:
        """`uint8` are the camera dtypes that stay uint8. `options` go to `Dataset`."""
        import_optional("torch", "A LeRobot sample")
        windows = {
            key: _offsets(key, deltas, source.fps, tolerance_s)
            for key, deltas in (delta_timestamps or {}).items()
        }
        self.dataset = Dataset(source, windows=windows, **options)
        self._uint8, self.image_transforms = uint8, image_transforms

    @property
    def image_transforms(self) -> Any:
        return self._image_transforms

    @image_transforms.setter
    def image_transforms(self, given: Any) -> None:
        self._image_transforms = given
        self._are_ours = isinstance(given, list | tuple | Mapping | ImageTransform)
        set_images(self.dataset, given if self._are_ours else None, self._uint8)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        # LeRobot's samplers tell no epoch, so torch's generator varies the draws, as it does there.
        epoch = int(import_module("torch").randint(2**31, ())) if self._are_ours else 0
        batch = to_torch(as_lerobot(self.dataset, self.dataset.batch(indices, epoch)))
        colour = [key for key, camera in self.dataset.cameras.items() if camera.format.is_colour]
        samples = [pick(batch, place) for place in range(len(indices))]
        if self.image_transforms is not None and not self._are_ours:
            for sample in samples:
                sample.update({key: self.image_transforms(sample[key]) for key in colour})
        return samples


def set_images(dataset: Dataset, transforms: Any = None, uint8: Sequence[str] = ()) -> None:
    """Give the cameras these transforms, and make colour float unless its dtype is in `uint8`."""
    own = image_pipelines(dataset.source, dataset.cameras, transforms)
    chains = {key: list(own[key].steps) if key in own else [] for key in dataset.cameras}
    for key, camera in dataset.cameras.items():
        if camera.format.is_colour and dataset.features[key].dtype not in uint8:
            chains[key].append(ToTensor())
    dataset.image_pipelines = image_pipelines(dataset.source, dataset.cameras, chains)


def as_lerobot(dataset: Dataset, batch: Batch) -> Batch:
    """A batch with LeRobot's types, and without the time axis of a one-frame video window."""
    batch = dict(batch)
    for key, feature in dataset.features.items():
        if feature.is_numeric and feature.dtype != "bool":
            batch[key] = batch[key].astype(
                np.float32 if "float" in feature.dtype else np.int64, copy=False
            )
        if feature.dtype == "video" and len(dataset.windows.get(key, ())) == 1:
            batch[key] = batch[key][:, 0]
    return batch


def _offsets(key: str, deltas: Sequence[float], fps: float, tolerance_s: float) -> list[int]:
    for delta in deltas:
        if abs(delta - round(delta * fps) / fps) > tolerance_s:
            raise UsageError(
                f"delta_timestamps of {key} has {delta:g} s, which is not within tolerance_s "
                f"({tolerance_s:g}) of a multiple of 1/{fps:g} s."
            )
    return [round(delta * fps) for delta in deltas]
