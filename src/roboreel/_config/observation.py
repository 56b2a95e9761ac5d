"""A live observation, cut into parts and resized as recorded steps are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from roboreel._config.sections import Image, Part
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._media.resize import ResizeMode, resize


class Observation:
    """`values` are by `lerobot_key`. Each is one step, which is repeated, or `steps` of them."""

    def __init__(self, values: Mapping[str, Any], steps: int) -> None:
        self._values, self._steps = values, steps

    def part(self, part: Part, shapes: Mapping[str, list[int]]) -> Array:
        """[steps, width]. `shapes` has one step of each column as it was recorded."""
        pieces = []
        for column, start, width in part.slices:
            values, shape = self._given(column), shapes.get(column)
            if shape is not None and list(values.shape) in (shape, [self._steps, *shape]):
                values = values.reshape(*values.shape[: values.ndim - len(shape)], -1)
            values = self._history(column, np.atleast_1d(values), 1)
            if values.shape[1] < start + width:
                raise UsageError(
                    f"{column} has {values.shape[1]} values, but part {part.key!r} reads up to"
                    f" {start + width}."
                )
            pieces.append(values[:, start : start + width])
        return np.concatenate(pieces, axis=1, dtype=np.float32)

    def images(self, image: Image, size: tuple[int, int], mode: ResizeMode) -> Array:
        """[steps, channels, height, width]"""
        channels = image.shape[0]
        if image.column is None:
            return np.zeros((self._steps, channels, *size), np.uint8)
        frames = self._history(image.column, np.atleast_3d(self._given(image.column)), 3)
        planar = frames if frames.shape[1] == channels else frames.transpose(0, 3, 1, 2)
        if channels == 1:
            planar = planar.astype(np.float32)
        return np.stack([resize(frame, size, mode) for frame in planar])

    def _given(self, key: str) -> Array:
        if key not in self._values:
            raise UsageError(f"The observation lacks {key!r}. It has {list(self._values)!r:.300}.")
        try:
            if (values := np.asarray(self._values[key])).dtype.kind in "biuf":
                return values
        except (ValueError, TypeError):  # Ragged lists, or a tensor on a device.
            pass
        raise UsageError(f"{key} should be an array of numbers, but is {self._values[key]!r:.80}.")

    def _history(self, key: str, values: Array, rank: int) -> Array:
        if values.ndim == rank:
            return np.broadcast_to(values, (self._steps, *values.shape))
        if values.ndim != rank + 1 or len(values) != self._steps:
            raise UsageError(
                f"{key} should be one step or {self._steps} steps, but has shape"
                f" {list(values.shape)}."
            )
        return values
