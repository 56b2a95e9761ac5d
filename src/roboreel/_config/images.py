"""A processor's work on images."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._config.sections import Image, Processing
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._media.buffers import BufferPool
from roboreel.transforms import (
    CenterCrop,
    CenterScaleCrop,
    ImageTransform,
    RandomCrop,
    RandomScaleCrop,
    Resize,
    ToTensor,
)
from roboreel.transforms._base import Configured
from roboreel.transforms._images import to_float
from roboreel.transforms._registry import build, is_built_in

_buffers = BufferPool()


class ImagePipeline:
    """One camera in one split. The decoder resizes to `size`, and the transforms follow."""

    def __init__(self, image: Image, processing: Processing, split: str, where: str) -> None:
        self.size = (processing.camera_size_config or {}).get(image.slot, image.shape[1:])
        own = processing.train_transforms if split == "train" else processing.val_transforms or None
        listed = (processing.train_transforms if own is None else own) or {}
        where = f"{where}.{'train' if own is None else split}_transforms.{image.key}"
        steps = _built(listed.get(image.key), where)
        if own is None:
            steps = [steady for step in steps if (steady := _steady(step)) is not None]
        if steps and isinstance(steps[0], Resize):
            self.size = steps.pop(0).size_for(*self.size)
        # Ours take uint8 as well, and are quicker on it; the result is made float at the end.
        are_ours = all(map(is_built_in, steps))
        self._steps = [step for step in steps if not (are_ours and isinstance(step, ToTensor))]
        self._is_random = any(getattr(step, "is_random", True) for step in steps)
        self._salt = zlib.crc32(image.key.encode())
        try:
            self.shape = self._apply(
                np.zeros((1, image.shape[0], *self.size), np.uint8), (0,)
            ).shape[1:]
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from error

    def __call__(self, images: Array, seeds: Sequence[Sequence[int]]) -> Array:
        """[samples, steps, channels, height, width] as float32. Each sample has its own seed."""
        out = _buffers.empty((*images.shape[:2], *self.shape), "float32")
        for sample, seed, target in zip(images, seeds, out, strict=True):
            to_float(self._apply(sample, seed), target)
        return out

    def _apply(self, images: Array, seed: Sequence[int]) -> Array:
        rng = np.random.default_rng([*seed, self._salt]) if self._is_random else None
        for step in self._steps:
            images = step(images, rng)
        return images


def _built(listed: Any, where: str) -> list[Any]:
    if isinstance(listed, dict) and str(listed.get("_target_")).endswith(".Compose"):
        listed = listed.get("transforms")
    if listed is None:
        return []
    entries = listed if isinstance(listed, list) else [listed]
    steps = [build(entry, f"{where}[{number}]") for number, entry in enumerate(entries)]
    for number, step in enumerate(steps):
        if not callable(step) or (
            isinstance(step, Configured) and not isinstance(step, ImageTransform)
        ):
            raise UsageError(f"{where}[{number}]: {type(step).__name__} is no transform of images.")
    return steps


def _steady(step: Any) -> Any:
    """What stands for a training transform where no val_transforms are given."""
    if isinstance(step, RandomCrop):
        return CenterCrop(size=step.size)
    if isinstance(step, RandomScaleCrop):
        return CenterScaleCrop(scale=(step.scale + 1) / 2)
    return None if getattr(step, "is_random", False) else step


def require_matching_keys(images: Sequence[Image], processing: Processing, where: str) -> None:
    keys, needed = {image.key for image in images}, {image.key for image in images if image.column}
    for name in ("train_transforms", "val_transforms"):
        listed = getattr(processing, name)
        if listed and (odd := sorted(listed.keys() - keys) + sorted(needed - listed.keys())):
            raise UsageError(
                f"{where}.{name} has {sorted(listed)}, but shape_meta.images has"
                f" {sorted(keys)}: {odd[0]!r} is in only one. They must match; [] is no transform."
            )
