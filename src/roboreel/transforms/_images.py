"""What all image transforms share, and those that change an image's type or channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel.transforms._backends import reference
from roboreel.transforms._base import Configured
from roboreel.transforms._operations import Kind, Operation, Program, Shape

Probability = Annotated[float, Field(ge=0, le=1)]


class ImageTransform(Configured):
    """A change to images [..., channels, height, width], uint8 or floats on a scale of 0..1.

    All the images of one call, such as a camera's history, get the same draw. To add your own,
    override `draw` and `apply`, or `__call__`. Set `is_random` if deployment should leave it out.

    Examples:
        >>> class RandomMirror(T.ImageTransform):
        ...     is_random = True
        ...     p: float = 0.5
        ...
        ...     def draw(self, shape, rng):
        ...         return rng.random() < self.p
        ...
        ...     def apply(self, images, params):
        ...         return images[..., ::-1] if params else images
        >>> RandomMirror(p=1)(np.uint8([[[1, 2, 3]]]), np.random.default_rng(0)).tolist()
        [[[3, 2, 1]]]
    """

    is_random: ClassVar[bool] = False

    def __call__(self, pictures: Array, rng: Generator | None = None) -> Array:
        if np.ndim(pictures) < 3:
            raise UsageError(
                f"Images are [..., channels, height, width], not {list(np.shape(pictures))}."
            )
        return self.apply(pictures, self.draw(pictures.shape[-3:], self._generator(rng)))

    def draw(self, shape: Shape, rng: Generator) -> Any:
        """Every random choice for one call, as `apply` takes them.

        Args:
            shape: That of one image, (channels, height, width).
            rng: The only source of randomness to use, so that a seed repeats.
        """
        return []

    def apply(self, images: Array, params: Any) -> Array:
        """The changed images. It draws nothing, and leaves `images` as they are.

        Args:
            images: [..., channels, height, width].
            params: What `draw` gave.
        """
        return reference.run(params, images)

    def for_evaluation(self) -> list[ImageTransform]:
        """What stands in for this in validation and deployment, where nothing is random."""
        return [] if self.is_random else [self]

    def _generator(self, rng: Any) -> Any:
        if rng is None and self.is_random:
            raise UsageError(
                "A random transform needs a generator, such as numpy.random.default_rng(0)."
            )
        return rng


def uniform(rng: Generator, ends: Sequence[float]) -> float:
    """The number that `rng.uniform` gives, in a fifth of its time."""
    return ends[0] + (ends[1] - ends[0]) * rng.random()


def for_evaluation(steps: Sequence[Any]) -> list[Any]:
    """A training chain without its randomness. It may hold plain functions."""
    return [
        each
        for step in steps
        for each in (
            step.for_evaluation()
            if isinstance(step, ImageTransform)
            else [step] * (not getattr(step, "is_random", False))
        )
    ]


class ToTensor(ImageTransform):
    """float32 in 0..1."""

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.TO_FLOAT)]


class Normalize(ImageTransform):
    """float32 (x - mean) / std, by channel, on the scale of 0..1. It is quickest as the last.

    Args:
        mean: One number, or one for each channel.
        std: The same, above 0.
        inplace: Accepted as torchvision's argument. The input is never changed.

    Examples:
        >>> T.Normalize(mean=0.5, std=0.5)(np.uint8([[[0, 255]]])).tolist()
        [[[-1.0, 1.0]]]
    """

    mean: float | list[float]
    std: Annotated[float, Field(gt=0)] | list[Annotated[float, Field(gt=0)]]
    inplace: bool = False

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.NORMALIZE, self._by_channel(shape[0]))]

    def inverse(self, pictures: Array) -> Array:
        """The images on the scale of 0..1 again.

        Args:
            pictures: Normalised images, [..., channels, height, width].
        """
        mean, std = np.array(self._by_channel(pictures.shape[-3]), np.float32).reshape(2, -1, 1, 1)
        return np.asarray(pictures * std + mean)

    def _by_channel(self, channels: int) -> tuple[float, ...]:
        values: list[float] = []
        for given in (self.mean, self.std):
            listed = given if isinstance(given, list) else [given]
            if len(listed) not in (1, channels):
                raise UsageError(
                    f"mean and std need one value, or one for each of {channels} channels."
                )
            values += listed * (channels // len(listed))
        return tuple(values)


class FlipChannels(ImageTransform):
    """RGB to BGR, and back."""

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.FLIP_CHANNELS)]


class CameraDropout(ImageTransform):
    """Sometimes set a camera's images to zeros. Before `Normalize`, that is black.

    Args:
        p: The probability, for each camera of each sample.
    """

    is_random: ClassVar[bool] = True
    p: Probability

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return [Operation(Kind.BLANK)] if rng.random() < self.p else []
