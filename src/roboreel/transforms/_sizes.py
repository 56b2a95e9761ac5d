"""Image transforms that crop, resize and pad."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar, Literal

from numpy.random import Generator
from pydantic import BeforeValidator, Field, model_validator

from roboreel._core.errors import UsageError
from roboreel._media.resize import letterbox
from roboreel.transforms._arguments import (
    Borders,
    Interpolation,
    PositiveRange,
    Side,
    Size,
    unwrapped,
)
from roboreel.transforms._images import ImageTransform, uniform
from roboreel.transforms._operations import Filter, Kind, Operation, Program, Shape, shape_after

Box = tuple[int, int, int, int]
"""Top, left, height and width."""

_TRIES = 10
_FILTERS = {each.name.lower(): each for each in Filter} | {
    "nearest": Filter.FLOOR,
    "nearest-exact": Filter.NEAREST,
}


def _filter(interpolation: str, antialias: bool) -> Filter:
    if not antialias and interpolation in ("bicubic", "lanczos"):
        raise UsageError(f"{interpolation} is offered only with antialias=True.")
    return _FILTERS["linear" if interpolation == "bilinear" and not antialias else interpolation]


def _box(shape: Shape, height: int, width: int, rng: Generator | None) -> Box:
    """In the centre, or with `rng` anywhere."""
    down, across = shape[1] - height, shape[2] - width
    if down < 0 or across < 0:
        raise UsageError(f"a crop of {[height, width]} does not fit in images of {[*shape[1:]]}.")
    if rng is None:
        return round(down / 2), round(across / 2), height, width
    return int(rng.integers(down + 1)), int(rng.integers(across + 1)), height, width


def _resized(box: Box, size: tuple[int, int], kind: Filter) -> Program:
    if box[2:] == size:
        return [Operation(Kind.CROP, box)]
    return [Operation(Kind.RESIZE, (*box, *size, kind))]


def _padded(borders: tuple[int, int, int, int]) -> Program:
    if not 0 <= min(borders) <= max(borders) <= 1 << 12:
        raise UsageError(f"padding cannot be {list(borders)}.")
    return [Operation(Kind.PAD, borders)]


def _zoomed(shape: Shape, scale: float, rng: Generator | None) -> Program:
    box = _box(shape, max(1, int(shape[1] * scale)), max(1, int(shape[2] * scale)), rng)
    return _resized(box, shape[1:], Filter.BILINEAR)


class Resize(ImageTransform):
    """To (height, width); one number is the shorter side, unless the longer passes `max_size`.

    `interpolation` is one of torchvision's, or "area" as OpenCV shrinks images.
    """

    size: Annotated[Side | tuple[Side, Side], BeforeValidator(unwrapped)]
    interpolation: Interpolation = "bilinear"
    max_size: Side | None = None
    antialias: bool = True

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.size, tuple):
            return self.size
        short, long = self.size, self.size * max(height, width) // min(height, width)
        if self.max_size and long > self.max_size:
            short, long = max(1, self.max_size * short // long), self.max_size
        return (short, long) if height <= width else (long, short)

    def draw(self, shape: Shape, rng: Generator) -> Program:
        kind = _filter(self.interpolation, self.antialias)
        return _resized((0, 0, *shape[1:]), self.size_for(*shape[1:]), kind)

    @model_validator(mode="after")
    def _check(self) -> Resize:
        if self.max_size and (isinstance(self.size, tuple) or self.max_size <= self.size):
            raise ValueError(f"max_size needs a size that is one smaller number, not {self.size}.")
        return self


class ResizeWithPad(ImageTransform):
    """A letterbox of (height, width): black on both sides, or only at the "top_left"."""

    size: Size
    padding: Literal["center", "top_left"] = "center"
    interpolation: Interpolation = "bilinear"
    antialias: bool = True

    def draw(self, shape: Shape, rng: Generator) -> Program:
        top, left, height, width = letterbox(shape[1:], self.size, centred=self.padding == "center")
        kind = _filter(self.interpolation, self.antialias)
        borders = left, top, self.size[1] - width - left, self.size[0] - height - top
        return [*_resized((0, 0, *shape[1:]), (height, width), kind), Operation(Kind.PAD, borders)]


class CenterCrop(ImageTransform):
    """The middle (height, width)."""

    size: Size

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.CROP, _box(shape, *self.size, None))]


class RandomCrop(CenterCrop):
    """A (height, width) from anywhere, after black `padding` as `Pad` takes it."""

    is_random: ClassVar[bool] = True
    padding: Borders | None = None

    def draw(self, shape: Shape, rng: Generator) -> Program:
        if not self.padding:
            return [Operation(Kind.CROP, _box(shape, *self.size, rng))]
        padded = _padded(self.padding)
        return [*padded, Operation(Kind.CROP, _box(shape_after(padded, shape), *self.size, rng))]

    def for_evaluation(self) -> list[ImageTransform]:
        crop = CenterCrop(size=self.size)
        return [Pad(padding=self.padding), crop] if self.padding else [crop]


class CenterScaleCrop(ImageTransform):
    """The middle `scale` of each side, resized back."""

    scale: Annotated[float, Field(gt=0, le=1)] = 0.95

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return _zoomed(shape, self.scale, None)


class RandomScaleCrop(CenterScaleCrop):
    """Anywhere, a fraction of each side that is uniform from `scale` to 1, resized back."""

    is_random: ClassVar[bool] = True

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return _zoomed(shape, uniform(rng, (self.scale, 1)), rng)

    def for_evaluation(self) -> list[ImageTransform]:
        return [CenterScaleCrop(scale=(self.scale + 1) / 2)]


class _CenterResizedCrop(ImageTransform):
    """The middle, at the mean of each range."""

    size: Size
    scale: PositiveRange = (0.08, 1.0)
    ratio: PositiveRange = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"
    antialias: bool = True

    def draw(self, shape: Shape, rng: Generator) -> Program:
        kind = _filter(self.interpolation, self.antialias)
        return _resized(self._choose(shape, rng), self.size, kind)

    def _choose(self, shape: Shape, rng: Generator) -> Box:
        box = self._fitted(shape, sum(self.scale) / 2, math.sqrt(math.prod(self.ratio)), None)
        return box or self._largest(shape)

    def _fitted(
        self, shape: Shape, scale: float, ratio: float, rng: Generator | None
    ) -> Box | None:
        area = shape[1] * shape[2] * scale
        height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        fits = 0 < height <= shape[1] and 0 < width <= shape[2]
        return _box(shape, height, width, rng) if fits else None

    def _largest(self, shape: Shape) -> Box:
        """The most of the middle that has an allowed ratio."""
        height = max(1, min(shape[1], round(shape[2] / self.ratio[0])))
        width = max(1, min(shape[2], round(shape[1] * self.ratio[1])))
        return (shape[1] - height) // 2, (shape[2] - width) // 2, height, width


class RandomResizedCrop(_CenterResizedCrop):
    """Anywhere, `scale` of the area with a width over height of `ratio`, resized to `size`."""

    is_random: ClassVar[bool] = True

    def _choose(self, shape: Shape, rng: Generator) -> Box:
        logs = math.log(self.ratio[0]), math.log(self.ratio[1])
        for _ in range(_TRIES):
            scale, ratio = uniform(rng, self.scale), math.exp(uniform(rng, logs))
            if box := self._fitted(shape, scale, ratio, rng):
                return box
        return self._largest(shape)

    def for_evaluation(self) -> list[ImageTransform]:
        return [_CenterResizedCrop(**self.model_dump(include={*_CenterResizedCrop.model_fields}))]


class Pad(ImageTransform):
    """Black borders: one width, (sides, top and bottom), or (left, top, right, bottom)."""

    padding: Borders
    fill: Literal[0] = 0
    padding_mode: Literal["constant"] = "constant"

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return _padded(self.padding)
