"""Transforms of pictures [..., 3, height, width], named as torchvision names them.

Pictures are uint8, or floats on a scale of 0..1. All the pictures of one call, such as a camera's
history, get the same random draw.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._media.buffers import BufferPool
from roboreel._media.resize import fit
from roboreel.transforms._base import Configured

_Side = Annotated[int, Field(gt=0, le=1 << 13)]
_Square = Annotated[
    tuple[_Side, _Side], BeforeValidator(lambda size: [size] * 2 if isinstance(size, int) else size)
]
_Fraction = Annotated[float, Field(gt=0, le=1)]


_floats = BufferPool()


class ImageTransform(Configured):
    """Subclass it to add your own."""

    is_random: ClassVar[bool] = False

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return pictures


def to_float(pictures: Array, out: Array | None = None) -> Array:
    scale = np.float32(255 if pictures.dtype == np.uint8 else 1)
    out = _floats.empty(pictures.shape, "float32") if out is None else out
    return np.asarray(np.divide(pictures, scale, out=out, dtype=np.float32))


def drawing(rng: np.random.Generator | None) -> np.random.Generator:
    if rng is None:
        raise UsageError(
            "A random transform needs a generator, such as numpy.random.default_rng(0)."
        )
    return rng


class ToTensor(ImageTransform):
    """float32 in 0..1."""

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return to_float(pictures)


class Normalize(ImageTransform):
    """(x - mean) / std, by channel, on the scale of 0..1."""

    mean: float | list[float]
    std: Annotated[float, Field(gt=0)] | list[Annotated[float, Field(gt=0)]]
    inplace: bool = False

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        mean, std = self._by_channel(pictures)
        scaled = to_float(pictures)
        scaled -= mean
        scaled /= std
        return scaled

    def inverse(self, pictures: Array) -> Array:
        mean, std = self._by_channel(pictures)
        return np.asarray(pictures * std + mean)

    def _by_channel(self, pictures: Array) -> list[Array]:
        if not {np.size(self.mean), np.size(self.std)} <= {1, pictures.shape[-3]}:
            raise UsageError(
                f"mean and std need one value, or one for each of {pictures.shape[-3]} channels."
            )
        return [np.asarray(each, np.float32).reshape(-1, 1, 1) for each in (self.mean, self.std)]


class FlipChannels(ImageTransform):
    """RGB to BGR, and back."""

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return pictures[..., ::-1, :, :]


class Resize(ImageTransform):
    """Bilinear and antialiased, to (height, width); one number is the shorter side."""

    size: _Side | tuple[_Side, _Side]
    antialias: Annotated[bool, BeforeValidator(lambda given: _only(given, True))] = True
    interpolation: Annotated[
        Any, BeforeValidator(lambda given: _only(str(given).lower(), "bilinear", "2"))
    ] = "bilinear"

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.size, tuple):
            return self.size
        return (
            (self.size, self.size * width // height)
            if height <= width
            else (self.size * height // width, self.size)
        )

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return _resized(pictures, self.size_for(*pictures.shape[-2:]))


class CenterCrop(ImageTransform):
    """The middle (height, width)."""

    size: _Square

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return _cropped(pictures, self.size, None)


class RandomCrop(CenterCrop):
    """A (height, width) from anywhere."""

    is_random: ClassVar[bool] = True

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return _cropped(pictures, self.size, drawing(rng))


class CenterScaleCrop(ImageTransform):
    """The middle `scale` of each side, resized back."""

    scale: _Fraction = 0.95

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return _zoomed(pictures, self.scale, None)


class RandomScaleCrop(CenterScaleCrop):
    """Anywhere, a fraction of each side that is uniform from `scale` to 1, resized back."""

    is_random: ClassVar[bool] = True

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        return _zoomed(pictures, drawing(rng).uniform(self.scale, 1), rng)


class Pad(ImageTransform):
    """Black borders: one width, (sides, top and bottom), or (left, top, right, bottom)."""

    padding: Annotated[
        tuple[int, int, int, int],
        BeforeValidator(lambda given: (np.atleast_1d(given).tolist() * 4)[:4]),
    ]

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        left, top, right, bottom = self.padding
        if not 0 <= min(self.padding) <= max(self.padding) <= 1 << 12:
            raise UsageError(f"padding cannot be {list(self.padding)}.")
        return np.pad(pictures, [*[(0, 0)] * (pictures.ndim - 2), (top, bottom), (left, right)])


def _only(given: Any, *allowed: Any) -> Any:
    if given not in allowed:
        raise ValueError(f"only {allowed[0]} is offered, not {given!r}.")
    return given


def _cropped(pictures: Array, size: tuple[int, int], rng: np.random.Generator | None) -> Array:
    spare = np.subtract(pictures.shape[-2:], size)
    if spare.min() < 0:
        raise UsageError(
            f"a crop of {list(size)} does not fit in pictures of {list(pictures.shape[-2:])}."
        )
    top, left = (spare / 2).round().astype(int) if rng is None else rng.integers(spare + 1)
    return pictures[..., top : top + size[0], left : left + size[1]]


def _zoomed(pictures: Array, scale: float, rng: np.random.Generator | None) -> Array:
    height, width = pictures.shape[-2:]
    return _resized(
        _cropped(pictures, (max(1, int(height * scale)), max(1, int(width * scale))), rng),
        (height, width),
    )


def _resized(pictures: Array, size: tuple[int, int]) -> Array:
    if pictures.shape[-2:] == size:
        return pictures
    out = np.empty((*pictures.shape[:-2], *size), pictures.dtype)
    if pictures.dtype == np.uint8 or pictures.shape[-3] != 3:
        for place in np.ndindex(pictures.shape[:-3]):
            fit(pictures[place].transpose(1, 2, 0), out[place], "stretch")
        return out
    for place in np.ndindex(pictures.shape[:-2]):
        out[place] = Image.fromarray(pictures[place].astype(np.float32)).resize(
            size[::-1], Image.Resampling.BILINEAR
        )
    return out
