"""Single images in JPEG, PNG, TIFF and the like."""

from __future__ import annotations

import contextlib
import io

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError

_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM")


def decode_still(data: bytes, *, keep_grey: bool = False) -> Array:
    """RGB uint8 [height, width, 3]; or one channel as stored, if deeper than 8 bits."""
    if data[:2] == b"\xff\xd8" and not keep_grey:
        # Pillow is slower, but knows more kinds of JPEG, so it gets the last word.
        with contextlib.suppress(ValueError):
            height, width, *_ = simplejpeg.decode_jpeg_header(data)
            limits.enforce("The pixel count of an image", height * width, limits.IMAGE_PIXELS)
            return np.asarray(simplejpeg.decode_jpeg(data, "RGB"))
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            pixels = image.height * image.width
            limits.enforce("The pixel count of an image", pixels, limits.IMAGE_PIXELS)
            if image.mode.startswith(("I", "F")) or (keep_grey and image.mode == "L"):
                plane = np.asarray(image)
                return plane.astype(plane.dtype.newbyteorder("="), copy=False)[..., None]
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        why = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise DataError(
            f"an image of {len(data):,} bytes cannot be decoded ({why}).", "undecodable"
        ) from error


def encode_still(frame: Array) -> bytes:
    """Without loss: PNG for uint8 and uint16, TIFF for float depth."""
    image = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
    encoded = io.BytesIO()
    if frame.dtype.kind == "f":
        image.save(encoded, "TIFF")
    else:
        image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
