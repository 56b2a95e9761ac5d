"""Which frame each row gets, where an episode's video has more or fewer frames than it has rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._media.packets import PacketIndex

_SLACK_SECONDS = 2e-6


class Stretch(NamedTuple):
    """An episode's frames, and when by `index.seconds` the episode starts."""

    video: PacketIndex
    frames: range
    start_seconds: float


class Steps(NamedTuple):
    """Where a stretch's frames lie among the steps of its episode, by the video's own times."""

    taken: Ints
    total: int
    """The steps that the stretch spans, with a frame or without."""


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
    return stretch.start + _nearest(times, covered)


def steps_with_gaps(stretch: Stretch, rows: int, fps: float) -> Steps | None:
    """None unless the times of a video at the rows' rate show where frames were dropped."""
    index, frames, start = stretch
    if not frames:
        return None
    times = index.seconds[frames.start : frames.stop + 1]
    moves = np.rint(np.diff(times, prepend=start) * fps).astype(np.int64)
    taken = moves.clip(0).cumsum()
    own, after = taken[: len(frames)], taken[len(frames) :]
    if (
        own[-1] >= rows and own[-1] - own[0] < rows
    ):  # The video starts late, but lacks nothing there.
        own, after = own - own[0], after - own[0]
    total = max(int(own[-1]) + 1, min(rows, int(after.max(initial=0))))
    is_rising = (moves[1 : len(frames)] > 0).all()
    return Steps(own, total) if is_rising and total > len(frames) else None


def frames_across_gaps(stretch: Stretch, steps: Steps, row_times: Array, fps: float) -> Ints:
    """The nearest frame for each row that the stretch spans."""
    wanted = np.arange(len(row_times))
    if steps.total != len(wanted):  # Rows may have been dropped too.
        stated = np.rint((row_times.astype(np.float64) - float(row_times[0])) * fps)
        if stated[-1] + 1 == steps.total and (np.diff(stated) > 0).all():
            wanted = stated.astype(np.int64)
    return stretch.frames.start + _nearest(steps.taken, wanted[wanted < steps.total])


def _nearest(times: Array, wanted: Array) -> Ints:
    """Of two that are equally near, the earlier."""
    nearest: Ints = ((times[:-1] + times[1:]) / 2).searchsorted(wanted - _SLACK_SECONDS)
    return nearest
