"""The quaternions among a vector's values, which are interpolated along the sphere."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Array

_ROTATION = re.compile(r"orient|quat|rot", re.IGNORECASE)


def find_quaternions(selector: str, names: Sequence[str], values: Array) -> Iterator[slice]:
    """Four values in a row whose names or selector say so, or that always have length one."""
    squares, start = np.square(values, dtype=np.float64), 0
    while start + 4 <= len(names):
        four = slice(start, start + 4)
        errors = np.abs(np.sqrt(squares[:, four].sum(axis=1)) - 1)
        errors = errors[errors < 1]  # Drivers write zeros or NaN until they have a pose.
        if len(errors) and _is_quaternion(selector, names[four], values[:, four], errors):
            yield four
            start += 4
        else:
            start += 1


def slerp(low: Array, high: Array, share: Array) -> Array:
    """Unit quaternions, the short way round and on the side of `low`. Without two ends, `low`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        first, second = (q / np.linalg.norm(q, axis=1, keepdims=True) for q in (low, high))
        cosine = (first * second).sum(axis=1, keepdims=True)
        turns = np.arccos(np.abs(cosine).clip(0, 1)) / np.pi
        between = (1 - share) * np.sinc((1 - share) * turns) * first
        between += share * np.sinc(share * turns) * np.where(cosine < 0, -second, second)
        between /= np.linalg.norm(between, axis=1, keepdims=True)
    return np.where(np.isfinite(between), between, low)


def _is_quaternion(selector: str, names: Sequence[str], values: Array, errors: Array) -> bool:
    """`errors` are the distances of the lengths from one."""
    if sorted(name[-1:].lower() for name in names) == list("wxyz"):
        return bool(np.median(errors) < 0.1)
    if errors.max() > 2e-3 or len(errors) < len(values) / 2:
        return False
    is_switch = np.isin(values, (-1, 0, 1)).all()  # Such as a one-hot mode.
    return not is_switch or _ROTATION.search(f"{selector} {names[0]}") is not None
