"""Image transforms that turn, shift, scale and shear, with torchvision's conventions."""

from __future__ import annotations

import math
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal

from numpy.random import Generator
from pydantic import BeforeValidator

from roboreel.transforms._arguments import Degrees, PositiveRange, WarpInterpolation, unwrapped
from roboreel.transforms._images import ImageTransform, Probability, uniform
from roboreel.transforms._operations import Filter, Kind, Operation, Program, Shape

_Point = tuple[float, float]
_Fill = Annotated[
    float | tuple[float, float, float],
    BeforeValidator(lambda given: 0 if given is None else unwrapped(given)),
]


class RandomRotation(ImageTransform):
    """An anticlockwise turn by a random angle.

    Args:
        degrees: The angle's range: (least, most), or one number for as much either way.
        interpolation: "nearest" or "bilinear".
        expand: Only False, since the samples of a batch share one size.
        center: The point to turn about, as (x, y) from the top left corner. The middle by default.
        fill: The colour of the corners that open up, as one number or (red, green, blue). It is in
            levels of 255, or in 0..1 after `ToTensor`.
    """

    is_random: ClassVar[bool] = True
    degrees: Degrees
    interpolation: WarpInterpolation = "nearest"
    expand: Literal[False] = False
    center: _Point | None = None
    fill: _Fill = 0

    def draw(self, shape: Shape, rng: Generator) -> Program:
        angle = math.radians(uniform(rng, self.degrees))
        cosine, sine = math.cos(angle), math.sin(angle)
        return _warp(self, shape, (cosine, -sine, sine, cosine), (0, 0))


def _shear(given: Any) -> Any:
    if isinstance(given, Real):
        return -given, given, 0, 0
    return (*given, 0, 0) if isinstance(given, list | tuple) and len(given) == 2 else given


class RandomAffine(ImageTransform):
    """A clockwise turn, a shift, a zoom and a shear in one resampling.

    Args:
        degrees: The angle's range: (least, most), or one number for as much either way.
        translate: The most to shift by, as fractions of (width, height).
        scale: The zoom's range, (least, most).
        shear: In degrees: along x, one number for as much either way or (least, most); or four
            numbers, the ranges along x and y.
        interpolation: "nearest" or "bilinear".
        fill: The colour of the corners that open up, as one number or (red, green, blue). It is in
            levels of 255, or in 0..1 after `ToTensor`.
        center: The point to turn about, as (x, y) from the top left corner. The middle by default.
    """

    is_random: ClassVar[bool] = True
    degrees: Degrees
    translate: tuple[Probability, Probability] | None = None
    scale: PositiveRange | None = None
    shear: Annotated[tuple[float, float, float, float] | None, BeforeValidator(_shear)] = None
    interpolation: WarpInterpolation = "nearest"
    fill: _Fill = 0
    center: _Point | None = None

    def draw(self, shape: Shape, rng: Generator) -> Program:
        angle, shift = math.radians(uniform(rng, self.degrees)), (0, 0)
        if self.translate:
            across, down = self.translate[0] * shape[2], self.translate[1] * shape[1]
            shift = round(uniform(rng, (-across, across))), round(uniform(rng, (-down, down)))
        zoom = uniform(rng, self.scale) if self.scale else 1
        along_x = along_y = 0.0
        if self.shear:
            along_x = math.tan(math.radians(uniform(rng, self.shear[:2])))
            along_y = math.tan(math.radians(uniform(rng, self.shear[2:])))
        # From a new pixel to the old one: undo the zoom and the turn, then each shear.
        cosine, sine = math.cos(angle) / zoom, math.sin(angle) / zoom
        c, d = along_y * cosine - sine, along_y * sine + cosine
        return _warp(self, shape, (cosine + along_x * c, sine + along_x * d, c, d), shift)


def _warp(
    transform: RandomRotation | RandomAffine,
    shape: Shape,
    back: tuple[float, float, float, float],
    shift: _Point,
) -> Program:
    """`back` takes a new pixel to the old one, about the centre and without the shift."""
    (a, b, c, d), fill = back, transform.fill
    x, y = transform.center or (shape[2] / 2, shape[1] / 2)
    x, y = x - 0.5, y - 0.5
    new_x, new_y = x + shift[0], y + shift[1]
    matrix = a, b, x - a * new_x - b * new_y, c, d, y - c * new_x - d * new_y
    kind = Filter.NEAREST if transform.interpolation == "nearest" else Filter.LINEAR
    colour = fill if isinstance(fill, tuple) else (fill, fill, fill)
    return [Operation(Kind.WARP, (*matrix, kind, *colour))]
