"""The weights by which each filter resizes one axis."""

from __future__ import annotations

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel.transforms._operations import Filter


def nearest(kind: Filter, old: int, new: int) -> Ints:
    """The old pixel under each new one's centre, or under its corner."""
    if kind is Filter.NEAREST:
        return (2 * np.arange(new) + 1) * old // (2 * new)
    # torch works in float32, where a corner that lies on an edge may fall short of it.
    corners = np.arange(new, dtype=np.float32) * np.float32(old / new)
    return corners.astype(np.int64).clip(0, old - 1)


def taps(kind: Filter, old: int, new: int) -> tuple[Ints, Array]:
    """For each new pixel, the first old one that counts, and the weights from there on."""
    if kind < Filter.LINEAR:
        return nearest(kind, old, new), np.ones((new, 1), np.float32)
    ratio = old / new
    stretch = 1 if kind is Filter.LINEAR else max(ratio, 1)
    reach = stretch * {Filter.LANCZOS: 3, Filter.BICUBIC: 2}.get(kind, 1)
    centres, count = (np.arange(new) + 0.5) * ratio - 0.5, min(old, int(np.ceil(2 * reach)))
    firsts = (np.floor(centres - reach).astype(np.int64) + 1).clip(0, old - count)
    distances = np.abs(firsts[:, None] + np.arange(count) - centres[:, None])
    if kind is Filter.AREA:
        weights = ((ratio + 1) / 2 - distances).clip(0, min(ratio, 1))
    else:
        weights = _response(kind, distances / stretch)
    return firsts, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def matrix(kind: Filter, old: int, new: int) -> Array:
    """The taps as [new, old]."""
    (firsts, weights), dense = taps(kind, old, new), np.zeros((new, old), np.float32)
    np.put_along_axis(dense, firsts[:, None] + np.arange(weights.shape[1]), weights, axis=1)
    return dense


def _response(kind: Filter, x: Array) -> Array:
    if kind is Filter.LANCZOS:
        return np.where(x < 3, np.sinc(x) * np.sinc(x / 3), 0)
    if kind is Filter.BICUBIC:  # Keys' cubic with a = -0.5, as Pillow and torchvision have it.
        near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        return np.select([x < 1, x < 2], [near, far])
    return np.asarray((1 - x).clip(0))
