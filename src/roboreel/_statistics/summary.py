"""Exact statistics of a stream of rows, in bounded memory.

Rows are gathered into runs that fit in memory, and each dimension of a run is sorted. If there is
more than one run they go to a temporary file, and a quantile is found by bisecting on its value.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._storage.durable import writing

QUANTILES = (0.01, 0.10, 0.50, 0.90, 0.99)
MEMORY = 256 << 20

_TILE = 1 << 16
"""Values handled at once where that keeps them in the processor's cache."""

Statistics = dict[str, Array]


def quantile_name(quantile: float) -> str:
    """q01 for 0.01, q50 for 0.5, q999 for 0.999."""
    if quantile == 1:
        return "q100%"
    return "q" + np.format_float_positional(quantile, trim="-")[2:].ljust(2, "0")


class Run(NamedTuple):
    """[dimensions, rows], each dimension sorted, with its `counts` finite values first."""

    values: Array
    counts: Ints
    means: Array
    squares: Array
    """Sums of squared distances from `means`."""


class Summary:
    """Add rows of one shape, then take `result`. Values that are not finite are left out."""

    def __init__(self, shape: tuple[int, ...], memory: int = MEMORY) -> None:
        self._shape, self._width, self._memory = shape, math.prod(shape), memory
        self._waiting: list[Array] = []
        self._waiting_bytes = 0
        self._runs: list[Run] = []
        self._spill: IO[bytes] | None = None

    def add(self, rows: Array) -> None:
        """`rows` must not change afterwards."""
        rows = rows.reshape(len(rows), self._width)
        row_bytes = self._width * (4 if rows.dtype == np.float32 else 8)
        most = max(1, self._memory // 2 // row_bytes)
        for start in range(0, len(rows), most):
            piece = rows[start : start + most]
            if self._waiting and self._waiting_bytes + len(piece) * row_bytes > self._memory // 2:
                self._put_aside(self._sort())
            self._waiting.append(piece)
            self._waiting_bytes += len(piece) * row_bytes

    def _put_aside(self, run: Run) -> None:
        with writing("A temporary file for statistics", "Point TMPDIR at a disk with room."):
            self._spill = self._spill or tempfile.TemporaryFile()  # noqa: SIM115
            offset = self._spill.seek(0, 2)
            self._spill.write(np.ascontiguousarray(run.values).data.cast("B"))
            self._spill.flush()
        mapped = np.memmap(self._spill, run.values.dtype, "r", offset, run.values.shape)
        self._runs.append(run._replace(values=np.asarray(mapped)))

    def _sort(self) -> Run:
        """Take the waiting rows out, as a run."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        is_single = all(rows.dtype == np.float32 for rows in waiting)
        values = np.empty(
            (self._width, sum(map(len, waiting))), np.float32 if is_single else np.float64
        )
        at, tile = 0, max(16, _TILE // self._width)
        while waiting:
            rows = waiting.pop()
            for start in range(0, len(rows), tile):
                piece = rows[start : start + tile]
                values[:, at : at + len(piece)] = piece.T
                at += len(piece)
        return _sorted_run(values)

    def result(self, quantiles: Sequence[float] = QUANTILES) -> Statistics:
        """Each in the rows' shape. `count` is by dimension; one without values has NaN."""
        runs = [*self._runs, self._sort()] if self._waiting or not self._runs else self._runs
        counts = np.sum([run.counts for run in runs], axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = np.sum([run.means * (run.counts / counts) for run in runs], axis=0)
            squares = sum(run.squares + run.counts * (run.means - mean) ** 2 for run in runs)
            std = np.sqrt(squares / counts)
        places = np.array([0, 1, *quantiles])[:, None] * (counts - 1).clip(0)
        below = np.floor(places).astype(np.int64)
        ranks = np.concatenate([below, np.minimum(below + 1, (counts - 1).clip(0))])
        low, high = np.split(_select(runs, ranks, counts), 2)
        least, most, *values = interpolate(low, high, places - below)
        named = dict(zip(map(quantile_name, quantiles), values, strict=True))
        found = {"count": counts, "min": least, "max": most, "mean": mean, "std": std} | named
        if self._spill is not None:
            self._spill.close()
        return {name: np.reshape(value, self._shape) for name, value in found.items()}


def interpolate(low: Array, high: Array, share: Array) -> Array:
    """From the nearer end, as NumPy does, so that the two agree to the last bit."""
    span = high - low
    return np.asarray(np.where(share < 0.5, low + span * share, high - span * (1 - share)))


def _sorted_run(values: Array) -> Run:
    width, length = values.shape
    values.sort(axis=1)
    counts = np.full(width, length)
    if length:
        for odd in np.flatnonzero(~np.isfinite(values[:, [0, -1]]).all(axis=1)):
            finite = values[odd][np.isfinite(values[odd])]
            counts[odd] = len(finite)
            values[odd, : len(finite)], values[odd, len(finite) :] = finite, np.nan
    means, squares = np.zeros(width), np.zeros(width)
    together = max(1, _TILE // max(1, length)) if (counts == length).all() else 1
    for first in range(0, width, together):
        group = slice(first, first + together)
        if count := counts[first]:
            means[group] = values[group, :count].sum(axis=1, dtype=np.float64) / count
        for start in range(0, count, _TILE):
            distances = values[group, start : min(count, start + _TILE)] - means[group, None]
            squares[group] += np.einsum("ij,ij->i", distances, distances)
    return Run(values, counts, means, squares)


def _select(runs: Sequence[Run], ranks: Ints, counts: Ints) -> Array:
    """The values that have these ranks, [any, dimensions], among all runs together."""
    found = np.full(ranks.shape, np.nan)
    filled = np.flatnonzero(counts)
    if len(runs) == 1:
        found[:, filled] = runs[0].values[filled, ranks[:, filled]]
        return found
    dtype = np.result_type(*(run.values.dtype for run in runs))
    for dimension in filled:
        parts = [run.values[dimension, : run.counts[dimension]] for run in runs]
        found[:, dimension] = _bisect(
            [p.astype(dtype, copy=False) for p in parts if len(p)], ranks[:, dimension]
        )
    return found


def _bisect(parts: list[Array], ranks: Ints) -> Array:
    """For each rank, the least value with more than that many values at or below it."""
    dtype = parts[0].dtype
    integer = np.dtype(f"i{dtype.itemsize}")

    def flip(bits: Array) -> Array:
        """Between a float's bits and an integer that rises with the float, both ways."""
        return np.where(bits < 0, bits ^ np.iinfo(integer).max, bits)

    ends = np.array([min(part[0] for part in parts), max(part[-1] for part in parts)], dtype)
    low, high = (np.full(len(ranks), end) for end in flip(ends.view(integer)))
    while (low < high).any():
        middle = (low & high) + ((low ^ high) >> 1)
        value = flip(middle).view(dtype)
        enough = sum(part.searchsorted(value, side="right") for part in parts) > ranks
        low = np.where(enough, low, middle + 1)
        high = np.where(enough, middle, high)
    values: Array = flip(low).view(dtype) + dtype.type(0)  # Makes -0.0 plain 0.
    return values
