"""Finding episodes that repeat an earlier one: whole, cut, resampled or with a little noise."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array

_POINTS, _HASHES = 32, 16
_NEAR = 0.01
"""The root mean square distance of two paths, in usual ranges."""
_BLOCK, _NEIGHBOURS = 256, 2048


class Sketch(NamedTuple):
    path: Array
    """The scaled values at a fixed number of points in time."""
    hashes: list[int]
    """The smallest hashes of its rows. A copy that was cut keeps most of them."""

    @staticmethod
    def of(values: Array, scaled: Array) -> Sketch:
        times = np.linspace(0, len(scaled) - 1, _POINTS)
        before = times.astype(int).clip(max=len(scaled) - 2)
        path = scaled[before] + (times - before)[:, None] * (scaled[before + 1] - scaled[before])
        # Three steps together, since a coarse sensor meets the same single value in any episode.
        rows = (values * np.sqrt(np.arange(2, values.shape[1] + 2))).sum(axis=1)
        runs = rows[:-2] + np.e * rows[1:-1] + np.pi * rows[2:]
        hashes = np.unique(runs.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
        smallest = hashes[:_HASHES].tolist() if len(hashes) >= 2 * _HASHES else []
        return Sketch(path.astype(np.float32).ravel(), smallest)


def originals(sketches: Mapping[int, Sketch]) -> dict[int, int]:
    """For each episode that repeats others, the first of those."""
    found: dict[int, int] = {}
    for later, earlier in (*_sharing_rows(sketches), *_on_one_path(sketches)):
        found[later] = min(earlier, found.get(later, earlier))
    return found


def _sharing_rows(sketches: Mapping[int, Sketch]) -> Iterator[tuple[int, int]]:
    owners: dict[int, int] = {}
    for episode in sorted(sketches):
        votes = Counter(owners.setdefault(each, episode) for each in sketches[episode].hashes)
        for owner, count in votes.items():
            if owner != episode and count > _HASHES // 2:
                yield episode, owner


def _on_one_path(sketches: Mapping[int, Sketch]) -> Iterator[tuple[int, int]]:
    """Near paths have near sums, so each is compared with its neighbours in that order alone."""
    if not sketches:
        return
    episodes = np.array(sorted(sketches, key=lambda episode: float(sketches[episode].path.sum())))
    paths = np.array([sketches[episode].path for episode in episodes.tolist()])
    paths -= np.median(paths, axis=0)
    squares = (paths**2).sum(axis=1)
    none = episodes.max() + 1
    for start in range(0, len(paths), _BLOCK):
        own = slice(start, start + _BLOCK)
        others = slice(max(0, start - _NEIGHBOURS), own.stop + _NEIGHBOURS)
        distances = squares[own, None] + squares[others] - 2 * paths[own] @ paths[others].T
        firsts = np.where(distances < _NEAR**2 * paths.shape[1], episodes[others], none).min(axis=1)
        is_copy = firsts < episodes[own]
        yield from zip(episodes[own][is_copy].tolist(), firsts[is_copy].tolist(), strict=True)
