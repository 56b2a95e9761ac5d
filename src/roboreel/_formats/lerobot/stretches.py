"""Which frame of which video belongs to each row."""

from __future__ import annotations

import functools

import numpy as np

from roboreel._core.arrays import Array, Ints, starts_of
from roboreel._core.errors import DataError
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._media.packets import PacketIndex

_SLACK_SECONDS = 2e-6


class Stretches:
    """Each episode's stretch of one camera's video."""

    def __init__(self, key: str, files: EpisodeFiles, catalog: Catalog, fps: float) -> None:
        self.files, self._fps = files, fps
        self._lengths = catalog.whole("length").clip(0)
        self._from = catalog.column(f"videos/{key}/from_timestamp")
        self._to = catalog.column(f"videos/{key}/to_timestamp")

    def stretch(self, position: int, index: PacketIndex, rows: int) -> range:
        """The episode's frames. They never reach into those of another episode."""
        sharing = self._sharing[self.files.layout[position]]
        start = self._from[position]
        if np.isnan(start):
            firsts = starts_of(self._lengths[sharing])
            if len(sharing) > 1 and firsts[-1] < len(index):
                raise DataError(
                    f"{self.files.layout[position]} has {len(index)} frames for the {firsts[-1]}"
                    " rows of its episodes, and no from_timestamp says which are whose. Add that.",
                    "bad-metadata",
                )
            place = sharing.index(position)
            end = len(index) if position == sharing[-1] else firsts[place + 1]
            return range(len(index))[firsts[place] : end]

        later = self._from[sharing][self._from[sharing] > start]
        first = _frame_at(index, start)
        limit = _frame_at(index, later.min()) if later.size else len(index)
        if np.isnan(self._to[position]):
            return range(first, limit)
        stop = min(limit, _frame_at(index, self._to[position]) + self._ends_are_inclusive)
        return range(first, limit if limit - first == rows else stop)

    @functools.cached_property
    def _sharing(self) -> dict[str, list[int]]:
        return self.files.positions_by_file()

    @functools.cached_property
    def _ends_are_inclusive(self) -> bool:
        """Whether this dataset's `to_timestamp` is the start of the last frame, not its end."""
        short_by = self._lengths - np.rint((self._to - self._from) * self._fps)
        return bool((short_by == 1).sum() > (short_by == 0).sum())


def _frame_at(index: PacketIndex, seconds: float) -> int:
    """The frame that starts nearest to a time, where the video's end counts as one."""
    times = index.seconds
    after = int(times.searchsorted(seconds))
    if after == 0:
        return 0
    next_time = times[after] if after < len(times) else times[-1] + index.period
    return after - 1 if seconds - times[after - 1] < next_time - seconds else after


def has_other_rate(index: PacketIndex, stretch: range, fps: float) -> bool:
    if len(stretch) < 2:
        return False
    period = float(np.median(np.diff(index.seconds[stretch.start : stretch.stop])))
    return abs(period - 1 / fps) > max(min(float(index.time_base), 1e-3), 5e-4 / fps)


def nearest_frames(index: PacketIndex, stretch: range, row_times: Array) -> Ints:
    """The frame nearest to each row, up to the first row whose time the stretch does not cover."""
    times = index.seconds[stretch.start : stretch.stop] - index.seconds[stretch.start]
    wanted = row_times.astype(np.float64) - float(row_times[0])
    if 2 * int((np.diff(wanted) > 0).sum()) < len(wanted) - 1:
        raise DataError(
            "its video has another rate than its rows, whose timestamps mostly do not advance, so"
            " no frame can be chosen for them. Correct them, or their dtype in meta/info.json.",
            "time-order",
        )
    end = times[-1] + np.median(np.diff(times)) - _SLACK_SECONDS
    covered = wanted[np.logical_and.accumulate((wanted >= 0) & (wanted < end))]
    midpoints = (times[:-1] + times[1:]) / 2
    frames: Ints = stretch.start + midpoints.searchsorted(covered - _SLACK_SECONDS)
    return frames
