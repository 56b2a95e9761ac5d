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

_EVEN_COLOURS, _UNEVEN_COLOURS = ("444", "420", "Gray"), ("422", "440")


class Jpeg(NamedTuple):
    """A JPEG that has not been decoded, with the order of its colours."""

    data: bytes
    order: str
    height: int
    width: int
    has_even_colours: bool
    """Whether they are stored as densely down as across. If not, a scaled decoding thins them."""

    @staticmethod
    def of(data: bytes, *, is_bgr: bool = False) -> Jpeg | None:
        """None for other formats, and for what only a decoder that examines it may take."""
        try:
            height, width, colours, layout = simplejpeg.decode_jpeg_header(data)
        except ValueError:
            return None
        if colours not in ("YCbCr", "Gray") or height * width > limits.IMAGE_PIXELS:
            return None
        if layout not in (*_EVEN_COLOURS, *_UNEVEN_COLOURS):
            return None
        return Jpeg(data, "BGR" if is_bgr else "RGB", height, width, layout in _EVEN_COLOURS)


class UnusualJpegError(Exception):
    """The decoder had a complaint, which may or may not mean damage."""


def reduced(image: Array | Jpeg, height: int, width: int) -> Array:
    """RGB, as far reduced as leaves at least this size.

    The blocks divide both sides, since a partial one would count as whole and stretch the image.
    """
    rows, columns = (image.height, image.width) if isinstance(image, Jpeg) else image.shape[:2]
    most = min(rows // height, columns // width)
    factor = next((n for n in (8, 4, 2) if n <= most and rows % n == columns % n == 0), 1)
    if not isinstance(image, Jpeg):
        return _averaged(image, factor)
    first = factor if image.has_even_colours else min(factor, 2)
    return _averaged(_decoded(image, first), factor // first)


def _averaged(image: Array, factor: int) -> Array:
    return image if factor == 1 else np.asarray(Image.fromarray(image).reduce(factor))


def _decoded(image: Jpeg, factor: int) -> Array:
    size = {"min_height": image.height // factor, "min_width": image.width // factor}
    try:
        return np.asarray(simplejpeg.decode_jpeg(image.data, image.order, **size))
    except ValueError as error:
        raise UnusualJpegError from error
