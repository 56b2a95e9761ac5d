"""The rate of a stream whose stamps are nanoseconds."""

from __future__ import annotations

import numpy as np

from roboreel._core.arrays import Ints

RATE_TOLERANCE = 0.05


def usual_rate(stamps: Ints) -> float | None:
    """Gaps aside, since they are reported as such."""
    intervals = np.diff(stamps)
    if len(intervals) < 8:
        return None
    steady = intervals[intervals <= 1.5 * np.quantile(intervals, 0.8)]
    return 1e9 / float(steady.mean()) if steady.any() else None
