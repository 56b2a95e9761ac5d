"""Steps around a sample, held within its episode."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import UsageError, require_list, require_number

_LONGEST = 1 << 20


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
