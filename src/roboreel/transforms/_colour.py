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
    """Four adjustments in a random order. Each is a (least, most), or how far to stray.

    For a fixed order, use one `ColorJitter` for each. Called on its own it gives float32 in 0..1,
    while a dataset's frames keep their type.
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
    """Add an amount within ±`max_delta`, on the scale of 0..1, as TensorFlow's recipes do."""

    is_random: ClassVar[bool] = True
    max_delta: Probability

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.ADD, (uniform(rng, (-self.max_delta, self.max_delta)),))]


class RandomAdjustSharpness(ImageTransform):
    """With probability `p`, sharpen by a factor: 0 blurs, 1 changes nothing, 2 sharpens."""

    is_random: ClassVar[bool] = True
    sharpness_factor: _Factor
    p: Probability = 0.5

    def draw(self, shape: Shape, rng: Generator) -> Program:
        is_chosen = rng.random() < self.p
        return [Operation(Kind.SHARPNESS, (self.sharpness_factor,))] if is_chosen else []


class SharpnessJitter(ImageTransform):
    """Sharpen by a factor within (least, most), or within 1 ± `sharpness`, as LeRobot does."""

    is_random: ClassVar[bool] = True
    sharpness: _Amount

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.SHARPNESS, (uniform(rng, _ends("sharpness", self.sharpness)),))]

    @pydantic.model_validator(mode="after")
    def _check(self) -> SharpnessJitter:
        _require_range("sharpness", self.sharpness)
        return self
