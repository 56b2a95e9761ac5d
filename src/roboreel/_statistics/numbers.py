"""The statistics of several numeric keys, taken in one pass, and what is worrying in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.feature import describe_dimensions, is_measurement
from roboreel._core.threads import core_count, map_ahead
from roboreel._sampling.batches import Numbers
from roboreel._statistics.summary import MEMORY, Statistics, Summary


class KeySummary:
    """One key. A window's steps are pooled, or kept apart with `per_step`; padding is left out."""

    def __init__(self, first: Numbers, *, per_step: bool, memory: int) -> None:
        self._is_stepwise = per_step and first.is_pad is not None
        masked = () if first.is_pad is None else first.is_pad.shape[1:]
        self.shape = first.values.shape[1 + (0 if per_step else len(masked)) :] or (1,)
        self.summary = Summary(self.shape, memory)
        self.count = np.zeros(masked if self._is_stepwise else 1, np.int64)
        self.is_float = first.values.dtype.kind == "f"

    def add(self, block: Numbers) -> None:
        values, is_pad = block
        if is_pad is None:
            self.count += len(values)
        elif self._is_stepwise:
            self.count += (~is_pad).sum(axis=0)
            values = values.astype(np.float32 if values.dtype == np.float32 else np.float64)
            values[is_pad] = np.nan
        else:
            values = values[~is_pad]
            self.count += len(values)
        self.summary.add(values)

    def result(self, quantiles: Sequence[float]) -> tuple[Statistics, Array]:
        """The statistics, and for each dimension how many values were not finite."""
        found = self.summary.result(quantiles)
        expected = self.count.reshape(*self.count.shape, *[1] * (len(self.shape) - self.count.ndim))
        return found | {"count": self.count}, expected - found["count"]


def summarise(
    blocks: Iterable[dict[str, Numbers]], *, per_step: bool = False, memory: int = MEMORY
) -> dict[str, KeySummary]:
    """Each key gets a share of `memory` in proportion to its width."""
    summaries: dict[str, KeySummary] = {}
    for block in blocks:
        if not summaries:
            widths = {key: int(np.prod(found.values.shape[1:])) for key, found in block.items()}
            for key, found in block.items():
                share = memory * widths[key] // sum(widths.values())
                summaries[key] = KeySummary(found, per_step=per_step, memory=share)
        for key, found in block.items():
            summaries[key].add(found)
    return summaries


def finish(
    summaries: dict[str, KeySummary], quantiles: Sequence[float]
) -> dict[str, tuple[Statistics, Array]]:
    is_large = any(summary.count.sum() > 50_000 for summary in summaries.values())
    results = map_ahead(
        lambda s: s.result(quantiles),
        summaries.values(),
        threads=core_count() * is_large,
        ahead=len(summaries),
    )
    return dict(zip(summaries, results, strict=True))


def worries(
    key: str, found: Statistics, left_out: Array, names: object, *, is_float: bool
) -> Iterator[str]:
    """What would spoil a normalisation by these statistics."""
    if left_out.any():
        yield (
            f"{describe_dimensions(key, left_out > 0, names)} has {left_out.sum()} values that are "
            'NaN or infinite. They are left out of its statistics; "roboreel check" finds them.'
        )
    is_scaled = is_float and is_measurement(key)
    if is_scaled and (rare := (found["q01"] == found["q99"]) & (found["min"] < found["max"])).any():
        yield (
            f"{describe_dimensions(key, rare, names)} is constant in over 98% of its values, so "
            "q01 equals q99 and cannot scale it. Normalise it by min and max."
        )
