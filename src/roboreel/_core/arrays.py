"""The names of array types, and arithmetic on runs of rows that lie end to end."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Columns = dict[str, Array]


def starts_of(lengths: Ints) -> Ints:
    """Where each of these runs starts when they lie end to end, and last where they end."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def steps_of(lengths: Ints) -> Ints:
    """0, 1, 2, ... counted anew within each of these runs."""
    starts = starts_of(lengths)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)


@overload
def run_at(starts: Ints, rows: int) -> int: ...
@overload
def run_at(starts: Ints, rows: Ints) -> Ints: ...
def run_at(starts: Ints, rows: int | Ints) -> int | Ints:
    """The run that each row lies in: the last that starts at or before it, or -1."""
    runs = starts.searchsorted(rows, side="right") - 1
    return runs if isinstance(runs, np.ndarray) else int(runs)


def true_runs(flags: NDArray[np.bool_]) -> list[range]:
    """The unbroken stretches in which the flags are set."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(*pair) for pair in edges.reshape(-1, 2).tolist()]


def longest_run(flags: Array) -> range:
    return max(true_runs(flags), key=len, default=range(0))
