"""Uncompressed images: sensor_msgs/Image, foxglove.RawImage and multi-channel images."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import av
import numpy as np

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.clip import Frame
from roboreel._core.errors import DataError
from roboreel._media.pyav import ONE_THREAD

_NAMED = {"mono8": "8UC1", "mono16": "16UC1"}
_COLOUR = re.compile(r"(rgb|bgr)(a?)(8|16)")
_OPENCV = re.compile(r"(8U|8S|16U|16S|32S|32F|64F)C([1-9][0-9]{0,2})")
_OPENCV_TYPES = {
    "8U": "u1",
    "8S": "i1",
    "16U": "u2",
    "16S": "i2",
    "32S": "i4",
    "32F": "f4",
    "64F": "f8",
}
_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)(8|16)")
_PACKED_YUV = {"yuv422": "uyvy422", "uyvy": "uyvy422", "yuv422_yuy2": "yuyv422", "yuyv": "yuyv422"}
_SEMI_PLANAR_YUV = ("nv12", "nv21")
_MULTI_CHANNEL_TYPES = dict(enumerate(("u1", "i1", "<u2", "<i2", "<f4", "<f8"), 1))


def decode_raw(message: Mapping[str, Any], data: Array) -> Frame:
    """Colour as RGB. One channel that is deeper than 8 bits is depth, and stays as it is."""
    encoding = _NAMED.get(message["encoding"], message["encoding"])
    if colour := _COLOUR.fullmatch(encoding):
        pixels = _pixels(message, data, "u1" if colour[3] == "8" else "u2", 3 + len(colour[2]))
        return _eight_bit(pixels[..., :3] if colour[1] == "rgb" else pixels[..., 2::-1])
    if opencv := _OPENCV.fullmatch(encoding):
        pixels = _pixels(message, data, _OPENCV_TYPES[opencv[1]], int(opencv[2]))
        if encoding == "8UC1":
            return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
        return pixels[..., 2::-1] if encoding in ("8UC3", "8UC4") else pixels
    if bayer := _BAYER.fullmatch(encoding):
        return demosaic(_pixels(message, data, "u1" if bayer[2] == "8" else "u2", 1), bayer[1])
    if encoding.lower() in _SEMI_PLANAR_YUV:
        return _semi_planar(message, data)
    if encoding.lower() in _PACKED_YUV:
        return _frame(_pixels(message, data, "u1", 2), _PACKED_YUV[encoding.lower()])
    raise DataError(
        f"its image encoding is {encoding!r}. Known are rgb8, bgr8, rgba8, bgra8, mono8, mono16, "
        "OpenCV's such as 16UC1, yuv422, yuyv, nv12, nv21 and bayer_*.",
        "picture-format",
    )


def decode_multi_channel(message: Mapping[str, Any], data: Array) -> Array:
    shape = [_side(side) for side in message["shape"].values()]
    kind = _MULTI_CHANNEL_TYPES.get(message["dtype"])
    if kind is None or len(shape) != 3 or len(data) != math.prod(shape) * np.dtype(kind).itemsize:
        raise DataError(
            f"it has {len(data):,} bytes for shape {shape} and dtype {message['dtype']}.",
            "picture-format",
        )
    return data.view(kind).reshape(shape)


def demosaic(mosaic: Array, pattern: str) -> av.VideoFrame:
    return _frame(_eight_bit(mosaic), f"bayer_{pattern}8").reformat(format="rgb24", **ONE_THREAD)


def _semi_planar(message: Mapping[str, Any], data: Array) -> av.VideoFrame:
    """Rows of brightness, then half as many rows in which the two colour differences alternate."""
    height, width, layout = _side(message["height"]), _side(message["width"]), message["encoding"]
    _require_even(layout, height, width, (height, width))
    rows, step = height * 3 // 2, _side(message.get("step") or width)
    if step * height == len(data):  # Many drivers give the bytes of both planes over the height.
        step = len(data) // rows
    planes = _pixels({**message, "height": rows, "step": step}, data, "u1", 1)
    frame = av.VideoFrame(width, height, layout.lower())
    _fill(frame.planes[0], planes[:height])
    _fill(frame.planes[1], planes[height:])
    return frame


def _pixels(message: Mapping[str, Any], data: Array, kind: str, channels: int) -> Array:
    """[height, width, channels], without the padding of rows."""
    height, width = _side(message["height"]), _side(message["width"])
    limits.enforce("The pixel count of an image", height * width, limits.IMAGE_PIXELS)
    dtype = np.dtype(kind).newbyteorder(">" if message.get("is_bigendian") else "<")
    row = width * channels * dtype.itemsize
    step = _side(message.get("step") or row)
    if step < row or not step * (height - 1) + row <= len(data) < step * (height + 1):
        raise DataError(
            f"it has {len(data):,} bytes, which is not {height} rows of {width} "
            f"{message['encoding']} pixels, {step} bytes apart.",
            "picture-format",
        )
    strides = (step, channels * dtype.itemsize, dtype.itemsize)
    pixels: Array = np.ndarray((height, width, channels), dtype, data.data, 0, strides)
    return pixels.astype(kind, copy=False)


def _side(value: Any) -> int:
    if not isinstance(value, int | float) or not 0 < value < 2**31 or value % 1:
        raise DataError(f"it gives {value!r:.40} as a side of its image.", "picture-format")
    return int(value)


def _eight_bit(pixels: Array) -> Array:
    return pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)


def _frame(pixels: Array, layout: str) -> av.VideoFrame:
    height, width, depth = pixels.shape
    _require_even(layout, height, width, (height, width) if depth == 1 else (width,))
    frame = av.VideoFrame(width, height, layout)
    _fill(frame.planes[0], pixels)
    return frame


def _require_even(layout: str, height: int, width: int, sides: tuple[int, ...]) -> None:
    if any(side % 2 for side in sides):
        raise DataError(f"{layout} needs even sides, but it is {height}x{width}.", "picture-format")


def _fill(plane: av.video.plane.VideoPlane, pixels: Array) -> None:
    rows = pixels.reshape(len(pixels), -1)
    np.frombuffer(memoryview(plane), np.uint8).reshape(len(rows), -1)[:, : rows.shape[1]] = rows
