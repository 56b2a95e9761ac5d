"""Colour jitter with torchvision's definitions, in place on one picture's planes."""

from __future__ import annotations

from typing import Annotated, ClassVar

import numpy as np
import pydantic
from pydantic import Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._media.buffers import BufferPool
from roboreel.transforms._images import ImageTransform, drawing, to_float

_Amount = Annotated[float, Field(ge=0)] | tuple[float, float] | None
_LUMA = np.array([0.2989, 0.587, 0.114], np.float32)


_scratch = BufferPool()
"""Temporaries of this size would be faulted in anew each time, which costs more than the sums."""


def _blend(picture: Array, other: Array | float, factor: float) -> None:
    """`other` is weighted already."""
    picture *= factor
    picture += other
    picture.clip(0, 1, out=picture)


def adjust_brightness(picture: Array, factor: float, spare: Array) -> None:
    picture *= factor
    picture.clip(0, 1, out=picture)


def adjust_contrast(picture: Array, factor: float, spare: Array) -> None:
    grey = np.einsum("chw->c", picture) @ _LUMA / picture[0].size
    _blend(picture, (1 - factor) * float(grey), factor)


def adjust_saturation(picture: Array, factor: float, spare: Array) -> None:
    grey, green, blue = np.multiply(picture, (1 - factor) * _LUMA[:, None, None], out=spare[:3])
    grey += green
    grey += blue
    _blend(picture, grey, factor)


def adjust_hue(picture: Array, turns: float, spare: Array) -> None:
    """Value and chroma stay, so only the hue is worked out, in sixths of a turn."""
    (red, green, blue), (value, chroma, hue, other) = picture, spare
    picture.max(axis=0, out=value)
    picture.min(axis=0, out=other)
    np.subtract(value, other, out=chroma)
    # Each channel is a trapezoid over the hue, so the distance from red needs no branches.
    np.add(green, blue, out=hue)
    hue -= red
    hue -= other
    hue += chroma
    hue /= np.add(chroma, 1e-12, out=other)
    np.copysign(hue, np.subtract(green, blue, out=other), out=hue)
    for plane, centre in zip(picture, (0, 2, 4), strict=True):
        # Within a turn of its centre, a channel's distance round the circle is a fold.
        np.abs(np.add(hue, (6 * turns - centre + 3) % 6 - 3, out=plane), out=plane)
        plane -= 3
        np.abs(plane, out=plane)
    picture -= 2
    picture.clip(-1, 0, out=picture)
    picture *= chroma
    picture += value


_ADJUSTMENTS = {
    "brightness": adjust_brightness,
    "contrast": adjust_contrast,
    "saturation": adjust_saturation,
    "hue": adjust_hue,
}


class ColorJitter(ImageTransform):
    """Four adjustments in a random order. Each is a (least, most), or how far to stray."""

    is_random: ClassVar[bool] = True
    brightness: _Amount = None
    contrast: _Amount = None
    saturation: _Amount = None
    hue: _Amount = None

    def __call__(self, pictures: Array, rng: np.random.Generator | None = None) -> Array:
        if pictures.shape[-3] != 3:
            raise UsageError(
                f"ColorJitter is for colour, but these pictures have {pictures.shape[-3]} channels."
            )
        names = [
            name
            for name in drawing(rng).permutation(list(_ADJUSTMENTS)).tolist()
            if getattr(self, name)
        ]
        factors = {name: float(drawing(rng).uniform(*self._range(name))) for name in names}
        jittered = to_float(pictures)
        spare = _scratch.empty((4, *pictures.shape[-2:]), "float32")
        for place in np.ndindex(pictures.shape[:-3]):
            for name, factor in factors.items():
                _ADJUSTMENTS[name](jittered[place], factor, spare)
        return jittered

    def _range(self, name: str) -> tuple[float, float]:
        amount = getattr(self, name) or 0
        if isinstance(amount, tuple):
            return amount
        return (-amount, amount) if name == "hue" else (max(0, 1 - amount), 1 + amount)

    @pydantic.model_validator(mode="after")
    def _check(self) -> ColorJitter:
        for name in _ADJUSTMENTS:
            least, most = self._range(name)
            floor, ceiling = (-0.5, 0.5) if name == "hue" else (0, np.inf)
            if not floor <= least <= most <= ceiling:
                raise ValueError(
                    f"{name} must lie between {floor} and {ceiling}, not {getattr(self, name)}."
                )
        return self
