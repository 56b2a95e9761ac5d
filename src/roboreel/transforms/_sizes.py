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
    """Images at another size. `Dataset(image_size=)` is quicker, since its result is cached.

    Args:
        size: (height, width); or one number for the shorter side, which keeps the proportions.
        interpolation: "nearest", "nearest-exact", "bilinear", "bicubic" or "lanczos"; or "area", as
            OpenCV shrinks images. torchvision's `InterpolationMode` works too.
        max_size: With one number as `size`, the most that the longer side may be.
        antialias: Whether a shrinking filter takes in every pixel. "bicubic" and "lanczos" need it.

    Examples:
        >>> images = np.zeros((2, 3, 240, 320), np.uint8)
        >>> T.Resize(120)(images).shape
        (2, 3, 120, 160)
    """

    size: Annotated[Side | tuple[Side, Side], BeforeValidator(unwrapped)]
    interpolation: Interpolation = "bilinear"
    max_size: Side | None = None
    antialias: bool = True

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The (height, width) that an image gets.

        Args:
            height: The image's own height.
            width: Its own width.
        """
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
    """A letterbox: the whole image in its own proportions, and black in the rest.

    Args:
        size: (height, width), or the side of a square.
        padding: "center" puts the black on both sides, and "top_left" only above or to the left.
        interpolation: The filter, as `Resize` takes it.
        antialias: Whether a shrinking filter takes in every pixel, as in `Resize`.

    Examples:
        >>> images = np.zeros((2, 3, 240, 320), np.uint8)
        >>> T.ResizeWithPad(224)(images).shape
        (2, 3, 224, 224)
    """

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
    """The middle of each image.

    Args:
        size: (height, width), or the side of a square. It must fit in the image.
    """

    size: Size

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.CROP, _box(shape, *self.size, None))]


class RandomCrop(CenterCrop):
    """A crop from anywhere. In validation and deployment it is the middle.

    Args:
        size: (height, width), or the side of a square. It must fit in the padded image.
        padding: Black borders to add first, as `Pad` takes them.

    Examples:
        >>> images = np.zeros((2, 3, 240, 320), np.uint8)
        >>> T.RandomCrop(224)(images, np.random.default_rng(0)).shape
        (2, 3, 224, 224)
    """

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
    """The middle of each image, resized back to the image's size.

    Args:
        scale: The fraction of each side to keep.
    """

    scale: Annotated[float, Field(gt=0, le=1)] = 0.95

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return _zoomed(shape, self.scale, None)


class RandomScaleCrop(CenterScaleCrop):
    """A crop from anywhere in the image's proportions, resized back to the image's size.

    Args:
        scale: The least fraction of each side to keep. The fraction is uniform from this to 1.
    """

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
    """A crop of random place, area and proportions, resized.

    In validation and deployment it is the middle, at the mean of each range.

    Args:
        size: The result's (height, width), or the side of a square.
        scale: The crop's share of the image's area, (least, most).
        ratio: Its width over its height, (least, most).
        interpolation: The filter, as `Resize` takes it.
        antialias: Whether a shrinking filter takes in every pixel, as in `Resize`.

    Examples:
        >>> images = np.zeros((2, 3, 240, 320), np.uint8)
        >>> T.RandomResizedCrop(224, scale=(0.8, 1.0))(images, np.random.default_rng(0)).shape
        (2, 3, 224, 224)
    """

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
    """Black borders.

    Args:
        padding: In pixels: one width, (sides, top and bottom), or (left, top, right, bottom).
        fill: Only 0.
        padding_mode: Only "constant".
    """

    padding: Borders
    fill: Literal[0] = 0
    padding_mode: Literal["constant"] = "constant"

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return _padded(self.padding)
