"""A dataset's rate: as its files state it, or as their timestamps show it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roboreel._formats.arrays.tree import Array
from roboreel.formats import DataError, Notices

_CLOSE = 0.02
_RATES = {1: (1.01, 2000), 10**3: (1.5, 250), 10**6: (1.5, 1000), 10**9: (1.5, 1000)}
"""For so many ticks a second, the rates that are believed. A step counter falls in none."""


class Clock(NamedTuple):
    fps: float
    ticks: int
    """In a second."""

    def nanoseconds(self, times: Array) -> Array:
        whole, factor = times.astype(np.int64), 10**9 // self.ticks
        rest = np.rint((times - whole) * factor) if times.dtype.kind == "f" else 0 * whole
        return np.asarray(whole * factor + rest.astype(np.int64))


def clock_of(times: Sequence[Array]) -> Clock | None:
    """From each episode's timestamps. None unless nearly all steps are about equally long."""
    steps = np.concatenate([_steps(each) for each in times]) if times else np.empty(0)
    if not len(steps) or not np.isfinite(steps).all() or (usual := np.median(steps)) <= 0:
        return None
    if (is_regular := np.abs(steps - usual) <= 0.6 * usual).mean() < 0.75:
        return None
    for ticks, (least, most) in _RATES.items():
        if least <= (fps := float(ticks / steps[is_regular].mean())) <= most:
            return Clock(round(fps) if is_close(fps, round(fps)) else round(fps, 2), ticks)
    return None


def report_gaps(times: Mapping[str, Array], clock: Clock, notices: Notices) -> None:
    """`times` are by the name of their episode, and in the order of the episodes."""
    for episode, (name, values) in enumerate(times.items()):
        seconds = _steps(values) / clock.ticks
        if len(odd := np.flatnonzero((seconds <= 0) | (seconds > 2.5 / clock.fps))):
            notices.add(
                "gap" if seconds[odd[0]] > 0 else "time-order",
                f"{name}: step {odd[0] + 1} comes {seconds[odd[0]]:.3g} s after the one before, at"
                f" {clock.fps:g} fps. Windows count steps, whatever their times.",
                episode=episode,
            )


def common_rate(stated: Mapping[str, float | None]) -> float | None:
    """The rate that every store states, from each one's by its path."""
    stores = {rate: path for path, rate in reversed(list(stated.items()))}
    if len(rates := [rate for rate in stores if rate]) > 1:
        found = ", and ".join(f"{stores[rate]} states {rate:g} fps" for rate in rates[:2])
        raise DataError(f"{found}. Open them apart, or give fps among the options.", "rate")
    return None if None in stores else next(iter(rates), None)


def is_close(one: float, other: float) -> bool:
    return abs(one - other) <= _CLOSE * other


def _steps(times: Array) -> Array:
    return np.diff(times.astype(np.float64 if times.dtype.kind == "f" else np.int64))
