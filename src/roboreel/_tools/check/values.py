"""What can be wrong in one episode's numbers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.feature import Feature, describe_dimensions, flat_names, is_measurement
from roboreel._source.extras import Problem

_SMALLEST_JUMP = 0.01
"""Less is noise in every usual unit: radians, degrees, metres, encoder ticks."""
_JUMP_FACTOR = 25
_FEWEST_STEPS = 10


def value_problems(key: str, feature: Feature, column: Array) -> Iterator[Problem]:
    if column.dtype.kind != "f" or not column.size:
        return
    values = column.reshape(len(column), -1).astype(np.float64)
    if (is_bad := ~np.isfinite(values)).any():
        where = describe_dimensions(key, is_bad.sum(axis=0) > 0, feature.names)
        first = is_bad.any(axis=1).argmax()
        sentence = f"{where} has {is_bad.sum()} NaN or infinite values, the first at step {first}."
        yield Problem("non-finite", sentence, "error")
    elif key == "timestamp":
        if falls := (np.flatnonzero(np.diff(values[:, 0]) <= 0) + 1).tolist():
            sentence = f"timestamp does not rise at {len(falls)} steps, the first being {falls[0]}."
            yield Problem("time-order", sentence)
    elif len(feature.shape) == 1 and is_measurement(key):
        flipped = np.zeros(values.shape[1], bool)
        for start, steps in _quaternion_flips(values):
            flipped[start : start + 4] = True
            yield Problem(
                "quaternion-flip",
                f"the quaternion {key}[{start}:{start + 4}] changes sign {len(steps)} times, first"
                f" at step {steps[0]}.",
            )
        yield from _jumps(key, feature, values, flipped)


def _quaternion_flips(values: Array) -> Iterator[tuple[int, Array]]:
    """A quaternion is four neighbours whose length is always 1."""
    if values.shape[1] < 4 or len(values) < 2:
        return
    windows = np.lib.stride_tricks.sliding_window_view(values, 4, axis=1)
    taken = -4
    for start in np.flatnonzero(
        (np.abs(np.einsum("tnk,tnk->tn", windows, windows) - 1) < 0.01).all(axis=0)
    ).tolist():
        turns = windows[:, start]
        steps = np.flatnonzero((turns[1:] * turns[:-1]).sum(axis=1) < -0.8) + 1
        is_switch = (
            len(np.unique(turns)) <= 3
            and np.isin(turns, (-1, 0, 1)).all()
            and len(steps) > len(values) // 4
        )
        if steps.size and start >= taken + 4 and not is_switch:
            yield (taken := start), steps


def _jumps(key: str, feature: Feature, values: Array, skipped: Array) -> Iterator[Problem]:
    """A step far larger than the usual, in a dimension that otherwise moves all the time."""
    if len(values) < _FEWEST_STEPS:
        return
    moves = np.abs(np.diff(values, axis=0))
    names = flat_names(feature.names)
    usual = np.quantile(moves, 0.85, axis=0, method="lower")
    largest = moves.max(axis=0)
    is_gripper = (
        np.array(["grip" in name or "finger" in name for name in names])
        if len(names) == len(usual)
        else False
    )
    is_smooth = ((moves > 0).mean(axis=0) > 0.6) & ~(is_gripper | skipped) & ("grip" not in key)
    is_alone = (moves > largest / 5).sum(axis=0) <= 4
    is_jump = (
        is_smooth
        & is_alone
        & (largest > _JUMP_FACTOR * usual)
        & (largest > np.ptp(values, axis=0) / 3)
    )
    # Not the first steps, in which teleoperation engages, or a twitch of a joint that stands still.
    is_jump &= moves.argmax(axis=0) > len(values) // 40
    is_jump &= largest > max(_SMALLEST_JUMP, np.median(np.ptp(values, axis=0)) / 2)
    if is_jump.any():
        worst = int((largest * is_jump).argmax())
        where = describe_dimensions(key, is_jump, feature.names)
        yield Problem(
            "jump",
            f"{where} jumps by {largest[worst]:.3g} at step {moves[:, worst].argmax() + 1}; it"
            f" usually moves by {usual[worst]:.2g} or less.",
        )
