"""Image transforms that change colour and sharpness, with torchvision's definitions."""

from __future__ import annotations

from typing import Annotated, ClassVar

import numpy as np
import pydantic
from numpy.random import Generator
from pydantic import Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel.transforms._backends import reference
from roboreel.transforms._images import ImageTransform, Probability, uniform
from roboreel.transforms._operations import Kind, Operation, Program, Shape

_Factor = Annotated[float, Field(ge=0)]
_Amount = _Factor | tuple[float, float]
_ADJUSTMENTS = {
    "brightness": Kind.BRIGHTNESS,
    "contrast": Kind.CONTRAST,
    "saturation": Kind.SATURATION,
    "hue": Kind.HUE,
}


def _ends(name: str, amount: float | tuple[float, float]) -> tuple[float, float]:
    if isinstance(amount, tuple):
        return amount
    return (-amount, amount) if name == "hue" else (max(0, 1 - amount), 1 + amount)


def _require_range(name: str, amount: float | tuple[float, float]) -> None:
    least, most = _ends(name, amount)
    floor, ceiling = (-0.5, 0.5) if name == "hue" else (0, np.inf)
    if not floor <= least <= most <= ceiling:
        raise ValueError(f"{name} must lie between {floor} and {ceiling}, not {amount}.")


class ColorJitter(ImageTransform):
    """Random brightness, contrast, saturation and hue, in a random order.

    For a fixed order, use one `ColorJitter` for each. Called on its own it gives float32 in 0..1,
    while a dataset's frames keep their type.

    Args:
        brightness: The factor's range: (least, most), or how far it may stray from 1.
        contrast: The same for contrast.
        saturation: The same for saturation.
        hue: The shift's range, in turns of the colour wheel: (least, most), or how far it may stray
            from 0. At most 0.5 either way.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> jitter = T.ColorJitter(brightness=0.2, hue=0.05)
        >>> dataset = roboreel.Dataset(source, image_size=96, image_transforms=[jitter])
        >>> dataset[0]["observation.images.front"].dtype
        dtype('uint8')
    """

    is_random: ClassVar[bool] = True
    brightness: _Amount | None = None
    contrast: _Amount | None = None
    saturation: _Amount | None = None
    hue: _Amount | None = None

    def draw(self, shape: Shape, rng: Generator) -> Program:
        names, amounts = list(_ADJUSTMENTS), vars(self)
        rng.shuffle(names)
        return [
            Operation(_ADJUSTMENTS[name], (uniform(rng, _ends(name, amounts[name])),))
            for name in names
            if amounts[name]
        ]

    def apply(self, images: Array, params: Program) -> Array:
        if (channels := images.shape[-3]) != 3:
            raise UsageError(f"ColorJitter is for colour, but these have {channels} channels.")
        return reference.run([Operation(Kind.TO_FLOAT), *params], images)

    @pydantic.model_validator(mode="after")
    def _check(self) -> ColorJitter:
        for name in _ADJUSTMENTS:
            _require_range(name, getattr(self, name) or 0)
        return self


class AdditiveBrightness(ImageTransform):
    """Add one random amount to every pixel, as TensorFlow's recipes do.

    Args:
        max_delta: The most to add or take away, on the scale of 0..1.
    """

    is_random: ClassVar[bool] = True
    max_delta: Probability

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.ADD, (uniform(rng, (-self.max_delta, self.max_delta)),))]


class RandomAdjustSharpness(ImageTransform):
    """Sometimes sharpen, by a fixed factor.

    Args:
        sharpness_factor: 0 blurs, 1 changes nothing, and 2 sharpens.
        p: The probability.
    """

    is_random: ClassVar[bool] = True
    sharpness_factor: _Factor
    p: Probability = 0.5

    def draw(self, shape: Shape, rng: Generator) -> Program:
        is_chosen = rng.random() < self.p
        return [Operation(Kind.SHARPNESS, (self.sharpness_factor,))] if is_chosen else []


class SharpnessJitter(ImageTransform):
    """Sharpen by a random factor, as LeRobot does. Below 1 it blurs.

    Args:
        sharpness: The factor's range: (least, most), or how far it may stray from 1.
    """

    is_random: ClassVar[bool] = True
    sharpness: _Amount

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.SHARPNESS, (uniform(rng, _ends("sharpness", self.sharpness)),))]

    @pydantic.model_validator(mode="after")
    def _check(self) -> SharpnessJitter:
        _require_range("sharpness", self.sharpness)
        return self
