"""One camera's chain of image transforms, checked once and then run on whole batches."""

from __future__ import annotations

import inspect
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from roboreel._core.arrays import Array
from roboreel._core.clip import FrameSpec
from roboreel._core.errors import UsageError
from roboreel.transforms._backends import reference
from roboreel.transforms._base import Seed, generator
from roboreel.transforms._colour import ColorJitter
from roboreel.transforms._groups import Choice, Group, RandomApply, SharedDraw, require_step, walk
from roboreel.transforms._images import Normalize, ToTensor
from roboreel.transforms._operations import Program, Shape, for_depth, shape_after
from roboreel.transforms._registry import is_built_in


class ImagePipeline:
    """Thread-safe, and it pickles. Our own transforms run compiled; a user's run one by one.

    Args:
        key: The camera's name, on which its draws depend.
        given: The frames that it gets. All but uint8 RGB count as depth.
        to_float: Whether the result is float32 even without `ToTensor`.

    Attributes:
        result: The frames that it gives.
    """

    def __init__(
        self, steps: Sequence[Any], key: str, given: FrameSpec, *, to_float: bool = False
    ) -> None:
        self.steps, self.given = [require_step(step) for step in steps], given
        self._salt, self._to_float = zlib.crc32(key.encode()), to_float
        self.is_built_in = all(map(is_built_in, walk(steps)))
        self._is_random = not self.is_built_in or any(step.is_random for step in steps)
        self._is_shared = any(isinstance(step, SharedDraw) for step in steps)
        self._is_compiled = self.is_built_in and (given.is_colour or given[2:] == (1, "float32"))
        self.result = self._rehearse()

    def run(self, images: Array, seeds: Sequence[Seed], out: Array, rows: Sequence[int]) -> None:
        """Give `out[rows[n]]` the images of sample n, [steps, channels, height, width]."""
        if self._is_compiled:
            from roboreel.transforms._backends.compiled import backend  # llvmlite is slow to load.

            backend.run(self.draw(seeds), np.ascontiguousarray(images, self.given.dtype), out, rows)
            return
        for sample, seed, row in zip(images, seeds, rows, strict=True):
            changed = self._one_by_one(sample, seed)
            if (changed.shape, changed.dtype) != (out[row].shape, out.dtype):
                raise UsageError(
                    f"The image transforms gave {changed.dtype} {list(changed.shape)}, but"
                    f" {out.dtype} {list(out[row].shape)} before. All samples must come out alike."
                )
            out[row] = changed

    def applied(self, images: Array) -> Array:
        """`run` into a new array, for a chain without randomness."""
        out = np.empty((*images.shape[:2], *self.result.planar_shape), self.result.dtype)
        if out.size:
            self.run(images, [(0,)] * len(out), out, range(len(out)))
        return out

    def draw(self, seeds: Sequence[Seed]) -> list[Program]:
        """The operations for each sample. Only for our own transforms."""
        if not self._is_random and seeds:
            return [self._draw(seeds[0])] * len(seeds)
        return [self._draw(seed) for seed in seeds]

    def _draw(self, seed: Seed) -> Program:
        (own, shared), program = self._generators(seed), Program()
        for step, shape in zip(self.steps, self._shapes, strict=True):
            program += step.draw(shape, shared if type(step) is SharedDraw else own)
        return program if self.given.is_colour else for_depth(program)

    def _generators(self, seed: Seed) -> tuple[Any, Any]:
        """This camera's, and one that is the same for all cameras."""
        own = generator(seed, self._salt) if self._is_random else None
        return own, generator(seed, 0) if self._is_shared else None

    def _one_by_one(self, images: Array, seed: Seed) -> Array:
        (own, shared), is_jittered = self._generators(seed), False

        def through(step: Any, images: Array, rng: Generator) -> Array:
            nonlocal is_jittered
            if not is_built_in(step):
                # A config has always handed on ColorJitter's floats.
                wants_float = is_jittered and self._to_float
                given = reference.converted(images, np.float32) if wants_float else images
                is_jittered = False
                return _checked(step, step(given, rng))
            if isinstance(step, Group):
                for inner in step.choose(rng):
                    images = through(inner, images, rng)
                return images
            is_jittered |= isinstance(step, ColorJitter)
            program = step.draw(images.shape[-3:], rng)
            self._require_scale(images)
            return reference.run(program if self.given.is_colour else for_depth(program), images)

        for step in self.steps:
            images = through(step, images, shared if isinstance(step, SharedDraw) else own)
        return reference.converted(images, np.float32) if self._to_float else images

    def _require_scale(self, images: Array) -> None:
        if self.given.is_colour and images.dtype != np.uint8 and images.dtype.kind != "f":
            raise UsageError(
                f"Your transform gave {images.dtype}, but the one after it takes uint8, or floats"
                " on a scale of 0..1. Convert your result to one of those."
            )

    def _rehearse(self) -> FrameSpec:
        """Find every mistake now, rather than in the batch that happens to draw it."""
        shape, rng = self.given.planar_shape, generator((0,), 0)
        if not self.is_built_in:
            for step in walk(self.steps):
                _require_two_arguments(step)
            images = self._one_by_one(np.zeros((1, *shape), self.given.dtype), (0,))
            return FrameSpec.of(images[0].transpose(1, 2, 0))
        self._shapes: list[Shape] = []
        for step in self.steps:
            self._shapes.append(shape)
            shape = _shape_after([step], shape, rng)
        is_float = any(isinstance(step, ToTensor | Normalize) for step in walk(self.steps))
        dtype = "float32" if is_float or self._to_float else self.given.dtype
        return FrameSpec(*shape[1:], shape[0], dtype)


def _shape_after(steps: Sequence[Any], shape: Shape, rng: Generator) -> Shape:
    for step in steps:
        if not isinstance(step, Group):
            shape = shape_after(step.draw(shape, rng), shape)
        elif not isinstance(step, Choice):
            shape = _shape_after(step.transforms, shape, rng)
        else:
            is_whole = isinstance(step, RandomApply)
            for chosen in [step.transforms] if is_whole else [[t] for t in step.transforms]:
                if (changed := _shape_after(chosen, shape, rng)) != shape:
                    raise UsageError(
                        f"{type(step).__name__} would give {[*changed[1:]]} to some samples and"
                        f" {[*shape[1:]]} to others. Let its transforms keep the size."
                    )
    return shape


def _require_two_arguments(step: Any) -> None:
    try:
        inspect.signature(step).bind(None, None)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{step!r:.80} must take two arguments: (images, rng).") from error


def _checked(step: Any, result: Any) -> Array:
    if np.ndim(result := np.asarray(result)) != 4 or result.dtype == object:
        raise UsageError(
            f"{step!r:.80} must return an array [steps, channels, height, width], as it gets one,"
            f" but gave {result.dtype} {list(result.shape)}."
        )
    return result  # type: ignore[no-any-return]
