"""The rate of the few datasets that state one, or that have usable times."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roboreel._formats.arrays.rates import clock_of
from roboreel._formats.rlds.catalog import Catalog
from roboreel._formats.rlds.columns import Fixed
from roboreel._formats.rlds.metadata import read_metadata
from roboreel._formats.rlds.schema import Field
from roboreel._formats.rlds.tensors import Array
from roboreel.formats import DataError

_EPISODES_TIMED = 32
_RATES = ("fps", "frame_rate", "control_freq", "control_frequency")
_TIMES = ("timestamp", "timestamps", "time", "observation/timestamp", "observation/time")


def own_rate(steps: Sequence[Field], episode: Sequence[Field], catalog: Catalog) -> float | None:
    """None also if the episodes state several rates."""
    stated = _stated_rates(episode, catalog)
    if not any(stated):
        return _measured_rate(steps, catalog)
    return stated.pop() if len(stated) == 1 else None


def _stated_rates(fields: Sequence[Field], catalog: Catalog) -> set[float | None]:
    """Every episode is asked, since a dataset may hold the work of several robots."""
    named = [f for name in _RATES for f in fields if f.path in (name, f"episode_metadata/{name}")]
    rates: set[float | None] = set()
    for episode in catalog.first(len(catalog.lengths)) if named else ():
        try:
            rate = next(iter(read_metadata(named, *catalog.find(episode)).values()), None)
        except DataError:  # It recurs for whoever asks for this episode's metadata.
            rate = None
        rates.add(round(rate, 4) if isinstance(rate, int | float) and 0.01 < rate < 1e6 else None)
    return rates


def _measured_rate(fields: Sequence[Field], catalog: Catalog) -> float | None:
    """Unix times that TFDS rounded to float32 do not rise, and a counter of steps is no time."""
    times = [f for f in fields if f.name in _TIMES and f.dimensions in ((), (1,))]
    if not times or times[0].dtype in ("string", "bool") or not catalog.first(1):
        return None
    try:
        columns = [Fixed(times[0]).read(*catalog.find(e)) for e in catalog.first(_EPISODES_TIMED)]
    except DataError:  # It recurs for whoever asks for this field.
        return None
    if (unit := _unit(columns[0])) is None or not all(np.isfinite(c).all() for c in columns):
        return None
    clock = clock_of([each.ravel().astype(float) * unit for each in columns])
    return clock.fps if clock and clock.ticks == 1 else None


def _unit(times: Array) -> float | None:
    """In seconds. The size of a Unix time tells it; other floats are taken as seconds."""
    first = float(times.flat[0])
    units = (unit for unit in (1, 1e-3, 1e-6, 1e-9) if 1e9 < first * unit < 4e9)
    return next(units, 1 if times.dtype.kind == "f" else None)
