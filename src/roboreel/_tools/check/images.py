"""Decoding every frame of an episode as a thumbnail, and what can be seen in those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, longest_run, true_runs
from roboreel._core.threads import checkpoint
from roboreel._source.camera import Camera
from roboreel._source.extras import Problem

THUMBNAIL_HEIGHT = 60
STRIP_FRAMES = 8

_FRAMES_AT_ONCE = 64
_BLACK, _UNCHANGED = 10, 2
"""In levels of 255. Compression alone moves a still image by a level or two."""
_DARK = 20
"""A mean level at which little can be made out."""


class Watched(NamedTuple):
    is_black: Array
    is_unchanged: Array
    """Whether each frame is like the one before, and like that of some steps ago."""
    strip: Array
    dark_share: float


def watch(camera: Camera, position: int) -> Watched:
    length = camera.source.length(position)
    shown = np.rint(np.linspace(0, length - 1, STRIP_FRAMES)).astype(int)
    is_black, is_unchanged = np.zeros((2, length), bool)
    strip = np.empty((STRIP_FRAMES, *camera.format.planar_shape), camera.format.dtype)
    black, tolerance = (_BLACK, _UNCHANGED) if camera.format.is_colour else (0, 0)
    reference, dark = None, 0
    for start in range(0, length, _FRAMES_AT_ONCE):
        checkpoint()
        steps = range(start, min(start + _FRAMES_AT_ONCE, length))
        images = camera.read([position] * len(steps), steps)
        is_black[start : steps.stop] = images.reshape(len(steps), -1).max(axis=1) <= black
        if camera.format.is_colour:
            dark += int((images[..., ::4, ::4].mean(axis=(1, 2, 3)) < _DARK).sum())
        for step, image in zip(steps, images, strict=True):
            is_unchanged[step] = reference is not None and _are_alike(image, reference, tolerance)
            reference = reference if is_unchanged[step] else image
        here = (shown >= start) & (shown < steps.stop)
        strip[here] = images[shown[here] - start]
    return Watched(is_black, is_unchanged, strip, dark / length)


def _are_alike(one: Array, other: Array, tolerance: int) -> bool:
    if not tolerance:  # Depth, which may hold NaN and infinity.
        return np.array_equal(one, other, equal_nan=True)
    return bool((np.maximum(one, other) - np.minimum(one, other)).max() <= tolerance)


def image_problems(
    key: str, watched: Watched, fps: float, motion: Array | None
) -> Iterator[Problem]:
    """`motion` is the robot's state: an image may rightly stand still while that does."""
    length = len(watched.is_black)
    if watched.is_black.any():
        yield Problem(
            "black-frames",
            f"{key} is black in {watched.is_black.sum()} of {length} frames, first at step"
            f" {watched.is_black.argmax()}.",
        )
    run = longest_run(watched.is_unchanged & ~watched.is_black)
    still = slice(run.start - 1, run.stop)
    is_long = len(run) + 1 >= max(5, min(length, max(10, fps)))
    if is_long and (len(run) + 1 == length or motion is None or _moves(motion, still)):
        sentence = f"{key} shows one image from step {still.start} to {run[-1]} of {length}."
        yield Problem("frozen-camera", sentence)


def frozen_share(watched: Watched, fps: float, motion: Array | None) -> float:
    """The share of frames in which the image stands still for a while, and the robot does not."""
    length = len(watched.is_black)
    return (
        sum(
            len(run) + 1
            for run in true_runs(watched.is_unchanged & ~watched.is_black)
            if len(run) + 1 >= max(5, fps / 2)
            and (
                len(run) + 1 == length
                or motion is None
                or _moves(motion, slice(run.start - 1, run.stop))
            )
        )
        / length
    )


def _moves(motion: Array, steps: slice) -> bool:
    """Whether a good part of the dimensions cover a tenth of their range in these steps."""
    return bool((np.ptp(motion[steps], axis=0) > np.ptp(motion, axis=0) / 10).mean() > 0.3)
