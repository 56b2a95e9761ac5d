"""The first step of `interpolation="draft"`: averaging blocks of 2, 4 or 8 pixels a side.

A JPEG decoder gives that for less than the whole image costs, so a JPEG is never seen at full size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from roboreel._core import limits
from roboreel._core.arrays import Array


class Jpeg(NamedTuple):
    """A JPEG that has not been decoded, with the order of its colours."""

    data: bytes
    order: str
    height: int
    width: int

    @staticmethod
    def of(data: bytes, *, is_bgr: bool = False) -> Jpeg | None:
        """None for other formats, and for what only a decoder that examines it may take."""
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        except ValueError:
            return None
        if colours not in ("YCbCr", "Gray") or height * width > limits.IMAGE_PIXELS:
            return None
        return Jpeg(data, "BGR" if is_bgr else "RGB", height, width)


class UnusualJpegError(Exception):
    """The decoder had a complaint, which may or may not mean damage."""


def reduced(image: Array | Jpeg, height: int, width: int) -> Array:
    """RGB, as far reduced as leaves at least this size."""
    rows, columns = (image.height, image.width) if isinstance(image, Jpeg) else image.shape[:2]
    factor = next((n for n in (8, 4, 2) if rows >= n * height and columns >= n * width), 1)
    if not isinstance(image, Jpeg):
        return image if factor == 1 else np.asarray(Image.fromarray(image).reduce(factor))
    size = {"min_height": -(-rows // factor), "min_width": -(-columns // factor)}
    try:
        return np.asarray(simplejpeg.decode_jpeg(image.data, image.order, **size))
    except ValueError as error:
        raise UnusualJpegError from error
