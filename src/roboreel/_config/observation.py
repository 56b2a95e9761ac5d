"""A live observation, checked and brought to one form: [batch, steps, ...]."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._media.resize import Interpolation, ResizeMode, resize
from roboreel.transforms._pipeline import ImagePipeline


class Input(NamedTuple):
    """One recorded key.

    Attributes:
        shape: That of one step; for a camera, its channels alone.
        steps: Those of its history, or 0 if training saw it without a time axis.
        used: The flat places of the values that are read, if not all.
    """

    shape: tuple[int, ...]
    steps: int
    names: Sequence[str] = ()
    is_camera: bool = False
    used: Sequence[int] | None = None


class Observation:
    def __init__(
        self, given: Mapping[str, Any], inputs: Mapping[str, Input], batched: bool | None
    ) -> None:
        if missing := [key for key in inputs if key not in given]:
            raise UsageError(f"The observation lacks {missing[0]!r}. It has {list(given)!r:.300}.")
        self.given, self._inputs = given, inputs
        self._values = {
            key: _with_flat_steps(key, given[key], each) for key, each in inputs.items()
        }
        self._leads = {
            key: values.shape[: -3 if inputs[key].is_camera else -1]
            for key, values in self._values.items()
        }
        self.is_batch = any(map(self._is_batch, inputs)) if batched is None else batched
        firsts = [lead[0] for lead in self._leads.values() if lead]
        self.size = firsts[0] if self.is_batch and firsts else 1
        for key in inputs:
            self._require_lead(key)

    def numbers(self, key: str) -> Array:
        """[batch, steps, values]"""
        return self._stepped(key)

    def images(
        self, key: str, pipeline: ImagePipeline, mode: ResizeMode, interpolation: Interpolation
    ) -> Array:
        """[batch, steps, channels, height, width], resized and transformed."""
        frames, given = self._stepped(key), pipeline.given
        resized = np.empty((*frames.shape[:2], *given.planar_shape), given.dtype)
        for place in np.ndindex(frames.shape[:2]):
            frame = frames[place] if given.is_colour else frames[place].astype(given.dtype)
            fitted = resize(frame.transpose(1, 2, 0), given[:2], mode, interpolation=interpolation)
            resized[place] = fitted.transpose(2, 0, 1)
        return pipeline.applied(resized)

    def could_be_batch_of(self, chunks: Sequence[tuple[int, ...]]) -> bool:
        """Whether every history is as long as there are chunks of actions."""
        counts = {shape[:1] if len(shape) > 2 else None for shape in chunks}
        return bool(self._leads) and len(counts | set(self._leads.values())) == 1

    def require_one_for_each(self, chunks: Sequence[tuple[int, ...]], rank: int) -> None:
        """`rank` is that of one observation's actions."""
        for shape in chunks:
            if self.is_batch and self._inputs and shape[: len(shape) - rank] != (self.size,):
                raise UsageError(
                    f"The observation is a batch of {self.size}, but action has the shape"
                    f" {list(shape)}. Give one chunk for each."
                )

    def _is_batch(self, key: str) -> bool:
        lead, steps = self._leads[key], self._inputs[key].steps
        return len(lead) > 1 or (len(lead) == 1 and steps <= 1 and lead[0] != steps)

    def _require_lead(self, key: str) -> None:
        steps, batch = self._inputs[key].steps, (self.size,) * self.is_batch
        if self._leads[key] not in (batch, (*batch, steps or None)):
            each = f" for each of {self.size} observations" if self.is_batch else ""
            raise UsageError(
                f"{key} should be one step{f' or {steps} steps' * bool(steps)}{each}, but has shape"
                f" {list(np.shape(self._values[key]))}."
                + ("" if self.is_batch else " For a batch, pass batched=True.")
            )

    def _stepped(self, key: str) -> Array:
        values, lead = self._values[key], self._leads[key]
        one = values.shape[len(lead) :]
        steps = lead[-1] if len(lead) > self.is_batch else 1
        shape = (self.size, self._inputs[key].steps or 1, *one)
        return np.broadcast_to(values.reshape(self.size, steps, *one), shape)


def as_numbers(key: str, given: Any) -> Array:
    """From an array, a list, or a tensor of any type on any device."""
    if isinstance(given, list | tuple) and any(hasattr(each, "detach") for each in given):
        given = [as_numbers(key, each) for each in given]
    if hasattr(given, "detach"):
        tensor = given.detach().cpu()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        given = (tensor.float() if is_narrow else tensor).numpy()
    with contextlib.suppress(ValueError, TypeError):  # Ragged lists.
        if (values := np.asarray(given)).dtype.kind in "biuf":
            return values
    raise UsageError(f"{key} should be an array of numbers, but is {given!r:.80}.")


def _with_flat_steps(key: str, given: Any, expected: Input) -> Array:
    """[..., values] for numbers, and [..., channels, height, width] for a camera."""
    if isinstance(given, Mapping) and expected.names:
        if missing := [name for name in expected.names if name not in given]:
            raise UsageError(f"{key} lacks {missing[0]!r}. It has {list(given)!r:.300}.")
        given = np.stack([as_numbers(key, given[name]) for name in expected.names], axis=-1)
    values = as_numbers(key, given)
    if expected.is_camera:
        return _planar(key, values, expected.shape[0])
    size = math.prod(expected.shape)
    forms = [expected.shape, (size,)] if expected.shape else [(1,), ()]
    ranks = [len(form) for form in forms if values.shape[values.ndim - len(form) :] == form]
    if not ranks:
        named = f" ({', '.join(expected.names)})" if expected.names else ""
        raise UsageError(
            f"{key} has shape {list(values.shape)}, but one step had {size} values in"
            f" training{named}. Give those, in that order."
        )
    values = values.reshape(*values.shape[: values.ndim - ranks[0]], size)
    for place in range(size) if expected.used is None else expected.used:
        if not np.isfinite(values[..., place]).all():
            name = f" ({expected.names[place]})" if expected.names else ""
            raise UsageError(f"{key}[{place}]{name} is NaN or infinite. Check the robot's sensor.")
    return values


def _planar(key: str, images: Array, channels: int) -> Array:
    if channels == 3 and images.dtype != np.uint8:
        raise UsageError(f"{key} should be uint8 RGB, but is {images.dtype}.")
    if images.ndim > 2 and images.shape[-3] == channels:
        return images
    if images.ndim > 2 and images.shape[-1] == channels:
        return np.moveaxis(images, -1, -3)
    if images.ndim >= 2 and channels == 1:
        return images[..., None, :, :]
    raise UsageError(f"{key} should have {channels} channels, but has shape {list(images.shape)}.")
