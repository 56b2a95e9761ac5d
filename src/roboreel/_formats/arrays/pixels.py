"""From a stored row to the image of a sample."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from roboreel._formats.arrays.adjustments import Orientation
from roboreel._formats.arrays.tree import Array
from roboreel.formats import DataError, convert_depth


class Pixels(NamedTuple):
    """How a row, or a decoded image, becomes the image of a sample."""

    orientation: Orientation
    raw_size: tuple[int, int] | None = None
    is_planar: bool = False
    white: int | None = None
    """The value of white, if colours are not stored as uint8."""
    units: tuple[str, str] | None = None
    """Of depth: as stored, and as given."""

    def apply(self, row: Array) -> Array:
        if self.raw_size:
            row = _unflattened(row, self.raw_size)
        image = row.transpose(1, 2, 0) if self.is_planar else np.atleast_3d(row)
        if self.units:
            image = np.nan_to_num(convert_depth(image, *self.units), nan=0, posinf=0, neginf=0)
        else:
            image = _as_bytes(image, self.white) if self.white else image
            image = image.repeat(3, axis=2) if image.shape[2] == 1 else image[..., :3]
        return self.orientation(image)


def _as_bytes(image: Array, white: int) -> Array:
    low, high = image.min(), image.max()
    if not 0 <= low <= high <= white:
        raise DataError(
            f"expected colours from 0 to {white}, found {low} to {high}.", "picture-format"
        )
    return np.asarray(np.rint(image * 255 if white == 1 else image), np.uint8)


def _unflattened(row: Array, size: tuple[int, int]) -> Array:
    values = np.frombuffer(row, np.uint8)
    if values.size != size[0] * size[1] * 3:
        raise DataError(
            f"an image has {values.size:,} bytes, which is not raw_size {list(size)} in RGB.",
            "picture-size",
        )
    return values.reshape(*size, 3)
