"""Where the blocks of the block and rolling shuffles start, from the cameras' keyframes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from roboreel._core.arrays import Ints, run_at, steps_of
from roboreel._core.threads import core_count, map_ahead
from roboreel._sampling.base import BLOCK_SAMPLES
from roboreel._source.camera import Camera
from roboreel._source.source import Source
from roboreel._storage.scattered import scattered_reads

_MOST_BLOCKS = 80
"""In a rolling window, unless episodes are shorter."""


def keyframe_starts(source: Source, cameras: Mapping[str, Camera], episodes: Ints) -> Ints:
    """The rows at which blocks start. `episodes` are those at which episodes do, and the end."""
    found = map_ahead(
        lambda position: _block_steps(source, cameras, position),
        range(len(episodes) - 1),
        threads=min(8, core_count()) * bool(cameras),
    )
    shifted = (steps + start for steps, start in zip(found, episodes, strict=False))
    return np.concatenate([np.empty(0, np.int64), *shifted])


def rolling_starts(
    starts: Ints, episodes: Ints, cameras: Mapping[str, Camera], reach: int, window: int
) -> Ints:
    """Blocks for a rolling window, from those that `starts` and the `episodes`' starts bound.

    Long ones are cut, so that many fit the window. Short ones are joined, so that files are read
    in long pieces. A history that has a `reach` into the next block decodes a GOP of that too, so
    then blocks are several GOPs long.
    """
    group = round(2 * max((camera.decode_cost for camera in cameras.values()), default=0))
    lengths = np.diff(starts, append=episodes[-1])
    counts = -(-lengths // max(window // 16, 2 * group, 2 * BLOCK_SAMPLES))
    starts = starts.repeat(counts) + steps_of(counts) * (lengths // counts).repeat(counts)
    least = max(1, window // _MOST_BLOCKS, min(window // 8, 4 * (group + reach)) * bool(reach))
    firsts = episodes[run_at(episodes, starts)]
    kept: Ints = starts[np.unique(firsts + (starts - firsts) // least, return_index=True)[1]]
    return kept


def _block_steps(source: Source, cameras: Mapping[str, Camera], position: int) -> Ints:
    """The steps at which an episode's blocks start: where every camera is at a keyframe."""
    length = source.length(position)
    if not length:
        return np.empty(0, np.int64)
    can_start = np.ones(length, bool)
    for key in cameras:
        with scattered_reads():
            clip, frames = source.clip_frames(key, position)
            keyframes = clip.keyframes()
        if keyframes is not None:
            groups = keyframes.searchsorted(np.asarray(frames), side="right")
            can_start[1:] &= groups[1:] != groups[:-1]
    candidates = np.flatnonzero(can_start)
    return candidates[np.unique(candidates // BLOCK_SAMPLES, return_index=True)[1]]
