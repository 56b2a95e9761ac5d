"""The operations in NumPy, which say what the other backends must give.

Images are [..., channels, height, width]: uint8, or floats on a scale of 0..1. As in torchvision,
each operation gives the type that it gets. None changes its input.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from roboreel._core.arrays import Array
from roboreel.transforms._backends import filters
from roboreel.transforms._operations import LUMA, Filter, Kind, Program

_PILLOW = {
    Filter.BILINEAR: Image.Resampling.BILINEAR,
    Filter.BICUBIC: Image.Resampling.BICUBIC,
    Filter.LANCZOS: Image.Resampling.LANCZOS,
}


def run(program: Program, images: Array) -> Array:
    """Changes of colour that follow each other are rounded once, at their end."""
    dtype = images.dtype
    for kind, values in program:
        if kind <= Kind.NORMALIZE:
            dtype = np.dtype(np.float32)
        is_scaled = kind <= Kind.ADD or kind is Kind.SHARPNESS
        images = _OPERATIONS[kind](converted(images, np.float32 if is_scaled else dtype), *values)
    return converted(images, dtype)


def converted(images: Array, dtype: Any) -> Array:
    """Between uint8 and floats of 0..1. Other types keep their values."""
    if images.dtype == dtype:
        return images
    if dtype == np.uint8:
        return _rounded(images * np.float32(255), dtype)
    return np.asarray(np.divide(images, 255 if images.dtype == np.uint8 else 1, dtype=dtype))


def _rounded(values: Array, dtype: Any) -> Array:
    return (np.rint(values).clip(0, 255) if dtype == np.uint8 else values).astype(dtype, copy=False)


def _normalize(images: Array, *values: float) -> Array:
    mean, std = np.array(values, np.float32).reshape(2, -1, 1, 1)
    return np.asarray((images - mean) / std)


def _blend(images: Array, other: Array | float, factor: float) -> Array:
    return np.asarray((images * factor + other * (1 - factor)).clip(0, 1))


def _grey(images: Array) -> Array:
    return np.asarray(np.einsum("...chw,c->...hw", images, np.array(LUMA, "f"))[..., None, :, :])


def _hue(images: Array, turns: float) -> Array:
    """Value and chroma stay, so only the hue is worked out, in sixths of a turn."""
    red, green, blue = np.moveaxis(images, -3, 0)
    low = images.min(axis=-3)
    chroma = images.max(axis=-3) - low
    # Each channel is a trapezoid over the hue, so the distance from red needs no branches.
    hue = np.copysign((green + blue - red - low + chroma) / (chroma + 1e-12), green - blue)
    # Within a turn of its centre, a channel's distance round the circle is a fold.
    folds = (abs(abs(hue + ((6 * turns - centre + 3) % 6 - 3)) - 3) for centre in (0, 2, 4))
    return np.stack([low + chroma * (fold - 1).clip(0, 1) for fold in folds], axis=-3)


def _sharpness(images: Array, factor: float) -> Array:
    height, width = (max(0, side - 2) for side in images.shape[-2:])
    around = [images[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]
    sharpened = images.copy()
    sharpened[..., 1:-1, 1:-1] = _blend(around[4], sum(around, 4 * around[4]) / 13, factor)
    return sharpened


def _crop(images: Array, top: int, left: int, height: int, width: int) -> Array:
    return images[..., top : top + height, left : left + width]


def _pad(images: Array, left: int, top: int, right: int, bottom: int) -> Array:
    return np.pad(images, [*[(0, 0)] * (images.ndim - 2), (top, bottom), (left, right)])


def _resize(images: Array, *values: Any) -> Array:
    images, (height, width, kind) = _crop(images, *values[:4]), values[4:7]
    rows, columns = images.shape[-2:]
    if kind < Filter.LINEAR:
        down, across = filters.nearest(kind, rows, height), filters.nearest(kind, columns, width)
        return images[..., down[:, None], across]
    if kind not in _PILLOW:
        down, across = filters.matrix(kind, rows, height), filters.matrix(kind, columns, width)
        return _rounded(down @ images @ across.T, images.dtype)
    out = np.empty((*images.shape[:-2], height, width), images.dtype)
    planes = images if images.dtype == np.uint8 else images.astype(np.float32)
    for place in np.ndindex(images.shape[:-2]):
        out[place] = Image.fromarray(planes[place]).resize((width, height), _PILLOW[kind])
    return out


def _warp(images: Array, *values: float) -> Array:
    """As torchvision: blended with black, and then with the fill by the share that is outside."""
    height, width = images.shape[-2:]
    a, b, c, d, e, f = values[:6]
    rows, columns = np.ogrid[:height, :width]
    x, y = a * columns + b * rows + c, d * columns + e * rows + f

    def at(top: Array, left: Array) -> tuple[Array, Array]:
        is_inside = (top >= 0) & (top < height) & (left >= 0) & (left < width)
        places = np.where(is_inside, top * width + left, 0).astype(np.int64)
        return images.reshape(*images.shape[:-2], -1).take(places, axis=-1), is_inside

    fill = np.array(values[7 : 7 + images.shape[-3]], np.float32)[:, None, None]
    if values[6] is Filter.NEAREST:
        pixels, is_inside = at(np.rint(y), np.rint(x))
        return np.where(is_inside, pixels, _rounded(fill, images.dtype))
    total, share = np.zeros(images.shape, np.float32), np.zeros((height, width), np.float32)
    for top in (np.floor(y), np.floor(y) + 1):
        for left in (np.floor(x), np.floor(x) + 1):
            pixels, is_inside = at(top, left)
            weight = ((1 - abs(y - top)) * (1 - abs(x - left)) * is_inside).astype(np.float32)
            total += pixels * weight
            share += weight
    return _rounded((total - fill) * share + fill, images.dtype)


_OPERATIONS: dict[Kind, Callable[..., Array]] = {
    Kind.TO_FLOAT: np.copy,
    Kind.NORMALIZE: _normalize,
    Kind.BRIGHTNESS: lambda images, factor: _blend(images, 0, factor),
    Kind.CONTRAST: lambda images, factor: _blend(
        images, _grey(images).mean(axis=(-2, -1), keepdims=True), factor
    ),
    Kind.SATURATION: lambda images, factor: _blend(images, _grey(images), factor),
    Kind.HUE: _hue,
    Kind.ADD: lambda images, amount: (images + amount).clip(0, 1),
    Kind.FLIP_CHANNELS: lambda images: images[..., ::-1, :, :],
    Kind.BLANK: np.zeros_like,
    Kind.CROP: _crop,
    Kind.RESIZE: _resize,
    Kind.PAD: _pad,
    Kind.WARP: _warp,
    Kind.SHARPNESS: _sharpness,
}
