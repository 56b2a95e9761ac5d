"""How weights and probabilities decide which samples an epoch has, and how often."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_128_hexdigest

from roboreel._core.arguments import require_list
from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError

_GOLDEN = 0.61803398875
_EPOCH_SHIFT = 1_000_003
_MOST_LENGTHENED = 10_000


def lengths_by_weight(sizes: Ints, weights: Sequence[float | None], normalize: bool) -> Ints:
    factors = _numbers(
        "weights", [1 if w is None else w for w in _listed("weights", weights)], sizes
    )
    if not ((factors > 0) & (factors <= 1e6)).all():
        raise UsageError(f"weights must be {len(sizes)} positive numbers, not {weights!r:.80}.")
    if normalize and sizes.any():
        factors *= sizes.sum() / (sizes @ factors)
    lengths: Ints = np.maximum(sizes > 0, np.floor(sizes * factors + 1e-9)).astype(np.int64)
    return lengths


def lengths_by_probability(sizes: Ints, probabilities: Sequence[float]) -> Ints:
    """An epoch is as long as all the datasets together, or as it takes to meet shares to 1%."""
    shares = _numbers("probabilities", _listed("probabilities", probabilities), sizes)
    if not (shares >= 0).all() or not abs(shares.sum() - 1) <= 0.011:
        raise UsageError(
            f"probabilities must be shares that add up to 1, not {probabilities!r:.80}. For repeat"
            " factors, give weights."
        )
    if (empty := np.flatnonzero((shares > 0) & (sizes == 0))).size:
        raise UsageError(f"Dataset {empty[0]} has no samples, so its probability must be 0.")
    shares, total = shares / shares.sum(), int(sizes.sum())
    for length in range(total, total + _MOST_LENGTHENED):
        if (np.abs(np.rint(shares * length) - shares * length) <= 0.01 * shares * length).all():
            total = length
            break
    lengths: Ints = np.maximum(shares > 0, np.rint(shares * total)).astype(np.int64)
    return lengths


def _listed(option: str, values: Sequence[float | None]) -> list[float | None]:
    if isinstance(values, dict | set):
        raise UsageError(f"{option} must be a list, in the order of the datasets.")
    return require_list(option, values)


def _numbers(option: str, values: list[float | None], sizes: Ints) -> Array:
    are_numbers = all(isinstance(each, int | float | np.number) for each in values)
    if len(values) != len(sizes) or not are_numbers:
        raise UsageError(f"{option} must be {len(sizes)} positive numbers, not {values!r:.80}.")
    return np.array(values, float)


def in_rotation(turns: Ints, epochs: Ints, length: int, size: int) -> Ints:
    """The samples of a dataset of `size` that counts as `length`.

    After the whole repeats come evenly spaced samples, each one further on in the next epoch. So at
    any time, no sample has come twice more than another.
    """
    whole, rest = length - length % size, max(1, length % size)
    spread = ((turns - whole).astype(object) * size // rest + epochs).astype(np.int64)
    return np.where(turns < whole, turns, spread) % size


def thinned(turns: Ints, epochs: Ints, size: int, salt: int) -> Ints:
    """The samples of a dataset whose weight is below 1: an evenly spread part for each epoch."""
    stride = next(k for k in itertools.count(int(_GOLDEN * size)) if math.gcd(k, size) == 1)
    samples = turns.astype(object) * stride + epochs.astype(object) * _EPOCH_SHIFT + salt
    return np.array(samples % size, np.int64)


class SampleWeights:
    """An epoch keeps its length, and has each sample its expected number of times, rounded.

    The epoch's places are evenly spaced along the summed weights, with another offset each time.
    """

    def __init__(self, weights: ArrayLike, count: int) -> None:
        if (values := np.asarray(weights)).dtype.kind not in "biuf" or values.shape != (count,):
            raise UsageError(
                f"sample_weights must be one number for each of the {count} samples, not"
                f" {values.dtype} {list(values.shape)}."
            )
        if (wrong := np.flatnonzero(~((values >= 0) & np.isfinite(values)))).size:
            raise UsageError(
                f"sample_weights must be finite and at least 0, but sample {wrong[0]} has"
                f" {values[wrong[0]]}."
            )
        if not values.any():
            raise UsageError("sample_weights are all 0, which leaves no sample.")
        sums = np.cumsum(values / np.float64(values.max()), dtype=np.float64)
        self.ends = sums / sums[-1] * count
        self.name = xxh3_128_hexdigest(self.ends.data)

    def samples(self, places: Ints, epochs: Ints) -> Ints:
        offsets = (0.5 + epochs * _GOLDEN) % 1
        return np.asarray(self.ends.searchsorted(places + offsets, side="right"))

    def places(self, samples: Ints) -> Ints:
        """Where the runs that start at these samples start in an epoch, if they are in it."""
        starts = np.rint(np.where(samples > 0, self.ends[samples - 1], 0)).astype(np.int64)
        return np.asarray(np.unique(starts[starts < len(self.ends)]))
