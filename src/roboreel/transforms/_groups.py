"""Image transforms that are made of others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic
from numpy.random import Generator
from pydantic import AfterValidator, Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel.transforms._backends import reference
from roboreel.transforms._base import Configured
from roboreel.transforms._images import (
    ImageTransform,
    Normalize,
    Probability,
    ToTensor,
    for_evaluation,
)
from roboreel.transforms._operations import Program, Shape, shape_after


def require_step(step: Any) -> Any:
    if type(step).__module__.startswith(("torchvision.", "albumentations.")):
        raise UsageError(
            f"{type(step).__module__}.{type(step).__name__} does not take NumPy images and a"
            " generator. Use the class of that name in roboreel.transforms."
        )
    is_other = isinstance(step, Configured) and not isinstance(step, ImageTransform)
    if is_other or not callable(step) or isinstance(step, type):
        name = f"The class {step.__name__}" if isinstance(step, type) else type(step).__name__
        raise UsageError(f"{name} is no transform of images.")
    return step


def walk(steps: Iterable[Any]) -> Iterator[Any]:
    """Each step, and those within it."""
    for step in steps:
        yield step
        yield from walk(step.transforms if isinstance(step, Group) else ())


def without(steps: Iterable[Any], kind: type) -> list[Any]:
    """A chain less its steps of a kind that is never left to chance."""
    return [
        step.model_copy(update={"transforms": without(step.transforms, kind)})
        if isinstance(step, SharedDraw)
        else step
        for step in steps
        if not isinstance(step, kind)
    ]


def draw_all(steps: Iterable[ImageTransform], shape: Shape, rng: Generator) -> Program:
    program: Program = []
    for step in steps:
        program += (drawn := step.draw(shape, rng))
        shape = shape_after(drawn, shape)
    return program


class Group(ImageTransform):
    is_random: ClassVar[bool] = True
    transforms: Annotated[list[Annotated[Any, AfterValidator(require_step)]], Field(min_length=1)]

    def choose(self, rng: Generator) -> Sequence[Any]:
        """The transforms to apply this time, in their order.

        Args:
            rng: The generator to draw from.
        """
        return self.transforms

    def draw(self, shape: Shape, rng: Generator) -> Program:
        return draw_all(self.choose(rng), shape, rng)

    def __call__(self, pictures: Array, rng: Generator | None = None) -> Array:
        keeps_type = not any(isinstance(step, ToTensor | Normalize) for step in walk([self]))
        changed = pictures
        for step in self.choose(self._generator(rng)):
            changed = step(changed, rng)
            changed = reference.converted(changed, pictures.dtype) if keeps_type else changed
        return changed


class SharedDraw(Group):
    """Transforms with one draw for all of a sample's cameras, depth included.

    Cameras of one size get the same crop. Put it at the top of the list, not in another transform.

    Args:
        transforms: The image transforms, in order.
    """

    def for_evaluation(self) -> list[ImageTransform]:
        return for_evaluation(self.transforms)


class Choice(Group):
    """Samples share a batch whatever was chosen, so no choice may change their size or type."""

    @pydantic.model_validator(mode="after")
    def _check_steps(self) -> Choice:
        for step in walk(self.transforms):
            if isinstance(step, ToTensor | Normalize | SharedDraw):
                raise ValueError(f"{type(step).__name__} cannot be left to chance. Move it out.")
        return self


class RandomApply(Choice):
    """All of some transforms, or none of them.

    Args:
        transforms: The image transforms, in order. They may not change an image's size or type.
        p: The probability that they run.

    Examples:
        >>> images = np.zeros((2, 3, 240, 320), np.uint8)
        >>> sometimes = T.RandomApply([T.RandomRotation(5), T.SharpnessJitter(0.5)], p=0.3)
        >>> sometimes(images, np.random.default_rng(0)).shape
        (2, 3, 240, 320)
    """

    p: Probability = 0.5

    def choose(self, rng: Generator) -> Sequence[Any]:
        return self.transforms if rng.random() < self.p else ()

    def for_evaluation(self) -> list[ImageTransform]:
        return for_evaluation(self.transforms) if self.p == 1 else []


class RandomSubsetApply(Choice):
    """A few of some transforms, drawn without replacement, as LeRobot does.

    Args:
        transforms: The image transforms to draw from. They may not change an image's size or type.
        p: A weight for each. They are equal by default.
        n_subset: How many to draw. By default all whose weight is not 0.
        random_order: Whether they run in the order drawn, and not in the order listed.
    """

    p: list[Annotated[float, Field(ge=0)]] | None = None
    n_subset: Annotated[int, Field(ge=1)] | None = None
    random_order: bool = False

    def choose(self, rng: Generator) -> Sequence[Any]:
        # A race of exponential clocks finishes in the order of successive weighted draws.
        speeds = np.divide(self.p or 1, rng.standard_exponential(len(self.transforms)))
        chosen = (-speeds).argsort()[: self.n_subset or np.count_nonzero(speeds)].tolist()
        return [self.transforms[n] for n in (chosen if self.random_order else sorted(chosen))]

    @pydantic.model_validator(mode="after")
    def _check(self) -> RandomSubsetApply:
        weights = [1.0] * len(self.transforms) if self.p is None else self.p
        if len(weights) != len(self.transforms):
            raise ValueError(f"p needs a weight for each of {len(self.transforms)} transforms.")
        if (self.n_subset or 1) > (usable := np.count_nonzero(weights)):
            raise ValueError(f"{self.n_subset or 1} are to be drawn, but {usable} have a weight.")
        return self
