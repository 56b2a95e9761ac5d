"""The rate of the few datasets that state one, or that have usable times."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._formats.rlds.catalog import Catalog
from roboreel._formats.rlds.columns import Fixed
from roboreel._formats.rlds.schema import Field
from roboreel._formats.rlds.tensors import Array
from roboreel.formats import DataError

EPISODES_ASKED = 32
_RATES = ("fps", "frame_rate", "control_freq", "control_frequency")
_TIMES = ("timestamp", "timestamps", "time", "observation/timestamp", "observation/time")


def stated_rate(metadata: Iterable[Mapping[str, Any]]) -> float | None:
    """The one that all these episodes have."""
    found = [next((each[name] for name in _RATES if name in each), None) for each in metadata]
    rate = found[0] if found and all(each == found[0] for each in found) else None
    return round(rate, 4) if isinstance(rate, int | float) and 0.01 < rate < 1e6 else None


def measured_rate(fields: Sequence[Field], catalog: Catalog) -> float | None:
    """Unix times that TFDS rounded to float32 do not rise, and a counter of steps is no time."""
    times = [f for f in fields if f.name in _TIMES and f.dimensions in ((), (1,))]
    if not times or times[0].dtype in ("string", "bool") or not catalog.first(1):
        return None
    try:
        columns = [Fixed(times[0]).read(*catalog.find(e)) for e in catalog.first(EPISODES_ASKED)]
    except DataError:  # It recurs for whoever asks for this field.
        return None
    if (unit := _unit(columns[0])) is None or not all(np.isfinite(c).all() for c in columns):
        return None
    intervals = np.concatenate([np.diff(each.ravel().astype(float)) for each in columns]) * unit
    if not len(intervals) or not 1e-3 <= intervals.min() <= np.median(intervals) < 1:
        return None
    if abs(np.median(intervals) / intervals.mean() - 1) > 0.2:
        return None
    rate = 1 / float(intervals.mean())
    return round(rate) if abs(round(rate) / rate - 1) < 0.02 else round(rate, 2)


def _unit(times: Array) -> float | None:
    """In seconds. The size of a Unix time tells it; other floats are taken as seconds."""
    first = float(times.flat[0])
    units = (unit for unit in (1, 1e-3, 1e-6, 1e-9) if 1e9 < first * unit < 4e9)
    return next(units, 1 if times.dtype.kind == "f" else None)
