"""Colour jitter with torchvision's definitions, in place on one picture's planes."""

from __future__ import annotations

from typing import Annotated, ClassVar

import numpy as np
import pydantic
from pydantic import Field

from roboreel._model.errors import UsageError
from roboreel._model.source import Array
from roboreel.transforms._images import ImageTransform, drawing, to_float

_Amount = Annotated[float, Field(ge=0)] | tuple[float, float] | None
_LUMA = np.array([0.2989, 0.587, 0.114], np.float32)


def _grey(picture: Array) -> Array:
    red, green, blue = picture
    return np.asarray(_LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue)


def _blend(picture: Array, other: Array | float, factor: float) -> None:
    picture *= factor
    picture += (1 - factor) * other
    picture.clip(0, 1, out=picture)


def adjust_brightness(picture: Array, factor: float) -> None:
    picture *= factor
    picture.clip(0, 1, out=picture)


def adjust_contrast(picture: Array, factor: float) -> None:
    _blend(picture, float(picture.mean(axis=(1, 2)) @ _LUMA), factor)


def adjust_saturation(picture: Array, factor: float) -> None:
    _blend(picture, _grey(picture), factor)


def adjust_hue(picture: Array, turns: float) -> None:
    """Value and chroma stay, so only the hue, in sixths of a turn, is worked out."""
    red, green, blue = picture
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    # Each channel is a trapezoid over the hue, so the distance from red needs no branches.
    distance = (
        np.maximum(green, blue) + chroma - red + np.minimum(green, blue) - (value - chroma)
    ) / np.maximum(chroma, 1e-12)
    hue = np.copysign(distance, green - blue) + np.float32(6 * turns)
    for plane, centre in zip(picture, (0, 2, 4), strict=True):
        offset = hue - centre
        offset -= 6 * np.rint(offset * np.float32(1 / 6))
        np.subtract(value, chroma * (np.abs(offset) - 1).clip(0, 1), out=plane)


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
        for place in np.ndindex(pictures.shape[:-3]):
            for name, factor in factors.items():
                _ADJUSTMENTS[name](jittered[place], factor)
        return jittered

    def _range(self, name: str) -> tuple[float, float]:
        amount = getattr(self, name) or 0
        if isinstance(amount, tuple):
            return amount
        return (-amount, amount) if name == "hue" else (max(0, 1 - amount), 1 + amount)

    @pydantic.model_validator(mode="after")
    def _check(self) -> ColorJitter:
        for name in _ADJUSTMENTS:
            (least, most), (floor, ceiling) = (
                self._range(name),
                (-0.5, 0.5) if name == "hue" else (0, np.inf),
            )
            if not floor <= least <= most <= ceiling:
                raise ValueError(
                    f"{name} must lie between {floor} and {ceiling}, not {getattr(self, name)}."
                )
        return self
