"""Steps around a sample, held within its episode."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roboreel._core.arguments import require_list, require_number
from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._core.errors import UsageError

_LONGEST = 1 << 20
_FEWEST_IN_RUNS = 2048
"""Rows in all of a batch's windows. Fewer are quicker to copy one by one."""


def parse_window(key: str, offsets: Iterable[int]) -> Ints:
    try:
        listed = itertools.islice(offsets, _LONGEST + 1)
        window = np.array([operator.index(offset) for offset in listed], np.int32).astype(np.int64)
    except (TypeError, OverflowError) as error:
        raise UsageError(
            f"The window of {key} must list whole offsets in frames, such as range(16), "
            f"not {offsets!r:.80}. Seconds go in windows_in_seconds."
        ) from error
    if not len(window):
        raise UsageError(f"The window of {key} is empty. Give at least one offset.")
    if len(window) > _LONGEST:
        raise UsageError(f"The window of {key} has more than the limit of {_LONGEST:,} offsets.")
    return window


def parse_windows(in_frames: Any, in_seconds: Any, fps: float) -> dict[str, Ints]:
    for option, given in ("windows", in_frames), ("windows_in_seconds", in_seconds):
        if not isinstance(given, Mapping | None):
            raise UsageError(f'{option} must be like {{"action": range(16)}}, not {given!r:.80}.')
    windows = {key: parse_window(key, offsets) for key, offsets in (in_frames or {}).items()}
    for key, seconds in (in_seconds or {}).items():
        if key in windows:
            raise UsageError(f"{key} has a window in frames and one in seconds. Keep one.")
        listed = require_list(f"The window of {key}", seconds)
        frames = (require_number(f"Each offset of {key}", each) * fps for each in listed)
        # Of two frames that are equally near, the earlier, however the product was rounded.
        windows[key] = parse_window(key, (math.ceil(each - 0.500001) for each in frames))
    return windows


class WholeWindows:
    """Numbers the steps whose windows all lie within their episode."""

    def __init__(self, lengths: Ints, windows: Iterable[Ints]) -> None:
        offsets = np.concatenate([[0], *windows])
        self.reach = before, after = -int(offsets.min()), int(offsets.max())
        self._counts = np.maximum(lengths - before - after, 0)
        self._starts, self._rows = starts_of(self._counts), starts_of(lengths)
        self.count = int(self._starts[-1])
        if lengths.any() and not self.count:
            raise UsageError(
                f"drop_padded leaves no sample: the windows span {before + after + 1} steps, and"
                f" the longest episode has {lengths.max()}."
            )

    def rows(self, samples: Ints) -> Ints:
        episodes = run_at(self._starts, samples)
        return samples - self._starts[episodes] + self._rows[episodes] + self.reach[0]

    def samples(self, rows: Ints) -> Ints:
        """Where the runs that start at these rows start among the samples, if they hold any."""
        episodes = run_at(self._rows, rows)
        steps = (rows - self._rows[episodes] - self.reach[0]).clip(0, self._counts[episodes])
        starts = np.unique(self._starts[episodes] + steps)
        return np.asarray(starts[starts < self.count])


def clamp(steps: Ints, lengths: Ints, window: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """The steps of each window, [samples, offsets], and which of them fell outside the episode."""
    wanted = steps[:, None] + window
    clamped = np.minimum(np.maximum(wanted, 0), lengths[:, None] - 1)
    return clamped, clamped != wanted


def gather_windows(
    column: Array, rows: Ints, starts: Ints, stops: Ints, window: Ints
) -> tuple[Array, NDArray[np.bool_]]:
    """The values around `rows`, whose episodes span `starts` to `stops`, and their padding.

    A window without gaps is copied as one run, and only those with padding row by row.
    """
    first, count = int(window[0]), len(window)
    is_worthwhile = len(rows) * count >= _FEWEST_IN_RUNS and column.size and count <= len(column)
    if not is_worthwhile or window.tobytes() != np.arange(first, first + count).tobytes():
        steps, is_pad = clamp(rows - starts, stops - starts, window)
        return column.take(starts[:, None] + steps, axis=0), is_pad
    firsts, last, row_bytes = rows + first, len(column) - count, column[:1].nbytes
    runs: Array = np.ndarray((last + 1, count * row_bytes), np.uint8, column, 0, (row_bytes, 1))
    values = runs[np.minimum(np.maximum(firsts, 0), last)].view(column.dtype)
    values, is_pad = (
        values.reshape(-1, count, *column.shape[1:]),
        np.zeros((len(rows), count), bool),
    )
    (padded,) = ((firsts < starts) | (firsts + count > stops)).nonzero()
    starts = starts[padded]
    steps, is_pad[padded] = clamp(rows[padded] - starts, stops[padded] - starts, window)
    values[padded] = column.take(starts[:, None] + steps, axis=0)
    return values, is_pad
