"""`last: n`: a stream's latest samples at each step. They are stored once, and unrolled on use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints


class Signal(NamedTuple):
    """What one publisher gives to a feature."""

    samples: Array
    """[samples, columns], oldest first."""
    latest: Ints
    """For each step, the last sample at or before it."""
    columns: Ints
    """Its places in the feature."""


def history(stamps: Ints, steps: Ints, count: int, run_start: int) -> tuple[slice, Ints]:
    """The samples that these steps need, and the latest among them for each step."""
    stops = stamps.searchsorted(steps, side="right")
    first = max(int(stamps.searchsorted(run_start)), int(stops[0]) - count)
    return slice(first, int(stops[-1])), stops - first - 1


def as_arrays(key: str, signals: Sequence[Signal]) -> dict[str, Array]:
    return {
        f"/{name}/{number}/{key}": array
        for number, signal in enumerate(signals)
        for name, array in signal._asdict().items()
    }


def unrolled(arrays: Mapping[str, Array], key: str, count: int) -> Array:
    """[steps, count, width]. Where there are too few samples, the earliest is repeated."""
    signals = _signals(arrays, key)
    shape = len(signals[0].latest), count, sum(len(signal.columns) for signal in signals)
    values = np.empty(shape, signals[0].samples.dtype)
    for samples, latest, columns in signals:
        values[:, :, columns] = samples.take(
            latest[:, None] + np.arange(1 - count, 1), 0, mode="clip"
        )
    return values


def padding(arrays: Mapping[str, Array], key: str, count: int) -> Array:
    latest = np.min([signal.latest for signal in _signals(arrays, key)], axis=0)
    return np.asarray(np.arange(1 - count, 1) < -latest[:, None])


def _signals(arrays: Mapping[str, Array], key: str) -> list[Signal]:
    signals = list[Signal]()
    while f"/samples/{len(signals)}/{key}" in arrays:
        signals.append(Signal(*(arrays[f"/{n}/{len(signals)}/{key}"] for n in Signal._fields)))
    return signals
