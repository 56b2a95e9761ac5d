"""Single images in JPEG, PNG, TIFF and the like."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image, UnidentifiedImageError
from zlib_ng import zlib_ng

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._media.jpeg import JPEG_START, decode_jpeg, is_faultless

PNG_START = b"\x89PNG"
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM")


def decode_still(data: bytes, *, keep_grey: bool = False) -> Array:
    """An encoded image as an array.

    Args:
        data: The bytes of a JPEG, PNG, TIFF, WebP or BMP.
        keep_grey: Whether 8-bit grey stays one channel.

    Returns:
        RGB uint8 [height, width, 3]; or one channel as stored, if deeper than 8 bits.

    Raises:
        DataError: It cannot be decoded.
    """
    if data.startswith(JPEG_START):
        if (pixels := decode_jpeg(data)) is not None and not keep_grey:
            return pixels
    elif data.startswith(PNG_START) and not _png_is_whole(data):
        raise DataError(
            f"a PNG of {len(data):,} bytes is cut off, or does not match its checksums.",
            "undecodable",
        )
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            count = image.height * image.width
            limits.enforce("The pixel count of an image", count, limits.IMAGE_PIXELS)
            if image.mode.startswith(("I", "F")) or (keep_grey and image.mode == "L"):
                plane = np.asarray(image)
                return plane.astype(plane.dtype.newbyteorder("="), copy=False)[..., None]
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        why = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise DataError(
            f"an image of {len(data):,} bytes cannot be decoded ({why}).", "undecodable"
        ) from error


def decode_swapped(data: bytes) -> Array:
    """`decode_still` with red and blue in each other's place, which costs a JPEG nothing."""
    if data.startswith(JPEG_START) and (pixels := decode_jpeg(data, "BGR")) is not None:
        return pixels
    return decode_still(data)[..., ::-1]


def is_intact(data: bytes) -> bool:
    """Whether a JPEG or PNG can be handed on as it is."""
    return is_faultless(data) if data.startswith(JPEG_START) else _png_is_whole(data)


def _png_is_whole(data: bytes) -> bool:
    """Pillow does not compare the chunks that hold the pixels with their checksums."""
    view, at, has_pixels = memoryview(data), 8, False
    while at + 8 <= len(data) and (kind := data[at + 4 : at + 8]) != b"IEND":
        end = at + 8 + int.from_bytes(view[at : at + 4], "big")
        if kind in (b"IDAT", b"PLTE"):
            if zlib_ng.crc32(view[at + 4 : end]).to_bytes(4, "big") != data[end : end + 4]:
                return False
            has_pixels = True
        at = end + 4
    return has_pixels


def encode_still(frame: Array) -> bytes:
    """Without loss: PNG for uint8 and uint16, TIFF for float depth."""
    image = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
    encoded = io.BytesIO()
    if frame.dtype.kind == "f":
        image.save(encoded, "TIFF")
    else:
        image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
