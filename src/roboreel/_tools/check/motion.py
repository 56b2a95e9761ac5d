"""Measures of how the robot moves in one episode. Values are [steps, dimensions]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roboreel._core.arrays import Array

_STILL = 0.01
"""The share of its usual range that an idle dimension may cover in half a second."""
_LONGEST_LAG = 30


class Scale(NamedTuple):
    """Divides each dimension by its usual range, so that units do not matter."""

    kept: Array
    ranges: Array
    is_gradual: bool
    """False where there are only switches and noise, in which a jump means nothing."""

    @staticmethod
    def of(extents: Sequence[Array], is_gripper: Array) -> Scale:
        """Switches and noise, which cross their range in a step or two, are left out."""
        ranges, steps = np.moveaxis(np.array(extents), 1, 0)
        usual = np.quantile(ranges, 0.75, axis=0, method="higher")
        gradual = (usual > 0) & ((ranges > 2.5 * steps).mean(axis=0) >= 0.4) & ~is_gripper
        kept = gradual if gradual.any() else usual > 0
        return Scale(kept, usual[kept], bool(gradual.any()))

    def __call__(self, values: Array) -> Array:
        return np.asarray(values[:, self.kept] / self.ranges)


def extent(values: Array) -> Array:
    """Each dimension's range, and its largest step."""
    return np.array([np.ptp(values, axis=0), np.abs(np.diff(values, axis=0)).max(axis=0)])


def idle_share(scaled: Array, fps: float, usual_length: float) -> float:
    span = min(len(scaled) - 1, max(1, round(fps / 2)))
    moved = np.abs(scaled[span:] - scaled[:-span]).max(axis=1, initial=0)
    return float((moved < min(_STILL, span / usual_length / 4)).mean())


def jerk(scaled: Array) -> float:
    """The root mean square of the third difference."""
    return float(np.sqrt((np.diff(scaled, 3, axis=0) ** 2).mean()))


def largest_jump(scaled: Array) -> float:
    return float(np.abs(np.diff(scaled, axis=0)).max())


def lag_steps(actions: Array, states: Array, fps: float) -> int | None:
    """How long the state takes to follow the action, be that a target or a change.

    None if it does not clearly follow.
    """
    reach = min(_LONGEST_LAG, max(5, round(fps)), len(states) // 4)
    if reach < 2:
        return None
    moves = np.diff(states, axis=0)
    fits = [_likeness(asked, moves, reach) for asked in (np.diff(actions, axis=0), actions[1:])]
    fit = max(fits, key=np.max)
    best = int(fit.argmax())
    is_clear = fit[best] > 0.5 and np.ptp(fit) > 0.02 and 0 < best < 2 * reach
    return best - reach if is_clear else None


def _likeness(asked: Array, moves: Array, reach: int) -> Array:
    """For each lag from -reach to reach, the mean cosine in the dimensions that move."""
    asked = asked[reach:-reach].T
    windows = sliding_window_view(np.ascontiguousarray(moves.T), asked.shape[1], axis=1)
    products = np.einsum("dlt,dt->dl", windows, np.ascontiguousarray(asked))
    norms = np.sqrt(np.einsum("dlt,dlt->dl", windows, windows) * (asked**2).sum(axis=1)[:, None])
    moving = (norms > 0).all(axis=1)
    return np.asarray((products[moving] / norms[moving]).sum(axis=0) / max(1, moving.sum()))
