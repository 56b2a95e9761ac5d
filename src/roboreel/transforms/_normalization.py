"""Scaling by statistics, and back."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError

TAIL_SCALE = 0.075
QUANTILE_PAIRS = {"q01/q99": 1e-2, "q001/q999": 1e-3, "q0001/q9999": 1e-4, "q00001/q99999": 1e-5}
MODES = (
    "z-score",
    "min/max",
    *QUANTILE_PAIRS,
    "tanh",
    "z-score-tail",
    "q01/q99-tail",
    "dummy",
    "none",
)

_LITERAL = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)/(-?[0-9]+(?:\.[0-9]+)?)")
_FLAT = 1e-4
"""A dimension with a smaller spread is shifted, but not scaled."""
LIMIT = 5.0


def statistics_for(mode: str) -> list[str]:
    """The names of the statistics that a mode needs."""
    if (literal := _LITERAL.fullmatch(mode)) and float(literal[1]) < float(literal[2]):
        return []
    if mode not in MODES:
        raise UsageError(
            f"{mode!r} is no normalisation mode. Choose from {', '.join(MODES)}, or a range such as"
            ' "-2/2".'
        )
    base = {"tanh": "q01/q99", "z-score": "mean/std", "dummy": "", "none": ""}.get(
        name := mode.removesuffix("-tail"), name
    )
    tail = ["mean", "q01", "q99"] if name != mode else []
    return list(dict.fromkeys([*filter(None, base.split("/")), *tail]))


class Tail:
    """The identity from `low` to `high`, and a logarithm beyond."""

    def __init__(self, mean: Array, low: Array, high: Array, scale: float) -> None:
        is_sound = (low < mean) & (mean < high)
        self._low, self._high = low, high
        self._below, self._above = (
            np.where(is_sound, scale * span, 1) for span in (mean - low, high - mean)
        )

    def __call__(self, values: Array) -> Array:
        return self._bent(values, np.log1p)

    def inverse(self, values: Array) -> Array:
        return self._bent(values, np.expm1)

    def _bent(self, values: Array, bend: np.ufunc) -> Array:
        over = self._above * bend(np.maximum(values - self._high, 0) / self._above)
        under = self._below * bend(np.maximum(self._low - values, 0) / self._below)
        return np.asarray(np.clip(values, self._low, self._high) + over - under)


class Normalizer:
    """Scales values [..., steps, width] to float32.

    Except in "tanh", "dummy" and "none", the result is clamped to ±`limit`, unless that is None.
    Except in the last two, NaN becomes 0.

    Args:
        mode: "z-score", "min/max", a pair of quantiles such as "q01/q99", a range such as "-2/2",
            "tanh", "z-score-tail", "q01/q99-tail", "dummy" (clamps to `clip`) or "none".
        statistics: By name, each [width]; or [steps, width] to scale every step by its own.
        clip: The (least, most) of "dummy".
        tail_scale: For the "-tail" modes, where the logarithm beyond q01 and q99 starts to bend, as
            a fraction of their distance from the mean.
        limit: The largest magnitude of a result, or None for any.

    Examples:
        >>> normalizer = T.Normalizer("min/max", {"min": [0.0], "max": [4.0]})
        >>> normalizer([[1.0], [4.0]]).tolist()
        [[-0.5], [1.0]]
        >>> normalizer.inverse([[-0.5]]).tolist()
        [[1.0]]
    """

    def __init__(
        self,
        mode: str,
        statistics: Mapping[str, ArrayLike] | None = None,
        *,
        clip: tuple[float, float] = (-LIMIT, LIMIT),
        tail_scale: float = TAIL_SCALE,
        limit: float | None = LIMIT,
    ) -> None:
        names = statistics_for(mode)
        if missing := [name for name in names if name not in (statistics or {})]:
            raise UsageError(f"{mode} needs the statistic {missing[0]}, which is missing.")
        self.mode, self._clip, self._tail_scale = mode, clip, tail_scale
        self._limit = np.inf if limit is None or mode == "tanh" else limit
        self._given = {name: np.asarray((statistics or {})[name], np.float64) for name in names}
        if not all(np.isfinite(values).all() for values in self._given.values()):
            raise UsageError(f"the statistics for {mode} are not all finite.")
        self._shift, self._scale = self._linear()

    def __call__(self, values: ArrayLike) -> Array:
        values = np.asarray(values)
        if self.mode in ("dummy", "none"):
            return (np.clip(values, *self._clip) if self.mode == "dummy" else values).astype(
                np.float32
            )
        scaled = self._scaled(values)
        if self.mode == "tanh":
            return np.tanh(scaled, out=scaled)
        return scaled.clip(-self._limit, self._limit, out=scaled)

    def clamps(self, values: Array) -> Array:
        """Which of these values the clamp changes, so that `inverse` cannot give them back.

        Args:
            values: Before scaling, [..., steps, width].
        """
        if self.mode in ("dummy", "none"):
            return np.zeros(values.shape, bool)
        return np.asarray(np.abs(self._scaled(values)) > self._limit)

    def _scaled(self, values: Array) -> Array:
        if self.mode.endswith("-tail"):
            values = self._tail(values)(values)
        scaled = values - self._for(values, self._shift)
        scaled = np.multiply(
            scaled,
            self._for(values, self._scale),
            out=np.empty(scaled.shape, np.float32),
            casting="unsafe",
        )
        scaled[np.isnan(scaled)] = 0
        return np.asarray(scaled)

    def inverse(self, values: ArrayLike) -> Array:
        """The values in their own units again, as float32. What was clamped stays so.

        Args:
            values: Scaled ones, [..., steps, width].
        """
        values = np.asarray(values, np.float64)
        if self.mode == "tanh":
            values = np.arctanh(values.clip(-1 + 1e-7, 1 - 1e-7))
        values = values / self._for(values, self._scale) + self._for(values, self._shift)
        if self.mode.endswith("-tail"):
            values = self._tail(values).inverse(values)
        return np.asarray(values, np.float32)

    def _linear(self) -> tuple[Array, Array]:
        """Every mode is (x - shift) · scale at heart."""
        if "std" in self._given:
            std = self._given["std"]
            return self._given["mean"], np.where(std < _FLAT, 1, 1 / (std + 1e-8))
        if self.mode in ("dummy", "none"):
            return np.zeros(()), np.ones(())
        low, high = list(self._given.values())[:2] or np.array(self.mode.split("/"), float)
        is_flat = high - low < _FLAT
        return np.where(is_flat, low, (low + high) / 2), np.where(
            is_flat, 1, 2 / np.maximum(high - low, _FLAT)
        )

    def _tail(self, values: Array) -> Tail:
        mean, low, high = (self._for(values, self._given[name]) for name in ("mean", "q01", "q99"))
        return Tail(mean, low, high, self._tail_scale)

    def _for(self, values: Array, statistic: Array) -> Array:
        """A shorter chunk takes the first steps of stepwise statistics."""
        fits = statistic.ndim == 0 or statistic.shape[-1:] == values.shape[-1:]
        if not fits or (
            statistic.ndim == 2 and (values.ndim < 2 or values.shape[-2] > len(statistic))
        ):
            raise UsageError(
                f"statistics of shape {list(statistic.shape)} do not cover values of shape"
                f" {list(values.shape[-2:])}."
            )
        return statistic[: values.shape[-2]] if statistic.ndim == 2 else statistic
