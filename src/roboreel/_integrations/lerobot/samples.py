"""Samples as LeRobot gives them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._core.errors import UsageError
from roboreel._core.optional import import_optional
from roboreel._sampling.base import Batch, pick
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.tensors import to_torch
from roboreel._source.source import Source

Deltas = Mapping[str, Sequence[float]]


class LeRobotSamples:
    """Tensors of float32 and int64. Colour is float32 in 0..1, unless `uint8`."""

    def __init__(
        self,
        source: Source,
        delta_timestamps: Deltas | None,
        image_transforms: Callable[[Any], Any] | None,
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
        self.image_transforms, self._uint8 = image_transforms, uint8

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        batch = to_torch(as_lerobot(self.dataset, self.dataset.batch(indices), self._uint8))
        colour = [key for key, camera in self.dataset.cameras.items() if camera.format.is_colour]
        samples = [pick(batch, place) for place in range(len(indices))]
        if self.image_transforms is not None:
            for sample in samples:
                sample.update({key: self.image_transforms(sample[key]) for key in colour})
        return samples


def as_lerobot(dataset: Dataset, batch: Batch, uint8: Sequence[str] = ()) -> Batch:
    """A batch with LeRobot's types, and without the time axis of a one-frame video window."""
    batch = dict(batch)
    for key, feature in dataset.features.items():
        if feature.is_numeric and feature.dtype != "bool":
            batch[key] = batch[key].astype(
                np.float32 if "float" in feature.dtype else np.int64, copy=False
            )
        if feature.dtype == "video" and len(dataset.windows.get(key, ())) == 1:
            batch[key] = batch[key][:, 0]
        if feature.is_camera and batch[key].dtype == np.uint8 and feature.dtype not in uint8:
            batch[key] = np.divide(batch[key], np.float32(255), dtype=np.float32)
    return batch


def _offsets(key: str, deltas: Sequence[float], fps: float, tolerance_s: float) -> list[int]:
    for delta in deltas:
        if abs(delta - round(delta * fps) / fps) > tolerance_s:
            raise UsageError(
                f"delta_timestamps of {key} has {delta:g} s, which is not within tolerance_s "
                f"({tolerance_s:g}) of a multiple of 1/{fps:g} s."
            )
    return [round(delta * fps) for delta in deltas]
