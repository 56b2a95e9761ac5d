"""Statistics of several datasets together, each counting by its share of the samples."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel._statistics.summary import MEMORY, QUANTILES, Run, Statistics, Summary, quantile_name

_HALVINGS = 96


class _Rows(Summary):
    def runs(self) -> list[Run]:
        return [*self._runs, self._sort()] if self._waiting else self._runs


def weighted_statistics(
    members: Sequence[Iterable[Array]], shares: Sequence[float], shape: tuple[int, ...]
) -> Statistics:
    """Of each member's blocks of rows. NaN is left out, so it can stand for padding.

    A quantile is the least value at or below which that share of the samples lies.
    """
    runs, weights, total = list[Run](), list[float](), 0
    for blocks, share in zip(members, shares, strict=True):
        rows, count = _Rows(shape, MEMORY // len(members)), 0
        for block in blocks:
            rows.add(block.astype(np.float32, copy=False))
            count += len(block)
        runs += (own := rows.runs())
        weights += [share / max(1, count)] * len(own)
        total += count
    found = [_dimension(runs, weights, place) for place in range(int(np.prod(shape)))]
    names = ["mean", "std", "min", "max", *map(quantile_name, QUANTILES)]
    by_name = zip(names, np.transpose(found), strict=True)
    return {name: values.reshape(shape) for name, values in by_name} | {"count": np.array([total])}


def _dimension(runs: Sequence[Run], weights: Sequence[float], place: int) -> Array:
    own = [(run, weight) for run, weight in zip(runs, weights, strict=True) if run.counts[place]]
    if not own:
        return np.zeros(4 + len(QUANTILES))
    values = [(run.values[place, : run.counts[place]], weight) for run, weight in own]
    total = sum(len(each) * weight for each, weight in values)
    mean = sum(run.means[place] * run.counts[place] * weight for run, weight in own) / total
    squares = sum(
        weight * (run.squares[place] + run.counts[place] * (run.means[place] - mean) ** 2)
        for run, weight in own
    )
    least, most = min(float(v[0]) for v, _ in values), max(float(v[-1]) for v, _ in values)
    wanted = np.array(QUANTILES) * total * (1 - 1e-12)
    low, high = np.full(len(wanted), least), np.full(len(wanted), most)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        below = sum(w * v.searchsorted(middle.astype(v.dtype), "right") for v, w in values)
        low, high = np.where(below < wanted, middle, low), np.where(below < wanted, high, middle)
    counts = [(v, v.searchsorted(high.astype(v.dtype), "right")) for v, _ in values]
    quantiles = np.max([np.where(count > 0, v[count - 1], least) for v, count in counts], axis=0)
    return np.array([mean, np.sqrt(squares / total), least, most, *quantiles])


def pooled_pixels(found: Sequence[Statistics], shares: Sequence[float]) -> Statistics:
    """A camera's. They come from a sample of frames, and the quantiles are averages."""
    stacks = {name: np.stack([each[name] for each in found]) for name in found[0]}
    pooled = {name: np.average(values, 0, shares) for name, values in stacks.items()}
    variances = stacks["std"] ** 2 + (stacks["mean"] - pooled["mean"]) ** 2
    return pooled | {
        "std": np.sqrt(np.average(variances, 0, shares)),
        "min": stacks["min"].min(axis=0),
        "max": stacks["max"].max(axis=0),
        "count": stacks["count"].sum(axis=0),
    }


def imagenet_statistics() -> Statistics:
    by_name = {
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
        "min": [0.0] * 3,
        "max": [1.0] * 3,
    }
    return {name: np.reshape(values, (3, 1, 1)) for name, values in by_name.items()}
