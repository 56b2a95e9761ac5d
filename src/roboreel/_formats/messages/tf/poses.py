"""Poses as [7, count]: x y z qx qy qz qw. With each value a row, NumPy's loops run long."""

from __future__ import annotations

import numpy as np

from roboreel._core.arrays import Array

NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]
IDENTITY = np.array([[0.0], [0], [0], [0], [0], [0], [1]])


def normalised(poses: Array) -> Array:
    """In place."""
    poses[3:] /= np.sqrt(_dot(poses[3:], poses[3:]))
    return poses


def between(low: Array, high: Array, share: Array) -> Array:
    """Along the straight line, and the short way round the sphere."""
    cosine = _dot(low[3:], high[3:])
    angle = np.arccos(np.minimum(np.abs(cosine), 1)).clip(1e-9)
    poses = np.empty_like(low)
    poses[:3] = low[:3] + share * (high[:3] - low[:3])
    poses[3:] = np.sin((1 - share) * angle) * low[3:]
    poses[3:] += np.copysign(np.sin(share * angle), cosine) * high[3:]
    return normalised(poses)


def composed(outer: Array, inner: Array) -> Array:
    """`inner` is given in the frame whose pose is `outer`."""
    (x, y, z, w), (a, b, c, d) = outer[3:], inner[3:]
    turn = [
        w * a + x * d + y * c - z * b,
        w * b + y * d + z * a - x * c,
        w * c + z * d + x * b - y * a,
        w * d - x * a - y * b - z * c,
    ]
    return np.array([*(outer[:3] + _rotated(outer[3:], inner[:3])), *turn])


def inverse(poses: Array) -> Array:
    back = poses[3:] * [[-1], [-1], [-1], [1]]
    return np.concatenate([-_rotated(back, poses[:3]), back])


def without_flips(poses: Array) -> Array:
    """In place: each quaternion gets the sign that is nearer to the one before it."""
    poses[3:, 1:] *= np.cumprod(np.where(_dot(poses[3:, 1:], poses[3:, :-1]) < 0, -1, 1))
    return poses


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("in,in->n", first, second))


def _rotated(turn: Array, vector: Array) -> Array:
    twice = 2 * _cross(turn[:3], vector)
    return np.asarray(vector + turn[3] * twice + _cross(turn[:3], twice))


def _cross(first: Array, second: Array) -> Array:
    (x, y, z), (a, b, c) = first, second
    return np.array([y * c - z * b, z * a - x * c, x * b - y * a])
